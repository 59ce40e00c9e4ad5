"""The differences between two snapshots that matter: versions and sources, not where the files lie."""

import msgspec

from cudasnap._model.snapshot import Component, Snapshot


class Difference(msgspec.Struct, frozen=True):
    what: str
    a: str | None
    b: str | None

    def __str__(self) -> str:
        return f"{self.what}: {self.a or 'none'} -> {self.b or 'none'}"


def differences(a: Snapshot, b: Snapshot) -> list[Difference]:
    """Most serious first: the platform and release, then what one lacks, versions, and sources."""
    ranked = [(0, Difference("platform", a.platform, b.platform))] if a.platform and b.platform else []
    ranked.append((0, Difference("CUDA", a.cuda, b.cuda)))
    pairs = _paired(a.components, b.components)
    for what, pair in _paired(a.build, b.build).items():
        # A build set mostly repeats the components, and so would its differences.
        if pair != pairs.get(what):
            pairs[f"{what} for builds"] = pair
    for what, (one, other) in pairs.items():
        seriousness = 1 if one is None or other is None else 2 if one.version != other.version else 3
        ranked.append((seriousness, Difference(what, _describe(one), _describe(other))))
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0]) if each.a != each.b]


def _paired(
    a: tuple[Component, ...], b: tuple[Component, ...]
) -> dict[str, tuple[Component | None, Component | None]]:
    in_a, in_b = ({f"{c.kind} {c.name}": c for c in components} for components in (a, b))
    return {what: (in_a.get(what), in_b.get(what)) for what in in_a | in_b}


def _describe(component: Component | None) -> str | None:
    if component is None:
        return None
    # Two files of unknown version would otherwise always pass for the same.
    size = "" if component.size is None else f", {component.size} bytes"
    return f"{component.version or 'unknown version' + size} ({component.source})"
