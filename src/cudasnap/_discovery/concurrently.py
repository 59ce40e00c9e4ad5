"""Running blocking tasks at once, under a deadline, as a guest in the caller's process."""

import _imp
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")

# On a local disk, threads only fight over the GIL. So one thread works alone for this many seconds, and each
# task that it has not reached by then gets a thread of its own. Only then is anyio imported.
HEAD_START = 0.015
# How a thread or an event loop fails to start: at exit, or at a limit on threads, descriptors or memory.
_START_FAILURES = (RuntimeError, OSError, ImportError, MemoryError, ExceptionGroup)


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
        with suppress(*_START_FAILURES):
            first = _start_thread(run_waiting_tasks)
            first.join(HEAD_START)
            if first.is_alive():
                wait_for_first = partial(first.join, deadline)
                if not _run_in_task_group([wait_for_first, *[run_waiting_tasks] * len(waiting)], deadline):
                    wait_for_first()
    run_waiting_tasks()  # whatever no thread could take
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
    # Not one of anyio's worker threads: they linger for ten seconds, and a later fork would warn of them.
    thread = threading.Thread(target=job, name="cudasnap", daemon=True)
    thread.start()
    return thread


def _run_in_task_group(jobs: list[Callable[[], None]], deadline: float) -> bool:
    """Give each job a thread, and wait for all or for the deadline. False if something could not start."""
    completed = threading.Event()

    def run_event_loop() -> None:
        with suppress(*_START_FAILURES):
            import anyio

            anyio.run(_wait_for_jobs, jobs, deadline)
            completed.set()

    # The loop has its own thread because the caller's may be running one already, as in Jupyter.
    with suppress(*_START_FAILURES):
        _start_thread(run_event_loop).join()
    return completed.is_set()


async def _wait_for_jobs(jobs: list[Callable[[], None]], deadline: float) -> None:
    import asyncio

    import anyio

    loop = asyncio.get_running_loop()

    async def wait_for(job: Callable[[], None]) -> None:
        done = anyio.Event()

        def run() -> None:
            job()
            with suppress(RuntimeError):  # the deadline passed, and the loop is closed
                loop.call_soon_threadsafe(done.set)

        thread = _start_thread(run)
        # Shielded: if another thread cannot start, this one's job must still be waited for.
        with anyio.move_on_after(deadline, shield=True):
            await done.wait()
            thread.join()

    async with anyio.create_task_group() as group:
        for job in jobs:
            group.start_soon(wait_for, job)
