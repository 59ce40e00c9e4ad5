"""The snapshot, and its JSON form (docs/export-format.md)."""

import json
import os
import sys
from collections.abc import Callable
from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from cudasnap._catalog.advice import install_command
from cudasnap._catalog.index import BY_ID, Kind, Spec, get_spec
from cudasnap.errors import NotFoundError

FORMAT = 1
MAX_JSON_SIZE = 16 << 20
# Besides a component's id, `Problem.blocks` may hold these.
ALL_CUDA = "*"
BUILD = "build"
# Lookups know this problem by its words, and repeat it as a warning.
HOMES_DIFFER = "CUDA_HOME and CUDA_PATH differ"


class Component(msgspec.Struct, frozen=True):
    """A chosen file, or for headers a directory."""

    kind: Kind
    name: str
    path: str
    version: str | None
    source: str
    cuda: str | None = None
    """The CUDA release that it belongs to, as "12" or "12.9"."""
    size: int | None = None
    """In bytes. For headers, that of the file which marks the set."""
    record: str | None = None
    """The path whose name gave the version, such as a dist-info directory."""


class Rejected(msgspec.Struct, frozen=True):
    """A candidate that was passed over."""

    kind: Kind
    name: str
    path: str
    version: str | None
    source: str
    reason: str
    compatible: bool = False
    """Whether it would work with the set, and only lost to a better one."""


class Problem(msgspec.Struct, frozen=True):
    """Something wrong with the installation. An "error" fails `snapshot check`; a "note" does not."""

    message: str
    fix: str
    severity: Literal["error", "note"] = "error"
    blocks: tuple[str, ...] = ()
    """The lookups that it fails."""

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.fix}"


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    """One set of CUDA components that work together, and why the others lost."""

    format: int = FORMAT
    id: str
    cuda: str | None
    components: tuple[Component, ...]
    rejected: tuple[Rejected, ...] = ()
    problems: tuple[Problem, ...] = ()
    build: tuple[Component, ...] = ()
    """nvcc and the parts of its own minor. Empty unless they make a working set."""
    include_dirs: tuple[str, ...] = ()
    platform: str = ""
    reason: str = ""
    """Why this CUDA major was chosen."""
    advised: str | None = None
    """With no CUDA installed, the major that suits the framework and the driver."""
    sources: tuple[str, ...] = ()
    """The sources that were searched, if not all."""

    def find(self, kind: Kind, name: str) -> Component:
        """One component. Raises NotFoundError with the cause and the fix."""
        spec = get_spec(kind, name)
        found = next((c for c in self.components if spec_id(c) == spec.id), None)
        if found is None:
            raise NotFoundError(why_missing(self, spec))
        return found

    def to_json(self) -> str:
        """The portable form that `snapshot export` writes: paths under `sys.prefix` are relative."""
        # Discovery resolves some links, so a linked environment's files may come under its real path.
        prefixes = [os.path.join(spell(sys.prefix), "") for spell in (str, os.path.abspath, os.path.realpath)]

        def relative(path: str) -> str:
            return next((path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix)), path)

        return dumps(_with_paths(self, relative), indent=2)

    @classmethod
    def from_json(cls, data: str | bytes) -> "Snapshot":
        """Read `to_json`'s output, in any Unicode encoding. Raises ValueError for anything else."""
        if not isinstance(data, str | bytes | bytearray):
            raise TypeError(f"from_json takes the JSON as str or bytes, not {type(data).__name__}")
        if len(data) > MAX_JSON_SIZE:
            raise ValueError("not a snapshot: it is over 16 MB")
        if not data.strip():
            raise ValueError("not a snapshot: it is empty\nhint: write it with `snapshot export`")
        try:
            raw = json.loads(data.removeprefix("\ufeff") if isinstance(data, str) else data)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"not a snapshot: it is not JSON ({error})") from None
        found = raw.get("format") if isinstance(raw, dict) else None
        if type(found) is not int or found < 1:
            raise ValueError('not a snapshot: it has no "format" that is a whole number, such as 1')
        if found > FORMAT:
            raise ValueError(
                f"the snapshot has format {found}, and this cudasnap reads up to format {FORMAT}\n"
                "hint: upgrade cudasnap, or export the snapshot again with this version"
            )
        try:
            snapshot = msgspec.convert(raw, cls)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise ValueError(f"not a valid snapshot: {error}") from None
        if "\\u0000" in dumps(snapshot).replace("\\\\", ""):
            raise ValueError("not a valid snapshot: it holds a NUL character")
        # Snapshot.find would take the first of two, and a lookup the last.
        if len(set(map(spec_id, snapshot.components))) < len(snapshot.components):
            raise ValueError("not a valid snapshot: it lists a component twice")
        if snapshot.build and spec_id(snapshot.build[0]) != "tool nvcc":
            raise ValueError('not a valid snapshot: its "build" does not start with nvcc')
        return _with_paths(snapshot, _absolute)


