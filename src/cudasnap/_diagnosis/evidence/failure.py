"""Weighing all the evidence on a failed trial."""

import os
import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from cudasnap._catalog.advice import install_advice
from cudasnap._catalog.index import BY_ID, Spec
from cudasnap._catalog.releases import MAJORS
from cudasnap._diagnosis.cause import Cause, Change, advised, restoring
from cudasnap._diagnosis.evidence import libraries, records
from cudasnap._diagnosis.evidence.hardware import unfit_hardware
from cudasnap._diagnosis.evidence.requirements import (
    build_for_other_major,
    undeclared_imports,
    unmet_requirements,
)
from cudasnap._diagnosis.evidence.variables import blame_variables, foreign_files
from cudasnap._diagnosis.frameworks import Framework
from cudasnap._diagnosis.installed import Installed, Need, Package, major_in_name
from cudasnap._diagnosis.trial import Outcome, Result
from cudasnap._model.messages import installer
from cudasnap._model.snapshot import Snapshot
from cudasnap._release import Release


class Scene(msgspec.Struct, frozen=True):
    """What is known before anything is run. `timeout` is the seconds that each trial may take."""

    snapshot: Snapshot
    installed: Installed
    frameworks: tuple[Framework, ...]
    timeout: float

    @property
    def major(self) -> int | None:
        release = Release.parse(self.snapshot.cuda or self.snapshot.advised)
        return release.major if release else None


def is_excused(failure: Result, outcome: Outcome, scene: Scene) -> bool:
    """Whether an action failed only for want of something optional, or of the driver."""
    specs = libraries.components_not_found(failure, outcome.trace)
    if specs and all(spec.family == "driver" for spec in specs):
        return not outcome.trial.given["has_driver"]
    if not (failure.action.is_optional and specs):
        return False
    major = _major(outcome, scene)
    wheels = [wheel for spec in specs for wheel in libraries.wheels_with(spec, major, scene.installed)]
    return not any(records.damaged_wheels(wheels, scene.installed, major, records.is_library))


def why_failed(
    outcome: Outcome, framework: Framework | None, own: Sequence[Package], scene: Scene
) -> list[Cause]:
    """The causes of a trial's failures. `own` are the packages that the consumer is made of or requires."""
    variables = framework.consumer.variables if framework else ()
    causes, outcome = blame_variables(outcome, variables, scene.snapshot, scene.timeout)
    failures = [each for each in outcome.failures if not is_excused(each, outcome, scene)]
    if not failures:
        return causes
    # With the wrong code running, whatever else is amiss says nothing about the right code.
    if framework and (wrong := _impostor(outcome, framework) or _wrong_build(framework, scene)):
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
    return [*causes, *symbols, *foreign_files(outcome, scene.snapshot), _unexplained(outcome, failures[0])]


def _package_faults(
    outcome: Outcome,
    failures: list[Result],
    framework: Framework | None,
    own: Sequence[Package],
    scene: Scene,
) -> list[Cause]:
    major, installed = _major(outcome, scene), scene.installed
    needs = framework.needs if framework else ()
    not_found = [spec for each in failures for spec in libraries.components_not_found(each, outcome.trace)]
    packages = list(dict.fromkeys([*own, *_involved_wheels(outcome, failures, not_found, major, installed)]))
    needs_headers = framework is None or any(spec.kind == "headers" for spec in not_found)
    counts = (lambda path: True) if needs_headers else records.is_code
    found = [
        *unmet_requirements(needs),
        *records.damaged_wheels(packages, installed, major, counts),
        *records.damaged_conda_packages([*outcome.trace.opened, outcome.facts.origin or ""]),
    ]
    cured = {name for cause in found for name in (cause.package, *cause.change.names)}
    uncured = [spec for spec in not_found if cured.isdisjoint(_package_names(spec, major))]
    found += _not_found(uncured, outcome, needs, scene)
    found = found or list(_unfit_copies(outcome, failures, needs, scene))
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
    if len(majors) == 1 and wheels and not has_lost_files:
        return None
    return build_for_other_major(framework.distributions, scene.major, scene.installed)


def _major_of(wheel: Package) -> int:
    """A CUDA wheel's major. From CUDA 13 on, most have no suffix."""
    return major_in_name(wheel.name) or MAJORS[-1]


