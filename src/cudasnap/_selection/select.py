"""Selection: a pure function from candidates to one set that works together."""

from collections.abc import Iterable
from hashlib import sha256

from msgspec.structs import replace

from cudasnap._catalog.advice import install_command, installer_for
from cudasnap._catalog.index import BY_ID, SPECS
from cudasnap._host import Release
from cudasnap._model.snapshot import ALL_CUDA, Component, Problem, Snapshot, spec_id
from cudasnap._selection.ballot import Ballot
from cudasnap._selection.build import pick_build
from cudasnap._selection.findings import Candidate, Findings
from cudasnap._selection.major import choose_major, driver_runs, major_to_install
from cudasnap._selection.problems import damaged_wheels, old_driver, overruns, passed_over
from cudasnap._selection.runtime import CORE_HEADERS, include_order, pick_hip, pick_nvrtc, pick_nvvm

COMPILERS = ("library nvrtc", "tool nvcc")
STARTER_SET = ["library nvrtc", *CORE_HEADERS]


def select(findings: Findings, cuda: str | None, platform: str) -> Snapshot:
    """`cuda` is the release that the caller asked for, if any."""

    def advise(spec_ids: list[str], release: str | None, like: Candidate | None = None) -> str:
        installer = installer_for([like.source] if like else [])
        return install_command(
            [BY_ID[each] for each in spec_ids], Release.parse(release), installer, platform
        )

    candidates = _ranked(findings.candidates)
    voters = [c for c in candidates if c.spec.family == "cuda" and c.major is not None and not c.flaw]
    driver = next((c for c in candidates if c.spec.id == "library cuda" and not c.flaw), None)
    major, minor, reason = _release(cuda, voters, findings, driver)
    problems = list(findings.problems)
    if refusal := _refusal(cuda, major, minor, voters):
        problems.append(Problem(refusal[0], refusal[1] or advise(STARTER_SET, cuda), blocks=(ALL_CUDA,)))

    def other_major(c: Candidate) -> str | None:
        if (
            major is None
            or c.spec.family != "cuda"
            or major in ((c.major,) if c.major else c.majors or (major,))
        ):
            return None
        its = c.major or c.majors[-1]
        return f'it is CUDA {c.cuda or its}, and the set is CUDA {major}; cuda="{its}" selects it'

    def other_minor(c: Candidate) -> str | None:
        if minor is None or c.minor == minor:
            return None
        return f"it is CUDA {c.cuda or 'of unknown release'}, and {cuda} was asked for"

    def unproven(c: Candidate) -> str | None:
        if c.spec.family != "cuda":
            return None
        return "its CUDA major is unknown" if c.major is None else other_minor(c)

    ballot = Ballot(candidates, other_major, unproven)
    if major is not None:
        problems += damaged_wheels(findings, ballot, major)
    problems += pick_nvrtc(ballot, other_minor, advise)
    nvrtc = ballot.chosen.get("library nvrtc")
    # A framework pins NVRTC and cudart, so a broken nvcc is better moved to their minor than they to its.
    build, build_problems = pick_build(ballot, other_minor, nvrtc.cuda if nvrtc else cuda, advise)
    problems += build_problems
    pick_nvvm(ballot)
    pick_hip(ballot)
    ballot.pick_rest()

    advised = str(major_to_install(findings.frameworks, driver))
    if major is not None and not cuda:
        problems += passed_over(voters[0], voters, major, reason)
    if major is not None and driver is not None and not driver_runs(driver, major):
        problems.append(old_driver(driver, major, advise(STARTER_SET, str(major - 1))))
    if not any(c.spec.family in ("cuda", "rocm") for c in ballot.chosen.values()) and not refusal:
        problems.append(Problem("no CUDA installation was found", advise(STARTER_SET, advised)))
    elif major is not None and not cuda and findings.frameworks and int(advised) != major:
        message = f"{findings.frameworks[0][0]} was built for CUDA {advised}, and the set is CUDA {major}"
        problems.append(Problem(message, advise(STARTER_SET, advised), "note"))
    problems += overruns(findings, ballot.chosen)

    blocked = {each for problem in problems for each in problem.blocks}
    if refusal:
        blocked |= {spec.id for spec in SPECS if spec.family == "cuda"}
    chosen = [ballot.chosen.get(spec.id) for spec in SPECS if spec.id not in blocked]
    components = tuple(c.as_component() for c in chosen if c is not None)
    return Snapshot(
        id=snapshot_id(components),
        cuda=None if refusal else _label(ballot.chosen, major, minor),
        components=components,
        rejected=ballot.rejected(),
        problems=tuple(problems),
        build=() if any(c.spec.id in blocked for c in build) else tuple(c.as_component() for c in build),
        include_dirs=() if refusal else include_order(ballot),
        platform=platform,
        reason=reason,
        advised=advised if major is None else None,
        sources=findings.sources,
    )


