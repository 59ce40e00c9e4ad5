"""Looking at the objects that callers pass, without importing the libraries that made them."""

import functools
import reprlib
import sys
from collections.abc import Callable
from typing import TypeVar

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.arguments.signals import raise_if_interruption
from cudasnap._runtime.driver_errors import DriverError
from cudasnap.errors import ExplainedError

T = TypeVar("T")


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance for the class `module.name`. Unless that module is imported, nothing is an instance."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def has_class(value: object, package: str, *names: str) -> bool:
    """isinstance for the classes of these names, wherever in the package they lie."""
    kind: type = value.__class__
    return _extends(kind, package, names)


@functools.lru_cache(maxsize=256)
def _extends(kind: type, package: str, names: tuple[str, ...]) -> bool:
    return any(base.__name__ in names and base.__module__.startswith(package) for base in kind.__mro__)


def labelled(label: str, step: Callable[..., T], *arguments: object) -> T:
    """Run a step on a caller's value, and start with `label` whatever the step raises."""
    try:
        return step(*arguments)
    except DriverError:
        raise
    except Exception as error:
        kind = BadTypeError if isinstance(error, TypeError) else BadValueError
        if isinstance(error, ExplainedError):
            raise kind(f"{label}: {error.message}", error.hint, error.details) from error.__cause__
        raise_if_interruption(error, lambda: step(*arguments))
        first_line, *details = str(error).splitlines() or [""]
        raise kind(f"{label}: it raised {type(error).__name__}: {first_line}", None, details) from error


def describe_value(value: object) -> str:
    """A few words for a value, to go in an error."""
    return reprlib.repr(value) if isinstance(value, int | float | str | None) else f"a {type(value).__name__}"
