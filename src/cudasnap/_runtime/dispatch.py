"""Sends each call to the code unrolled for its argument types, or else through the full checks."""

from collections.abc import Callable
from typing import Any

from cudasnap._runtime.launcher import Launcher
from cudasnap._runtime.unrolled import unroll

# Callers that make a new class for every argument must not grow the table without end.
_MAX_VARIANTS = 64


class Dispatcher:
    def __init__(self, launcher: Launcher, route: Callable[[object], None]) -> None:
        self._launcher = launcher
        self._route = route
        self._variants: dict[tuple[object, ...], Callable[..., None] | None] = {}

    def __call__(self, /, *arguments: Any, **options: Any) -> None:
        key = (*map(type, arguments), *options, *map(type, options.values()))
        variant = self._variants.get(key)
        if variant is not None:
            self._route(variant)
            variant(*arguments, **options)
            return
        self._launcher.launch(arguments, options)
        if key not in self._variants and len(self._variants) < _MAX_VARIANTS:
            self._variants[key] = unroll(self._launcher, arguments, options, self)
