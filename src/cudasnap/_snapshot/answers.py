"""Working out, from a snapshot, every answer that a hit may be asked for."""

import marshal
import zlib
from typing import Any, NamedTuple

from cudasnap._catalog.index import BY_ID, SPECS, Spec, load_order
from cudasnap._catalog.sets import CORE_HEADERS
from cudasnap._entry import MARSHAL_VERSION, Answers, CompilerRecord, Entry, Fingerprint, is_lasting
from cudasnap._identity import LibraryBuild, read_library_build
from cudasnap._load_step import LoadStep, pack_load_steps
from cudasnap._model.export import dumps
from cudasnap._model.messages import blocker, is_unread, rejections, why_missing
from cudasnap._model.problems import ALL_CUDA, BUILD, INCLUDES, Problem
from cudasnap._model.snapshot import Component, Snapshot
from cudasnap._release import Release

RUNTIME_COMPILERS = ("library nvrtc", "library hiprtc")
_CUDA_LIBRARIES = [spec.id for spec in SPECS if spec.kind == "library" and spec.family == "cuda"]
# Without this line, the install command would be followed to no effect.
_PINNED_NOTE = "  the snapshot is pinned, so it sees a new install only when it is exported again"


class Found(NamedTuple):
    """The answer that a component is at `path`. `warning` is what to warn the caller of, once, or ""."""

    path: str
    warning: str = ""


class Missing(NamedTuple):
    """The answer that a component is not there, as the parts of its error.

    With `is_unknown`, it may be there after all, in a place that could not be read just now.
    """

    message: str
    hint: str | None
    details: tuple[str, ...] = ()
    is_unknown: bool = False


class AnswerTables:
    """Every answer for one snapshot. `cudasnap._entry.Answers` reads the records that this writes.

    Attributes:
        include_dirs: The include directories for device code, in `-I` order.
        by_question: Whether each thing was found.
        load_steps: By library, what to load.
        compilers: By library, NVRTC and HIPRTC.
        unpinned: The components that a pin leaves to the machine that it runs on.
        stamps: By question, the part of the fingerprint that its answer rests on, where that is not all.
        is_partial: Whether a fault that may pass, such as a hung mount, spoiled the discovery.
    """

    def __init__(self, include_dirs: tuple[str, ...]) -> None:
        self.include_dirs = include_dirs
        self.by_question: dict[str, Found | Missing] = {}
        self.load_steps: dict[str, list[LoadStep]] = {}
        self.compilers: dict[str, CompilerRecord] = {}
        self.unpinned: list[str] = []
        self.stamps: dict[str, int] = {}
        self.is_partial = False

    def to_records(self) -> dict[str, Any]:
        answers = self.by_question.items()
        found = {question: answer for question, answer in answers if isinstance(answer, Found)}
        return {
            "paths": {question: answer.path for question, answer in found.items()},
            "warnings": {question: answer.warning for question, answer in found.items() if answer.warning},
            "missing": {
                question: marshal.dumps(tuple(answer), MARSHAL_VERSION)
                for question, answer in answers
                if isinstance(answer, Missing)
            },
            "load steps": pack_load_steps(self.load_steps),
            "compilers": {
                library: [getattr(compiler, name) for name in CompilerRecord.__slots__]
                for library, compiler in self.compilers.items()
            },
            "unpinned": self.unpinned,
            "include dirs": self.include_dirs,
            "stamps": {**self.stamps, Answers.CATALOG: 0},
            "is partial": self.is_partial,
        }


def snapshot_entry(key: bytes, fingerprint: Fingerprint, snapshot: Snapshot, answers: AnswerTables) -> Entry:
    # Compressed, because every hit reads and checksums the body, and few use it.
    return Entry(key, fingerprint, answers.to_records(), zlib.compress(dumps(snapshot).encode()))


def work_out_answers(snapshot: Snapshot, cuda: str | None, *, is_pinned: bool = False) -> AnswerTables:
    """`cuda` is the release that the caller asked for. Raises OSError if a compiler cannot be read now."""
    return _AnswerWriter(snapshot, cuda, is_pinned).write()


