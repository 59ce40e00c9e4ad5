"""Weighing all the evidence on a failed trial."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudasnap._catalog.consumers import UNDECLARED_IMPORTS
from cudasnap._catalog.index import BY_ID, Spec
from cudasnap._catalog.releases import MAJORS
from cudasnap._diagnosis.cause import Cause, Change
from cudasnap._diagnosis.evidence import absence, conda, libraries, records
from cudasnap._diagnosis.evidence.hardware import unfit_hardware
from cudasnap._diagnosis.evidence.requirements import (
    build_for_other_major,
    builds_for_other_python,
    undeclared_imports,
    unmet_requirements,
)
from cudasnap._diagnosis.evidence.variables import blame_variables, foreign_files
from cudasnap._diagnosis.frameworks import Framework
from cudasnap._diagnosis.installed import Installed, Package, major_in_name
from cudasnap._diagnosis.scene import Scene
from cudasnap._diagnosis.trial import Outcome, Result
from cudasnap._release import Release


def is_excused(failure: Result, outcome: Outcome, scene: Scene) -> bool:
    """Whether an action failed only for want of something optional, or of the driver."""
    specs = libraries.components_not_found(failure, outcome.trace)
    if specs and all(spec.family == "driver" for spec in specs):
        return not outcome.trial.given["has_driver"]
    if not (failure.action.is_optional and specs):
        return False
    major = scene.major_of(outcome)
    wheels = [wheel for spec in specs for wheel in libraries.wheels_with(spec, major, scene.installed)]
    if any(_is_of_wrong_version(wheel, outcome, scene) for wheel in wheels):
        return False
    names = [name for spec in specs for name in spec.package.conda]
    if any(conda.damaged_packages(scene.environment.prefix, names=names)):
        return False
    return not any(records.damaged_wheels(wheels, scene.installed, major, records.is_library))


def _is_of_wrong_version(wheel: Package, outcome: Outcome, scene: Scene) -> bool:
    """Whether the framework names other versions of a wheel, and no other package accounts for this one."""
    framework = scene.framework(outcome.trial.name)
    is_unmet = framework and any(need.installed is wheel and need.is_unmet for need in framework.needs)
    return bool(is_unmet) and not scene.installed.is_required(wheel.name)


def why_failed(
    outcome: Outcome, framework: Framework | None, own: Sequence[Package], scene: Scene
) -> list[Cause]:
    """The causes of a trial's failures. `own` are the packages that the consumer is made of or requires."""
    # With the wrong code running, whatever else is amiss says nothing about the right code.
    if framework and (impostor := _impostor(outcome, framework)):
        return [impostor]
    variables = ("PYTHONPATH", *framework.consumer.variables) if framework else ()
    causes, outcome = blame_variables(outcome, variables, scene.snapshot, scene.timeout)
    failures = [each for each in outcome.failures if not is_excused(each, outcome, scene)]
    if not failures:
        return causes
    if framework and (wrong := _wrong_build(framework, scene)):
        return [*causes, wrong]

    found = _package_faults(outcome, failures, framework, own, scene)
    if any(each.action.needs_gpu for each in failures):
        found += unfit_hardware(outcome.trial.name, outcome.facts)
    symbols = [
        cause
        for each in failures
        for cause in libraries.missing_symbols(each, outcome.trace, scene.installed)
    ]
    if found:
        return [*causes, *(replace(cause, hint=None, change=Change()) for cause in symbols), *found]
    if any(cause.hint or cause.change.names for cause in symbols):
        return [*causes, *symbols]
    add_on = _failing_add_on(failures[0], framework, scene.installed) if framework else None
    last_resort = add_on or _unexplained(outcome, failures[0])
    return [*causes, *symbols, *foreign_files(outcome, scene.snapshot), last_resort]


def _package_faults(
    outcome: Outcome,
    failures: list[Result],
    framework: Framework | None,
    own: Sequence[Package],
    scene: Scene,
) -> list[Cause]:
    major, installed = scene.major_of(outcome), scene.installed
    needs = framework.needs if framework else ()
    not_found = [spec for each in failures for spec in libraries.components_not_found(each, outcome.trace)]
    packages = list(dict.fromkeys([*own, *_involved_wheels(outcome, failures, not_found, major, installed)]))
    needs_headers = framework is None or any(spec.kind == "headers" for spec in not_found)
    counts = (lambda path: True) if needs_headers else records.is_code
    found = [
        *unmet_requirements(needs),
        *builds_for_other_python(packages),
        *records.damaged_wheels(packages, installed, major, counts),
        *records.unusable_programs(packages),
        *conda.damaged_packages(
            scene.environment.prefix, paths=[*outcome.trace.opened, outcome.facts.origin or ""]
        ),
    ]
    cured = {name for cause in found for name in (cause.package, *cause.change.names)}
    uncured = [spec for spec in not_found if cured.isdisjoint(_package_names(spec, major))]
    found += absence.not_found(uncured, outcome, needs, scene)
    found = found or list(absence.unfit_copies(outcome, failures, needs, scene))
    found += [
        cause
        for cause in undeclared_imports(outcome.trial.name, failures, installed)
        if cause.package not in cured
    ]
    if found:
        return found
    # Hashing gigabytes takes seconds, so it is the last resort.
    named = [
        path for each in failures for path in re.findall(r'/[^\s:"\']+', " ".join((*each.errors, each.log)))
    ]
    return list(records.altered_wheels(packages, [*outcome.trace.opened, *named]))


