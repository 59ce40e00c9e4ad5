"""Running the slow half of an async call on threads, so that cancelling the call ends the work."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import anyio
from anyio import CapacityLimiter, from_thread, to_thread
from anyio.lowlevel import RunVar

from cudasnap._compiler.cancellation import Cancellation
from cudasnap._discovery import concurrently

_R = TypeVar("_R")

# anyio's default threads are shared with the rest of the application, so waiting compiles must not fill them.
# Reading the cache has a limit of its own, so that a hit does not queue behind compiles either.
_READING: RunVar[CapacityLimiter] = RunVar("cudasnap reading")
_COMPILING: RunVar[CapacityLimiter] = RunVar("cudasnap compiling")
_THREADS = 32  # for each of the two; twice the most workers that compile at once by default


class _TaskGroupSupervisor(concurrently.Supervisor):
    """Runs the jobs of a search in a task group of the caller's event loop."""

    def __init__(self) -> None:
        super().__init__()
        self._scope = anyio.CancelScope()

    def run_jobs(self, jobs: list[Callable[[], None]], deadline: float) -> None:
        # If the call was cancelled, `cancel` ends the search. If threads cannot start, it goes on without.
        with suppress(BaseException):
            from_thread.run(self._run_in_task_group, jobs, deadline)

    def cancel(self) -> None:
        self.is_cancelled = True
        self._scope.cancel()

    async def _run_in_task_group(self, jobs: list[Callable[[], None]], deadline: float) -> None:
        limiter = CapacityLimiter(max(len(jobs), 1))
        if self.is_cancelled:
            return
        with anyio.move_on_after(deadline) as self._scope:
            async with anyio.create_task_group() as group:
                for job in jobs:
                    group.start_soon(
                        partial(to_thread.run_sync, job, abandon_on_cancel=True, limiter=limiter)
                    )


async def run_lookup(function: Callable[[], _R]) -> _R:
    """Run a function that may have to discover."""
    supervisor = _TaskGroupSupervisor()

    def run() -> _R:
        concurrently.supervisor.set(supervisor)  # in this thread's own copy of the context
        return function()

    concurrently.on_event_loops.add(supervisor)
    try:
        return await _run_in_thread(_READING, run)
    finally:
        supervisor.cancel()
        concurrently.on_event_loops.discard(supervisor)


async def run_compile(function: Callable[[Cancellation], _R]) -> _R:
    cancellation = Cancellation()
    try:
        return await _run_in_thread(_COMPILING, partial(function, cancellation))
    finally:
        cancellation.cancel()  # if the thread is still working, it kills its worker and ends


async def _run_in_thread(purpose: RunVar[CapacityLimiter], function: Callable[[], _R]) -> _R:
    limiter = purpose.get(None)
    if limiter is None:
        purpose.set(limiter := CapacityLimiter(_THREADS))
    return await to_thread.run_sync(function, abandon_on_cancel=True, limiter=limiter)
