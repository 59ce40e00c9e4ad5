"""Running the compiler in this process, where no worker can start, as in a frozen application."""

import locale
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, TypeVar

from cudasnap._compiler.cancellation import POLL_SECONDS, Cancellation
from cudasnap._compiler.workers.libraries import load_library
from cudasnap._compiler.workers.protocol import Failure, LibraryInfo, Message, Task
from cudasnap._compiler.workers.rtc import stack_size
from cudasnap._compiler_facts import CompilerRecord
from cudasnap._dlopen import loaded_path

if TYPE_CHECKING:
    from cudasnap._compiler.workers.libraries import Library

_Result = TypeVar("_Result")

# A library cannot be unloaded, so each path keeps the build that was first loaded from it.
_libraries: "dict[str, Library]" = {}
# NVRTC parses one source at a time in a process anyway. A forked child has its own lock.
_locks: dict[int, threading.Lock] = {}


class InProcessCompiler:
    """It has the methods of a `Worker`. A compile here cannot be stopped, so a cancelled one runs on."""

    is_in_process = True

    def __init__(self, kind: str, compiler: CompilerRecord) -> None:
        self._kind, self._compiler = kind, compiler

    def load(self, cancellation: Cancellation) -> LibraryInfo:
        return _call_in_thread(lambda: self._library().info, cancellation)

    def run(self, task: Task, cancellation: Cancellation) -> Message:
        return _call_in_thread(lambda: self._library().run(task), cancellation)

    def _library(self) -> "Library":
        path = self._compiler.path
        if path not in _libraries:
            is_outdated = loaded_path(path) is not None and _was_replaced(path)
            library = load_library(self._kind, path, self._compiler.builtins)
            if is_outdated:  # opening the path again gave back the old code
                library.info.identity = None
            _libraries[path] = library
        return _libraries[path]


def _was_replaced(path: str) -> bool:
    """Whether a loaded library's file is no longer the one that is mapped. Windows cannot replace one."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            return b" " + os.fsencode(os.path.realpath(path)) + b"\n" not in maps.read()
    except FileNotFoundError:
        return False


def _call_in_thread(function: Callable[[], _Result], cancellation: Cancellation) -> _Result:
    """Give the compiler a large stack and a locale of its own, and keep this thread open to Ctrl-C."""
    if any(lock.locked() for process, lock in _locks.items() if process != os.getpid()):
        raise Failure(
            "this process was forked during a compile, which has left the compiler locked",
            'start it with multiprocessing\'s "spawn" method, or fork while nothing compiles',
        )
    lock = _locks.setdefault(os.getpid(), threading.Lock())
    future: Future[_Result] = Future()

    def call() -> None:
        with lock:
            if not future.set_running_or_notify_cancel():
                return
            callers_locale = locale.setlocale(locale.LC_ALL)
            try:
                try:
                    result = function()
                finally:
                    if locale.setlocale(locale.LC_ALL) != callers_locale:
                        locale.setlocale(locale.LC_ALL, callers_locale)
                future.set_result(result)
            except BaseException as error:
                future.set_exception(error)

    if not _start_thread(call):
        call()
    try:
        while not wait([future], POLL_SECONDS).done:
            cancellation.raise_if_cancelled()
    finally:
        future.cancel()  # if it is still waiting for its turn
    return future.result()


def _start_thread(target: Callable[[], None]) -> bool:
    """False at exit, or at a limit on threads or address space."""
    size = stack_size()
    callers_size = threading.stack_size(size)
    try:
        # Not a daemon: the process crashes if it exits while the compiler runs.
        threading.Thread(target=target, name="cudasnap-compile", daemon=False).start()
    except RuntimeError:
        return False
    finally:
        if callers_size != size:  # or it is what another thread has just set, and will put back
            threading.stack_size(callers_size)
    return True
