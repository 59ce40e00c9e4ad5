"""Wheels whose files were overwritten or removed. pip thinks them installed, and would do nothing."""

import os
from collections.abc import Iterator

from cudasnap._catalog.advice import reinstall_advice
from cudasnap._catalog.index import BY_ID, SPECS, Spec, components_in_wheel, load_order
from cudasnap._model.problems import Problem, error, note
from cudasnap._selection.findings import Findings, LostFile
from cudasnap._selection.picker import Picker


def wheels_without_files(findings: Findings, picker: Picker, major: int | None) -> Iterator[Problem]:
    """A problem for each such wheel that is of the set's major, or that a framework requires."""

    def is_absent(spec: Spec) -> bool:
        present = (c for c in picker.candidates(spec.id) if not c.flaw or c.is_damaged)
        return all(c.major not in (major, None) for c in present)

    needs = [need for framework in findings.frameworks for need in framework.needs]
    for wheel, version in findings.wheels.items():
        specs = [s for s in components_in_wheel(wheel) if major and s.package.wheel_for(major) == wheel]
        if major and not specs and not any(need.wheel == wheel for need in needs):
            continue
        absent = list(filter(is_absent, specs))
        lost = [file for file in findings.lost_files if file.wheel == wheel]
        lost_specs = list(dict.fromkeys(file.spec for file in lost))
        if not any(map(_is_in_every_release, absent)):
            absent = [spec for spec in absent if spec in lost_specs]
        if not lost and not absent:
            continue
        # Another wheel's copy, or the system's, often works. With no copy at all, the framework fails.
        is_required = any(need.wheel == wheel and not need.is_optional for need in needs)
        is_fatal = is_required and any(
            _is_main_library(spec) and not picker.candidates(spec.id) for spec in lost_specs
        )
        yield (error if is_fatal else note)(
            "wheel-files-missing",
            f"{wheel} is recorded as installed, but {_what_happened(lost)}",
            reinstall_advice(wheel, version, "pip"),
            blocks=tuple(spec.id for spec in absent if not spec.in_wheel_since),
            affects=tuple(spec.id for spec in lost_specs),
        )


def _what_happened(lost: list[LostFile]) -> str:
    if not lost:
        return "its files are gone or overwritten"
    first = lost[0]
    others = sum(file.overwritten_by == first.overwritten_by for file in lost) - 1
    files = os.path.basename(first.path) + (f" and {others} more" if others else "")
    if first.overwritten_by:
        return f"{first.overwritten_by} overwrote its {files}"
    return f"its {files} {'are' if others else 'is'} gone"


def _first_library(spec: Spec) -> Spec:
    libraries = (each for each in SPECS if each.kind == "library" and each.version_in_filename)
    return next(each for each in libraries if each.package is spec.package)


def _is_main_library(spec: Spec) -> bool:
    """Whether whoever requires its wheel loads it. cublas and cublasLt are, and nvblas is not."""
    namesake = BY_ID.get(f"library {spec.package.toolkit_extra}", _first_library(spec))
    return spec in load_order(namesake)


def _is_in_every_release(spec: Spec) -> bool:
    """Whether its absence proves that a wheel lost files. Other components come and go between releases."""
    if spec.kind == "library" and spec.version_in_filename:
        return spec is _first_library(spec)
    return spec in (BY_ID["headers cudart"], BY_ID["headers crt"], BY_ID["headers nvrtc"])
