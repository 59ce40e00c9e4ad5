"""The slow calls as coroutines, for asyncio and trio. Each takes the arguments of its plain form.

A cached snapshot, kernel, batch or link of programs is read at once, with no thread and without importing
anyio. Anything slower runs on threads, and cancelling the call ends the discovery or the compile. Calls that
may be slow even on a hit use a thread too: those with nvcc, `snapshot`, `python` or files to link, and the
first that asks the GPU for its target.
"""

import sys
from _thread import get_ident
from collections.abc import Callable, Coroutine, Iterable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from cudasnap import _compile, _compile_many, _get_snapshot, _link, _lookup
from cudasnap._entry import read_variable
from cudasnap._job import Job
from cudasnap._program import Program
from cudasnap.errors import CudaSnapError

if TYPE_CHECKING:
    from cudasnap._compiler.cancellation import Cancellation
    from cudasnap._compiler.finish import Miss

__all__ = ["compile", "compile_many", "get_snapshot", "link", "refresh"]

_P = ParamSpec("_P")
_R = TypeVar("_R")

# The first question about the GPU starts NVML or the driver, which can take seconds.
_has_asked_about_the_gpu = False


class _NotCached(BaseException):
    """A lookup on the event loop's thread would have had to discover."""


async def _if_cached(function: Callable[[], _R]) -> _R | None:
    """Its result, or None if it needs a snapshot that is not cached."""
    # A loop of hits must still let other tasks run, and be cancelled.
    if "trio" in sys.modules:
        from anyio.lowlevel import checkpoint

        await checkpoint()
    else:
        import asyncio

        await asyncio.sleep(0)
    _lookup.raise_on_miss[get_ident()] = _NotCached
    try:
        return function()
    except _NotCached:
        return None
    finally:
        del _lookup.raise_on_miss[get_ident()]


def _starts_quickly(job: Job) -> bool:
    """Whether `_compile.start` only reads the cache for it."""
    has_target = job.arch or read_variable("CUDASNAP_ARCH") or _has_asked_about_the_gpu
    return bool(has_target) and job.compiler != "nvcc" and job.snapshot is None


async def _all_if_cached(jobs: Iterable[Job]) -> list[Program | Exception] | None:
    """The programs of a batch, or None unless each is a quick hit."""
    programs: list[Program | Exception] = []
    for job in jobs:
        if not (isinstance(job, Job) and _starts_quickly(job)):
            return None
        try:
            started = await _if_cached(partial(_compile.start, job))
        except (CudaSnapError, ValueError):
            return None  # the batch deals with it as with any job's failure
        if not isinstance(started, Program):
            return None
        programs.append(started)
    return programs


async def _in_lookup_thread(function: Callable[[], _R]) -> _R:
    from cudasnap._aio_threads import run_lookup

    return await run_lookup(function)


async def _finish(started: "Program | Miss") -> Program:
    if isinstance(started, Program):
        return started
    from cudasnap._aio_threads import run_compile

    return await run_compile(partial(_compile.finish, started))


def _like(plain: Callable[_P, _R]) -> Callable[[Callable[..., Any]], Callable[_P, Coroutine[Any, Any, _R]]]:
    """Give a coroutine function the signature and the docstring of its plain form."""
    return wraps(plain, assigned=("__doc__", "__annotations__"))


@_like(_get_snapshot.get_snapshot)
async def get_snapshot(**options: Any) -> object:
    get = partial(_get_snapshot.get_snapshot, **options)
    cached = await _if_cached(get) if options.get("python") is None else None
    return cached or await _in_lookup_thread(get)


@_like(_get_snapshot.refresh)
async def refresh(**options: Any) -> object:
    return await _in_lookup_thread(partial(_get_snapshot.refresh, **options))


@_like(_compile.compile)
async def compile(*arguments: Any, **options: Any) -> Program:
    global _has_asked_about_the_gpu
    job = Job(*arguments, **options)
    start = partial(_compile.start, job)
    started = await _if_cached(start) if _starts_quickly(job) else None
    if started is None:
        started = await _in_lookup_thread(start)
        _has_asked_about_the_gpu |= not (job.arch or read_variable("CUDASNAP_ARCH"))
    return await _finish(started)


@_like(_link.link)
async def link(inputs: object, **options: Any) -> Program:
    start = partial(_link.start, inputs, **options)
    # Even a hit reads the files among its inputs, and a library may be large. A fatbin may leave the target
    # to the GPU.
    is_quick = (
        isinstance(inputs, list | tuple)
        and all(isinstance(each, Program) and each.output != "fatbin" for each in inputs)
        and options.get("snapshot") is None
    )
    started = await _if_cached(start) if is_quick else None
    return await _finish(started or await _in_lookup_thread(start))


@_like(_compile_many.compile_many)
async def compile_many(
    jobs: Iterable[Job], *, workers: int | None = None, return_exceptions: bool = False
) -> list[Program | Exception]:
    _compile_many.check_workers(workers)
    if isinstance(jobs, list | tuple) and (cached := await _all_if_cached(jobs := list(jobs))):
        return cached
    from cudasnap._aio_threads import run_compile

    def run(cancellation: "Cancellation") -> list[Program | Exception]:
        finished = _compile_many.compile_each(jobs, workers, cancellation)
        return _compile_many.in_order(finished, return_exceptions=return_exceptions)

    return await run_compile(run)