def dumps(value: object, *, indent: int | None = None) -> str:
    """Structs as JSON. msgspec's own encoder refuses a path that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value), indent=indent)


def spec_id(component: Component) -> str:
    """Its id in the catalog. An export may spell the name in any letter case."""
    return f"{component.kind} {component.name.lower()}"


def rejections(snapshot: Snapshot, spec: Spec) -> list[Rejected]:
    return [r for r in snapshot.rejected if (r.kind, r.name) == (spec.kind, spec.name)]


def blocker(snapshot: Snapshot, what: str) -> Problem | None:
    """The problem that fails a component's id, BUILD or ALL_CUDA."""
    spec = BY_ID.get(what)
    ids = {what, ALL_CUDA} if spec is None or spec.family == "cuda" else {what}
    return next((p for p in snapshot.problems if not ids.isdisjoint(p.blocks)), None)


def installer(snapshot: Snapshot) -> Literal["pip", "conda"]:
    """What to name in a fix: conda if that is where the set came from."""
    sources = {component.source for component in snapshot.components}
    return "conda" if "conda" in sources and "wheel" not in sources else "pip"


def why_missing(snapshot: Snapshot, spec: Spec) -> str:
    """The message for a component that a snapshot lacks."""
    scope = f" for CUDA {snapshot.cuda}" if snapshot.cuda and spec.family == "cuda" else ""
    lines = [f"{spec.kind} {spec.name} was not found{scope}"]
    lines += [f"  rejected {r.path}: {r.reason}" for r in rejections(snapshot, spec)]
    if snapshot.sources and spec.family != "driver":
        lines.append(f"  CUDASNAP_SOURCES limits the search to {', '.join(snapshot.sources)}")
    if problem := blocker(snapshot, spec.id):
        return "\n".join([*lines, f"  {problem}"])
    fix = install_command([spec], snapshot.cuda or snapshot.advised, installer(snapshot), snapshot.platform)
    return "\n".join([*lines, f"hint: {fix}"])


def _absolute(path: str) -> str:
    try:
        os.fsencode(path)
    except UnicodeError:
        raise ValueError(f"not a valid snapshot: {path!a} cannot be a file's name here") from None
    return os.path.join(sys.prefix, path)


_Located = TypeVar("_Located", Component, Rejected)


def _with_paths(snapshot: Snapshot, change: Callable[[str], str]) -> Snapshot:
    def moved(item: _Located) -> _Located:
        if isinstance(item, Component) and item.record:
            return replace(item, path=change(item.path), record=change(item.record))
        return replace(item, path=change(item.path))

    return replace(
        snapshot,
        components=tuple(moved(component) for component in snapshot.components),
        build=tuple(moved(component) for component in snapshot.build),
        rejected=tuple(moved(rejected) for rejected in snapshot.rejected),
        include_dirs=tuple(change(path) for path in snapshot.include_dirs),
    )
