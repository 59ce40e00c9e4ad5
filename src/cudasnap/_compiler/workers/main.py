"""The worker process. It loads one compiler, and runs tasks from its standard input until it is not needed.

It is started with `-I -S`, and its start is part of every first compile, so it imports almost nothing.
"""

import _thread
import ctypes
import os
import sys

from cudasnap._compiler.workers import protocol
from cudasnap._compiler.workers.libraries import load_library
from cudasnap._compiler.workers.protocol import CompileTask, Failure, UnpackTask
from cudasnap._compiler.workers.rtc import RtcLibrary, stack_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from cudasnap._compiler.workers.libraries import Library

IDLE_SECONDS = 5
# A worker for precompiled headers is idle while its borrower waits for another to make them.
IDLE_SECONDS_FOR_PCH = 120
# Those in a worker's own directory work in no other process, so one that has some waits longer still.
IDLE_SECONDS_WITH_OWN_PCH = 900
_PARENT_CHECK_MILLISECONDS = 250

_pch_dirs: set[bytes] = set()
_temporary_dirs: set[bytes] = set()


def main(parent: str, prefix: str, path: str, builtins: str, temporary_dir: str, purpose: str) -> None:
    if purpose == protocol.FOR_PCH and sys.platform == "linux":
        from cudasnap._compiler.workers.addresses import restart_without_randomisation

        restart_without_randomisation()
    if temporary_dir:
        os.environ.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary_dir))
        _temporary_dirs.add(os.fsencode(temporary_dir))
    tasks, replies = _take_pipes()
    _tune_malloc()
    load = _load_for_pch if purpose else _load
    idle_seconds = IDLE_SECONDS_FOR_PCH if purpose else IDLE_SECONDS
    answers = _replies(tasks, lambda: load(prefix, path, builtins), idle_seconds)
    _start_with_large_stack(lambda: _serve_then_exit(replies, answers))
    # The compiler cannot be interrupted, so this thread stays free to end the process.
    _wait_for_parent_to_end(int(parent), tasks)
    _exit(0)


def _take_pipes() -> tuple[int, int]:
    """Move the two pipes off the standard streams, where the compiler's own printing would corrupt them."""
    if sys.platform != "win32":
        _close_inherited_descriptors()
    nowhere = os.open(os.devnull, os.O_RDWR)  # this becomes stderr if the caller has none
    tasks, replies = os.dup(0), os.dup(1)
    os.dup2(nowhere, 0)
    os.dup2(nowhere if sys.stderr is None else 2, 1)
    return tasks, replies


def _close_inherited_descriptors() -> None:
    """A socket or pipe that the caller has left inheritable must close when the caller closes it."""
    try:
        highest = max(map(int, os.listdir("/proc/self/fd")))
    except OSError:
        highest = 4096
    # Not up to the limit: a container's may be a billion, and many builds of Python would try each number.
    os.closerange(3, highest + 1)


def _tune_malloc() -> None:
    """Have glibc take memory in large steps and keep it, which makes a small compile a little quicker."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, top_pad, mmap_threshold, arena_max = -1, -2, -3, -8
        for parameter, size in ((trim_threshold, 64 << 20), (top_pad, 16 << 20), (mmap_threshold, 32 << 20)):
            mallopt(parameter, size)
        mallopt(arena_max, 1)  # a thread's own arena would take 128 MB of a limited address space


def _start_with_large_stack(function: "Callable[[], None]") -> None:
    try:
        _thread.stack_size(stack_size())
        _thread.start_new_thread(function, ())
    except RuntimeError:  # a limit on threads
        function()


def _serve_then_exit(replies: int, answers: "Iterator[protocol.Message]") -> None:
    status = 0
    try:
        with open(replies, "wb") as stream:
            stream.write(protocol.GREETING)
            stream.flush()
            for reply in answers:
                stream.write(protocol.pack(reply))
                stream.flush()
    except (EOFError, OSError):
        pass  # the caller has gone
    except BaseException:
        status = 1
        sys.excepthook(*sys.exc_info())
    finally:
        _exit(status)


def _load(prefix: str, path: str, builtins: str) -> "Library":
    return load_library(prefix, path, builtins or None, watch_files=True)


def _load_for_pch(prefix: str, path: str, builtins: str) -> "Library":
    """Load NVRTC at the addresses that it has in other such workers, if this process is able to."""
    if sys.platform != "linux":
        return _load(prefix, path, builtins)
    from cudasnap._compiler.workers import addresses

    if addresses.is_randomised():
        return _load(prefix, path, builtins)
    os.umask(os.umask(0o077) | 0o022)  # NVRTC will write into the cache, where no other user may
    addresses.align_next_mapping()
    library = _load(prefix, path, builtins)
    assert isinstance(library, RtcLibrary)
    addresses.align_next_mapping()
    library.map_pch_heap()
    library.info.addresses = addresses.locate([path, builtins] if builtins else [path])
    return library


def _replies(tasks: int, load: "Callable[[], Library]", idle_seconds: int) -> "Iterator[protocol.Message]":
    try:
        library = load()
    except Failure as failure:
        yield failure
        return
    _change_dir(b"")
    yield library.info
    while protocol.wait_ready(tasks, IDLE_SECONDS_WITH_OWN_PCH if _pch_dirs else idle_seconds):
        size = int.from_bytes(protocol.read_exactly(tasks, protocol.LENGTH_SIZE), "little")
        task = protocol.unpack(protocol.read_exactly(tasks, size))
        assert isinstance(task, protocol.Task)
        yield _run(library, task)


def _run(library: "Library", task: protocol.Task) -> protocol.Message:
    if not isinstance(task, UnpackTask):
        _change_dir(task.working_dir)
    if isinstance(task, CompileTask) and task.pch_dir:
        _pch_dirs.difference_update([each for each in _pch_dirs if not os.path.exists(each)])
        _pch_dirs.add(task.pch_dir)
    try:
        return library.run(task)
    except Failure as failure:
        return failure
    finally:
        _change_dir(b"")


def _change_dir(directory: bytes) -> None:
    """An idle worker stays in the root, so that the caller can delete or unmount its working directory."""
    try:
        os.chdir(directory or os.sep)
    except OSError:
        pass  # a relative path in an option then fails to open, and the compiler says so


def _wait_for_parent_to_end(parent: int, tasks: int) -> None:
    if sys.platform == "win32":
        import _winapi

        _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE)
        return
    import select

    hang_up = select.poll()
    hang_up.register(tasks, 0)
    # The pipe alone would not do: a child that C code has forked from the parent holds it open.
    first_parent = os.getppid()
    while not hang_up.poll(_PARENT_CHECK_MILLISECONDS) and os.getppid() == first_parent:
        pass


def _exit(status: int) -> None:
    """End at once. The compiler's exit handlers crash if another thread is still compiling."""
    try:
        if directories := _pch_dirs | _temporary_dirs:
            import shutil

            for directory in directories:
                shutil.rmtree(directory, ignore_errors=True)
    finally:
        os._exit(status)
