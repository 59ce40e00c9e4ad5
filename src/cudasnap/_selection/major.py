"""Choosing the one CUDA major of a snapshot.

Throughout, `installed` is the candidates that show which majors are installed, best rank first.
"""

from collections.abc import Callable, Sequence

from cudasnap._catalog.releases import MAJORS, minimum_driver
from cudasnap._release import Release
from cudasnap._selection.findings import Candidate, InstalledFramework


def shows_major(candidate: Candidate) -> bool:
    """Whether a candidate counts as a sign that its major is installed.

    A damaged one does. Otherwise a file that was cut short would move the whole set to another major.
    """
    is_usable_or_damaged = not candidate.flaw or candidate.is_damaged
    return candidate.spec.family == "cuda" and candidate.major is not None and is_usable_or_damaged


def driver_runs(driver: Candidate | None, major: int) -> bool:
    """A driver that is absent, or of unknown version, is taken to run everything."""
    version = Release.parse(driver.version) if driver else None
    return version is None or version.major >= minimum_driver(major)


def choose_major(
    installed: Sequence[Candidate],
    asked: Release | None,
    frameworks: Sequence[InstalledFramework],
    driver: Candidate | None,
) -> tuple[int | None, str]:
    """The major, and the reason for it. None if none was asked for and none is installed."""
    if asked:
        return asked.major, "it was asked for"
    if not installed:
        return None, ""
    if installed[0].is_explicit:
        return installed[0].major, f"{installed[0].spec.variable} belongs to it"
    remaining = {c.major for c in installed if c.major is not None}
    framework = next((each for each in frameworks if each.major in remaining), None)

    def is_in_best_place(major: int) -> bool:
        best_rank = next(c.rank for c in installed if c.major in remaining)
        return any(c.rank == best_rank and c.major == major for c in installed)

    def has(component: str) -> Callable[[int], bool]:
        return lambda major: any(c.major == major and c.spec.id == component for c in installed)

    # Each narrows the remaining majors, unless it would leave none. The last to do so gives the reason, in
    # which {} stands for the major: "it" would pass for the set's minor, which is not chosen here.
    preferences: list[tuple[Callable[[int], bool], str]] = [
        (lambda major: driver_runs(driver, major), f"driver {driver and driver.version} can run it"),
        (is_in_best_place, "it is in the best-ranked place"),
        (has("library nvrtc"), "it has NVRTC"),
        (has("headers cudart"), "it has headers"),
        (lambda major: major == max(remaining), "CUDA {} is the newest major"),
    ]
    if framework:
        preferences.insert(
            0, (lambda major: major == framework.major, f"{framework.name} was built for CUDA {{}}")
        )
    reason = "CUDA {} is the only major installed"
    for is_preferred, its_reason in preferences:
        preferred = set(filter(is_preferred, remaining))
        if preferred and preferred != remaining:
            remaining, reason = preferred, its_reason
    major = remaining.pop()
    return major, reason.replace("{}", str(major))


def major_to_install(frameworks: Sequence[InstalledFramework], driver: Candidate | None) -> int:
    """The framework's major, or else the newest that the driver runs."""
    if frameworks:
        return frameworks[0].major
    return max([major for major in MAJORS if driver_runs(driver, major)] or MAJORS)
