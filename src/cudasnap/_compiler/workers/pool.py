"""This process's workers, which `compile`, `compile_many` and `aio` share.

A worker is started when a compile needs one, and is kept for the next. It ends by itself when it has been
idle for a while, or when this process ends.

The first compile of a process waits for this module's import, so it imports nothing heavy.
"""

import _thread
import atexit
import os
import sys

from cudasnap._compiler.cancellation import POLL_SECONDS, Cancellation
from cudasnap._compiler.workers.process import find_interpreters
from cudasnap._compiler.workers.protocol import LibraryInfo
from cudasnap._compiler.workers.worker import NotAWorkerError, Worker
from cudasnap._compiler_facts import NVCC
from cudasnap._request import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._compiler.scratch import Scratch
    from cudasnap._compiler.workers.in_process import InProcessCompiler
    from cudasnap._compiler.workers.nvcc import NvccRunner

    Runner = Worker | InProcessCompiler | NvccRunner

MAX_DEFAULT_SIZE = 16  # each worker can take several hundred megabytes


class PooledCompiler:
    """A compiler in the pool, which one thread borrows at a time.

    Attributes:
        runner: The worker, or what stands in for one.
        setting: All that the worker took from this process when it started. It serves only while that holds.
        borrower: The thread that is using it, or None.
        pch_dir: The precompiled headers that work in this compiler alone, if it has any.
    """

    info: LibraryInfo  # set by `borrow`

    def __init__(self, runner: "Runner", setting: object) -> None:
        self.runner = runner
        self.setting = setting
        self.borrower: int | None = None
        self.pch_dir: Scratch | None = None

    @property
    def is_worker(self) -> bool:
        return isinstance(self.runner, Worker)

    @property
    def is_in_process(self) -> bool:
        return self.runner.is_in_process

    def is_usable(self) -> bool:
        if not isinstance(self.runner, Worker):
            # A passing limit on processes may have kept a worker from starting.
            return not (self.is_in_process and _usable_interpreters())
        return self.runner.process.has_its_pipes() and self.runner.process.poll() is None

    def stop(self) -> None:
        if isinstance(self.runner, Worker):
            self.runner.stop()
        self.pch_dir = None


class _Pool:
    def __init__(self) -> None:
        self.lock = _thread.RLock()  # a signal handler may compile
        self.members: list[PooledCompiler] = []  # the most recently used is last
        self.waiters: list[_thread.LockType] = []
        self.unusable_interpreters: set[str] = set()


_pool = _Pool()


def default_size() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_DEFAULT_SIZE)


def start_worker_early(request: Request) -> None:
    """Start the worker that a request will need, unless there is one or the pool is full."""
    if member := _try_borrow(request, default_size()):
        give_back(member)


def borrow(request: Request, cancellation: Cancellation, size: int | None) -> PooledCompiler:
    """A loaded compiler for this thread alone. The caller ends with `give_back`.

    Raises:
        Failure: The compiler cannot be loaded.
        WorkerDiedError: The worker died while loading it.
    """
    while True:
        member = _wait_for_member(request, cancellation, max(size or 0, default_size()))
        try:
            member.info = member.runner.load(cancellation)
        except NotAWorkerError:
            assert isinstance(member.runner, Worker)
            _pool.unusable_interpreters.add(member.runner.interpreter)
            _discard(member)
        except BaseException:
            _discard(member)
            raise
        else:
            return member


def give_back(member: PooledCompiler) -> None:
    """A worker that is still in the middle of a task is killed, which is what ends a cancelled compile."""
    if isinstance(member.runner, Worker) and member.runner.owes_a_reply:
        _discard(member)
        return
    with _pool.lock:
        member.borrower = None
        if member in _pool.members:
            _pool.members.remove(member)
            _pool.members.append(member)
        _wake_a_waiter()


def _discard(member: PooledCompiler) -> None:
    with _pool.lock:
        if member in _pool.members:
            _pool.members.remove(member)
        _wake_a_waiter()
    member.stop()  # last, since a second Ctrl-C may interrupt it, and must not cost the pool a place


def _wait_for_member(request: Request, cancellation: Cancellation, size: int) -> PooledCompiler:
    waiter = _thread.allocate_lock()
    waiter.acquire()
    try:
        while True:
            cancellation.raise_if_cancelled()
            with _pool.lock:
                if member := _try_borrow(request, size):
                    return member
                if waiter not in _pool.waiters:
                    _pool.waiters.append(waiter)
            waiter.acquire(timeout=POLL_SECONDS)
    finally:
        with _pool.lock:
            if waiter in _pool.waiters:
                _pool.waiters.remove(waiter)


def _wake_a_waiter() -> None:
    if _pool.waiters:
        waiter = _pool.waiters.pop(0)
        if waiter.locked():
            waiter.release()


def _try_borrow(request: Request, size: int) -> PooledCompiler | None:
    """None while `size` other threads are compiling."""
    this_thread = _thread.get_ident()
    with _pool.lock:
        if sum(member.borrower not in (None, this_thread) for member in _pool.members) >= size:
            return None
        setting = _setting(request)
        for member in [each for each in _pool.members if each.borrower is None and not each.is_usable()]:
            _discard(member)
        idle = [member for member in _pool.members if member.borrower is None]
        if suitable := [member for member in reversed(idle) if member.setting == setting]:
            chosen = max(suitable, key=lambda member: member.pch_dir is not None)
        else:
            # One spare is allowed, so that alternating between two compilers restarts neither.
            if idle and len(_pool.members) > size:
                _discard(idle[0])
            chosen = PooledCompiler(_start_runner(request), setting)
            _pool.members.append(chosen)
        chosen.borrower = this_thread
        return chosen


def _setting(request: Request) -> object:
    compiler = request.compiler
    user = None if sys.platform == "win32" else (os.geteuid(), os.getegid())
    return compiler.path, compiler.identity, compiler.builtins, request.job.auto_pch, user, dict(os.environ)


def _start_runner(request: Request) -> "Runner":
    if request.kind is NVCC:
        from cudasnap._compiler.workers.nvcc import NvccRunner

        return NvccRunner(request.compiler)
    for interpreter in _usable_interpreters():
        try:
            return Worker(interpreter, request.kind.name, request.compiler, for_pch=request.job.auto_pch)
        except OSError as error:
            if _is_out_of_descriptors(error):
                raise  # the compiler would fail here too, and less clearly
    from cudasnap._compiler.workers.in_process import InProcessCompiler

    return InProcessCompiler(request.kind.name, request.compiler)


def _usable_interpreters() -> list[str]:
    return [each for each in find_interpreters() if each not in _pool.unusable_interpreters]


def _is_out_of_descriptors(error: OSError) -> bool:
    import errno

    return error.errno in (errno.EMFILE, errno.ENFILE)


def _stop_idle_workers() -> None:
    """End the idle workers and collect their statuses, so that nothing else finds them.

    At exit, that would be a container's first process, which may never collect them. After a fork, it would
    be the caller's `os.wait()` for its own children.
    """
    with _pool.lock:
        for member in [each for each in _pool.members if each.borrower is None and each.is_worker]:
            _discard(member)


def _forget_parents_workers() -> None:
    """A forked child starts its own, and must not keep its parent's pipes open."""
    global _pool
    inherited, _pool = _pool, _Pool()
    _pool.unusable_interpreters = inherited.unusable_interpreters
    for member in inherited.members:
        if isinstance(member.runner, Worker):
            member.runner.process.close_pipes()


atexit.register(_stop_idle_workers)
if sys.platform != "win32":
    os.register_at_fork(before=_stop_idle_workers, after_in_child=_forget_parents_workers)
