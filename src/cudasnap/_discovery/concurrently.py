"""Running blocking tasks at once, under a deadline, as a guest in the caller's process."""

import _imp
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

_T = TypeVar("_T")
# On a local disk, threads only fight over the GIL. So one works alone for this long, and each task that it
# has not reached by then gets its own.
HEAD_START = 0.015


def run_concurrently(tasks: Mapping[str, Callable[[], _T]], deadline: float) -> dict[str, _T]:
    """The results of the tasks that finish in time. Only a thread that hangs is left behind."""
    waiting = list(tasks)[::-1]
    results: dict[str, _T] = {}
    errors: list[BaseException] = []

    def work() -> None:
        while True:
            try:
                name = waiting.pop()
            except IndexError:
                return
            try:
                results[name] = tasks[name]()
            except BaseException as error:
                errors.append(error)

    def loop() -> None:
        # At exit, or at the limit on threads, anyio cannot be imported or a worker cannot start.
        with suppress(RuntimeError, ExceptionGroup):
            _run_group(work, lambda: len(waiting), deadline)

    # Inside an import hook, a thread that imports would wait for the lock that we hold.
    if not _imp.lock_held():
        # The loop has its own thread because the caller's may be running one already, as in Jupyter.
        with suppress(RuntimeError):
            thread = threading.Thread(target=loop, name="cudasnap", daemon=True)
            thread.start()
            thread.join()
    work()  # whatever no thread could take
    if errors:
        raise errors[0]
    return results.copy()


def _run_group(work: Callable[[], None], count_waiting: Callable[[], int], deadline: float) -> None:
    import asyncio

    import anyio

    async def worker(done: anyio.Event) -> None:
        loop = asyncio.get_running_loop()

        def run() -> None:
            work()
            with suppress(RuntimeError):  # the deadline passed, and the loop is closed
                loop.call_soon_threadsafe(done.set)

        # Not anyio's worker threads: they linger for ten seconds, and a later fork would warn of them.
        thread = threading.Thread(target=run, name="cudasnap-worker", daemon=True)
        thread.start()
        # Shielded: if another worker cannot start, this one's task must still be waited for.
        with anyio.move_on_after(deadline, shield=True):
            await done.wait()
            thread.join()

    async def main() -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(worker, first_done := anyio.Event())
            with anyio.move_on_after(HEAD_START):
                await first_done.wait()
            for _ in range(count_waiting()):
                group.start_soon(worker, anyio.Event())

    anyio.run(main)
