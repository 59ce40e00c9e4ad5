"""What is worth reporting about a set as a whole."""

from collections.abc import Iterator

from cudasnap._catalog.index import BY_ID, SPECS, Spec
from cudasnap._model.snapshot import Problem
from cudasnap._selection.ballot import Ballot
from cudasnap._selection.findings import Candidate, Findings
from cudasnap._selection.major import driver_runs, minimum_driver


def passed_over(best: Candidate, voters: list[Candidate], major: int, reason: str) -> Iterator[Problem]:
    if not any(c.rank == best.rank and c.major == major for c in voters):
        yield Problem(
            f"CUDA {best.major} ({best.source}) ranks first, but CUDA {major} was chosen because {reason}",
            f'to use it all the same, pass cuda="{best.major}" or set CUDASNAP_CUDA={best.major}',
            "note",
        )


def old_driver(driver: Candidate, major: int, downgrade: str) -> Problem:
    fix = f"upgrade the driver to {minimum_driver(major)} or newer"
    if major > 11 and driver_runs(driver, major - 1):
        fix += f", or use CUDA {major - 1}: {downgrade}"
    return Problem(f"driver {driver.version} cannot run CUDA {major}", fix, code="driver-too-old")


def overruns(findings: Findings, chosen: dict[str, Candidate]) -> Iterator[Problem]:
    """A source that did not answer fails each lookup that it might have won."""
    for position, source in findings.late:
        outranked = tuple(s.id for s in SPECS if s.id not in chosen or chosen[s.id].rank[0] >= position)
        yield Problem(
            f"the {source} source did not answer in time, as happens with a hung mount",
            "fix the mount, or leave the source out of CUDASNAP_SOURCES",
            "note",
            outranked,
        )


def damaged_wheels(findings: Findings, ballot: Ballot, major: int) -> Iterator[Problem]:
    """Wheels whose files were overwritten or removed. pip thinks them installed, and would do nothing."""
    # Only what every release of a wheel has can show the damage: its first library, or these headers.
    first = {
        spec.package: spec for spec in reversed(SPECS) if spec.kind == "library" and spec.version_in_filename
    }
    sure = {*first.values(), *(BY_ID[f"headers {name}"] for name in ("cudart", "crt", "nvrtc"))}
    lost: dict[str, list[Spec]] = {}
    for spec in SPECS:
        wheel = spec.package.wheel_for(major)
        if wheel in findings.wheels and all(
            c.flaw or c.major not in (major, None) for c in ballot.all(spec.id)
        ):
            lost.setdefault(wheel, []).append(spec)
    for wheel, specs in lost.items():
        if sure.isdisjoint(specs):
            continue
        yield Problem(
            f"{wheel} is recorded as installed, but its files are gone or overwritten",
            f"pip install --force-reinstall --no-deps {wheel}=={findings.wheels[wheel]}",
            "note",
            tuple(spec.id for spec in specs if not spec.in_wheel_since),
        )
