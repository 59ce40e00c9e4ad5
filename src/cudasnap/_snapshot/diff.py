"""The differences between two snapshots that matter: versions and sources, not where the files lie."""

import msgspec

from cudasnap._catalog.index import BY_ID
from cudasnap._model.snapshot import Component, Snapshot


class Difference(msgspec.Struct, frozen=True):
    """`a` and `b` describe the thing named `what` in each snapshot. None means that it is absent."""

    what: str
    a: str | None
    b: str | None

    def __str__(self) -> str:
        return f"{self.what}: {self.a or 'none'} -> {self.b or 'none'}"


_Pair = tuple[Component | None, Component | None]


def differences(a: Snapshot, b: Snapshot) -> list[Difference]:
    """Most serious first: the platform and release, then what one lacks, versions, and sources."""
    found = [Difference("platform", a.platform, b.platform)] if a.platform and b.platform else []
    found.append(Difference("CUDA", a.cuda, b.cuda))
    pairs = _paired(a.components, b.components)
    for what, pair in _paired(a.build, b.build).items():
        # A build set mostly repeats the components, and so would its differences.
        if _paths(pair) != _paths(pairs.get(what, (None, None))):
            pairs[f"{what} for builds"] = pair
    for what, (one, other) in sorted(pairs.items(), key=lambda item: _rank(item[1])):
        found.append(Difference(what, _describe(one), _describe(other)))
    return [each for each in found if each.a != each.b]


def _paired(a: tuple[Component, ...], b: tuple[Component, ...]) -> dict[str, _Pair]:
    in_a, in_b = ({_label(component): component for component in components} for components in (a, b))
    return {what: (in_a.get(what), in_b.get(what)) for what in in_a | in_b}


def _label(component: Component) -> str:
    """Its kind and name as the catalog spells them, since an export may use any letter case."""
    spec = BY_ID.get(component.id)
    return f"{spec.kind} {spec.name}" if spec else component.id


def _paths(pair: _Pair) -> list[str | None]:
    return [component.path if component else None for component in pair]


def _rank(pair: _Pair) -> int:
    one, other = pair
    if one is None or other is None:
        return 0
    return 1 if one.version != other.version else 2


def _describe(component: Component | None) -> str | None:
    if component is None:
        return None
    # Two files of unknown version would otherwise always pass for the same.
    size = "" if component.size is None else f", {component.size} bytes"
    return f"{component.version or 'unknown version' + size} ({component.source})"
