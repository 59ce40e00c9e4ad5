"""Writing and reading a snapshot as JSON. docs/export-format.md describes the format."""

import json
import os
import re
import sys
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from cudasnap._argument_errors import BadValueError
from cudasnap._entry import MAX_EXPORT_SIZE
from cudasnap._model.fields import FORMAT, Component, SnapshotFields
from cudasnap._model.problems import Problem, ProblemCode

_Snapshot = TypeVar("_Snapshot", bound=SnapshotFields)

# The first exports of format 1 have problems without codes. These patterns match the start of the messages
# that were written then, so they stay as they are when a message is reworded.
_CODES_BY_SENTENCE: dict[str, ProblemCode] = {
    r"driver ": "driver-too-old",
    r"CUDA_HOME and CUDA_PATH differ": "cuda-homes-differ",
    r"skipped .*: it is not a JSON object$": "version-file-invalid",
    r"skipped .*: its toolkit could not be traced$": "nvcc-not-traced",
    r"skipped ": "path-unreadable",
    r"the \S+ source did not answer in time": "source-timed-out",
    r"\w+ is .*, which is not a directory$": "variable-not-a-directory",
    r"\w+ is .*, which holds no known component$": "variable-without-components",
    r"the chosen path ": "override-unusable",
    r"CUDASNAP_\w+ \(.*\) is CUDA ": "choices-conflict",
    r"CUDA \S+ was asked for and is not installed": "release-not-installed",
    r"no CUDA installation was found": "no-cuda",
    r"CUDA \d+ \(\S+\) ranks first": "major-passed-over",
    r"\w+ was built for CUDA ": "framework-major-differs",
    r"\S+ is recorded as installed": "wheel-files-missing",
    r"NVRTC \(.*\) has no builtins": "nvrtc-without-builtins",
    r"NVRTC \S+ has no matching headers": "nvrtc-without-headers",
    r"nvJitLink .* cannot link ": "nvjitlink-too-old",
    r"nvcc .* cannot build: ": "nvcc-cannot-build",
    r"nvcc \S+ has no CCCL": "nvcc-without-cccl",
    r"the pinned build set lacks ": "pin-build-set-incomplete",
    r"CUDA \S+ was asked for, and the pinned ": "pin-release-differs",
}


def dumps(value: object, *, indent: int | None = None) -> str:
    """Structs as JSON. msgspec's own encoder refuses a path that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value), indent=indent)


def encode(snapshot: SnapshotFields) -> str:
    """A snapshot as JSON, with the paths under its prefix made relative."""
    # Discovery resolves some links, so the files of a linked environment may come under its real path.
    environment = snapshot.prefix or sys.prefix
    spellings = (environment, os.path.abspath(environment), os.path.realpath(environment))
    prefixes = [os.path.join(spelling, "") for spelling in spellings]

    def relative(path: str) -> str:
        return next((path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix)), path)

    fields = msgspec.to_builtins(_with_paths(snapshot, relative))
    del fields["prefix"]
    return dumps(fields, indent=2)


def decode(data: str | bytes, cls: type[_Snapshot], prefix: str) -> _Snapshot:
    """The snapshot in an export, with its paths under `prefix`. Raises ValueError for anything else.

    What `snapshot show --json` prints is read too. It has absolute paths, and keeps its own prefix.
    """
    try:
        snapshot = msgspec.convert(_parse(data), cls)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _invalid(str(error)) from None
    # Escaped backslashes are taken out first, since the text `\\u0000` holds no NUL.
    if "\\u0000" in dumps(snapshot).replace("\\\\", ""):
        raise _invalid("it holds a NUL character")
    # Snapshot.find would take the first of two, and a lookup the last.
    if len({component.id for component in snapshot.components}) < len(snapshot.components):
        raise _invalid("it lists a component twice")
    if snapshot.build and snapshot.build[0].id != "tool nvcc":
        raise _invalid('its "build" does not start with nvcc')
    problems = tuple(map(_with_code, snapshot.problems))
    snapshot = replace(snapshot, problems=problems, prefix=snapshot.prefix or prefix)
    return _with_paths(snapshot, lambda path: _absolute(path, prefix))


def _parse(data: str | bytes) -> object:
    """The JSON object in an export, once it is known to be of a format that we read."""
    if not isinstance(data, str | bytes | bytearray):
        raise TypeError(f"from_json takes the JSON as str or bytes, not {type(data).__name__}")
    if len(data) > MAX_EXPORT_SIZE:
        raise BadValueError("not a snapshot: it is over 16 MB")
    if not data.strip():
        raise BadValueError("not a snapshot: it is empty", "write it with `snapshot export`")
    try:
        document = json.loads(data.removeprefix("\ufeff") if isinstance(data, str) else data)
    except (ValueError, RecursionError) as error:
        raise BadValueError(f"not a snapshot: it is not JSON ({error})") from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise BadValueError('not a snapshot: it has no "format" that is a whole number, such as 1')
    if version > FORMAT:
        raise BadValueError(
            f"the snapshot has format {version}, and this cudasnap reads up to format {FORMAT}",
            "upgrade cudasnap, or export the snapshot again with this version",
        )
    return document


def _invalid(cause: str) -> BadValueError:
    return BadValueError(f"not a valid snapshot: {cause}")


def _with_code(problem: Problem) -> Problem:
    if problem.code == "unknown":
        for sentence, code in _CODES_BY_SENTENCE.items():
            if re.match(sentence, problem.message, re.DOTALL):
                return replace(problem, code=code)
    return problem


def _absolute(path: str, prefix: str) -> str:
    try:
        os.fsencode(path)
    except UnicodeError:
        raise _invalid(f"{path!a} cannot be a file's name here") from None
    return os.path.join(prefix, path)


def _with_paths(snapshot: _Snapshot, change: Callable[[str], str]) -> _Snapshot:
    """A snapshot in which `change` has been applied to every path."""

    def moved(component: Component) -> Component:
        record = component.record and change(component.record)
        parts = tuple(map(change, component.parts))
        return replace(component, path=change(component.path), record=record, parts=parts)

    return replace(
        snapshot,
        components=tuple(map(moved, snapshot.components)),
        build=tuple(map(moved, snapshot.build)),
        rejected=tuple(replace(each, path=change(each.path)) for each in snapshot.rejected),
        include_dirs=tuple(map(change, snapshot.include_dirs)),
    )
