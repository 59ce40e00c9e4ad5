"""Files that a process took from the wrong place, and the environment variable that sent it there.

Most such files do no harm. So a variable is blamed only if the trial gets further without it.
"""

import fnmatch
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from cudasnap._diagnosis.cause import Cause
from cudasnap._diagnosis.evidence.libraries import names_not_found, spec_of
from cudasnap._diagnosis.loader_trace import stem_of
from cudasnap._diagnosis.trial import Outcome, python_path, run_trials
from cudasnap._model.snapshot import Snapshot

SEARCH_PATH, PRELOAD = "LD_LIBRARY_PATH", "LD_PRELOAD"
_ACTIVE_CONDA = "CONDA_PREFIX"


class Suspect(msgspec.Struct, frozen=True):
    """A variable, the value to try in its place (None to unset it), and the files that it brought in."""

    variable: str
    cure: str | None
    files: tuple[str, ...] = ()


def blame_variables(
    outcome: Outcome, variables: Iterable[str], snapshot: Snapshot, timeout: float
) -> tuple[list[Cause], Outcome]:
    """The variables that made a trial fail, and its outcome without them.

    `variables` are those that steer this consumer, besides the loader's.
    """
    suspects = [
        *_loader_suspects(outcome),
        *(each for name in _in_play(variables, outcome) for each in _suspects_in(name, outcome)),
    ]
    environment = outcome.trial.environment
    if environment.is_conda and os.environ.get(_ACTIVE_CONDA) != environment.prefix:
        suspects.append(Suspect(_ACTIVE_CONDA, environment.prefix))
    groups = [[suspect] for suspect in suspects] + ([suspects] if suspects[1:] else [])
    trials = {replace(outcome.trial, changes=_cures(group)): group for group in groups}
    retried = {each.trial: each for each in run_trials(list(trials), timeout)}
    cured = [trial for trial in trials if _got_further(retried[trial], outcome, trials[trial], snapshot)]
    if not cured:
        return [], outcome
    best = min(cured, key=lambda trial: len(retried[trial].failures))
    return [_blame(suspect, outcome, snapshot) for suspect in trials[best]], retried[best]


def foreign_files(outcome: Outcome, snapshot: Snapshot) -> Iterator[Cause]:
    """A note on the libraries that a process opened in place of the snapshot's."""
    if paths := [path for path in outcome.trace.opened if _displaced(path, snapshot)]:
        variable = next((each.variable for each in _loader_suspects(outcome) if paths[0] in each.files), None)
        message = f"{outcome.trial.name} loads {_in_place_of(paths, snapshot)}"
        yield Cause("other-copy-loaded", message + (f", through {variable}" if variable else ""))


def search_path_copies(snapshot: Snapshot) -> set[str]:
    """The names of the set's libraries of which the loader's variables offer another copy."""
    names = [os.path.basename(each.path) for each in snapshot.components if each.kind == "library"]
    offered = [*_preloads(), *(os.path.join(entry, name) for entry in _search_entries() for name in names)]
    specs = (spec_of(path) for path in offered if os.path.exists(path) and _displaced(path, snapshot))
    return {spec.name for spec in specs if spec}


def _search_entries() -> list[str]:
    return re.split("[:;]", value) if (value := os.environ.get(SEARCH_PATH)) else []


def _preloads() -> list[str]:
    return os.environ.get(PRELOAD, "").replace(":", " ").split()


def _in_play(variables: Iterable[str], outcome: Outcome) -> list[str]:
    """The variables that are set. A pattern gives those that the failure names, since each costs a trial."""
    text = " ".join(text for failure in outcome.failures for text in (*failure.errors, failure.log))
    named = sorted(set(re.findall(r"\w+", text)))
    names = (name for each in variables for name in (fnmatch.filter(named, each) if "*" in each else [each]))
    return [name for name in dict.fromkeys(names) if os.environ.get(name)]


