"""Why a consumer does not find a component, and what to install for it."""

import os
import shlex
from collections.abc import Iterator, Sequence

from cudasnap._catalog.advice import install_advice
from cudasnap._catalog.index import BY_ID, Spec
from cudasnap._diagnosis.cause import Cause, Change, advised, restoring
from cudasnap._diagnosis.evidence import libraries, records
from cudasnap._diagnosis.installed import Need, Package, major_in_name, without_major
from cudasnap._diagnosis.scene import Scene
from cudasnap._diagnosis.trial import Outcome, Result
from cudasnap._model.messages import installer
from cudasnap._release import Release

# More wheels than this are left out of a message, and are installed through the extra that has them.
_MOST_WHEELS_NAMED = 2


def not_found(
    specs: Sequence[Spec], outcome: Outcome, needs: Sequence[Need], scene: Scene
) -> Iterator[Cause]:
    name = "a library" if outcome.trial.name == "libraries" else outcome.trial.name
    major = scene.major_of(outcome)
    absent: list[Spec] = []
    overlooked: dict[str, str] = {}  # by library, the directory in which it lies whole
    for spec in dict.fromkeys(specs):
        if wheels := libraries.wheels_with(spec, major, scene.installed):
            paths = [
                path
                for path in wheels[0].files
                if records.is_library(path) and libraries.spec_of(path) is spec
            ]
            if cause := _wheel_at_fault(wheels[0], paths, spec, name, outcome):
                yield cause
            elif paths:
                overlooked[spec.name] = os.path.dirname(paths[0])
        elif spec.family == "cuda":
            absent.append(spec)
    if overlooked:
        directories = dict.fromkeys(filter(None, [*overlooked.values(), os.environ.get("LD_LIBRARY_PATH")]))
        message = f"{name} does not look in NVIDIA's wheels for {', '.join(overlooked)}"
        yield Cause(
            "library-not-found", message, f"export LD_LIBRARY_PATH={shlex.quote(':'.join(directories))}"
        )
    if absent:
        names = ", ".join(spec.name + " headers" * (spec.kind == "headers") for spec in absent)
        message = f"{name} does not find {names}" + (f" for CUDA {major}" if major else "")
        yield _installing(absent, "library-not-found", message, major, needs, scene)


def _wheel_at_fault(
    wheel: Package, paths: list[str], spec: Spec, name: str, outcome: Outcome
) -> Cause | None:
    """What is wrong with the wheel of a component that was not found. `paths` are the component's files."""
    if not wheel.files:
        message = f"{wheel} is damaged: its RECORD is gone, and {name} does not find {spec.name}"
        return restoring(wheel, "files-missing", message)
    asked = [each for each in outcome.trace.not_found if libraries.spec_of(each) is spec]
    if paths and asked and set(asked).isdisjoint(map(os.path.basename, paths)):
        hint = f"take releases of {name} and {wheel.name} that go together"
        return Cause("library-not-found", f"{name} needs {asked[0]}, which {wheel} does not have", hint)
    return next(records.altered_wheels([wheel], paths), None)


def unfit_copies(
    outcome: Outcome, failures: list[Result], needs: Sequence[Need], scene: Scene
) -> Iterator[Cause]:
    """A library from outside the environment that failed, where the framework names a wheel for it."""
    major = scene.major_of(outcome)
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
    wheels = list(dict.fromkeys(spec.package.wheel_for(major) if major else "" for spec in specs))
    if installer(snapshot) == "pip" and all(wheels):
        if len(wheels) <= _MOST_WHEELS_NAMED:
            message += f": {' and '.join(wheels)} {'are' if wheels[1:] else 'is'} not installed"
        declared = [
            need for need in needs if need.name in wheels and need.is_binding and need.requirement.specifier
        ]
        is_declared = {need.name for need in declared} == set(wheels)
        install = tuple(need.text for need in declared)
        if is_declared and len(wheels) > _MOST_WHEELS_NAMED and (extra := _one_extra(declared)):
            package = declared[0].framework
            install = (f"{package.name}[{extra}]=={package.version}",)
            wheels = [need.name for need in needs if need.extra == extra and not need.installed]
        if clash := _clash(wheels, scene):
            return Cause(code, message, clash)
        if is_declared:
            return Cause(code, message, None, Change(install=install))
        if major != scene.major:  # the catalog's advice would move `cuda-toolkit` to this major
            return Cause(code, message, None, Change(install=tuple(wheels)))
    release = Release.parse(snapshot.cuda) if major == scene.major else None
    release = release or (Release((major,)) if major else None)
    return advised(code, message, install_advice(specs, release, installer(snapshot), snapshot.platform))


def _one_extra(needs: list[Need]) -> str:
    """The extra that all of these come from, if there is one."""
    return needs[0].extra if len({(need.framework, need.extra) for need in needs}) == 1 else ""


def _clash(wheels: list[str], scene: Scene) -> str | None:
    """Why not to install these. Wheels whose names differ only in the CUDA major have the same files."""
    by_stem = {without_major(name): name for name in wheels if major_in_name(name)}
    for need in (need for framework in scene.frameworks for need in framework.needs):
        if need.installed and major_in_name(need.name) and (name := by_stem.get(without_major(need.name))):
            return (
                f"{name} would overwrite {need.name}, which {need.framework.name} uses: "
                "give each an environment of its own"
            )
    return None