def _wrong_build(framework: Framework, scene: Scene) -> Cause | None:
    """A build for another CUDA major than the set's, unless it has libraries of its own and no rival."""
    majors = {major_in_name(package.name) for package in framework.distributions} - {None}
    if not scene.snapshot.cuda or scene.major is None:
        return None
    wheels = [package for package in scene.installed.cuda_wheels if framework.major == _major_of(package)]
    damage = records.damaged_wheels(wheels, scene.installed, None, records.is_library)
    # Such a wheel cannot be restored without breaking what requires the other.
    has_lost_files = any(cause.code == "files-overwritten" and not cause.change.remove for cause in damage)
    if len(majors) == 1 and (wheels or _has_toolkit_for(framework, scene)) and not has_lost_files:
        return None
    return build_for_other_major(framework.distributions, scene.major, scene.installed)


def _has_toolkit_for(framework: Framework, scene: Scene) -> bool:
    """Whether the set passed over an NVRTC of the framework's major, such as the system's."""
    releases = (Release.parse(each.version) for each in scene.snapshot.rejected if each.name == "nvrtc")
    return any(release and release.major == framework.major for release in releases)


def _major_of(wheel: Package) -> int:
    """A CUDA wheel's major. From CUDA 13 on, most have no suffix."""
    return major_in_name(wheel.name) or MAJORS[-1]


def why_lacking(specs: Sequence[Spec], outcome: Outcome, framework: Framework, scene: Scene) -> list[Cause]:
    """Why a framework that works did not find these optional components."""
    wrong = _wrong_build(framework, scene)
    return [wrong] if wrong else list(absence.not_found(specs, outcome, framework.needs, scene))


def _involved_wheels(
    outcome: Outcome, failures: list[Result], not_found: list[Spec], major: int | None, installed: Installed
) -> Iterator[Package]:
    """The CUDA wheels that a consumer used or looked for, whether or not it declares them."""
    proved = filter(None, (BY_ID.get(each.action.component) for each in failures))
    opened = filter(None, map(libraries.spec_of, outcome.trace.opened))
    for spec in dict.fromkeys([*not_found, *proved, *opened]):
        yield from libraries.wheels_with(spec, major, installed)


def _package_names(spec: Spec, major: int | None) -> list[str]:
    """The packages that, put right, would bring a component."""
    names = [*spec.package.conda, *([spec.package.wheel_for(major)] if major else [])]
    return [*names, "cuda-toolkit"] if spec.package.toolkit_extra else names


def _impostor(outcome: Outcome, framework: Framework) -> Cause | None:
    """Another file or directory of the framework's name, earlier on `sys.path`."""
    origin, module = outcome.facts.origin, framework.consumer.module
    for package in framework.distributions:
        own = os.path.join(package.site, module, "__init__.py")
        if origin and own in package.files and os.path.realpath(own) != os.path.realpath(origin):
            message = f"`import {module}` runs {origin}, not {package}"
            return Cause("module-shadowed", message, "rename that, or take its directory off PYTHONPATH")
    return None


def _failing_add_on(failure: Result, framework: Framework, installed: Installed) -> Cause | None:
    """The package that raised the first error, if the framework imports it without requiring it."""
    # A log has a traceback for each error of a chain, the earliest first.
    first_traceback = re.split(r"\n(?=\S)", failure.log)[0]
    files = re.findall(r'File "([^"<]+)"', first_traceback)
    needed = {*(each.name for each in framework.packages), *UNDECLARED_IMPORTS.values()}
    others = [package for name, package in installed.packages.items() if name not in needed]
    owner = installed.owner_of(files[-1], others) if files and framework.distributions else None
    if owner is None:
        return None
    name, error = framework.consumer.name, failure.errors[-1].splitlines()[0]
    message = f"{name} imports {owner}, which fails: {error}"
    hint = f"{name} does not require {owner.name}: install a release of it that suits {name}, or uninstall it"
    return Cause("add-on-failed", message, hint)


def _unexplained(outcome: Outcome, failure: Result) -> Cause:
    message = f"{outcome.trial.name} failed to {failure.action.name}: {failure.summary}"
    if reason := next((line.strip() for line in failure.log.splitlines() if _is_reason(line, failure)), None):
        message += f": {reason}"
    return Cause("trial-failed", message, failure.hint or "for the log, run `snapshot check` again with -v")


def _is_reason(line: str, failure: Result) -> bool:
    """Whether a line of a compiler's log says what went wrong."""
    return bool(failure.hint and re.search(r"error|fatal|cannot", line))
