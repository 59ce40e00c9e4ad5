"""What is worth reporting about a set as a whole.

Throughout, `installed` is the candidates that show which majors are installed, best rank first.
"""

from collections.abc import Iterator, Mapping, Sequence

from cudasnap._catalog.releases import MAJORS, minimum_driver
from cudasnap._catalog.sets import COMPILERS, NVRTC_SET
from cudasnap._model.problems import ALL_CUDA, Problem, error, note
from cudasnap._release import Release
from cudasnap._selection import fixes
from cudasnap._selection.findings import Candidate
from cudasnap._selection.major import driver_runs


def unmet_choice(
    installed: Sequence[Candidate], asked: Release | None, major: int | None, platform: str
) -> Problem | None:
    """Why `cuda=` and the overrides cannot all be met, if they cannot."""
    minor = asked.minor if asked else None
    for c in installed:
        must_have_minor = minor is not None and c.spec.id in COMPILERS
        if c.is_explicit and (c.major != major or (must_have_minor and c.minor not in (minor, None))):
            other = (
                f"CUDA {asked} was asked for" if asked else f"{installed[0].spec.variable} is CUDA {major}"
            )
            message = f"{c.spec.variable} ({c.path}) is CUDA {c.release}, but {other}"
            return error("choices-conflict", message, "drop one of the two choices", blocks=(ALL_CUDA,))
    if asked is None:
        return None
    # The minor of a set is NVRTC's or nvcc's. pip often gives nvJitLink a newer one than all the rest.
    compilers = [c for c in installed if c.spec.id in COMPILERS]
    deciding = compilers if any(c.major == major for c in compilers) else installed
    if any(asked.includes(c.release) for c in deciding):
        return None
    releases = ", ".join(map(str, sorted({c.release for c in compilers or installed if c.release})))
    message = f"CUDA {asked} was asked for and is not installed (installed: {releases or 'none'})"
    fix = fixes.install(NVRTC_SET, asked, platform)
    return error("release-not-installed", message, fix, blocks=(ALL_CUDA,))


def no_cuda(advised: int, platform: str) -> Problem:
    fix = fixes.install(NVRTC_SET, Release((advised,)), platform)
    return error("no-cuda", "no CUDA installation was found", fix)


def passed_over(installed: Sequence[Candidate], major: int, reason: str) -> Iterator[Problem]:
    """A note if the best-ranked place has nothing of the chosen major."""
    best = installed[0]
    if not any(c.rank == best.rank and c.major == major for c in installed):
        yield note(
            "major-passed-over",
            f"CUDA {best.major} ({best.source}) ranks first, but CUDA {major} was chosen because {reason}",
            f'to use it all the same, pass cuda="{best.major}" or set CUDASNAP_CUDA={best.major}',
        )


def old_driver(driver: Candidate | None, major: int, platform: str) -> Iterator[Problem]:
    if driver is None or driver_runs(driver, major):
        return
    fix = f"upgrade the driver to {minimum_driver(major)} or newer"
    if major > MAJORS[0] and driver_runs(driver, major - 1):
        older = fixes.install(NVRTC_SET, Release((major - 1,)), platform)
        fix += f", or use CUDA {major - 1}: {older.text}"
    yield error("driver-too-old", f"driver {driver.version} cannot run CUDA {major}", fix)


def damaged_files(
    candidates: Sequence[Candidate], chosen: Mapping[str, Candidate], major: int | None
) -> Iterator[Problem]:
    """Files that are empty or cut short. One that might have been chosen is an error."""
    for damaged in candidates:
        if not damaged.is_damaged:
            continue
        message, fix = f"{damaged.path} is damaged: {damaged.flaw}", fixes.reinstall(damaged)
        winner = chosen.get(damaged.spec.id)
        if major is not None and not damaged.may_be_of(major):
            yield note("file-damaged", message, fix)
        elif winner is None:
            yield error("file-damaged", message, fix, blocks=(damaged.spec.id,))
        else:
            yield (note if winner.rank < damaged.rank else error)("file-damaged", message, fix)
