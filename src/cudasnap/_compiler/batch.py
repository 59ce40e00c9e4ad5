"""Keeping several workers busy. Each thread here looks after one compile at a time, and mostly waits."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeVar

from cudasnap._compiler.cancellation import POLL_SECONDS, Cancellation, Cancelled
from cudasnap._compiler.workers.pool import default_size

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def run_in_threads(
    run: Callable[[_Task, Cancellation], _Result],
    tasks: Sequence[_Task],
    limit: int | None,
    parent: Cancellation | None,
) -> Iterator[tuple[_Task, _Result | Exception]]:
    """Each task with its result or its error, as it finishes. No thread outlives the iterator."""
    cancellation = Cancellation(parent)
    waiting = deque(tasks)
    finished: SimpleQueue[tuple[_Task, _Result | Exception]] = SimpleQueue()

    def run_waiting() -> None:
        with suppress(IndexError, Cancelled):
            while True:
                task = waiting.popleft()
                cancellation.raise_if_cancelled()
                try:
                    finished.put((task, run(task, cancellation)))
                except Exception as error:
                    finished.put((task, error))

    threads: list[Thread] = []
    try:
        with suppress(RuntimeError):  # at exit, or at the limit on threads, none can start
            for _ in range(min(len(tasks), limit or default_size())):
                thread = Thread(target=run_waiting, name="cudasnap-compile", daemon=True)
                thread.start()
                threads.append(thread)
        if not threads:
            run_waiting()
        for _ in tasks:
            yield _next_result(finished, cancellation)
    finally:
        cancellation.cancel()
        for thread in threads:
            thread.join()


def _next_result(finished: SimpleQueue[_Result], cancellation: Cancellation) -> _Result:
    while True:
        cancellation.raise_if_cancelled()
        with suppress(Empty):
            return finished.get(timeout=POLL_SECONDS)
