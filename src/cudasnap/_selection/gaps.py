"""Which lookups a gap in the search leaves in doubt.

Selection is a pure function, so the question is put to it directly. It is run again with each gap filled by
imagined contents: a whole installation of some release, a driver of some version, a framework of some major.
An answer that is the same every time does not depend on the gap. No rule of selection is repeated here.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from cudasnap._catalog.index import BY_ID
from cudasnap._catalog.releases import MAJORS, minimum_driver
from cudasnap._catalog.sets import CORE_HEADERS
from cudasnap._model.problems import ALL_CUDA, BUILD, INCLUDES, Problem
from cudasnap._model.snapshot import Snapshot
from cudasnap._release import Release
from cudasnap._selection.findings import Candidate, Findings, Gap, InstalledFramework

# Stands for each minor of which no candidate was seen.
_UNSEEN_MINOR = 99


def problems_with_gaps(
    snapshot: Snapshot, findings: Findings, asked: Release | None, choose: Callable[[Findings], Snapshot]
) -> tuple[Problem, ...]:
    """The problems of a snapshot that `choose` made from findings with gaps.

    First comes one for each gap, which blocks the lookups that the gap leaves in doubt. Of the snapshot's own
    problems only those remain that hold whatever the gaps hide, so "no CUDA installation was found" goes.
    """
    gap_problems: list[Problem] = []
    certain_problems = set(snapshot.problems)
    in_doubt: set[str] = set()
    filled: list[Gap] = []
    for gap in sorted(findings.gaps, key=lambda gap: gap.rank):
        known_before = in_doubt.copy()
        # A gap adds nothing to a better-ranked one that could hide the same things.
        if not any((each.specs, each.hides_framework) == (gap.specs, gap.hides_framework) for each in filled):
            filled.append(gap)
            for other in map(choose, _possible_findings(findings, filled, asked)):
                in_doubt.update(_differing_lookups(snapshot, other))
                certain_problems.intersection_update(other.problems)
        gap_problems.append(replace(gap.problem, blocks=tuple(sorted(in_doubt - known_before))))
    # Several sources may have failed on one path.
    by_message: dict[str, Problem] = {}
    for problem in gap_problems:
        earlier = by_message.get(problem.message)
        by_message[problem.message] = (
            replace(earlier, blocks=earlier.blocks + problem.blocks) if earlier else problem
        )
    return (*by_message.values(), *(each for each in snapshot.problems if each in certain_problems))


def _possible_findings(findings: Findings, gaps: Sequence[Gap], asked: Release | None) -> Iterator[Findings]:
    """What the search might have found, had it got through these gaps."""
    seen = {c.release for c in findings.candidates if c.release and c.spec.family == "cuda"}
    seen.update([asked] if asked else [])
    majors = {*MAJORS, *(release.major for release in seen), *(each.major for each in findings.frameworks)}
    releases = seen | {Release((major, _UNSEEN_MINOR)) for major in majors}
    hides_framework = any(gap.hides_framework for gap in gaps)
    hides_driver = any(BY_ID["library cuda"] in gap.specs for gap in gaps)
    for release in releases:
        # A driver or a framework matters only through the major that it favours.
        for favoured in majors if hides_framework or hides_driver else [release.major]:
            imagined = [c for gap in gaps for c in _imagined_candidates(gap, release, favoured)]
            possible = replace(findings, candidates=(*findings.candidates, *imagined))
            if hides_framework:
                possible = replace(possible, frameworks=(InstalledFramework("a framework", favoured),))
            yield possible


def _imagined_candidates(gap: Gap, release: Release, driver_major: int) -> Iterator[Candidate]:
    """All that a gap could hold, as one installation of a release."""
    root = f"<gap {gap.rank}>"
    for spec in gap.specs:
        candidate = Candidate(spec, root, rank=gap.rank, roots=frozenset([root]))
        if spec.family == "cuda":
            candidate = replace(candidate, major=release.major, minor=release.minor)
        elif spec.family == "driver":
            candidate = replace(candidate, version=str(minimum_driver(driver_major)))
        yield candidate


def _differing_lookups(snapshot: Snapshot, other: Snapshot) -> set[str]:
    """The lookups that two snapshots answer differently, as `Problem.blocks` names them."""
    paths, other_paths = ({c.id: c.path for c in each.components} for each in (snapshot, other))
    differing = {each for each in paths | other_paths if paths.get(each) != other_paths.get(each)}
    if _major(snapshot) != _major(other):
        differing.add(ALL_CUDA)
    if snapshot.build != other.build or any(c.id in differing for c in snapshot.build):
        differing.add(BUILD)
    # Optional headers that were not found do not count. A kernel that includes one fails, and names the gap.
    included = [each for each in paths if BY_ID[each].for_device_code]
    if not differing.isdisjoint([*CORE_HEADERS, *included]):
        differing.add(INCLUDES)
    return differing


def _major(snapshot: Snapshot) -> int | None:
    release = Release.parse(snapshot.cuda)
    return release.major if release else None
