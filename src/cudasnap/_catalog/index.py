"""Facts about components, as data, and finding a row by name."""

from typing import get_args

from cudasnap._catalog.rows import HEADER_PREFIXES, MINIMUM_DRIVER, SPECS, Kind, Spec

__all__ = [
    "BY_ID",
    "KINDS",
    "MINIMUM_DRIVER",
    "SPECS",
    "Kind",
    "Spec",
    "get_spec",
    "load_order",
    "nearest",
    "overridden",
    "spec_for_header",
    "unknown_name",
]

KINDS: tuple[Kind, ...] = get_args(Kind)
BY_ID = {spec.id: spec for spec in SPECS}
_OVERRIDE_PREFIXES = tuple(f"CUDASNAP_{kind}_".upper().replace("-", "_") for kind in KINDS)


def get_spec(kind: str, name: str) -> Spec:
    if not isinstance(name, str):
        raise TypeError(f"a component's name must be a string, not {name!r}")
    spec = BY_ID.get(f"{kind} {name.strip().lower()}")
    if spec is None:
        raise unknown_name(kind, name)
    return spec


def unknown_name(kind: str, name: str) -> ValueError:
    if kind not in KINDS:
        return ValueError(f"unknown kind {kind!r}\nhint: the kinds are {', '.join(KINDS)}")
    if others := [spec.kind for spec in SPECS if spec.name.lower() == name.lower()]:
        return ValueError(f"unknown {kind} {name!r}\nhint: that name is known as: {', '.join(others)}")
    holder = spec_for_header(f"{name}/") if kind == "headers" else None
    names = (
        holder.name
        if holder
        else nearest(name.removeprefix("lib"), [s.name for s in SPECS if s.kind == kind])
    )
    return ValueError(f"unknown {kind} {name[:80]!r}\nhint: the nearest known names are {names}")


def nearest(name: str, known: list[str]) -> str:
    from difflib import get_close_matches

    by_lower = {each.lower(): each for each in known}
    return ", ".join(by_lower[each] for each in get_close_matches(name[:80].lower(), by_lower, 3, 0))


def overridden(variables: dict[str, str]) -> dict[Spec, str]:
    """The paths that variables choose. Raises for a misspelt one, which would be ignored in silence."""
    names = [name for name in variables if name.startswith(_OVERRIDE_PREFIXES)]
    specs = {spec.variable: spec for spec in SPECS} if names else {}
    for name in names:
        if name not in specs:
            hint = nearest(name, list(specs))
            raise ValueError(f"{name} names no known component\nhint: the nearest variables are {hint}")
    return {specs[name]: variables[name] for name in sorted(names)}


def spec_for_header(include: str) -> Spec | None:
    """The set of headers that an #include name belongs to."""
    names = (name for prefix, name in HEADER_PREFIXES.items() if include.startswith(prefix))
    return BY_ID.get(f"headers {next(names, '')}")


def load_order(spec: Spec) -> list[Spec]:
    """A library after all that it needs."""
    first = [each for name in spec.needs for each in load_order(BY_ID[f"library {name.lower()}"])]
    return list(dict.fromkeys([*first, spec]))
