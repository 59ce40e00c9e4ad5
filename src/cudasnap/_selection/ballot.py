"""Picking one candidate for each component, and keeping the reason that each other one lost."""

from collections.abc import Callable, Iterable

from cudasnap._catalog.index import SPECS
from cudasnap._model.snapshot import Rejected
from cudasnap._selection.findings import Candidate

# A rule gives its objection to a candidate, or None.
Rule = Callable[[Candidate], str | None]


class Ballot:
    """Both rules apply to every component. A veto excludes; a preference outranks the source's rank."""

    def __init__(self, candidates: Iterable[Candidate], veto: Rule, prefer: Rule) -> None:
        self._veto, self._prefer = veto, prefer
        self._candidates: dict[str, list[Candidate]] = {spec.id: [] for spec in SPECS}
        for candidate in candidates:
            self._candidates[candidate.spec.id].append(candidate)
        self._rejected: dict[str, list[Rejected]] = {}
        self.chosen: dict[str, Candidate] = {}

    def all(self, spec_id: str) -> list[Candidate]:
        return self._candidates[spec_id]

    def eligible(self, spec_id: str) -> list[Candidate]:
        """Best first. An explicit choice never falls back, so it leaves no other."""
        return [c for c in self._candidates[spec_id] if not self._objection(c)]

    def pick(
        self, spec_id: str, *, veto: Rule | None = None, prefer: Iterable[Rule] = ()
    ) -> Candidate | None:
        rules = [*prefer, self._prefer]
        vetoes = {
            c.path: self._objection(c) or (veto(c) if veto and not c.explicit else None)
            for c in self._candidates[spec_id]
        }
        standing = [c for c in self._candidates[spec_id] if not vetoes[c.path]]
        winner = min(standing, key=lambda c: [bool(rule(c)) for rule in rules], default=None)
        if winner is not None:
            self.chosen[spec_id] = winner
        self._rejected[spec_id] = [
            _rejection(c, vetoes[c.path], winner, rules) for c in self._candidates[spec_id] if c is not winner
        ]
        return winner

    def pick_rest(self) -> None:
        for spec_id, candidates in self._candidates.items():
            if candidates and spec_id not in self._rejected:
                self.pick(spec_id)

    def rejected(self) -> tuple[Rejected, ...]:
        return tuple(each for spec in SPECS for each in self._rejected.get(spec.id, ()))

    def _objection(self, candidate: Candidate) -> str | None:
        objection = candidate.flaw or self._veto(candidate)
        if not objection and not candidate.explicit and self._candidates[candidate.spec.id][0].explicit:
            return f"{candidate.spec.variable} names another"
        return objection


def _rejection(loser: Candidate, veto: str | None, winner: Candidate | None, rules: list[Rule]) -> Rejected:
    reason = veto or ""
    if winner is not None and not veto:
        objections = (rule(loser) for rule in rules if not rule(winner))
        reason = next(filter(None, objections), f"a better-ranked one was found ({winner.source})")
    spec = loser.spec
    return Rejected(
        spec.kind, spec.name, loser.path, loser.version, loser.source, reason, compatible=not veto
    )


def same_minor(anchor: Candidate | None, name: str) -> Rule:
    """Object to what is not known to be of the anchor's minor."""

    def rule(candidate: Candidate) -> str | None:
        if anchor is None or anchor.minor is None or candidate.minor == anchor.minor:
            return None
        return f"it is CUDA {candidate.cuda or 'of unknown release'}, and {name} is {anchor.cuda}"

    return rule


def beside(anchor: Candidate | None, name: str) -> Rule:
    return lambda c: None if anchor is None or c.is_beside(anchor) else f"it is not beside {name}"


def belongs_to(anchor: Candidate | None, name: str) -> Rule:
    """Object unless it is of the anchor's minor or, where a minor is unknown, installed with it."""

    def rule(candidate: Candidate) -> str | None:
        known = anchor is not None and anchor.minor is not None and candidate.minor is not None
        return (same_minor if known else beside)(anchor, name)(candidate)

    return rule
