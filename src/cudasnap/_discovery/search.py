"""Discovery: every candidate from every source, found concurrently."""

import errno
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec
from msgspec.structs import replace

from cudasnap._argument_errors import BadValueError
from cudasnap._catalog.index import BY_ID, SPECS, Spec, overridden
from cudasnap._discovery.concurrently import run_concurrently
from cudasnap._discovery.footprint import Footprint
from cudasnap._discovery.frameworks import installed_frameworks
from cudasnap._discovery.lost_files import lost_files
from cudasnap._discovery.package_records import installed_wheels
from cudasnap._discovery.places import Place
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.scan import scan
from cudasnap._discovery.sources.driver import driver_candidates
from cudasnap._discovery.sources.override import override_candidates
from cudasnap._discovery.sources.ranking import SOURCES
from cudasnap._model.problems import Problem, note
from cudasnap._release import Release
from cudasnap._selection.findings import Candidate, Findings, Gap, Rank

# The seconds that each task gets.
DEADLINE = 10.0

# Overrides rank above every source, and the driver below.
_FIRST_POSITION, _LAST_POSITION = 0, len(SOURCES) + 1
_DRIVER_SPECS = tuple(spec for spec in SPECS if spec.family == "driver")
_OTHER_SPECS = tuple(spec for spec in SPECS if spec.family != "driver")


class _Task(msgspec.Struct, frozen=True, eq=False):
    """A part of the search that can run beside the others. The last three fields are those of its `Gap`."""

    name: str
    find: Callable[[], Findings]
    rank: Rank
    specs: tuple[Spec, ...] = ()
    hides_framework: bool = False

    def run(self) -> Findings:
        try:
            return self.find()
        except OSError as error:
            return self.as_gap(_read_failed(error))

    def as_gap(self, problem: Problem) -> Findings:
        return Findings(gaps=(Gap(problem, self.rank, self.specs, self.hides_framework),))


class Footprints:
    """What the tasks of a search have read. Any other read bears only on the snapshot as a whole.

    Attributes:
        sources: One for each source in use, in their order.
        frameworks: That of the search for frameworks.
        driver: That of the search for the driver's libraries.
        problems: What was read only to report a problem, such as a wheel's RECORD.
    """

    def __init__(self) -> None:
        self.sources: list[Footprint] = []
        self.frameworks = Footprint()
        self.driver = Footprint()
        self.problems = Footprint()


def search(probe: Probe, footprints: Footprints | None = None) -> Findings:
    """Search the machine. What cannot be read just now becomes a gap in the findings, and does not raise."""
    sources = _sources_in_use(probe.getenv("CUDASNAP_SOURCES"))
    tasks = list(_tasks(probe, sources, footprints or Footprints()))
    finished = run_concurrently({task: task.run for task in tasks}, DEADLINE)
    parts = [finished[task] if task in finished else task.as_gap(_timed_out(task.name)) for task in tasks]
    return Findings(
        candidates=tuple(candidate for part in parts for candidate in part.candidates),
        problems=probe.problems(),
        frameworks=tuple(framework for part in parts for framework in part.frameworks),
        wheels={name: version for part in parts for name, version in part.wheels.items()},
        lost_files=tuple(file for part in parts for file in part.lost_files),
        sources=() if len(sources) == len(SOURCES) else tuple(sources),
        gaps=tuple(gap for part in parts for gap in part.gaps),
    )


def _sources_in_use(variable: str) -> list[str]:
    """The sources that the value of CUDASNAP_SOURCES names, in its order. Empty means all."""
    names = list(dict.fromkeys(variable.lower().replace(",", " ").split())) or list(SOURCES)
    for name in names:
        if name not in SOURCES and name != "override":
            hint = f"the sources are {', '.join(SOURCES)}"
            raise BadValueError(f"CUDASNAP_SOURCES names the unknown source {name!r}", hint)
    return [name for name in names if name in SOURCES]


