"""What compiles at run time: NVRTC with its builtins and headers; nvvm with libdevice; and HIPRTC."""

from collections.abc import Iterator

from cudasnap._catalog.advice import nearest_release
from cudasnap._catalog.index import BY_ID, SPECS
from cudasnap._catalog.releases import BUNDLED_HEADERS_SINCE
from cudasnap._catalog.sets import CORE_HEADERS
from cudasnap._model.problems import Problem, error, note
from cudasnap._release import Release
from cudasnap._selection import fixes
from cudasnap._selection.findings import Candidate
from cudasnap._selection.picker import Picker, Rule, belongs_to, beside, same_minor


def pick_nvrtc(picker: Picker, asked_minor: Rule) -> Candidate | None:
    """Pick NVRTC and what it works with. `asked_minor` objects to what is not of the minor asked for."""

    def lacks_builtins(nvrtc: Candidate) -> str | None:
        has_none = all(map(_builtins_rule(nvrtc), picker.eligible("library nvrtc-builtins")))
        return "its builtins are not beside it" if has_none else None

    nvrtc = picker.pick("library nvrtc", veto=asked_minor, prefer=[lacks_builtins])
    picker.pick("library nvrtc-builtins", veto=_builtins_rule(nvrtc))
    nvrtc_minor = same_minor(nvrtc, "NVRTC")
    picker.pick("headers nvrtc", prefer=[nvrtc_minor])
    cudart = picker.pick("headers cudart", prefer=[nvrtc_minor, beside(nvrtc, "NVRTC")])

    # A compile reads whatever shares a directory with the cudart headers, so no other copy may be reported.
    def with_cudart(c: Candidate) -> str | None:
        is_brought = cudart and any(each.path == cudart.path for each in picker.candidates(c.spec.id))
        return (
            "the cudart headers bring their own" if cudart and is_brought and c.path != cudart.path else None
        )

    for component in ("headers crt", "headers cccl"):
        picker.pick(component, prefer=[with_cudart, nvrtc_minor, same_minor(cudart, "cudart")])
    return nvrtc


def nvrtc_problems(picker: Picker, nvrtc: Candidate, platform: str) -> Iterator[Problem]:
    """What the chosen NVRTC lacks."""
    release = nvrtc.release
    if "library nvrtc-builtins" not in picker.chosen:
        yield error(
            "nvrtc-without-builtins",
            f"NVRTC ({nvrtc.path}) has no builtins library beside it, so it cannot compile",
            fixes.install(["library nvrtc"], release, platform, like=nvrtc, force=True),
        )
    missing = tuple(component for component in CORE_HEADERS if component not in picker.chosen)
    if missing and (release is None or release < BUNDLED_HEADERS_SINCE):
        names = ", ".join(BY_ID[component].name for component in missing)
        yield note(
            "nvrtc-without-headers",
            f"NVRTC {release or '?'} has no matching headers: {names}. Kernels that include them fail",
            fixes.install(missing, release, platform, like=nvrtc),
            blocks=missing,
        )
    headers = [picker.chosen[each] for each in CORE_HEADERS if each in picker.chosen]
    if others := [c for c in headers if _is_of_other_minor(c, release)]:
        listed = ", ".join(f"{c.spec.name} {c.release} ({c.source})" for c in others)
        components = tuple(c.spec.id for c in others)
        yield note(
            "headers-of-other-minor",
            f"NVRTC is {release}, but the set's headers are of another minor: {listed}",
            fixes.install(components, release, platform, like=nvrtc),
            affects=components,
        )


def _is_of_other_minor(headers: Candidate, release: Release | None) -> bool:
    """Headers that were chosen explicitly, or that are the nearest to be had, are not worth a note."""
    if release is None or release.minor is None or headers.minor is None or headers.is_explicit:
        return False
    return headers.release not in (release, nearest_release(headers.spec.package, release))


def _builtins_rule(nvrtc: Candidate | None) -> Rule:
    return lambda c: beside(nvrtc, "NVRTC")(c) or belongs_to(nvrtc, "NVRTC")(c)


def pick_nvvm(picker: Picker) -> None:
    def lacks_libdevice(nvvm: Candidate) -> str | None:
        has_none = all(map(belongs_to(nvvm, "nvvm"), picker.eligible("bitcode device")))
        return "it has no libdevice" if has_none else None

    nvvm = picker.pick("library nvvm", prefer=[lacks_libdevice])
    picker.pick("bitcode device", veto=belongs_to(nvvm, "nvvm"), prefer=[beside(nvvm, "nvvm")])


def pick_hip(picker: Picker) -> None:
    beside_hiprtc = beside(picker.pick("library hiprtc"), "HIPRTC")
    picker.pick("library hiprtc-builtins", veto=beside_hiprtc)
    for component in ("library amdhip64", "headers hip", "tool hipcc"):
        picker.pick(component, prefer=[beside_hiprtc])


def include_dirs(picker: Picker) -> tuple[str, ...]:
    """The chosen directories for device code, each ahead of any that holds a losing copy of its headers."""
    unplaced = {
        spec.id: chosen.path
        for spec in SPECS
        if spec.for_device_code
        and (chosen := picker.chosen.get(spec.id))
        # /usr/include brings the host's C library with it, which is a price to pay only for CUDA's own.
        and (spec.id in CORE_HEADERS or chosen.source not in ("debian", "loader"))
    }
    ordered: list[str] = []
    while unplaced:
        with_losing_copy = {
            c.path
            for component, path in unplaced.items()
            for c in picker.candidates(component)
            if c.path != path
        }
        paths = list(unplaced.values())
        ordered.append(next((path for path in paths if path not in with_losing_copy), paths[0]))
        unplaced = {component: path for component, path in unplaced.items() if path != ordered[-1]}
    return tuple(ordered)