class _AnswerWriter:
    def __init__(self, snapshot: Snapshot, cuda: str | None, is_pinned: bool) -> None:
        self.snapshot = snapshot
        self.is_pinned = is_pinned
        asked_for = Release.parse(cuda)
        self.minor_was_asked_for = asked_for is not None and asked_for.minor is not None
        self.chosen = {component.id: component for component in snapshot.components}
        self.homes_warning = next(
            (f"{p.message}; {p.fix}" for p in snapshot.problems if p.code == "cuda-homes-differ"), ""
        )

    def write(self) -> AnswerTables:
        answers = AnswerTables(self.snapshot.include_dirs)
        for spec in SPECS:
            if self.is_pinned and spec.family == "driver":
                answers.unpinned.append(spec.id)
                continue
            answers.by_question[spec.id] = self._component(spec)
            if spec.kind == "library" and spec.id in self.chosen:
                needed = [each for each in load_order(spec) if each.id in self.chosen]
                answers.load_steps[spec.id] = [self._load_step(each, needed) for each in needed]
                self._put_block_if_unread(
                    answers, Answers.using("load", spec.id), [s.id for s in load_order(spec)]
                )
        for library in RUNTIME_COMPILERS:
            if library in self.chosen:
                answers.compilers[library] = self._compiler(library)
                headers = INCLUDES if library == "library nvrtc" else "headers hip"
                self._put_block_if_unread(answers, Answers.using("compile", library), [headers])
        answers.by_question[Answers.INCLUDE_DIRS] = self._include_dirs()
        answers.by_question[Answers.BUILD_SET] = self._build_set()
        answers.by_question[Answers.LIBRARIES] = self._libraries()
        self._put_block_if_unread(answers, Answers.LIBRARIES, _CUDA_LIBRARIES)
        refusal = blocker(self.snapshot, ALL_CUDA)
        answers.by_question[Answers.SNAPSHOT] = _as_missing(refusal) if refusal else Found("")
        return answers

    def _put_block_if_unread(self, answers: AnswerTables, question: str, lookups: list[str]) -> None:
        """Fail a question if an unread place could have changed one of the lookups that it rests on."""
        for problem in filter(is_unread, self.snapshot.problems):
            if not set(lookups).isdisjoint(problem.blocks):
                answers.by_question[question] = _as_missing(problem)
                return

    def _found(self, component: Component) -> Found:
        return Found(component.path, self.homes_warning if component.source == "env" else "")

    def _missing(self, lookup: str, message: str, hint: str | None, details: tuple[str, ...] = ()) -> Missing:
        problem = blocker(self.snapshot, lookup)
        details = (*details, _PINNED_NOTE) if self.is_pinned else details
        return Missing(message, hint, details, is_unknown=problem is not None and is_unread(problem))

    def _component(self, spec: Spec) -> Found | Missing:
        if spec.id in self.chosen:
            return self._found(self.chosen[spec.id])
        error = why_missing(self.snapshot, spec)
        return self._missing(spec.id, error.message, error.hint, error.details)

    def _include_dirs(self) -> Found | Missing:
        if "headers cudart" in self.chosen and (problem := blocker(self.snapshot, INCLUDES)):
            return self._missing(INCLUDES, problem.message, problem.fix)
        return self._component(BY_ID["headers cudart"])

    def _build_set(self) -> Found | Missing:
        if problem := blocker(self.snapshot, BUILD):
            return self._missing(BUILD, problem.message, problem.fix)
        if self.snapshot.build:
            return self._found(self.snapshot.build[0])
        if "tool nvcc" not in self.chosen:
            return self._component(BY_ID["tool nvcc"])
        return self._missing(BUILD, "the snapshot has no build set", "run `snapshot show` for its problems")

    def _libraries(self) -> Found | Missing:
        if problem := blocker(self.snapshot, ALL_CUDA):
            return _as_missing(problem)
        # An override of a missing file fails its own lookup. Left out, the program would load another copy.
        for problem in self.snapshot.problems:
            if problem.code == "override-unusable" and problem.blocks[0] in _CUDA_LIBRARIES:
                return _as_missing(problem)
        if any(library in self.chosen for library in _CUDA_LIBRARIES):
            return Found("")
        hint = why_missing(self.snapshot, BY_ID["library cublas"]).hint
        return self._missing(ALL_CUDA, "no CUDA library was found", hint)

    def _load_step(self, spec: Spec, loaded_with: list[Spec]) -> LoadStep:
        component, nvrtc = self.chosen[spec.id], self.chosen.get("library nvrtc")
        chosen_by_minor = self.minor_was_asked_for and spec.name.startswith("nvrtc")
        oldest_nvjitlink = None
        if spec.name == "nvJitLink":
            releases = [
                nvrtc.cuda if nvrtc else None,
                *(self.chosen[s.id].needs_nvjitlink for s in loaded_with),
            ]
            oldest_nvjitlink = max(filter(None, map(Release.parse, releases)), default=None)
        return LoadStep(
            component.path,
            deep_bind=spec.deep_bind,
            is_explicit=self.is_pinned or chosen_by_minor or component.source == "override",
            unfit_paths=tuple(r.path for r in rejections(self.snapshot, spec) if not r.compatible),
            oldest_nvjitlink=tuple(oldest_nvjitlink or ()),
            parts=component.parts,
        )

    def _compiler(self, library: str) -> CompilerRecord:
        chosen = self.chosen
        compiler, builtins = chosen[library], chosen.get(f"{library}-builtins")
        if library == "library hiprtc":
            has_own_headers = True
            include_dirs: tuple[str, ...] = (chosen["headers hip"].path,) if "headers hip" in chosen else ()
        else:
            has_own_headers = all(h in chosen and chosen[h].cuda == compiler.cuda for h in CORE_HEADERS)
            include_dirs = self.snapshot.include_dirs
        build = _read_build(compiler.path)
        return CompilerRecord(
            compiler.path,
            version=compiler.version or "",
            identity=build.identity,
            builtins=builtins.path if builtins else None,
            has_own_headers=has_own_headers,
            include_dirs=include_dirs,
            mark=build.mark if self.is_pinned else b"",
            mark_offset=build.mark_offset,
        )


def _as_missing(problem: Problem) -> Missing:
    return Missing(problem.message, problem.fix, is_unknown=is_unread(problem))


def _read_build(path: str) -> LibraryBuild:
    try:
        return read_library_build(path)
    except OSError as error:
        if is_lasting(error):
            return LibraryBuild("unreadable")  # it cannot be loaded either, and that error names the cause
        error.filename = path  # a failed read() does not name its file
        raise
