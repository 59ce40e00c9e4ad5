"""Choosing the one CUDA major of a snapshot."""

from collections.abc import Callable, Sequence

from cudasnap._catalog.releases import MINIMUM_DRIVER
from cudasnap._selection.findings import Candidate


def driver_runs(driver: Candidate | None, major: int) -> bool:
    """A driver that is absent, or of unknown version, runs everything."""
    if driver is None or driver.version is None:
        return True
    return int(driver.version.partition(".")[0]) >= minimum_driver(major)


def minimum_driver(major: int) -> int:
    return MINIMUM_DRIVER[max(min(major, max(MINIMUM_DRIVER)), min(MINIMUM_DRIVER))]


def choose_major(
    voters: Sequence[Candidate], frameworks: Sequence[tuple[str, int]], driver: Candidate | None
) -> tuple[int | None, str]:
    """The major and the reason for it. `voters` are the usable candidates of known major, best first."""
    majors = {c.major for c in voters if c.major is not None}
    if not majors:
        return None, ""
    framework, built_for = next(((name, major) for name, major in frameworks if major in majors), ("", 0))

    def best_place(major: int) -> bool:
        best = next(c.rank for c in voters if c.major in majors)
        return any(c.rank == best and c.major == major for c in voters)

    def has(spec_id: str) -> Callable[[int], bool]:
        return lambda major: any(c.major == major and c.spec.id == spec_id for c in voters)

    preferences: list[tuple[Callable[[int], bool], str]] = [
        (lambda major: major == built_for, f"{framework} was built for it"),
        (lambda major: driver_runs(driver, major), f"driver {driver and driver.version} can run it"),
        (best_place, "it is in the best-ranked place"),
        (has("library nvrtc"), "it has NVRTC"),
        (has("headers cudart"), "it has headers"),
        (lambda major: major == max(majors), "it is the newest"),
    ]
    reason = "it is the only one installed"
    for prefers, why in preferences:
        preferred = set(filter(prefers, majors))
        if preferred and preferred != majors:
            majors, reason = preferred, why
    return majors.pop(), reason


def major_to_install(frameworks: Sequence[tuple[str, int]], driver: Candidate | None) -> int:
    runnable = [major for major in MINIMUM_DRIVER if driver_runs(driver, major)]
    return frameworks[0][1] if frameworks else max(runnable or MINIMUM_DRIVER)
