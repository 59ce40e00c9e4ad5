"""`cudasnap.check()`: trying every consumer of CUDA, and finding out why one fails."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

from msgspec.structs import replace

from cudasnap import _get_snapshot, _host, _lookup
from cudasnap._argument_errors import BadValueError
from cudasnap._catalog.consumers import CONSUMERS, Action
from cudasnap._catalog.index import BY_ID, SPECS, load_order
from cudasnap._diagnosis.cause import Cause, Change, from_problem
from cudasnap._diagnosis.environment import Environment, environment_of
from cudasnap._diagnosis.evidence import conda, records, variables
from cudasnap._diagnosis.frameworks import find_frameworks
from cudasnap._diagnosis.installed import Installed
from cudasnap._diagnosis.judge import Judgement
from cudasnap._diagnosis.repair.plan import plan_repair, respect_pins, without_stray_conda
from cudasnap._diagnosis.report import Report, Verdict
from cudasnap._diagnosis.scene import Scene
from cudasnap._diagnosis.subjects import OWN_NAMES, Subject, is_accounted_for, list_subjects
from cudasnap._diagnosis.trial import Trial, run_trials
from cudasnap._entry import ASK_SNAPSHOT, field_values
from cudasnap._interpreter import get_interpreter

NAMES = (*(consumer.name for consumer in CONSUMERS), *OWN_NAMES)
DEFAULT_TIMEOUT = 120.0
_LONGEST_TIMEOUT = 86400
_OTHER_NAMES = {"gpu": "driver", "nvcc": "builds", "nvrtc": "kernels", "numba": "numba-cuda"}
# By library and CUDA major, the number in its file's name, where that is not the major itself.
_SONAME_NUMBERS = {
    spec.name: {major: number for number, majors in spec.soname_majors.items() for major in majors}
    for spec in SPECS
    if isinstance(spec.soname_majors, dict)
}


def check(
    *,
    require: str | Iterable[str] = (),
    cuda: str | None = None,
    python: str | os.PathLike[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    on_start: Callable[[tuple[str, ...]], object] | None = None,
    on_verdict: Callable[[Verdict], object] | None = None,
) -> Report:
    """Try each installed consumer of CUDA, and report what is broken, why, and how to repair it.

    Each is tried in a subprocess. This process imports no framework and does not load the driver.

    Args:
        require: The names of the verdicts that must be "ok", such as "kernels" or "torch". Without this,
            what is absent passes. With no framework installed, "kernels" is always required.
        cuda: The CUDA release of the set to check, as for `get_snapshot`.
        python: Another interpreter, or its environment's directory, to check. It needs no cudasnap.
        timeout: The seconds after which a subprocess counts as hung.
        on_start: Called with the names of the verdicts, in their order, before any is tried.
        on_verdict: Called with each verdict as soon as it is known.

    Raises:
        ValueError: A name in `require` is unknown, `timeout` is out of range, or `python` cannot be used.
    """
    required = _required_names(require)
    if not (math.isfinite(timeout) and 0 < timeout <= _LONGEST_TIMEOUT):
        raise BadValueError(f"timeout is {timeout!r}", f"give seconds, above 0 and up to {_LONGEST_TIMEOUT}")
    # Looked up each time, since a repair may have changed its search path.
    python = _host.examined.executable if python is None and _host.examined else python
    scene = _survey(environment_of(None if python is None else get_interpreter(python)), cuda, timeout)
    if not scene.frameworks:
        required.add("kernels")
    subjects = list_subjects(scene)
    unlisted = required - {subject.name for subject in subjects} - {"libraries"}
    subjects += [Subject(name=name, lack="it is not installed") for name in sorted(unlisted)]
    if on_start:
        on_start(tuple(subject.name for subject in subjects))

    by_name = {}
    with closing(_judge_all(subjects, required, cuda, scene)) as each_judgement:
        for judgement in each_judgement:
            by_name[judgement.verdict.name] = judgement
            if on_verdict:
                on_verdict(judgement.verdict)
    judgements = [by_name[subject.name] for subject in subjects]

    causes = [cause for judgement in judgements for cause in judgement.find_causes()]
    causes = [each for cause in causes for each in conda.or_damage(cause, scene.environment.prefix)]
    causes = [respect_pins(cause, scene.frameworks) for cause in _merge([*causes, *_other_notes(scene)])]
    causes = [without_stray_conda(cause, scene.environment) for cause in causes]
    errors = [cause for cause in causes if cause.severity == "error"]
    notes = [cause for cause in causes if cause.severity == "note" and not _is_superseded(cause, errors)]
    return Report(
        ok=all(judgement.verdict.status != "failed" for judgement in judgements),
        verdicts=tuple(judgement.verdict for judgement in judgements),
        findings=tuple(cause.as_finding() for cause in (*errors, *notes)),
        repair=plan_repair(errors, scene.frameworks, scene.installed),
        optional=plan_repair(notes, scene.frameworks, scene.installed, is_optional=True),
        steps=tuple(step for judgement in judgements for step in judgement.steps()),
        prefix=scene.snapshot.prefix,
        id=scene.snapshot.id,
        problems=scene.snapshot.problems,
    )


def _required_names(require: str | Iterable[str]) -> set[str]:
    names = set()
    for given in [require] if isinstance(require, str) else require:
        name = str(given).strip().lower()
        name = _OTHER_NAMES.get(name, name)
        if name not in NAMES:
            raise BadValueError(f"cannot require {given!r}", f"the names are {', '.join(NAMES)}")
        names.add(name)
    return names


def _survey(environment: Environment, cuda: str | None, timeout: float) -> Scene:
    # Not this process's snapshot: the subprocesses see the disk as it is now.
    opened = _lookup.open_entry(_host.parse_cuda(cuda), None, ASK_SNAPSHOT, interpreter=environment.other)
    scene = Scene(_get_snapshot.snapshot_of(opened.entry), Installed(environment), (), timeout)
    return replace(scene, frameworks=tuple(find_frameworks(scene.installed, scene.major)))


def _judge_all(
    subjects: list[Subject], required: set[str], cuda: str | None, scene: Scene
) -> Generator[Judgement, None, None]:
    has_driver = any(component.id == "library cuda" for component in scene.snapshot.components)
    other = scene.environment.other
    with_cudasnap = scene.environment if other is None else environment_of(None)
    trials = {}
    for subject in subjects:
        given: dict[str, object] = {"has_driver": has_driver, "cuda": cuda}
        environment = scene.environment
        if framework := subject.framework:
            names = [package.name for package in framework.distributions]
            given |= {"module": framework.consumer.module, "distributions": names}
            given |= {"declared_major": framework.major, "soname_numbers": _SONAME_NUMBERS}
        elif other is not None:
            # Our own trials import cudasnap, so they run in this Python, on the other one's set.
            environment, given["examined"] = with_cudasnap, field_values(other)
        if subject.actions:
            trials[Trial(subject.name, environment, subject.actions, given)] = subject
        else:
            yield Judgement(subject, None, subject.name in required, scene)
    with closing(run_trials(list(trials), scene.timeout)) as outcomes:
        for outcome in outcomes:
            yield Judgement(trials[outcome.trial], outcome, outcome.trial.name in required, scene)


def _other_notes(scene: Scene) -> Iterator[Cause]:
    """What is odd, though no trial failed of it."""
    damage = records.damaged_wheels(
        scene.installed.cuda_wheels, scene.installed, scene.major, records.is_library
    )
    wheels = (respect_pins(cause, scene.frameworks) for cause in damage)
    problems = (
        from_problem(each, scene.installed) for each in scene.snapshot.problems if not is_accounted_for(each)
    )
    for cause in (*wheels, *problems, *_plain_load_faults(scene)):
        # Where both wheels are wanted, putting back the files of one only takes them from the other.
        is_contested = cause.code == "files-overwritten" and not cause.change.remove
        yield replace(cause, severity="note", change=Change() if is_contested else cause.change)


def _plain_load_faults(scene: Scene) -> Iterator[Cause]:
    """The set's libraries that a variable breaks for a program which does not load what they need first."""
    shadowed = variables.search_path_copies(scene.snapshot)
    trials = [
        Trial(
            f"a plain load of {each.name}",
            scene.environment,
            (Action("load", "ctypes.CDLL(path)"),),
            {"path": each.path},
        )
        for each in scene.snapshot.components
        if each.kind == "library" and any(spec.name in shadowed for spec in load_order(BY_ID[each.id])[:-1])
    ]
    failed = {outcome.trial: outcome for outcome in run_trials(trials, scene.timeout) if outcome.failures}
    for outcome in filter(None, map(failed.get, trials)):
        if causes := variables.blame_variables(outcome, (), scene.snapshot, scene.timeout)[0]:
            yield from causes
            return


