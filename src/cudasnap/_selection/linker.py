"""nvJitLink, which must be as new as NVRTC and as each library that links against it."""

from collections.abc import Iterator

from cudasnap._catalog.index import BY_ID, load_order
from cudasnap._model.problems import Problem, error, note
from cudasnap._selection import fixes
from cudasnap._selection.findings import Candidate
from cudasnap._selection.picker import Picker, Rule

LINKER = "library nvjitlink"


def pick_linker(picker: Picker, nvrtc: Candidate | None) -> list[Candidate]:
    """Pick nvJitLink, and the libraries that link against it. Returns the best-ranked one of each."""
    linking = [each for each in BY_ID if any(c.needs_nvjitlink for c in picker.candidates(each))]
    best_ranked = [library for each in linking if (library := picker.pick(each))]
    linker = picker.pick(LINKER, veto=_suits_nvrtc(nvrtc), prefer=map(_suits_library, best_ranked))

    def can_load(library: Candidate) -> str | None:
        if linker is None or not _suits_library(library)(linker):
            return None
        return f"it needs nvJitLink {library.needs_nvjitlink}, and the set has {linker.release}"

    for each in linking:
        picker.pick(each, prefer=[can_load])
    return best_ranked


def linker_problems(
    picker: Picker, nvrtc: Candidate | None, best_ranked: list[Candidate], platform: str
) -> Iterator[Problem]:
    """`best_ranked` is what `pick_linker` returned."""
    first = next(iter(picker.eligible(LINKER)), None)
    if first is None:
        if library := max(best_ranked, key=lambda c: c.needs_nvjitlink or (), default=None):
            yield from _no_linker(library, nvrtc, platform)
        return
    # One that is too old for NVRTC is chosen only if an override names it. It is reported either way.
    linker = picker.chosen.get(LINKER, first)
    fails_nvrtc = nvrtc is not None and _suits_nvrtc(nvrtc)(linker)
    library = _most_demanding([picker.chosen[c.spec.id] for c in best_ranked], linker)
    # One release must cure both faults, so both problems name the newer.
    wanted = [library.needs_nvjitlink if library else None, nvrtc.release if nvrtc and fails_nvrtc else None]
    release = max(filter(None, wanted), default=None)
    if nvrtc and fails_nvrtc:
        yield error(
            "nvjitlink-too-old",
            f"nvJitLink {linker.release} ({linker.path}) cannot link what NVRTC {nvrtc.release} produces",
            fixes.install([LINKER], release, platform, like=nvrtc),
            affects=(LINKER,),
        )
    if library:
        yield error(
            "nvjitlink-too-old",
            f"{_mismatch(library, linker)}, so it cannot be loaded",
            fixes.upgrade(linker, release, platform, like=library),
            affects=_with_dependents(library),
        )
    # The set found a way round, but the loader takes the copies that were installed together.
    elif library := _most_demanding([c for c in best_ranked if c.is_beside(first)], first):
        yield note(
            "nvjitlink-too-old",
            f"{_mismatch(library, first)}. The set avoids that pair, but other programs may load it",
            fixes.upgrade(first, library.needs_nvjitlink, platform, like=library),
            affects=(library.spec.id,),
        )


def _no_linker(library: Candidate, nvrtc: Candidate | None, platform: str) -> Iterator[Problem]:
    """A note, since the loader may find one where the search did not look."""
    if needed := library.needs_nvjitlink:
        release = max(needed, nvrtc.release or needed) if nvrtc else needed
        yield note(
            "nvjitlink-missing",
            f"{library.spec.name} ({library.path}) needs nvJitLink {needed} or newer, and none was found",
            fixes.install([LINKER], release, platform, like=library),
            affects=(LINKER,),
        )


def _mismatch(library: Candidate, linker: Candidate) -> str:
    return (
        f"{library.spec.name} {library.version or f'({library.path})'} needs nvJitLink "
        f"{library.needs_nvjitlink} or newer, and {linker.path} is {linker.release}"
    )


def _most_demanding(libraries: list[Candidate], linker: Candidate) -> Candidate | None:
    """Of the libraries that a linker is too old for, the one that needs the newest."""
    unsuited = (library for library in libraries if _suits_library(library)(linker))
    return max(unsuited, key=lambda library: library.needs_nvjitlink or (), default=None)


def _with_dependents(library: Candidate) -> tuple[str, ...]:
    return tuple(each for each, spec in BY_ID.items() if library.spec in load_order(spec))


def _suits_nvrtc(nvrtc: Candidate | None) -> Rule:
    def rule(linker: Candidate) -> str | None:
        if nvrtc is None or nvrtc.minor is None or linker.minor is None or linker.minor >= nvrtc.minor:
            return None
        return f"it is CUDA {linker.release}, older than NVRTC {nvrtc.release}"

    return rule


def _suits_library(library: Candidate) -> Rule:
    def rule(linker: Candidate) -> str | None:
        needed, release = library.needs_nvjitlink, linker.release
        if needed is None or release is None or release.minor is None or release >= needed:
            return None
        return f"it is CUDA {release}, and {library.spec.name} needs {needed}"

    return rule
