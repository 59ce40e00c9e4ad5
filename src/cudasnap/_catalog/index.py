"""Finding a row of the catalog: by name, by its override variable, or by a header that it holds."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import get_args

from cudasnap._argument_errors import BadValueError
from cudasnap._catalog.releases import MAJORS
from cudasnap._catalog.rows import SPECS
from cudasnap._catalog.spec import Kind, Spec
from cudasnap._host import OVERRIDE_PREFIXES, component_id

__all__ = [
    "BY_ID",
    "KINDS",
    "SPECS",
    "WHEEL_NAMES",
    "Kind",
    "Spec",
    "component_id",
    "components_in_wheel",
    "get_spec",
    "load_order",
    "nearest",
    "overridden",
    "spec_for_header",
    "unknown_name",
    "unknown_name_of_any_kind",
]

KINDS: tuple[Kind, ...] = get_args(Kind)
BY_ID = {spec.id: spec for spec in SPECS}
_BY_WHEEL: dict[str, list[Spec]] = {}
for _spec in SPECS:
    for _wheel in {_spec.package.wheel_for(major) for major in MAJORS} - {""}:
        _BY_WHEEL.setdefault(_wheel, []).append(_spec)
WHEEL_NAMES = _BY_WHEEL.keys()
# A longer name is cut, so that it neither floods the message nor slows the search for similar names.
_LONGEST_NAME = 80


def get_spec(kind: str, name: str) -> Spec:
    """The row for a name as a user typed it. Raises ValueError for one that is not in the catalog."""
    if not isinstance(name, str):
        raise TypeError(f"a component's name must be a string, not {name!r}")
    spec = BY_ID.get(component_id(kind, name.strip()))
    if spec is None:
        raise unknown_name(kind, name)
    return spec


def unknown_name(kind: str, name: str) -> BadValueError:
    """The error for a name that is not in the catalog, with what may have been meant."""
    if kind not in KINDS:
        return BadValueError(f"unknown kind {kind!r}", f"the kinds are {', '.join(KINDS)}")
    message = f"unknown {kind} {name[:_LONGEST_NAME]!r}"
    if other_kinds := [other for other in KINDS if component_id(other, name) in BY_ID]:
        return BadValueError(message, f"that name is known as: {', '.join(other_kinds)}")
    # cub and thrust are directories of the set that is named cccl.
    if kind == "headers" and (holder := spec_for_header(f"{name}/")):
        similar = holder.name
    else:
        similar = nearest(name.removeprefix("lib"), (spec.name for spec in SPECS if spec.kind == kind))
    return BadValueError(message, f"the nearest known names are {similar}")


def unknown_name_of_any_kind(name: str) -> BadValueError:
    """The error for a name that no component has."""
    holder = spec_for_header(f"{name}/")
    similar = holder.name if holder else nearest(name.removeprefix("lib"), (spec.name for spec in SPECS))
    return BadValueError(f"unknown name {name[:_LONGEST_NAME]!r}", f"the nearest known names are {similar}")


def nearest(name: str, known: Iterable[str]) -> str:
    """The three known names that are most like a misspelt one, joined for a message."""
    from difflib import get_close_matches

    by_lowercase = {each.lower(): each for each in known}
    matches = get_close_matches(name[:_LONGEST_NAME].lower(), by_lowercase, n=3, cutoff=0)
    return ", ".join(by_lowercase[match] for match in matches)


def overridden(variables: Mapping[str, str]) -> dict[Spec, str]:
    """The path that each override variable names. A misspelt variable raises, or it would go unnoticed."""
    names = sorted(name for name in variables if name.startswith(OVERRIDE_PREFIXES))
    by_variable = {spec.variable: spec for spec in SPECS} if names else {}
    for name in names:
        if name not in by_variable:
            hint = f"the nearest variables are {nearest(name, by_variable)}"
            raise BadValueError(f"{name} names no known component", hint)
    return {by_variable[name]: variables[name] for name in names}


def spec_for_header(include: str) -> Spec | None:
    """The set of headers that an #include name belongs to. The longest prefix that fits decides."""
    fitting = {
        prefix: spec for spec in SPECS for prefix in spec.include_prefixes if include.startswith(prefix)
    }
    return fitting[max(fitting, key=len)] if fitting else None


def components_in_wheel(wheel: str) -> list[Spec]:
    """The components that a wheel may hold, given its full name such as "nvidia-nccl-cu12"."""
    return _BY_WHEEL.get(wheel, [])


@cache
def load_order(spec: Spec) -> tuple[Spec, ...]:
    """A library, after all that it needs."""
    needed = [each for name in spec.needs for each in load_order(BY_ID[component_id("library", name)])]
    return tuple(dict.fromkeys([*needed, spec]))
