"""Discovery: every candidate from every source, found concurrently."""

from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from cudasnap._catalog.index import BY_ID, overridden
from cudasnap._discovery.concurrently import run_concurrently
from cudasnap._discovery.frameworks import frameworks
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.records import installed_wheels
from cudasnap._discovery.scan import scan
from cudasnap._discovery.sources.loader import driver_candidates
from cudasnap._discovery.sources.override import override_candidates
from cudasnap._discovery.sources.ranking import STRATEGIES
from cudasnap._selection.findings import Candidate, Findings

DEADLINE = 10.0
_LAST = len(STRATEGIES) + 1


def search(probe: Probe) -> Findings:
    sources = _sources(probe.getenv("CUDASNAP_SOURCES"))
    tasks = _tasks(probe, sources)
    results = run_concurrently(tasks, DEADLINE)
    positions = {"override": 0, "framework": 1, "driver": _LAST} | {s: i for i, s in enumerate(sources, 1)}
    done = [results[name] for name in tasks if name in results]
    return Findings(
        candidates=tuple(candidate for result in done for candidate in result.candidates),
        problems=tuple(sorted(probe.problems.copy(), key=lambda problem: problem.message)),
        frameworks=tuple(framework for result in done for framework in result.frameworks),
        wheels=results["wheel"].wheels if "wheel" in results else {},
        sources=() if len(sources) == len(STRATEGIES) else tuple(sources),
        late=tuple((positions[name], name) for name in tasks if name not in results),
    )


def _tasks(probe: Probe, sources: Iterable[str]) -> dict[str, Callable[[], Findings]]:
    tasks: dict[str, Callable[[], Findings]] = {
        source: partial(_source, probe, source, position) for position, source in enumerate(sources, 1)
    }
    if choices := overridden(probe.host.variables):
        tasks["override"] = lambda: _overrides(override_candidates(probe, choices))
    tasks["driver"] = lambda: Findings(
        tuple(replace(c, source="loader", rank=(_LAST, 0)) for c in driver_candidates(probe))
    )
    tasks["framework"] = lambda: Findings(frameworks=frameworks(probe))
    return tasks


def _sources(value: str) -> list[str]:
    names = list(dict.fromkeys(value.lower().replace(",", " ").split())) or list(STRATEGIES)
    for name in names:
        if name not in STRATEGIES and name != "override":
            known = ", ".join(STRATEGIES)
            raise ValueError(
                f"CUDASNAP_SOURCES names the unknown source {name!r}\nhint: the sources are {known}"
            )
    return [name for name in names if name in STRATEGIES]


def _source(probe: Probe, source: str, position: int) -> Findings:
    found = []
    for order, place in enumerate(dict.fromkeys(STRATEGIES[source](probe))):
        found += [replace(c, source=source, rank=(position, order)) for c in _with_hiprtc(scan(probe, place))]
    return Findings(tuple(found), wheels=installed_wheels(probe) if source == "wheel" else {})


def _overrides(candidates: Iterable[Candidate]) -> Findings:
    # Companions rank last: they win by fitting the named component, not by their source.
    return Findings(
        tuple(replace(c, source="override", rank=(0 if c.explicit else _LAST, 1)) for c in candidates)
    )


def _with_hiprtc(found: list[Candidate]) -> list[Candidate]:
    """ROCm 5 may have no libhiprtc: its functions are in the HIP runtime."""
    if any(c.spec.name == "hiprtc" for c in found):
        return found
    old = [c for c in found if c.spec.name == "amdhip64" and (c.version or "").startswith(("4.", "5."))]
    return [*found, *(replace(c, spec=BY_ID["library hiprtc"]) for c in old)]
