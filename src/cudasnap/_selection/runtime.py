"""The set that compiles at run time: NVRTC with its builtins, headers and linker, and libdevice's nvvm."""

from collections.abc import Callable, Iterator

from cudasnap._catalog.index import BY_ID, SPECS
from cudasnap._model.snapshot import Problem
from cudasnap._selection.ballot import Ballot, Rule, belongs_to, beside, same_minor
from cudasnap._selection.findings import Candidate

CORE_HEADERS = ("headers cudart", "headers crt", "headers cccl")
# The install command for some components of a CUDA release, after the manner of a given candidate.
Advise = Callable[[list[str], str | None, Candidate], str]


def pick_nvrtc(ballot: Ballot, asked: Rule, advise: Advise) -> Iterator[Problem]:
    def builtins_rule(nvrtc: Candidate | None) -> Rule:
        return lambda c: beside(nvrtc, "NVRTC")(c) or belongs_to(nvrtc, "NVRTC")(c)

    def lacks_builtins(nvrtc: Candidate) -> str | None:
        lacking = all(map(builtins_rule(nvrtc), ballot.eligible("library nvrtc-builtins")))
        return "its builtins are not beside it" if lacking else None

    nvrtc = ballot.pick("library nvrtc", veto=asked, prefer=[lacks_builtins])
    builtins = ballot.pick("library nvrtc-builtins", veto=builtins_rule(nvrtc))
    own_minor = same_minor(nvrtc, "NVRTC")
    ballot.pick("headers nvrtc", prefer=[own_minor])
    cudart = ballot.pick("headers cudart", prefer=[own_minor, beside(nvrtc, "NVRTC")] if nvrtc else [])

    # A compile reads whatever shares a directory with the cudart headers, so nothing else can be reported.
    def with_cudart(c: Candidate) -> str | None:
        return None if cudart is None or c.path == cudart.path else "the cudart headers bring their own"

    for spec_id in CORE_HEADERS[1:]:
        ballot.pick(spec_id, prefer=[with_cudart, own_minor, same_minor(cudart, "cudart")])

    def too_old(linker: Candidate) -> str | None:
        if nvrtc is None or nvrtc.minor is None or linker.minor is None or linker.minor >= nvrtc.minor:
            return None
        return f"it is CUDA {linker.cuda}, older than NVRTC {nvrtc.cuda}"

    linker = ballot.pick("library nvjitlink", veto=too_old)
    if nvrtc is None:
        return
    if builtins is None:
        yield Problem(
            f"NVRTC ({nvrtc.path}) has no builtins library beside it, so it cannot compile",
            advise(["library nvrtc"], nvrtc.cuda, nvrtc).replace("install", "install --force-reinstall", 1),
        )
    # An explicit nvJitLink wins even so, and is reported all the same.
    old = linker or next(iter(ballot.eligible("library nvjitlink")), None)
    if old is not None and too_old(old):
        yield Problem(
            f"nvJitLink {old.cuda} ({old.path}) cannot link what NVRTC {nvrtc.cuda} produces",
            advise(["library nvjitlink"], nvrtc.cuda, nvrtc),
        )
    missing = [spec_id for spec_id in CORE_HEADERS if spec_id not in ballot.chosen]
    if missing and not bundles_headers(nvrtc):
        names = ", ".join(BY_ID[spec_id].name for spec_id in missing)
        yield Problem(
            f"NVRTC {nvrtc.cuda or '?'} has no matching headers: {names}. Kernels that include them fail",
            advise(missing, nvrtc.cuda, nvrtc),
            "note",
            tuple(missing),
        )


def bundles_headers(nvrtc: Candidate) -> bool:
    return (nvrtc.major or 0, nvrtc.minor or 0) >= (13, 3)


def pick_nvvm(ballot: Ballot) -> None:
    def lacks_libdevice(nvvm: Candidate) -> str | None:
        lacking = all(map(belongs_to(nvvm, "nvvm"), ballot.eligible("bitcode device")))
        return "it has no libdevice" if lacking else None

    nvvm = ballot.pick("library nvvm", prefer=[lacks_libdevice])
    ballot.pick("bitcode device", veto=belongs_to(nvvm, "nvvm"), prefer=[beside(nvvm, "nvvm")])


def pick_hip(ballot: Ballot) -> None:
    hiprtc = ballot.pick("library hiprtc")
    ballot.pick("library hiprtc-builtins", veto=beside(hiprtc, "HIPRTC"))
    for spec_id in ("library amdhip64", "headers hip", "tool hipcc"):
        ballot.pick(spec_id, prefer=[beside(hiprtc, "HIPRTC")])


def include_order(ballot: Ballot) -> tuple[str, ...]:
    """The chosen directories, each ahead of any that holds a losing copy of its headers."""
    wanted = {
        spec.id: chosen.path
        for spec in SPECS
        if spec.for_device_code
        and (chosen := ballot.chosen.get(spec.id))
        # /usr/include brings the host's C library with it, which is a price to pay only for CUDA's own.
        and (spec.id in CORE_HEADERS or chosen.source not in ("debian", "loader"))
    }
    order: list[str] = []
    while wanted:
        shadowing = {
            c.path for spec_id, path in wanted.items() for c in ballot.all(spec_id) if c.path != path
        }
        paths = list(wanted.values())
        order.append(next((path for path in paths if path not in shadowing), paths[0]))
        wanted = {spec_id: path for spec_id, path in wanted.items() if path != order[-1]}
    return tuple(order)
