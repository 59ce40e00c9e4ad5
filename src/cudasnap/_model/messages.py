"""Saying why a snapshot lacks a component."""

from cudasnap._catalog.advice import install_command, installer_for
from cudasnap._catalog.index import BY_ID, Spec
from cudasnap._catalog.requirements import Installer
from cudasnap._model.fields import Rejected, SnapshotFields
from cudasnap._model.problems import ALL_CUDA, Problem
from cudasnap._release import Release
from cudasnap.errors import NotFoundError

# The problems that leave it unknown whether a component is installed.
_UNREAD_CODES = ("read-failed", "source-timed-out")


def rejections(snapshot: SnapshotFields, spec: Spec) -> list[Rejected]:
    """The candidates for a component that lost."""
    return [each for each in snapshot.rejected if each.name == spec.name and each.kind == spec.kind]


def blocker(snapshot: SnapshotFields, lookup: str) -> Problem | None:
    """The problem that fails a lookup, which is a component's id, BUILD, INCLUDES or ALL_CUDA."""
    spec = BY_ID.get(lookup)
    blocked_by = {lookup, ALL_CUDA} if spec is None or spec.family == "cuda" else {lookup}
    return next((each for each in snapshot.problems if not blocked_by.isdisjoint(each.blocks)), None)


def is_unread(problem: Problem) -> bool:
    """Whether a problem says that a place could not be read just now, so that a retry may answer."""
    return problem.code in _UNREAD_CODES


def installer(snapshot: SnapshotFields) -> Installer:
    """The installer to name in advice about this snapshot."""
    return installer_for({component.source for component in snapshot.components})


def why_missing(snapshot: SnapshotFields, spec: Spec) -> NotFoundError:
    """The error for a component that a snapshot lacks, with its rejected candidates and the next step."""
    problem = blocker(snapshot, spec.id)
    if problem and is_unread(problem):
        return NotFoundError(
            f"cannot tell which {spec.kind} {spec.name} to use: {problem.message}", problem.fix
        )
    details = [f"  rejected {each.path}: {each.reason}" for each in rejections(snapshot, spec)]
    if snapshot.sources and spec.family != "driver":
        details.append(f"  CUDASNAP_SOURCES limits the search to {', '.join(snapshot.sources)}")
    if problem:
        details.append(f"  {problem.message}")
        hint = problem.fix
    else:
        release = Release.parse(snapshot.cuda or snapshot.advised)
        hint = install_command([spec], release, installer(snapshot), snapshot.platform)
    scope = f" for CUDA {snapshot.cuda}" if snapshot.cuda and spec.family == "cuda" else ""
    return NotFoundError(f"{spec.kind} {spec.name} was not found{scope}", hint, details)
