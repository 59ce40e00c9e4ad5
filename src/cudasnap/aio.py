"""The slow calls as coroutines, for asyncio and trio. Each takes the arguments of its plain form.

Cancelling a compile ends it. A cancelled lookup returns at once, and its discovery finishes into the cache.
"""

from collections.abc import Callable, Coroutine, Iterable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

from cudasnap import _compile, _compile_many, _get_snapshot, _link
from cudasnap._compiler.cancellation import Cancellation
from cudasnap._job import Job
from cudasnap._program import Program

__all__ = ["compile", "compile_many", "get_snapshot", "link", "refresh"]

_P = ParamSpec("_P")
_R = TypeVar("_R")

# anyio's default threads are shared with the rest of the application, so waiting compiles must not fill them.
# Reading the cache has a limit of its own, so that a hit does not queue behind compiles either.
_READING: RunVar[CapacityLimiter] = RunVar("cudasnap reading")
_COMPILING: RunVar[CapacityLimiter] = RunVar("cudasnap compiling")
_THREADS = 32  # for each of the two; twice the most workers that compile at once by default


async def _run_in_thread(purpose: RunVar[CapacityLimiter], function: Callable[[], _R]) -> _R:
    limiter = purpose.get(None)
    if limiter is None:
        purpose.set(limiter := CapacityLimiter(_THREADS))
    return await to_thread.run_sync(function, abandon_on_cancel=True, limiter=limiter)


async def _run_cancellable(function: Callable[[Cancellation], _R]) -> _R:
    cancellation = Cancellation()
    try:
        return await _run_in_thread(_COMPILING, partial(function, cancellation))
    finally:
        cancellation.cancel()  # if the thread is still working, it kills its worker and ends


async def _start_and_finish(start: Callable[[], Program | _compile.Miss]) -> Program:
    started = await _run_in_thread(_READING, start)
    if isinstance(started, Program):
        return started
    return await _run_cancellable(partial(_compile.finish, started))


def _like(plain: Callable[_P, _R]) -> Callable[[Callable[..., Any]], Callable[_P, Coroutine[Any, Any, _R]]]:
    """Give a coroutine function the signature and the docstring of its plain form."""
    return wraps(plain, assigned=("__doc__", "__annotations__"))


@_like(_get_snapshot.get_snapshot)
async def get_snapshot(**options: Any) -> object:
    return await _run_in_thread(_READING, partial(_get_snapshot.get_snapshot, **options))


@_like(_get_snapshot.refresh)
async def refresh(**options: Any) -> object:
    return await _run_in_thread(_READING, partial(_get_snapshot.refresh, **options))


@_like(_compile.compile)
async def compile(*arguments: Any, **options: Any) -> Program:
    return await _start_and_finish(lambda: _compile.start(Job(*arguments, **options)))


@_like(_link.link)
async def link(*arguments: Any, **options: Any) -> Program:
    return await _start_and_finish(partial(_link.start, *arguments, **options))


@_like(_compile_many.compile_many)
async def compile_many(
    jobs: Iterable[Job], *, workers: int | None = None, return_exceptions: bool = False
) -> list[Program | Exception]:
    def run(cancellation: Cancellation) -> list[Program | Exception]:
        finished = _compile_many.compile_each(jobs, workers, cancellation)
        return _compile_many.in_order(finished, return_exceptions=return_exceptions)

    return await _run_cancellable(run)
