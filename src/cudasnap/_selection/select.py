"""Selection: a pure function from what was found to one set that works together."""

from collections.abc import Iterable, Mapping
from hashlib import sha256

from msgspec.structs import replace

from cudasnap._catalog.index import BY_ID, SPECS
from cudasnap._catalog.sets import COMPILERS
from cudasnap._model.fields import Component, Framework
from cudasnap._model.problems import ALL_CUDA, BUILD, INCLUDES
from cudasnap._model.snapshot import Snapshot
from cudasnap._release import Release
from cudasnap._selection import compilers, frameworks, linker, problems
from cudasnap._selection.build import pick_build
from cudasnap._selection.findings import Candidate, Findings
from cudasnap._selection.gaps import problems_with_gaps
from cudasnap._selection.grounds import Reasoning
from cudasnap._selection.major import choose_major, major_to_install, shows_major
from cudasnap._selection.picker import Picker, Rule
from cudasnap._selection.wheels import wheels_without_files


def select(findings: Findings, cuda: str | None, platform: str) -> tuple[Snapshot, Reasoning]:
    """The snapshot for some findings, and how it was chosen. `cuda` is the release asked for, if any."""
    asked = Release.parse(cuda)
    snapshot, reasoning = _choose(findings, asked, platform)
    if findings.gaps:
        known = problems_with_gaps(
            snapshot, findings, asked, lambda other: _choose(other, asked, platform)[0]
        )
        snapshot = _finish(replace(snapshot, problems=known))
    return snapshot, reasoning


def _choose(findings: Findings, asked: Release | None, platform: str) -> tuple[Snapshot, Reasoning]:
    """The snapshot, if the findings are taken to be all that there is."""
    candidates = _ranked(findings.candidates)
    installed = list(filter(shows_major, candidates))
    driver = next((c for c in candidates if c.spec.id == "library cuda" and not c.flaw), None)
    major, reason = choose_major(installed, asked, findings.frameworks, driver)
    advised = major_to_install(findings.frameworks, driver)

    asked_minor = _asked_minor_rule(asked)
    picker = Picker(candidates, veto=_major_rule(major), prefer=_known_release_rule(asked_minor))
    nvrtc = compilers.pick_nvrtc(picker, asked_minor)
    linking_libraries = linker.pick_linker(picker, nvrtc)
    # A framework pins NVRTC and cudart, so a broken nvcc is better moved to their minor than they to its.
    build, build_problems = pick_build(picker, asked_minor, nvrtc.release if nvrtc else asked, platform)
    compilers.pick_nvvm(picker)
    compilers.pick_hip(picker)
    picker.pick_rest()

    # A failed lookup gives the first problem that blocks it, so causes come before their effects.
    found = list(findings.problems)
    if unmet_choice := problems.unmet_choice(installed, asked, major, platform):
        found.append(unmet_choice)
    found += problems.damaged_files(candidates, picker.chosen, major)
    found += wheels_without_files(findings, picker, major)
    if major is not None:
        found += problems.old_driver(driver, major, platform)
    elif not any(c.spec.family in ("cuda", "rocm") for c in picker.chosen.values()):
        found.append(problems.no_cuda(advised, platform))
    if nvrtc is not None:
        found += compilers.nvrtc_problems(picker, nvrtc, platform)
    found += linker.linker_problems(picker, nvrtc, linking_libraries, platform)
    found += build_problems
    if major is not None and asked is None:
        found += problems.passed_over(installed, major, reason)
        found += frameworks.other_majors(findings.frameworks, installed, major, platform)
    unmet = list(frameworks.unmet_requirements(findings.frameworks))
    found = [*(frameworks.keeping_pins(each, unmet) for each in found), *unmet]

    snapshot = Snapshot(
        id="",
        cuda=None if major is None else str(_release_of_set(picker.chosen, asked, major)),
        components=tuple(picker.chosen[each].as_component() for each in BY_ID if each in picker.chosen),
        rejected=picker.rejected(),
        problems=tuple(found),
        build=tuple(c.as_component() for c in build),
        include_dirs=compilers.include_dirs(picker),
        platform=platform,
        reason=reason,
        advised=str(asked or advised) if major is None or (asked and unmet_choice) else None,
        sources=findings.sources,
        frameworks=tuple(Framework(each.name, str(each.major), each.version) for each in findings.frameworks),
    )
    reasoning = Reasoning(findings, asked, major, driver, picker.chosen, frozenset(picker.unopposed))
    return _finish(snapshot), reasoning


def _finish(snapshot: Snapshot) -> Snapshot:
    """Take out of a snapshot whatever its problems block, and give it the id of what remains."""
    blocked = {lookup for problem in snapshot.problems for lookup in problem.blocks}
    if ALL_CUDA in blocked:
        blocked |= {INCLUDES, *(spec.id for spec in SPECS if spec.family == "cuda")}
    components = tuple(c for c in snapshot.components if c.id not in blocked)
    can_build = blocked.isdisjoint([BUILD, *(c.id for c in snapshot.build)])
    return replace(
        snapshot,
        id=_snapshot_id(components),
        cuda=None if ALL_CUDA in blocked else snapshot.cuda,
        components=components,
        build=snapshot.build if can_build else (),
        include_dirs=() if INCLUDES in blocked else snapshot.include_dirs,
    )


def _snapshot_id(components: Iterable[Component]) -> str:
    """Paths and the driver are left out, so that one environment has one id on every machine."""
    rows = [(c.kind, c.name, c.version) for c in components if BY_ID[c.id].family != "driver"]
    return sha256(ascii(rows).encode()).hexdigest()[:16]


def _ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Best first, whatever order the sources finished in. A file reached twice counts at its better rank."""
    unique: dict[object, Candidate] = {}
    for candidate in sorted(candidates, key=lambda c: (not c.is_explicit, c.rank)):
        key = (candidate.spec, candidate.file_id or candidate.path)
        first = unique.setdefault(key, candidate)
        if first is not candidate:
            unique[key] = replace(first, roots=first.roots | candidate.roots)
    return list(unique.values())


def _major_rule(major: int | None) -> Rule:
    """Object to what belongs to another major than the set's."""

    def rule(c: Candidate) -> str | None:
        if major is None or c.may_be_of(major):
            return None
        own = c.major or c.possible_majors[-1]
        return f'it is CUDA {c.release or own}, and the set is CUDA {major}; cuda="{own}" selects it'

    return rule


def _asked_minor_rule(asked: Release | None) -> Rule:
    """Object to what is not of the minor that the caller asked for, if the caller asked for one."""
    minor = asked.minor if asked else None

    def rule(c: Candidate) -> str | None:
        if minor is None or c.minor == minor:
            return None
        return f"it is CUDA {c.release or 'of unknown release'}, and {asked} was asked for"

    return rule


def _known_release_rule(asked_minor: Rule) -> Rule:
    """Object to a part of CUDA that is not known to be of the wanted release."""

    def rule(c: Candidate) -> str | None:
        if c.spec.family != "cuda":
            return None
        return "its CUDA major is unknown" if c.major is None else asked_minor(c)

    return rule


def _release_of_set(chosen: Mapping[str, Candidate], asked: Release | None, major: int) -> Release:
    """The minor is the one asked for, or else that of the first component to have one, compilers first."""
    if asked and asked.minor is not None:
        return asked
    leading = [chosen[each] for each in (*COMPILERS, "headers cudart") if each in chosen]
    minors = (c.minor for c in (*leading, *chosen.values()) if c.major == major and c.minor is not None)
    minor = next(minors, None)
    return Release((major,) if minor is None else (major, minor))
