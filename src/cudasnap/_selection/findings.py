"""What discovery hands to selection."""

import msgspec

from cudasnap._catalog.index import Spec
from cudasnap._model.fields import Component
from cudasnap._model.problems import Problem
from cudasnap._release import Release

# The position of a source among those in use, then that of a place within the source. Lower is better.
Rank = tuple[int, int]


class Candidate(msgspec.Struct, frozen=True):
    """One copy of a component on this machine.

    Attributes:
        spec: Which component it is.
        path: Its file, or for headers its directory.
        source: The name of the source that found it.
        rank: The rank of the place where it was found.
        version: Its own version.
        major: The major of the CUDA release that it belongs to.
        minor: The minor of that release.
        possible_majors: The majors that its soname allows, where that is all we know.
        roots: The installations that hold it. Candidates that share one are *beside* each other.
        file_id: Its device and inode, which show a file that is reached twice.
        size: In bytes. For headers, the size of the file that marks the set.
        record: The path whose name gave the version.
        flaw: Why it can never be chosen.
        is_damaged: Whether that flaw is one that reinstalling it would cure.
        is_explicit: Whether an override names it.
        needs_nvjitlink: The oldest nvJitLink that has the symbols which it imports.
        parts: The paths of the libraries that it opens by name, in load order.
    """

    spec: Spec
    path: str
    source: str = ""
    rank: Rank = (0, 0)
    version: str | None = None
    major: int | None = None
    minor: int | None = None
    possible_majors: tuple[int, ...] = ()
    roots: frozenset[str] = frozenset()
    file_id: tuple[int, int] | None = None
    size: int | None = None
    record: str | None = None
    flaw: str | None = None
    is_damaged: bool = False
    is_explicit: bool = False
    needs_nvjitlink: Release | None = None
    parts: tuple[str, ...] = ()

    @property
    def release(self) -> Release | None:
        if self.major is None:
            return None
        return Release((self.major,) if self.minor is None else (self.major, self.minor))

    def is_beside(self, other: "Candidate") -> bool:
        return not self.roots.isdisjoint(other.roots)

    def may_be_of(self, major: int) -> bool:
        """Whether nothing says that it belongs to another CUDA major."""
        if self.spec.family != "cuda":
            return True
        return major == self.major if self.major else major in (self.possible_majors or (major,))

    def as_component(self) -> Component:
        spec, release = self.spec, self.release
        cuda = None if release is None else str(release)
        nvjitlink = None if self.needs_nvjitlink is None else str(self.needs_nvjitlink)
        return Component(
            spec.kind,
            spec.name,
            self.path,
            self.version,
            self.source,
            cuda,
            self.size,
            self.record,
            nvjitlink,
            self.parts,
        )


class Need(msgspec.Struct, frozen=True):
    """What a framework requires of one of NVIDIA's wheels.

    Attributes:
        wheel: The wheel's full name.
        requirement: As pip takes it, such as "nvidia-nccl-cu13==2.30.7".
        installed: The version that is installed, if any is.
        is_met: Whether the requirement allows that version.
        is_optional: Whether only an extra of the framework asks for the wheel.
    """

    wheel: str
    requirement: str
    installed: str | None
    is_met: bool
    is_optional: bool

    @property
    def is_pin(self) -> bool:
        """Whether it allows only one version, as "==9.1.0.70" does and "==13.*" does not."""
        return self.requirement.partition("==")[2].removesuffix(".*").count(".") >= 2


class InstalledFramework(msgspec.Struct, frozen=True):
    """A framework such as torch, the CUDA major that it was built for, and the wheels that it requires."""

    name: str
    major: int
    version: str | None = None
    needs: tuple[Need, ...] = ()


class LostFile(msgspec.Struct, frozen=True):
    """A library that a wheel installed and no longer has.

    Attributes:
        wheel: The wheel's full name.
        spec: The library that the file is, or is a part of.
        path: Where it was installed.
        overwritten_by: The name and version of the wheel whose file is there now. None if no file is.
    """

    wheel: str
    spec: Spec
    path: str
    overwritten_by: str | None = None


class Gap(msgspec.Struct, frozen=True):
    """A part of the search that hung, or failed for a reason that may pass, such as an I/O error.

    Attributes:
        problem: The cause and the fix. Selection works out which lookups it blocks.
        rank: The best rank that a candidate from there could have had.
        specs: The components that it could have found.
        hides_framework: Whether it could have found a framework.
    """

    problem: Problem
    rank: Rank
    specs: tuple[Spec, ...] = ()
    hides_framework: bool = False


class Findings(msgspec.Struct, frozen=True):
    """Everything that a search of the machine found.

    Attributes:
        candidates: The copies of every component, in any order.
        problems: What the search itself found wrong, such as a variable that names no directory.
        frameworks: The installed frameworks. The first has the say.
        wheels: By name, the version of each wheel that is recorded as installed.
        lost_files: The libraries that those wheels have lost.
        sources: The sources that were searched, if not all.
        gaps: What could not be searched. A snapshot that is made with a gap must not be stored.
    """

    candidates: tuple[Candidate, ...] = ()
    problems: tuple[Problem, ...] = ()
    frameworks: tuple[InstalledFramework, ...] = ()
    wheels: dict[str, str] = {}
    lost_files: tuple[LostFile, ...] = ()
    sources: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
