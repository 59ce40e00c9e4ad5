"""The build set, which compiles ahead of time: nvcc, and the parts of its own minor."""

import msgspec

from cudasnap._catalog.index import BY_ID, Spec
from cudasnap._catalog.sets import BUILD_PARTS, BUILD_REQUIRED, NVCC_SET
from cudasnap._model.problems import BUILD, Problem, error, note
from cudasnap._release import Release
from cudasnap._selection import fixes
from cudasnap._selection.findings import Candidate
from cudasnap._selection.picker import Picker, Rule, belongs_to, beside

_NAMES_IN_MESSAGES = {"tool cicc": "nvvm (cicc)", "bitcode device": "libdevice"}


class _Parts(msgspec.Struct, frozen=True):
    """What one nvcc would build with: its parts by id, and a phrase for each that is absent or unfit."""

    found: dict[str, Candidate]
    faults: list[str]


def pick_build(
    picker: Picker, asked_minor: Rule, advised: Release | None, platform: str
) -> tuple[list[Candidate], list[Problem]]:
    """The build set, which is empty unless it works, and its problems.

    Args:
        picker: The candidates.
        asked_minor: Objects to what is not of the minor that the caller asked for.
        advised: The release to move a broken nvcc to. Unless it has a minor, nvcc's own is advised.
        platform: For install commands.
    """
    eligible = picker.eligible("tool nvcc")
    parts = {nvcc.path: _find_parts(picker, nvcc) for nvcc in eligible}

    def broken(nvcc: Candidate) -> str | None:
        return "; ".join(parts[nvcc.path].faults) or None

    nvcc = picker.pick("tool nvcc", veto=asked_minor, prefer=[broken])
    if nvcc is None:
        return [], []
    for component in BUILD_PARTS:
        if BY_ID[component].kind == "tool":
            picker.pick(component, prefer=[belongs_to(nvcc, "nvcc"), beside(nvcc, "nvcc")])

    problems = []
    # The best-ranked nvcc is the one that the user installed, so its faults count even if another works.
    best_ranked = next(c for c in eligible if c.is_explicit or not asked_minor(c))
    if faults := broken(best_ranked):
        release = advised if advised and advised.minor is not None else best_ranked.release
        message = f"nvcc {best_ranked.release or '?'} ({best_ranked.path}) cannot build: {faults}"
        fix = fixes.install(NVCC_SET, release, platform, like=best_ranked)
        problems.append(error("nvcc-cannot-build", message, fix, blocks=(BUILD,) if broken(nvcc) else ()))
    if broken(nvcc):
        return [], problems
    found = parts[nvcc.path].found
    if "headers cccl" not in found:
        message = f"nvcc {nvcc.release or '?'} has no CCCL, so builds that use cub, Thrust or libcu++ fail"
        fix = fixes.install(["headers cccl"], nvcc.release, platform, like=nvcc)
        problems.append(note("nvcc-without-cccl", message, fix))
    return [nvcc, *found.values()], problems


def _find_parts(picker: Picker, nvcc: Candidate) -> _Parts:
    mismatch = belongs_to(nvcc, "nvcc")
    parts = _Parts({}, [])
    for component in BUILD_PARTS:
        spec, candidates = BY_ID[component], picker.eligible(component)
        # nvcc finds what is installed with it by relative path, so a match elsewhere cannot stand in for it.
        own = [c for c in candidates if c.is_beside(nvcc) or c.is_explicit]
        fitting = [c for c in own or candidates if (c.is_explicit and c.minor is None) or not mismatch(c)]
        if fitting:
            parts.found[component] = fitting[0]
        elif own and component in (*BUILD_REQUIRED, "headers cccl"):
            # nvcc can do without CCCL, but stops at an #error in one of another minor.
            chosen_by = f" ({spec.variable})" if own[0].is_explicit else ""
            parts.faults.append(f"{_name_in_messages(spec)} of CUDA {own[0].release}{chosen_by}")
        elif component in BUILD_REQUIRED:
            parts.faults.append(f"no {_name_in_messages(spec)}")
    return parts


def _name_in_messages(spec: Spec) -> str:
    return f"{spec.name} headers" if spec.kind == "headers" else _NAMES_IN_MESSAGES.get(spec.id, spec.name)
