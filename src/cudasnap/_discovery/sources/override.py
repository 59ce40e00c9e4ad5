"""Components that a variable such as CUDASNAP_LIBRARY_NVRTC names."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from cudasnap._catalog.index import Spec
from cudasnap._catalog.sets import COMPANIONS
from cudasnap._discovery.places import enclosing_places, lone_directory
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.scan import examine, scan
from cudasnap._discovery.sources.path import follow_wrappers
from cudasnap._model.problems import Problem, error
from cudasnap._selection.findings import Candidate


def override_candidates(probe: Probe, paths: dict[Spec, str]) -> Iterator[Candidate]:
    """Each component that is named, and the companions that it brings from its own installation."""
    for spec, path in paths.items():
        # A wrapper script has none of nvcc's parts beside it, so it stands for the nvcc that it runs.
        is_wrapper = spec.id == "tool nvcc" and probe.files.read(path, 2) == b"#!"
        named, neighbours = describe(probe, spec, follow_wrappers(probe, path) if is_wrapper else path)
        if named is None or named.flaw:
            probe.report(_unusable(spec, path, named))
        else:
            yield replace(named, is_explicit=True)
            yield from (c for c in neighbours if c.spec.id in COMPANIONS.get(spec.id, ()))


def describe(probe: Probe, spec: Spec, path: str) -> tuple[Candidate | None, list[Candidate]]:
    """One path as a candidate, with the version that its installation records, and what else is there."""
    named = examine(probe, spec, path)
    if named is None:
        return None, []
    is_headers = spec.kind == "headers"
    directories = (
        [path] if is_headers else [os.path.dirname(each) for each in (follow_wrappers(probe, path), path)]
    )
    for directory in directories:
        for place in enclosing_places(probe, directory) + ([] if is_headers else [lone_directory(directory)]):
            neighbours = scan(probe, place)
            for c in neighbours:
                if c.spec is spec and c.file_id == named.file_id:
                    return replace(c, path=path), neighbours
    # A file under a name that we do not know still has its neighbours.
    neighbours = [] if is_headers else scan(probe, lone_directory(directories[0]))
    return replace(named, roots=frozenset(directories[:1])), neighbours


def _unusable(spec: Spec, path: str, named: Candidate | None) -> Problem:
    fix = f"correct or unset {spec.variable}"
    if named is not None:
        fault = f"cannot be used: {named.flaw}"
        fix = f"reinstall it, or {fix}" if named.is_damaged else fix
    else:
        fault = f"is not a directory with {spec.files[0]}" if spec.kind == "headers" else "is not a file"
    return error("override-unusable", f"the chosen path {path} {fault}", fix, blocks=(spec.id,))
