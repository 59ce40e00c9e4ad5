"""What each choice rests on, so that a cached lookup need check only the part of the machine that matters.

Two kinds of part can be left out of a lookup's check:

- The directories and sources after the winner's, if no candidate from there could take its place. That is
  so when it ranks first and no rule objects to it, and likewise for each component that its rules refer to.
- The files of unrelated components in wheels, if those files have no say in the CUDA major.

Where neither can be shown, a lookup has no `Grounds` and checks everything.
"""

from collections.abc import Iterable, Mapping

import msgspec

from cudasnap._catalog.index import BY_ID, SPECS, load_order
from cudasnap._catalog.sets import BUILD_PARTS, BUILD_REQUIRED
from cudasnap._release import Release
from cudasnap._selection.findings import Candidate, Findings
from cudasnap._selection.linker import LINKER
from cudasnap._selection.major import driver_runs, shows_major

_NVRTC = "library nvrtc"
_LINKING = [spec.id for spec in SPECS if BY_ID[LINKER] in load_order(spec)[:-1]]
# By component, the others that its rules refer to. A new rule in this package needs a row here.
# tests/lookup/test_grounds.py compares the result with fresh discoveries.
_REFERS_TO: dict[str, Iterable[str]] = {
    _NVRTC: ["library nvrtc-builtins"],
    **{each: [_NVRTC] for each in ("library nvrtc-builtins", "headers nvrtc", "headers cudart")},
    **{each: ["headers cudart"] for each in ("headers crt", "headers cccl")},
    LINKER: [_NVRTC, *_LINKING],
    **{each: [LINKER] for each in _LINKING},
    "tool nvcc": [*BUILD_REQUIRED, "headers cccl"],
    **{each: ["tool nvcc"] for each in BUILD_PARTS if BY_ID[each].kind == "tool"},
    "library nvvm": ["bitcode device"],
    "bitcode device": ["library nvvm"],
}


class Grounds(msgspec.Struct, frozen=True):
    """The part of a search that an answer rests on. The search for frameworks always belongs to it.

    Attributes:
        last_source: The position of the lowest source that matters, or None if all do.
        components: Those whose files in wheels matter, or None if all do.
        needs_driver: Whether the driver's library matters.
    """

    last_source: int | None
    components: frozenset[str] | None
    needs_driver: bool


class Reasoning(msgspec.Struct, frozen=True):
    """How a snapshot was chosen. Its grounds hold only for a search that had no gap and no override.

    Attributes:
        findings: What it was chosen from.
        asked: The release that the caller asked for.
        major: The set's major.
        driver: The driver's library.
        chosen: The winners, by component id.
        unopposed: The components whose winner ranks first among its candidates, with no objection to it.
    """

    findings: Findings
    asked: Release | None
    major: int | None
    driver: Candidate | None
    chosen: Mapping[str, Candidate]
    unopposed: frozenset[str]

    def grounds(
        self, winner: str, others: Iterable[str] = (), *, losers_count: bool = False
    ) -> Grounds | None:
        """What the choice of a component rests on, together with the choice or the absence of some `others`.

        With `losers_count`, the answer also tells of the candidates that lost.
        """
        if BY_ID[winner].family == "driver":
            return Grounds(0, frozenset(), needs_driver=True) if winner.startswith("library") else None
        # The winner must itself show that the set's major is installed, and NVRTC that a minor is.
        witnesses = [winner, _NVRTC] if self.asked and self.asked.minor is not None else [winner]
        if not all(self._shows_major(each) for each in witnesses):
            return None
        components = _with_references([*witnesses, *others])
        position = self.chosen[winner].rank[0]
        last_source = position if not losers_count and self._are_settled(components, winner) else None
        frameworks = self.findings.frameworks
        if self.asked or (frameworks and frameworks[0].major == self.major):
            return Grounds(last_source, components, needs_driver=False)
        if last_source is not None and not frameworks and self._rank_decides_major(position):
            return Grounds(last_source, None, needs_driver=True)
        return None

    def _shows_major(self, component: str) -> bool:
        winner = self.chosen.get(component)
        return winner is not None and shows_major(winner) and winner.major == self.major

    def _are_settled(self, components: frozenset[str], winner: str) -> bool:
        """In one place, they are beside each other whatever the lower sources say of that place."""
        if not self.unopposed.issuperset(components):
            return False
        winners = [self.chosen[each] for each in components]
        # A wheel with no record takes its release from its neighbours, wherever in the site they lie.
        return all(c.rank == self.chosen[winner].rank and (c.record or c.source != "wheel") for c in winners)

    def _rank_decides_major(self, position: int) -> bool:
        """Whether the sources down to this one have no other major, and the driver does not object."""
        ranked = (c for c in self.findings.candidates if c.rank[0] <= position and shows_major(c))
        is_only_major = all(c.major == self.major for c in ranked)
        return is_only_major and self.major is not None and driver_runs(self.driver, self.major)


def has_references(component: str) -> bool:
    """Whether its rules refer to another component."""
    return component in _REFERS_TO


def _with_references(components: list[str]) -> frozenset[str]:
    for component in components:
        components += [each for each in _REFERS_TO.get(component, ()) if each not in components]
    return frozenset(components)