def _is_superseded(note: Cause, errors: list[Cause]) -> bool:
    """Whether the repair of the errors deals with what a note is about."""
    if note.code == "framework-major-differs":
        return any(error.code == "build-for-other-cuda" for error in errors)
    return any(not note.change.names.isdisjoint({error.package, *error.change.names}) for error in errors)


def _merge(causes: list[Cause]) -> list[Cause]:
    """Each cause once, with all the consumers that it bears on. Errors come first."""
    merged: list[Cause] = []
    # What was seen of a package is more exact than what the snapshot infers, so it comes first and stays.
    for cause in sorted(causes, key=lambda cause: (cause.severity != "error", not cause.package)):
        for index, earlier in enumerate(merged):
            if _says_the_same(cause, earlier):
                if cause.severity == earlier.severity:
                    consumers = tuple(dict.fromkeys(earlier.consumers + cause.consumers))
                    merged[index] = replace(earlier, consumers=consumers)
                break
        else:
            merged.append(cause)
    return merged


def _says_the_same(cause: Cause, earlier: Cause) -> bool:
    if cause.message == earlier.message:
        return True
    if cause.code == earlier.code == "variable-at-fault":
        return cause.severity == "note" and cause.hint == earlier.hint
    is_damage = bool(cause.change.restore or cause.change.conda_restore)
    return is_damage and cause.change.names == {earlier.package}
