"""Working out, from a snapshot, every answer that a hit may be asked for."""

from cudasnap._catalog.index import BY_ID, SPECS, Spec, load_order
from cudasnap._catalog.sets import CORE_HEADERS
from cudasnap._compiler_facts import CompilerRecord
from cudasnap._entry import (
    ASK_BUILD_SET,
    ASK_CATALOG,
    ASK_INCLUDE_DIRS,
    ASK_LIBRARIES,
    ASK_SNAPSHOT,
    Answer,
    Entry,
    Fingerprint,
    is_lasting,
    question_for,
)
from cudasnap._identity import LibraryBuild, read_library_build
from cudasnap._load_step import LoadStep, write_load_steps
from cudasnap._model.messages import blocker, is_unread, rejections, why_missing
from cudasnap._model.packed import pack_snapshot
from cudasnap._model.problems import ALL_CUDA, BUILD, INCLUDES, Problem
from cudasnap._model.snapshot import Component, Snapshot
from cudasnap._release import Release

_RUNTIME_COMPILERS = ("library nvrtc", "library hiprtc")
_CUDA_LIBRARIES = [spec.id for spec in SPECS if spec.kind == "library" and spec.family == "cuda"]
# Without this line, the install command would be followed to no effect.
_PINNED_NOTE = "  the snapshot is pinned, so it sees a new install only when it is exported again"


def snapshot_entry(
    key: bytes,
    fingerprint: Fingerprint,
    snapshot: Snapshot,
    answers: dict[str, Answer],
    *,
    is_partial: bool = False,
) -> Entry:
    entry = Entry(key, fingerprint, {"is partial": is_partial}, pack_snapshot(snapshot))
    Answer.write_all(entry, answers)
    return entry


def is_partial(entry: Entry) -> bool:
    """Whether a fault that may pass, such as a hung mount, spoiled the discovery."""
    return bool(entry.records["is partial"])


def work_out_answers(snapshot: Snapshot, cuda: str | None, *, is_pinned: bool = False) -> dict[str, Answer]:
    """By question. `cuda` is the release that the caller asked for.

    Raises OSError if a compiler cannot be read just now.
    """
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

    def write(self) -> dict[str, Answer]:
        answers = {ASK_CATALOG: Answer(stamps=0)}
        for spec in SPECS:
            if self.is_pinned and spec.family == "driver":
                answers[spec.id] = Answer(is_unpinned=True)
                continue
            answers[spec.id] = self._component(spec)
            if spec.kind == "library" and spec.id in self.chosen:
                answers[question_for("load", spec.id)] = self._how_to_load(spec)
        for library in _RUNTIME_COMPILERS:
            if library in self.chosen:
                answers[question_for("compile", library)] = self._how_to_compile(library)
        answers[ASK_INCLUDE_DIRS] = self._include_dirs()
        answers[ASK_INCLUDE_DIRS].record = self.snapshot.include_dirs
        answers[ASK_BUILD_SET] = self._build_set()
        answers[ASK_LIBRARIES] = self._failure_if_unread(_CUDA_LIBRARIES) or self._libraries()
        refusal = blocker(self.snapshot, ALL_CUDA)
        answers[ASK_SNAPSHOT] = _as_missing(refusal) if refusal else Answer("")
        return answers

    def _how_to_load(self, spec: Spec) -> Answer:
        order = load_order(spec)
        needed = [each for each in order if each.id in self.chosen]
        answer = self._failure_if_unread([each.id for each in order]) or Answer()
        write_load_steps(answer, [self._load_step(each, needed) for each in needed])
        return answer

    def _how_to_compile(self, library: str) -> Answer:
        answer = (
            self._failure_if_unread([INCLUDES if library == "library nvrtc" else "headers hip"]) or Answer()
        )
        self._compiler(library).write(answer)
        return answer

    def _failure_if_unread(self, lookups: list[str]) -> Answer | None:
        """A question fails if an unread place could have changed one of the lookups that it rests on."""
        for problem in filter(is_unread, self.snapshot.problems):
            if not set(lookups).isdisjoint(problem.blocks):
                return _as_missing(problem)
        return None

    def _found(self, component: Component) -> Answer:
        return Answer(component.path, self.homes_warning if component.source == "env" else "")

    def _missing(self, lookup: str, message: str, hint: str | None, details: tuple[str, ...] = ()) -> Answer:
        problem = blocker(self.snapshot, lookup)
        details = (*details, _PINNED_NOTE) if self.is_pinned else details
        return Answer(None, message, hint, details, is_unknown=problem is not None and is_unread(problem))

    def _component(self, spec: Spec) -> Answer:
        if spec.id in self.chosen:
            return self._found(self.chosen[spec.id])
        error = why_missing(self.snapshot, spec)
        return self._missing(spec.id, error.message, error.hint, error.details)

    def _include_dirs(self) -> Answer:
        if "headers cudart" in self.chosen and (problem := blocker(self.snapshot, INCLUDES)):
            return self._missing(INCLUDES, problem.message, problem.fix)
        return self._component(BY_ID["headers cudart"])

    def _build_set(self) -> Answer:
        if problem := blocker(self.snapshot, BUILD):
            return self._missing(BUILD, problem.message, problem.fix)
        if self.snapshot.build:
            return self._found(self.snapshot.build[0])
        if "tool nvcc" not in self.chosen:
            return self._component(BY_ID["tool nvcc"])
        return self._missing(BUILD, "the snapshot has no build set", "run `snapshot show` for its problems")

    def _libraries(self) -> Answer:
        if problem := blocker(self.snapshot, ALL_CUDA):
            return _as_missing(problem)
        # An override of a missing file fails its own lookup. Left out, the program would load another copy.
        for problem in self.snapshot.problems:
            if problem.code == "override-unusable" and problem.blocks[0] in _CUDA_LIBRARIES:
                return _as_missing(problem)
        if any(library in self.chosen for library in _CUDA_LIBRARIES):
            return Answer("")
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


def _as_missing(problem: Problem) -> Answer:
    return Answer(None, problem.message, problem.fix, is_unknown=is_unread(problem))


def _read_build(path: str) -> LibraryBuild:
    try:
        return read_library_build(path)
    except OSError as error:
        if is_lasting(error):
            return LibraryBuild("unreadable")  # it cannot be loaded either, and that error names the cause
        error.filename = path  # a failed read() does not name its file
        raise
