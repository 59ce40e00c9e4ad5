"""Saying why a snapshot lacks a component, or why one of its libraries cannot be loaded."""

from cudasnap._catalog.advice import install_command, installer_for
from cudasnap._catalog.index import BY_ID, Spec, load_order
from cudasnap._catalog.requirements import Installer
from cudasnap._catalog.sets import NVRTC_SET
from cudasnap._model.fields import Rejected, SnapshotFields
from cudasnap._model.problems import ALL_CUDA, ANY_COMPONENT, Problem
from cudasnap._release import Release
from cudasnap.errors import LoadError, NotFoundError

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
    bearing = [
        each
        for each in snapshot.problems
        if spec.id in each.affects or (ANY_COMPONENT in each.affects and spec.family != "driver")
    ]
    # A framework's pin, or a wheel that lost the file, knows better than the catalog what to install.
    problem = problem or next((each for each in bearing if each.repair), None)
    details += [f"  {each.message}; {each.fix}" for each in bearing if each is not problem]
    details += [f"  {problem.message}"] if problem else []
    if problem and (problem.code != "release-not-installed" or spec.id in NVRTC_SET):
        hint = problem.fix
    else:
        release = Release.parse(snapshot.cuda or snapshot.advised)
        # A minor counts as installed only if a compiler has it.
        with_compiler = problem and release and release.minor is not None and spec.id != "tool nvcc"
        specs = [spec, BY_ID["library nvrtc"]] if with_compiler else [spec]
        hint = install_command(specs, release, installer(snapshot), snapshot.platform)
    scope = f" for CUDA {snapshot.cuda}" if snapshot.cuda and spec.family == "cuda" else ""
    return NotFoundError(f"{spec.kind} {spec.name} was not found{scope}", hint, details)


def why_not_loaded(snapshot: SnapshotFields, spec: Spec, refusal: LoadError) -> LoadError:
    """The loader's refusal of a library, with the problems that bear on it or on what it needs."""
    involved = {each.id for each in load_order(spec)}
    bearing = [each for each in snapshot.problems if not involved.isdisjoint(each.affects + each.blocks)]
    # A stale variable has no repair, and does not explain why a file that was found is refused.
    bearing = [each for each in bearing if each.repair or each.severity == "error"]
    bearing.sort(key=lambda each: each.severity != "error")
    if not bearing:
        return refusal
    return LoadError(refusal.message, bearing[0].fix, [f"  {each.message}" for each in bearing])
