"""Components that CUDASNAP_<KIND>_<NAME> names."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from cudasnap._catalog.index import Spec
from cudasnap._discovery.places import Place, enclosing_places
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.scan import examine, scan
from cudasnap._discovery.sources.path import trace
from cudasnap._selection.build import OPTIONAL, REQUIRED
from cudasnap._selection.findings import Candidate
from cudasnap._selection.runtime import CORE_HEADERS

# What a compiler brings with it from its own installation, wherever that is.
_COMPANIONS = {
    "library nvrtc": ("library nvrtc-builtins", "library nvjitlink", *CORE_HEADERS),
    "library hiprtc": ("library hiprtc-builtins", "library amdhip64", "headers hip"),
    "library nvvm": ("bitcode device",),
    "tool nvcc": (*REQUIRED, *OPTIONAL),
}


def override_candidates(probe: Probe, choices: dict[Spec, str]) -> Iterator[Candidate]:
    for spec, path in choices.items():
        # A wrapper script has none of nvcc's parts beside it, so it stands for the nvcc that it runs.
        wrapper = spec.id == "tool nvcc" and probe.read(path, 2) == b"#!"
        named, neighbours = describe(probe, spec, trace(probe, path) if wrapper else path)
        if named is None or named.flaw:
            what = f"a directory with {spec.files[0]}" if spec.kind == "headers" else "a file"
            fault = f"cannot be used: {named.flaw}" if named else f"is not {what}"
            probe.report(f"the chosen path {path} {fault}", f"correct or unset {spec.variable}", (spec.id,))
            continue
        yield replace(named, explicit=True)
        yield from (c for c in neighbours if c.spec.id in _COMPANIONS.get(spec.id, ()))


def describe(probe: Probe, spec: Spec, path: str) -> tuple[Candidate | None, list[Candidate]]:
    """One path as a candidate, with the version that its installation records, and what else is there."""
    named = examine(probe, spec, path)
    if named is None:
        return None, []
    headers = spec.kind == "headers"
    directories = [path] if headers else [os.path.dirname(each) for each in (trace(probe, path), path)]
    for directory in directories:
        places = enclosing_places(probe, directory)
        for place in (*places, *([] if headers else [Place(directory, ("",))])):
            found = scan(probe, place)
            if same := next((c for c in found if c.spec is spec and c.identity == named.identity), None):
                return replace(same, path=path), found
    # A file under a name that we do not know still has its neighbours.
    found = [] if headers else scan(probe, Place(directories[0], ("",)))
    return replace(named, roots=frozenset(directories[:1])), found
