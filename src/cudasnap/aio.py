"""The slow calls as coroutines, for asyncio and trio. Each runs in a worker thread."""

from collections.abc import Callable, Coroutine
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from anyio import to_thread

from cudasnap import _compile, _lookup

__all__ = ["compile", "compile_many", "get_snapshot", "refresh"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _in_thread(function: Callable[_P, _R]) -> Callable[_P, Coroutine[Any, Any, _R]]:
    @wraps(function)
    async def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        # A cancelled call returns at once. Its work finishes behind it and lands in the cache.
        return await to_thread.run_sync(partial(function, *args, **kwargs), abandon_on_cancel=True)

    call.__module__ = __name__
    return call


get_snapshot = _in_thread(_lookup.get_snapshot)
refresh = _in_thread(_lookup.refresh)
compile = _in_thread(_compile.compile)
compile_many = _in_thread(_compile.compile_many)
