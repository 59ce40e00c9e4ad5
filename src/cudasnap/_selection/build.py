"""The set that builds ahead of time: nvcc, and the parts of its own minor."""

from cudasnap._catalog.index import BY_ID
from cudasnap._model.snapshot import BUILD, Problem
from cudasnap._selection.ballot import Ballot, Rule, belongs_to, beside
from cudasnap._selection.findings import Candidate
from cudasnap._selection.runtime import CORE_HEADERS, Advise

REQUIRED = ("tool cicc", "bitcode device", "tool ptxas", "headers crt", "headers cudart")
OPTIONAL = (
    *("headers cccl", "tool nvlink", "tool fatbinary", "tool bin2c"),
    *("library nvvm", "library cudart", "static-library cudadevrt"),
)
PACKAGES = ["tool nvcc", "tool cicc", *CORE_HEADERS]


def pick_build(
    ballot: Ballot, asked: Rule, cuda: str | None, advise: Advise
) -> tuple[list[Candidate], list[Problem]]:
    """The build set, which is empty unless it works, and its problems. `cuda` is the release to advise."""
    sets = {nvcc.path: _assemble(ballot, nvcc) for nvcc in ballot.eligible("tool nvcc")}

    def broken(nvcc: Candidate) -> str | None:
        return "; ".join(sets[nvcc.path][1]) or None

    nvcc = ballot.pick("tool nvcc", veto=asked, prefer=[broken])
    if nvcc is None:
        return [], []
    for spec_id in (*REQUIRED, *OPTIONAL):
        if spec_id.startswith("tool"):
            ballot.pick(spec_id, prefer=[belongs_to(nvcc, "nvcc"), beside(nvcc, "nvcc")])

    problems = []
    # The best-ranked nvcc is the one that the user installed, so its faults count even if another works.
    first = next(c for c in ballot.eligible("tool nvcc") if c.explicit or not asked(c))
    if faults := broken(first):
        problems.append(
            Problem(
                f"nvcc {first.cuda or '?'} ({first.path}) cannot build: {faults}",
                advise(PACKAGES, cuda if cuda and "." in cuda else first.cuda, first),
                blocks=(BUILD,) if broken(nvcc) else (),
            )
        )
    if broken(nvcc):
        return [], problems
    parts = sets[nvcc.path][0]
    if "headers cccl" not in parts:
        message = f"nvcc {nvcc.cuda or '?'} has no CCCL, so builds that use cub, Thrust or libcu++ fail"
        problems.append(Problem(message, advise(["headers cccl"], nvcc.cuda, nvcc), "note"))
    return [nvcc, *parts.values()], problems


def _assemble(ballot: Ballot, nvcc: Candidate) -> tuple[dict[str, Candidate], list[str]]:
    """An nvcc's parts by id, and its faults."""
    mismatch = belongs_to(nvcc, "nvcc")
    parts, faults = {}, []
    for spec_id in (*REQUIRED, *OPTIONAL):
        candidates = ballot.eligible(spec_id)
        # nvcc finds what is installed with it by relative path, so a match elsewhere cannot stand in for it.
        own = [c for c in candidates if c.is_beside(nvcc) or c.explicit]
        part = next(
            (c for c in own or candidates if (c.explicit and c.minor is None) or not mismatch(c)), None
        )
        spec = BY_ID[spec_id]
        name = {"cicc": "nvvm (cicc)", "device": "libdevice"}.get(spec.name, spec.name)
        name += " headers" if spec.kind == "headers" else ""
        if part is not None:
            parts[spec_id] = part
        elif own and spec_id in (*REQUIRED, "headers cccl"):
            faults.append(
                f"{name} of CUDA {own[0].cuda}" + (f" ({spec.variable})" if own[0].explicit else "")
            )
        elif spec_id in REQUIRED:
            faults.append(f"no {name}")
    return parts, faults
