"""Running blocking tasks at once, under a deadline, as a guest in the caller's process."""

import _imp
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")

# On a local disk, threads only fight over the GIL. So one thread works alone for this many seconds, and each
# task that it has not reached by then gets a thread of its own.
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

    def run_event_loop() -> None:
        with suppress(*_START_FAILURES):
            _run_in_threads(run_waiting_tasks, lambda: len(waiting), deadline)

    if not _may_hold_import_lock():
        # The loop has its own thread because the caller's may be running one already, as in Jupyter.
        with suppress(*_START_FAILURES):
            thread = threading.Thread(target=run_event_loop, name="cudasnap", daemon=True)
            thread.start()
            thread.join()
    run_waiting_tasks()  # whatever no thread could take
    if errors:
        raise errors[0]
    return results.copy()


def _may_hold_import_lock() -> bool:
    """Whether we were called from an import hook. A thread that imports would then wait for us for ever."""
    if hasattr(_imp, "lock_held"):
        return _imp.lock_held()
    # That function is private. The stack tells the same, more slowly: hooks are called by `_find_spec`.
    return any(frame.f_code.co_name.endswith("find_spec") for frame, _ in traceback.walk_stack(None))


def _run_in_threads(work: Callable[[], None], count_waiting: Callable[[], int], deadline: float) -> None:
    import asyncio

    import anyio

    async def work_in_a_thread(done: anyio.Event) -> None:
        loop = asyncio.get_running_loop()

        def run() -> None:
            work()
            with suppress(RuntimeError):  # the deadline passed, and the loop is closed
                loop.call_soon_threadsafe(done.set)

        # Not anyio's worker threads: they linger for ten seconds, and a later fork would warn of them.
        thread = threading.Thread(target=run, name="cudasnap-worker", daemon=True)
        thread.start()
        # Shielded: if another thread cannot start, this one's task must still be waited for.
        with anyio.move_on_after(deadline, shield=True):
            await done.wait()
            thread.join()

    async def main() -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(work_in_a_thread, first_done := anyio.Event())
            with anyio.move_on_after(HEAD_START):
                await first_done.wait()
            for _ in range(count_waiting()):
                group.start_soon(work_in_a_thread, anyio.Event())

    anyio.run(main)
