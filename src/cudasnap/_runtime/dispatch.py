"""Sends each call to the code unrolled for its argument types, or else through the full checks."""

from collections.abc import Callable, Sequence
from typing import Any

from cudasnap._runtime.driver import WRONG_CONTEXT_STATUSES
from cudasnap._runtime.launcher import Launcher
from cudasnap._runtime.unrolled import unroll

# Callers that make a new class for every argument must not grow the table without end.
_MAX_VARIANTS = 64


class Dispatcher:
    """Holds one kernel's variants. A variant is the unrolled code for one set of argument and option types.

    `send_calls_to` makes the Kernel's later calls go straight to a variant. That variant sends a call with
    other types back here.
    """

    def __init__(self, launcher: Launcher, send_calls_to: Callable[[object], None]) -> None:
        self._launcher = launcher
        self._send_calls_to = send_calls_to
        # None marks a kind of call that always takes the full checks.
        self._variants: dict[tuple[object, ...], Callable[..., None] | None] = {}
        # At first a variant takes the right context to be current, where it can. That saves a driver call.
        self._trusts_context = True

    def __call__(self, /, *arguments: Any, **options: Any) -> None:
        key = (*map(type, arguments), *options, *map(type, options.values()))
        variant = self._variants.get(key)
        if variant is not None:
            self._send_calls_to(variant)
            variant(*arguments, **options)
            return
        self._launcher.launch(arguments, options)
        if key not in self._variants and len(self._variants) < _MAX_VARIANTS:
            self._variants[key] = unroll(
                self._launcher, arguments, options, self, self._fall_back, self._trusts_context
            )

    def _fall_back(self, arguments: Sequence[Any], options: dict[str, Any], refusal: int) -> None:
        """Run the full checks for a launch that a variant did not make. `refusal` is the driver's status."""
        self._launcher.launch(arguments, options, refusal)
        if refusal in WRONG_CONTEXT_STATUSES and self._trusts_context:
            self._trusts_context = False  # the kernel is launched from threads that have no context
            self._variants = {}
            self._send_calls_to(self)