def _tasks(probe: Probe, sources: Iterable[str], footprints: Footprints) -> Iterator[_Task]:
    aside = probe.noting_in(footprints.problems)
    for position, source in enumerate(sources, _FIRST_POSITION + 1):
        footprints.sources.append(footprint := Footprint())
        view = probe.noting_in(footprint)
        yield _Task(
            source, partial(_search_source, view, aside, source, position), (position, 0), _OTHER_SPECS
        )
    if paths := overridden(probe.host.variables):
        # An override can set the major and bring companions, but only one of the driver changes the driver.
        specs = (*_OTHER_SPECS, *(spec for spec in _DRIVER_SPECS if spec in paths))
        yield _Task("override", partial(_search_overrides, probe, paths), (_FIRST_POSITION, 0), specs)
    # nvidia-smi is looked for on PATH, and a bad directory there must not put the libraries in doubt.
    for kind in ("library", "tool"):
        specs = tuple(spec for spec in _DRIVER_SPECS if spec.kind == kind)
        view = probe.noting_in(footprints.driver) if kind == "library" else probe
        yield _Task("driver", partial(_search_driver, view, specs), (_LAST_POSITION, 0), specs)
    view = probe.noting_in(footprints.frameworks)
    yield _Task(
        "framework", partial(_search_frameworks, view, aside), (_LAST_POSITION, 0), hides_framework=True
    )


def _search_source(probe: Probe, aside: Probe, source: str, position: int) -> Findings:
    """`aside` is for the reads that change no choice."""
    found: list[Candidate] = []
    done: set[Place] = set()
    try:
        for place in SOURCES[source](probe):
            if place not in done:
                rank = (position, len(done))
                found += [replace(c, source=source, rank=rank) for c in _with_old_hiprtc(scan(probe, place))]
                done.add(place)
        if source != "wheel":
            return Findings(tuple(found))
        wheels = {name: record.version for name, record in installed_wheels(probe).items()}
        return Findings(tuple(found), wheels=wheels, lost_files=tuple(lost_files(aside, found)))
    except OSError as error:
        # The places that are done outrank the one that failed, so their candidates still count.
        return Findings(tuple(found), gaps=(Gap(_read_failed(error), (position, len(done)), _OTHER_SPECS),))


def _search_overrides(probe: Probe, paths: dict[Spec, str]) -> Findings:
    # Companions rank last: they win by fitting the component that was named, not by their source.
    return Findings(
        tuple(
            replace(c, source="override", rank=(_FIRST_POSITION if c.is_explicit else _LAST_POSITION, 1))
            for c in override_candidates(probe, paths)
        )
    )


def _search_driver(probe: Probe, specs: tuple[Spec, ...]) -> Findings:
    found: list[Candidate] = []
    gaps = []
    rank = (_LAST_POSITION, 0)
    for spec, candidates in driver_candidates(probe, specs).items():
        try:
            found += [replace(c, source="loader", rank=rank) for c in candidates]
        except OSError as error:
            gaps.append(Gap(_read_failed(error), rank, (spec,)))
    return Findings(tuple(found), gaps=tuple(gaps))


def _search_frameworks(probe: Probe, aside: Probe) -> Findings:
    return Findings(frameworks=installed_frameworks(probe, aside))


def _with_old_hiprtc(found: list[Candidate]) -> list[Candidate]:
    """ROCm 4 and 5 may have no libhiprtc, and keep its functions in the HIP runtime."""
    if any(c.spec.name == "hiprtc" for c in found):
        return found
    runtimes = ((c, Release.parse(c.version)) for c in found if c.spec.name == "amdhip64")
    old = [c for c, rocm in runtimes if rocm and rocm.major in (4, 5)]
    return [*found, *(replace(c, spec=BY_ID["library hiprtc"]) for c in old)]


def _read_failed(error: OSError) -> Problem:
    if error.errno in (errno.EMFILE, errno.ENFILE):
        fix = "close some files or raise the limit (ulimit -n), and try again"
    elif error.errno == errno.ENOMEM:
        fix = "free some memory, and try again"
    else:
        fix = "try again; if it lasts, check that disk or mount, or leave its source out of CUDASNAP_SOURCES"
    return note("read-failed", f"{error.filename} could not be read: {error.strerror or error}", fix)


def _timed_out(source: str) -> Problem:
    return note(
        "source-timed-out",
        f"the {source} source did not answer in time, as happens with a hung mount",
        "fix the mount, or leave the source out of CUDASNAP_SOURCES",
    )
