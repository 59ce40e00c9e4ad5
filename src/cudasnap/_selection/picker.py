"""Picking one candidate for each component, and keeping the reason why each other one lost."""

from collections.abc import Callable, Iterable

from cudasnap._catalog.index import BY_ID
from cudasnap._model.fields import Rejected
from cudasnap._selection.findings import Candidate

# A rule returns its objection to a candidate, or None if it has none. Used as a *veto*, an objection excludes
# the candidate. Used as a *preference*, it puts the candidate behind all others, whatever their ranks.
Rule = Callable[[Candidate], str | None]


class Picker:
    """Picks components one at a time, so that the rules for each can refer to those that were picked before.

    Args:
        candidates: Those of every component, best rank first.
        veto: A veto that applies to every component.
        prefer: A preference that applies to every component, after its own.

    Attributes:
        chosen: The winners so far, by component id.
        unopposed: The components whose winner ranks first among its candidates, with no objection to it.
    """

    def __init__(self, candidates: Iterable[Candidate], *, veto: Rule, prefer: Rule) -> None:
        self._veto, self._prefer = veto, prefer
        self._candidates: dict[str, list[Candidate]] = {component: [] for component in BY_ID}
        for candidate in candidates:
            self._candidates[candidate.spec.id].append(candidate)
        self._rejected: dict[str, list[Rejected]] = {}
        self.chosen: dict[str, Candidate] = {}
        self.unopposed: set[str] = set()

    def candidates(self, component: str) -> list[Candidate]:
        """Every candidate for a component, best rank first."""
        return self._candidates[component]

    def eligible(self, component: str) -> list[Candidate]:
        """The candidates that have no flaw, pass the common veto, and are not displaced by an override."""
        return [c for c in self._candidates[component] if not self._objection(c)]

    def pick(
        self, component: str, *, veto: Rule | None = None, prefer: Iterable[Rule] = ()
    ) -> Candidate | None:
        """Choose a component. Earlier preferences weigh more, and `veto` spares an explicit choice."""
        candidates, preferences = self._candidates[component], [*prefer, self._prefer]
        vetoes = {
            c.path: self._objection(c) or (veto(c) if veto and not c.is_explicit else None)
            for c in candidates
        }
        standing = [c for c in candidates if not vetoes[c.path]]
        winner = min(standing, key=lambda c: [bool(rule(c)) for rule in preferences], default=None)
        if winner is not None:
            self.chosen[component] = winner
        self.unopposed.discard(component)
        if winner and winner is candidates[0] and not any(rule(winner) for rule in preferences):
            self.unopposed.add(component)
        self._rejected[component] = [
            _rejection(c, vetoes[c.path], winner, preferences) for c in candidates if c is not winner
        ]
        return winner

    def pick_rest(self) -> None:
        """Choose each component that has no rules of its own."""
        for component, candidates in self._candidates.items():
            if candidates and component not in self._rejected:
                self.pick(component)

    def rejected(self) -> tuple[Rejected, ...]:
        """The losers, in the catalog's order."""
        return tuple(each for component in BY_ID for each in self._rejected.get(component, ()))

    def _objection(self, candidate: Candidate) -> str | None:
        if objection := candidate.flaw or self._veto(candidate):
            return objection
        # An explicit choice never falls back, so it leaves no other candidate standing.
        if not candidate.is_explicit and self._candidates[candidate.spec.id][0].is_explicit:
            return f"{candidate.spec.variable} names another"
        return None


def _rejection(
    loser: Candidate, veto: str | None, winner: Candidate | None, preferences: list[Rule]
) -> Rejected:
    reason = veto or ""
    if winner is not None and not veto:
        objections = (rule(loser) for rule in preferences if not rule(winner))
        reason = next(filter(None, objections), f"a better-ranked one was found ({winner.source})")
    spec = loser.spec
    return Rejected(
        spec.kind, spec.name, loser.path, loser.version, loser.source, reason, compatible=not veto
    )


# These rules compare a candidate with an *anchor*, a component that was picked earlier. `name` is what the
# objection calls the anchor. Without an anchor, they object to nothing.


def same_minor(anchor: Candidate | None, name: str) -> Rule:
    """Object to what is not known to be of the anchor's minor."""

    def rule(candidate: Candidate) -> str | None:
        if anchor is None or anchor.minor is None or candidate.minor == anchor.minor:
            return None
        return f"it is CUDA {candidate.release or 'of unknown release'}, and {name} is {anchor.release}"

    return rule


def beside(anchor: Candidate | None, name: str) -> Rule:
    """Object to what is not in the anchor's installation."""
    return lambda c: None if anchor is None or c.is_beside(anchor) else f"it is not beside {name}"


def belongs_to(anchor: Candidate | None, name: str) -> Rule:
    """Object unless it is of the anchor's minor or, where a minor is unknown, installed with the anchor."""

    def rule(candidate: Candidate) -> str | None:
        minors_are_known = anchor is not None and anchor.minor is not None and candidate.minor is not None
        return (same_minor if minors_are_known else beside)(anchor, name)(candidate)

    return rule
