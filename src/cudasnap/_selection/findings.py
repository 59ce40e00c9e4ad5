"""What discovery hands to selection."""

import msgspec

from cudasnap._catalog.index import Spec
from cudasnap._model.snapshot import Component, Problem

# The source's position among the sources in use, then the place's within the source.
Rank = tuple[int, int]


class Candidate(msgspec.Struct, frozen=True):
    spec: Spec
    path: str
    source: str = ""
    rank: Rank = (0, 0)
    version: str | None = None
    major: int | None = None
    minor: int | None = None
    majors: tuple[int, ...] = ()
    """The majors that its soname allows, where that is all we know."""
    roots: frozenset[str] = frozenset()
    """The installations that hold it."""
    identity: tuple[int, int] | None = None
    """Device and inode, to tell a file that is reached twice."""
    size: int | None = None
    record: str | None = None
    flaw: str | None = None
    """Why it can never be chosen."""
    explicit: bool = False
    """Whether an override names it."""

    @property
    def cuda(self) -> str | None:
        if self.major is None:
            return None
        return str(self.major) if self.minor is None else f"{self.major}.{self.minor}"

    def is_beside(self, other: "Candidate") -> bool:
        return not self.roots.isdisjoint(other.roots)

    def as_component(self) -> Component:
        spec = self.spec
        return Component(
            spec.kind, spec.name, self.path, self.version, self.source, self.cuda, self.size, self.record
        )


class Findings(msgspec.Struct, frozen=True):
    candidates: tuple[Candidate, ...] = ()
    problems: tuple[Problem, ...] = ()
    frameworks: tuple[tuple[str, int], ...] = ()
    """Each installed framework and the CUDA major that it was built for."""
    wheels: dict[str, str] = {}
    """The version of each wheel that is recorded as installed."""
    sources: tuple[str, ...] = ()
    """The sources that were searched, if not all."""
    late: tuple[tuple[int, str], ...] = ()
    """The position and name of each source that overran its deadline."""