def _suspects_in(variable: str, outcome: Outcome) -> Iterator[Suspect]:
    """The whole variable, after each directory of PYTHONPATH that the failure ran through."""
    if variable == "PYTHONPATH":
        entries = python_path(os.environ)
        logs = "\n".join(failure.log for failure in outcome.failures)
        for entry in dict.fromkeys(entries):
            if files := re.findall(rf'File "({re.escape(os.path.join(entry, ""))}[^"]+)"', logs):
                kept = os.pathsep.join(each for each in entries if each != entry)
                yield Suspect(variable, kept or None, (files[-1],))
    yield Suspect(variable, None)


def _loader_suspects(outcome: Outcome) -> Iterator[Suspect]:
    opened = outcome.trace.opened
    if preloads := _preloads():
        names = set(map(os.path.basename, preloads))
        yield Suspect(PRELOAD, None, tuple(path for path in opened if os.path.basename(path) in names))
    # The loader gives up at a file that is no library, without counting it as opened.
    refused = [name for each in outcome.failures for name in names_not_found(each, outcome.trace)]
    entries, suspects = _search_entries(), []
    for entry in dict.fromkeys(entries):
        directory = os.path.abspath(entry)
        files = [path for path in opened if os.path.dirname(path) == directory]
        files += filter(os.path.exists, (os.path.join(directory, name) for name in refused))
        if files and not any(stem_of(path).startswith("python") for path in files):
            suspects.append((entry, files))
    # Each directory alone, so that a harmless one is kept, and then all, since one may hide the next.
    for group in [[each] for each in suspects] + ([suspects] if suspects[1:] else []):
        kept = [entry for entry in entries if entry not in dict(group)]
        yield Suspect(SEARCH_PATH, ":".join(kept) or None, tuple(path for _, each in group for path in each))


def _cures(suspects: list[Suspect]) -> Mapping[str, str | None]:
    return {suspect.variable: suspect.cure for suspect in suspects}


def _got_further(retried: Outcome, first: Outcome, suspects: list[Suspect], snapshot: Snapshot) -> bool:
    failure = next((each for each in first.failures if not each.action.is_optional), first.failures[0])
    after = {result.action: result for result in retried.results}
    if any(each.status == "failed" and after.get(each.action, each).status == "ok" for each in first.results):
        return True
    files = [path for suspect in suspects for path in suspect.files]
    result = after.get(failure.action)
    if result is None:
        return False
    if result.status == "skipped":  # taking the driver away would skip the run too, and cure nothing
        return any(_displaced(path, snapshot) for path in files)
    # It still fails, but of a second fault that the first one hid.
    return result.summary != failure.summary and any(_displaced(path, snapshot) for path in files)


def _blame(suspect: Suspect, outcome: Outcome, snapshot: Snapshot) -> Cause:
    variable, name = suspect.variable, outcome.trial.name
    if variable == _ACTIVE_CONDA:
        message = f"{name} fails unless its conda environment is active, since it reads {variable}"
        return Cause("variable-at-fault", message, f"conda activate {shlex.quote(suspect.cure or '')}")
    if suspect.files:
        errors = " ".join(text for failure in outcome.failures for text in failure.errors)
        files = sorted(
            suspect.files, key=lambda p: (not _displaced(p, snapshot), stem_of(p) not in errors.lower())
        )
        message = f"{variable} makes {name} load {_in_place_of(files, snapshot)}"
    else:
        message = f"{variable}={os.environ[variable]} makes {name} fail"
    command = f"export {variable}={shlex.quote(suspect.cure)}" if suspect.cure else f"unset {variable}"
    return Cause("variable-at-fault", message, f"{command}, here and wherever it is set")


def _in_place_of(paths: list[str], snapshot: Snapshot) -> str:
    ours = _displaced(paths[0], snapshot)
    more = f" (and {len(paths) - 1} more)" if paths[1:] else ""
    return f"{paths[0]}{more}" + (f" in place of {ours}" if ours else "")


def _displaced(path: str, snapshot: Snapshot) -> str | None:
    """The snapshot's file of the same name, if that is another file."""
    spec, name = spec_of(path), os.path.basename(path)
    for component in snapshot.components:
        if spec and component.id == spec.id:
            ours = os.path.join(os.path.dirname(component.path), name)
            if os.path.exists(ours) and os.path.realpath(ours) != os.path.realpath(path):
                return ours
    return None
