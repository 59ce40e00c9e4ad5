"""Comparing each installed framework with the set, and with the wheels that it requires."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudasnap._catalog.advice import advice_for
from cudasnap._catalog.index import components_in_wheel
from cudasnap._catalog.requirements import Advice, Requirements
from cudasnap._catalog.sets import NVRTC_SET
from cudasnap._model.problems import Problem, note
from cudasnap._release import Release
from cudasnap._selection import fixes
from cudasnap._selection.findings import Candidate, InstalledFramework, Need

# The problems whose fix would otherwise follow the release of NVRTC or of a library, or take the newest.
_MISMATCH_CODES = ("no-cuda", "nvjitlink-missing", "nvjitlink-too-old", "headers-of-other-minor")


def other_majors(
    frameworks: Sequence[InstalledFramework], installed: Sequence[Candidate], major: int, platform: str
) -> Iterator[Problem]:
    """A note for each framework that has no build for the set's major."""
    served = {each.name for each in frameworks if each.major == major}
    for framework in frameworks:
        if framework.name in served:
            continue
        if any(c.major == framework.major for c in installed):
            fix = Advice(f'for the set that suits {framework.name}, pass cuda="{framework.major}"')
        else:
            fix = fixes.install(NVRTC_SET, Release((framework.major,)), platform)
        message = f"{framework.name} was built for CUDA {framework.major}, and the set is CUDA {major}"
        yield note("framework-major-differs", message, fix)


def unmet_requirements(frameworks: Sequence[InstalledFramework]) -> Iterator[Problem]:
    """Notes, since another version or the system's copy often works. Only using the framework can tell."""
    for framework in frameworks:
        if unmet := [need for need in framework.needs if not need.is_met]:
            facts = ", ".join(
                f"{need.requirement} ({need.installed or 'none'} is installed)" for need in unmet
            )
            yield note(
                "framework-requirement-unmet",
                f"{framework.name} {framework.version} requires {facts}",
                _meet(unmet, frameworks),
                affects=tuple(spec.id for need in unmet for spec in components_in_wheel(need.wheel)),
            )


def _meet(unmet: Sequence[Need], frameworks: Sequence[InstalledFramework]) -> Advice:
    """How to meet one framework's requirements, unless that would take a wheel from another's pin."""
    wheels = {need.wheel for need in unmet}
    for other in frameworks:
        for need in other.needs:
            if need.is_met and need.is_pin and need.wheel in wheels:
                return Advice(
                    f"{other.name} pins {need.requirement}, so take releases of the two that agree, "
                    "or give each an environment of its own"
                )
    return advice_for(Requirements(pip=tuple(need.requirement for need in unmet)))


def keeping_pins(problem: Problem, unmet: Sequence[Problem]) -> Problem:
    """If a mismatch came from leaving a framework's pins, its fix is to go back to them, not to follow."""
    if problem.code in _MISMATCH_CODES:
        for each in unmet:
            if not {"library nvrtc", *problem.affects}.isdisjoint(each.affects):
                return replace(problem, fix=each.fix, repair=each.repair)
    return problem
