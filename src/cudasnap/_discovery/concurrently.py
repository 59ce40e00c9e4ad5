"""Running blocking tasks at once, under a deadline, as a guest in the caller's process."""

import _imp
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")

# On a local disk, threads only fight over the GIL. So one thread works alone for this many seconds, and each
# task that it has not reached by then gets a thread of its own.
HEAD_START = 0.015
# How a thread fails to start: at exit, or at a limit on threads or memory.
START_FAILURES = (RuntimeError, MemoryError)


class SearchCancelled(BaseException):
    """Ends the tasks of a search whose caller has gone. Nothing that handles errors may take it for one."""


class Supervisor:
    """Runs the jobs of a search on plain threads. An async caller has a subclass that uses a task group.

    Attributes:
        is_cancelled: Once this is set, each task ends at its next read, and the search stores nothing.
    """

    def __init__(self) -> None:
        self.is_cancelled = False

    def run_jobs(self, jobs: list[Callable[[], None]], deadline: float) -> None:
        """Run them all at once, and wait for all of them or for `deadline` seconds."""
        end, threads = time.monotonic() + deadline, []
        with suppress(*START_FAILURES):
            for job in jobs:
                threads.append(_start_thread(job))
        for thread in threads:
            thread.join(end - time.monotonic())


# The supervisor of the searches that this call makes. Nothing ever cancels the default one.
supervisor: ContextVar[Supervisor] = ContextVar("supervisor", default=Supervisor())  # noqa: B039

# The supervisors of the async calls in progress. Their searches cannot finish while an event loop is blocked.
on_event_loops: set[Supervisor] = set()


def could_block_a_search() -> bool:
    """Whether this call may be on an event loop's thread that another search in this process needs."""
    return bool(on_event_loops) and supervisor.get() not in on_event_loops


def run_concurrently(tasks: Mapping[_Key, Callable[[], _Result]], deadline: float) -> dict[_Key, _Result]:
    """The results of the tasks that finish within `deadline` seconds. Only a hung thread is left behind.

    Where threads cannot be used, the tasks run in turn in the caller's thread, with no deadline.
    """
    waiting = list(reversed(list(tasks)))
    results: dict[_Key, _Result] = {}
    errors: list[BaseException] = []

    def run_waiting_tasks() -> None:
        while True:
            try:
                key = waiting.pop()
            except IndexError:
                return
            try:
                results[key] = tasks[key]()
            except BaseException as error:
                errors.append(error)

    if not _may_hold_import_lock():
        with suppress(*START_FAILURES):
            first = _start_thread(run_waiting_tasks)
            first.join(HEAD_START)
            if first.is_alive():
                end = time.monotonic() + deadline
                supervisor.get().run_jobs([run_waiting_tasks] * len(waiting), deadline)
                while first.is_alive() and time.monotonic() < end and not supervisor.get().is_cancelled:
                    first.join(HEAD_START)
    run_waiting_tasks()  # whatever no thread could take
    if supervisor.get().is_cancelled:
        raise SearchCancelled
    if errors:
        raise errors[0]
    return results.copy()


def _may_hold_import_lock() -> bool:
    """Whether we were called from an import hook. A thread that imports would then wait for us for ever."""
    if hasattr(_imp, "lock_held"):
        return _imp.lock_held()
    # That function is private. The stack tells the same, more slowly: hooks are called by `_find_spec`.
    import traceback

    return any(frame.f_code.co_name.endswith("find_spec") for frame, _ in traceback.walk_stack(None))


def _start_thread(job: Callable[[], None]) -> threading.Thread:
    # A daemon, so that one which waits for a hung mount does not keep the process from exiting.
    thread = threading.Thread(target=job, name="cudasnap", daemon=True)
    thread.start()
    return thread