def snapshot_id(components: Iterable[Component]) -> str:
    """Without paths and the driver, so that one environment has one id on every machine."""
    rows = [(c.kind, c.name, c.version) for c in components if BY_ID[spec_id(c)].family != "driver"]
    return sha256(ascii(rows).encode()).hexdigest()[:16]


def _ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Best first, whatever order the sources finished in. A file reached twice counts at its better rank."""
    unique: dict[object, Candidate] = {}
    for candidate in sorted(candidates, key=lambda c: (not c.explicit, c.rank)):
        key = (candidate.spec.id, candidate.identity or candidate.path)
        first = unique.setdefault(key, candidate)
        if first is not candidate:
            unique[key] = replace(first, roots=first.roots | candidate.roots)
    return list(unique.values())


def _release(
    cuda: str | None, voters: list[Candidate], findings: Findings, driver: Candidate | None
) -> tuple[int | None, int | None, str]:
    """The major, the minor if one was asked for, and the reason."""
    if cuda:
        major, _, minor = cuda.partition(".")
        return int(major), int(minor) if minor else None, "it was asked for"
    if voters and voters[0].explicit:
        return voters[0].major, None, f"{voters[0].spec.variable} belongs to it"
    chosen, reason = choose_major(voters, findings.frameworks, driver)
    return chosen, None, reason


def _refusal(
    cuda: str | None, major: int | None, minor: int | None, voters: list[Candidate]
) -> tuple[str, str] | None:
    """Why the explicit choices cannot be met, and the fix unless that is to install."""
    for c in voters:
        sets_minor = minor is not None and c.spec.id in COMPILERS
        if c.explicit and (c.major != major or (sets_minor and c.minor not in (minor, None))):
            rival = f"CUDA {cuda} was asked for" if cuda else f"{voters[0].spec.variable} is CUDA {major}"
            return (
                f"{c.spec.variable} ({c.path}) is CUDA {c.cuda}, but {rival}",
                "drop one of the two choices",
            )
    # A minor is NVRTC's or nvcc's. pip often gives nvJitLink a newer one than all the rest.
    compilers = [c for c in voters if c.spec.id in COMPILERS]
    deciding = compilers if any(c.major == major for c in compilers) else voters
    if cuda and not any(c.major == major and minor in (None, c.minor) for c in deciding):
        installed = ", ".join(sorted({c.cuda for c in compilers or voters if c.cuda})) or "none"
        return f"CUDA {cuda} was asked for and is not installed (installed: {installed})", ""
    return None


def _label(chosen: dict[str, Candidate], major: int | None, minor: int | None) -> str | None:
    if major is None or minor is not None:
        return None if major is None else f"{major}.{minor}"
    anchors = [chosen.get(each) for each in (*COMPILERS, "headers cudart")]
    known = (c.cuda for c in (*anchors, *chosen.values()) if c and c.major == major and c.minor is not None)
    return next(known, str(major))
