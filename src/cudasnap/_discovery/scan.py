"""The one scanner: a strategy says where to look, and this says what is there."""

import os
import stat
from collections.abc import Iterator

from cudasnap._catalog.index import SPECS, Spec
from cudasnap._discovery.names import binaries
from cudasnap._discovery.places import Place
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.versions import name_facts, with_versions
from cudasnap._selection.findings import Candidate

_HEADERS = [(spec, spec.files[0].partition("/")[0]) for spec in SPECS if spec.kind == "headers"]
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21}


def scan(probe: Probe, place: Place) -> list[Candidate]:
    # The default toolkit is commonly reached by CUDA_HOME, PATH, the loader and its own path.
    if place not in probe.scanned:
        probe.scanned[place] = _scan(probe, place)
    return probe.scanned[place]


def _scan(probe: Probe, place: Place) -> list[Candidate]:
    found: list[Candidate] = []
    seen = set()
    for relative in place.dirs:
        directory = probe.below(place.root, relative)
        status = probe.stat(directory) if directory else None
        if directory and status and (status.st_dev, status.st_ino) not in seen:
            seen.add((status.st_dev, status.st_ino))
            contents = _headers(probe, directory) if "include" in relative else _binaries(probe, directory)
            found += (c for c in contents if c and place.family in (None, c.spec.family))
    return with_versions(probe, place, found) if found else []


def _headers(probe: Probe, directory: str) -> Iterator[Candidate | None]:
    names = probe.listdir(directory)
    return (examine(probe, spec, directory) for spec, top in _HEADERS if top in names)


def _binaries(probe: Probe, directory: str) -> Iterator[Candidate | None]:
    for spec, name in binaries(probe.listdir(directory), probe.windows):
        # The driver is the one that the loader resolves, never one that happens to lie in a toolkit.
        if spec.family != "driver":
            yield examine(probe, spec, os.path.join(directory, name))


def examine(probe: Probe, spec: Spec, path: str) -> Candidate | None:
    """A path as a candidate, with what its name and its first bytes tell. None if it is not there."""
    headers = spec.kind == "headers"
    status = probe.stat(os.path.join(path, *spec.files[0].split("/")) if headers else path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return None
    own = (probe.stat(path) if headers else None) or status
    real = probe.follow(path) if spec.kind == "library" else path
    candidate = Candidate(
        spec,
        path,
        identity=(own.st_dev, own.st_ino) if own.st_ino else None,
        size=status.st_size,
        flaw=None if headers else _flaw(probe, spec, path, real, status),
    )
    return name_facts(candidate, real, probe.windows) if spec.kind == "library" else candidate


def _flaw(probe: Probe, spec: Spec, path: str, real: str, status: os.stat_result) -> str | None:
    if not status.st_size:
        return "the file is empty"
    directory = os.path.dirname(real)
    if os.path.basename(probe.resolve(directory) if spec.family == "driver" else directory) == "stubs":
        return "it is a stub, for linking only"
    if probe.windows or spec.kind not in ("library", "tool"):
        return None
    if spec.kind == "tool" and not status.st_mode & 0o111:
        return "it is not executable"
    start = probe.read(path, 20)
    if not start:
        return "it cannot be read"
    machine = _ELF_MACHINES.get(probe.arch)
    if machine and start.startswith(b"\x7fELF") and int.from_bytes(start[18:], "little") not in (machine, 0):
        return "it was built for another processor"
    return None
