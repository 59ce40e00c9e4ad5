"""Why each candidate for a component won or lost."""

import msgspec

from cudasnap import _get_snapshot, _lookup
from cudasnap._catalog.index import SPECS, Kind, Spec, unknown_name_of_any_kind
from cudasnap._model.messages import rejections, why_missing
from cudasnap._model.snapshot import Component, Rejected, Snapshot
from cudasnap.errors import NotFoundError


class Ruling(msgspec.Struct, frozen=True):
    """One candidate, whether it was chosen, and why."""

    kind: Kind
    name: str
    path: str
    version: str | None
    source: str
    chosen: bool
    reason: str


class Explanation(msgspec.Struct, frozen=True):
    """The verdicts for every component of one name, such as cudart's library and its headers.

    Attributes:
        snapshot: The snapshot in which they were chosen.
        depends_on_cuda: Whether the set's CUDA major bears on this name.
        verdicts: For each kind, the winner and then the losers.
        missing: What a lookup would raise, for each kind that has no winner.
    """

    snapshot: Snapshot
    depends_on_cuda: bool
    verdicts: tuple[Ruling, ...]
    missing: tuple[NotFoundError, ...]


def explain(name: str, cuda: str | None = None) -> Explanation:
    """Explain the choice for a name such as "nvrtc", even where the release `cuda` cannot be met."""
    specs = [spec for spec in SPECS if spec.name.lower() == name.strip().lower()]
    if not specs:
        raise unknown_name_of_any_kind(name)
    overrides = _lookup.DRIVER_ONLY if specs[0].family == "driver" else None  # a pin leaves the driver out
    snapshot = _get_snapshot.current_snapshot(cuda, overrides)
    verdicts = tuple(verdict for spec in specs for verdict in _verdicts(snapshot, spec))
    found_kinds = {verdict.kind for verdict in verdicts if verdict.chosen}
    missing = tuple(why_missing(snapshot, spec) for spec in specs if spec.kind not in found_kinds)
    return Explanation(snapshot, specs[0].family == "cuda", verdicts, missing)


def _verdicts(snapshot: Snapshot, spec: Spec) -> list[Ruling]:
    losers = rejections(snapshot, spec)
    winners = [component for component in snapshot.components if component.id == spec.id]
    return [
        *(_verdict(winner, _why_chosen(winner, losers)) for winner in winners),
        *(_verdict(loser, loser.reason) for loser in losers),
    ]


def _verdict(each: Component | Rejected, reason: str) -> Ruling:
    return Ruling(
        each.kind, each.name, each.path, each.version, each.source, isinstance(each, Component), reason
    )


def _why_chosen(winner: Component, losers: list[Rejected]) -> str:
    if winner.source == "override":
        return "an override names it, or the compiler that it belongs to"
    if any(loser.compatible for loser in losers):
        return "it fits the set best, and ranks first among those that fit as well"
    return "it is the only one that fits the set" if losers else "it is the only one"
