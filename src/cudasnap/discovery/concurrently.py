"""Running blocking tasks at once, under a deadline, as a guest in the caller's process."""

import _imp
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

_T = TypeVar("_T")


def run_serially(tasks: Mapping[str, Callable[[], _T]]) -> dict[str, _T]:
    return {name: task() for name, task in tasks.items()}


def run_concurrently(tasks: Mapping[str, Callable[[], _T]], deadline: float) -> dict[str, _T]:
    """The results of the tasks that finish in time. Only a thread that hangs is left behind."""
    # Inside an import hook, a thread that imports would wait for the lock that we hold.
    if _imp.lock_held():
        return run_serially(tasks)
    results: dict[str, _T] = {}
    errors: list[BaseException] = []
    late: set[str] = set()

    def loop() -> None:
        # A thread may fail to start here as it may below, and anyio cannot be imported during shutdown.
        with suppress(RuntimeError, ExceptionGroup):
            _run_group(tasks, deadline, results, errors, late)

    # The loop has its own thread because the caller's may be running one already, as in Jupyter.
    with suppress(RuntimeError):
        thread = threading.Thread(target=loop, name="cudasnap", daemon=True)
        thread.start()
        thread.join()
    if errors:
        raise errors[0]
    finished = {name: result for name, result in dict(results).items() if name not in late}
    # At exit, or at the limit on threads, some never started.
    return finished | run_serially(
        {n: task for n, task in tasks.items() if n not in finished and n not in late}
    )


def _run_group(
    tasks: Mapping[str, Callable[[], _T]],
    deadline: float,
    results: dict[str, _T],
    errors: list[BaseException],
    late: set[str],
) -> None:
    import asyncio

    import anyio

    async def supervise(name: str, threads: list[threading.Thread]) -> None:
        done, loop = anyio.Event(), asyncio.get_running_loop()

        def work() -> None:
            try:
                results[name] = tasks[name]()
            except BaseException as error:
                errors.append(error)
            with suppress(RuntimeError):  # the deadline passed, and the loop is closed
                loop.call_soon_threadsafe(done.set)

        # Not anyio's worker threads: they linger for ten seconds, and a later fork would warn of them.
        thread = threading.Thread(target=work, name=f"cudasnap-{name}", daemon=True)
        thread.start()
        with anyio.move_on_after(deadline):
            await done.wait()
        if name in results or done.is_set():
            threads.append(thread)
        else:
            late.add(name)

    async def main(threads: list[threading.Thread]) -> None:
        async with anyio.create_task_group() as group:
            for name in tasks:
                group.start_soon(supervise, name, threads)

    finished: list[threading.Thread] = []
    anyio.run(main, finished)
    for thread in finished:
        thread.join()
