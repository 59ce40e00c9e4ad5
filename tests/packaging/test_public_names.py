"""Each public name explains its arguments, and its annotations can be evaluated."""

import inspect
import re
import typing

import pytest

import cudasnap


def public_objects():
    """By dotted name, each public function and class, and each public method and property that we define."""
    found = {name: getattr(cudasnap, name) for name in cudasnap.__all__ if name != "aio"}
    for name, value in vars(cudasnap.aio).items():
        if not name.startswith("_") and getattr(value, "__module__", None) == "cudasnap.aio":
            found[f"aio.{name}"] = value
    for name, value in list(found.items()):
        if inspect.isclass(value):
            found |= {f"{name}.{method.__name__}": method for method in public_methods(value)}
    return found


def public_methods(cls):
    for base in cls.__mro__:
        for name, member in vars(base).items():
            function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            is_public = not name.startswith("_") or name in ("__call__", "__getitem__")
            if is_public and inspect.isfunction(function) and base.__module__.startswith("cudasnap"):
                yield function


def arguments(value):
    try:
        names = inspect.signature(value).parameters
    except ValueError:  # an exception that keeps the built-in constructor
        return []
    return [name for name in names if name not in ("self", "cls") and not name.startswith("_")]


PUBLIC = public_objects()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_mentions_each_argument(name):
    value = PUBLIC[name]
    assert value.__doc__
    # A class may leave its arguments to its constructor, or to the base class that defines them.
    owners = [*value.__mro__, value.__init__] if inspect.isclass(value) else [value]
    ours = [owner for owner in owners if getattr(owner, "__module__", "").startswith("cudasnap")]
    words = set(re.findall(r"\w+", " ".join(owner.__doc__ or "" for owner in ours)))
    assert [argument for argument in arguments(value) if argument not in words] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_the_type_hints_can_be_evaluated(name):
    value = PUBLIC[name]
    hints = typing.get_type_hints(value)
    if not inspect.isclass(value):
        assert set(hints) >= {*arguments(value), "return"}
    elif inspect.isfunction(value.__init__):
        assert set(typing.get_type_hints(value.__init__)) >= set(arguments(value))