def why_lacking(specs: Sequence[Spec], outcome: Outcome, framework: Framework, scene: Scene) -> list[Cause]:
    """Why a framework that works did not find these optional components."""
    wrong = _wrong_build(framework, scene)
    return [wrong] if wrong else list(_not_found(specs, outcome, framework.needs, scene))


def _not_found(
    specs: Sequence[Spec], outcome: Outcome, needs: Sequence[Need], scene: Scene
) -> Iterator[Cause]:
    name = "a library of the set" if outcome.trial.name == "libraries" else outcome.trial.name
    major = _major(outcome, scene)
    absent: list[Spec] = []
    for spec in dict.fromkeys(specs):
        if wheels := libraries.wheels_with(spec, major, scene.installed):
            yield from _not_found_in(wheels[0], spec, name)
        elif spec.family == "cuda":
            absent.append(spec)
    if absent:
        names = ", ".join(spec.name + " headers" * (spec.kind == "headers") for spec in absent)
        message = f"{name} does not find {names}" + (f" for CUDA {major}" if major else "")
        yield _installing(absent, "library-not-found", message, major, needs, scene)


def _not_found_in(wheel: Package, spec: Spec, name: str) -> Iterator[Cause]:
    """Why a consumer does not find a component whose wheel is installed."""
    paths = [path for path in wheel.files if records.is_library(path) and libraries.spec_of(path) is spec]
    if not wheel.files:
        yield restoring(
            wheel, "files-missing", f"{name} does not find {spec.name}, which {wheel} should hold"
        )
    elif altered := list(records.altered_wheels([wheel], paths)):
        yield from altered
    elif paths:
        hint = f"add {os.path.dirname(paths[0])} to LD_LIBRARY_PATH"
        yield Cause("library-not-found", f"{name} does not look where {wheel} has {spec.name}", hint)


def _unfit_copies(
    outcome: Outcome, failures: list[Result], needs: Sequence[Need], scene: Scene
) -> Iterator[Cause]:
    """A library from outside the environment that failed, where the framework names a wheel for it."""
    major = _major(outcome, scene)
    uninstalled = {need.name for need in needs if need.installed is None}
    for failure in failures:
        spec = BY_ID.get(failure.action.component)
        path = outcome.trace.path_of(spec.files[0]) if spec else None
        if spec and path and major and spec.package.wheel_for(major) in uninstalled:
            message = f"{outcome.trial.name} cannot use {path}"
            yield _installing([spec], "library-unfit", message, major, needs, scene)


def _installing(
    specs: list[Spec], code: str, message: str, major: int | None, needs: Sequence[Need], scene: Scene
) -> Cause:
    """A cause whose cure is to install components, in the versions that the framework names if it does."""
    snapshot = scene.snapshot
    wheels = dict.fromkeys(spec.package.wheel_for(major) if major else "" for spec in specs)
    if installer(snapshot) == "pip" and all(wheels):
        message += f", and {', '.join(wheels)} {'are' if len(wheels) > 1 else 'is'} not installed"
        declared = [
            need for need in needs if need.name in wheels and need.is_binding and need.requirement.specifier
        ]
        if {need.name for need in declared} == set(wheels):
            return Cause(code, message, None, Change(install=tuple(need.text for need in declared)))
    release = Release.parse(snapshot.cuda) if major == scene.major else None
    release = release or (Release((major,)) if major else None)
    return advised(code, message, install_advice(specs, release, installer(snapshot), snapshot.platform))


def _major(outcome: Outcome, scene: Scene) -> int | None:
    """The CUDA major that a consumer was built for, or else the set's."""
    built = Release.parse(outcome.facts.cuda)
    if built:
        return built.major
    framework = next((each for each in scene.frameworks if each.consumer.name == outcome.trial.name), None)
    return (framework and framework.major) or scene.major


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


def _unexplained(outcome: Outcome, failure: Result) -> Cause:
    message = f"{outcome.trial.name} failed to {failure.action.name}: {failure.summary}"
    if reason := next((line.strip() for line in failure.log.splitlines() if _is_reason(line, failure)), None):
        message += f": {reason}"
    return Cause("trial-failed", message, failure.hint or "run `snapshot check -v` for the log")


def _is_reason(line: str, failure: Result) -> bool:
    """Whether a line of a compiler's log says what went wrong."""
    return bool(failure.hint and re.search(r"error|fatal|cannot", line))
