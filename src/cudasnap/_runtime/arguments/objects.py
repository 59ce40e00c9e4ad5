"""Looking at the objects that callers pass, without importing the libraries that made them."""

import reprlib
import sys


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance for the class `module.name`. Unless that module is imported, nothing is an instance."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def describe_value(value: object) -> str:
    """A few words for a value, to go in an error."""
    return reprlib.repr(value) if isinstance(value, int | float | str | None) else f"a {type(value).__name__}"
