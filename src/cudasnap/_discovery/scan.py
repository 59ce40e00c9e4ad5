"""The one scanner: a source says where to look, and this says what is there."""

import os
import stat
from collections.abc import Iterator

from msgspec.structs import replace

from cudasnap._catalog.index import SPECS, Spec
from cudasnap._discovery.flaws import find_flaw
from cudasnap._discovery.footprint import Footprint
from cudasnap._discovery.links import with_links
from cudasnap._discovery.names import known_files
from cudasnap._discovery.places import Place
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.versions import with_version_from_name, with_versions
from cudasnap._selection.findings import Candidate

# Each set of headers, with the name that its marker file has or starts with in an include directory.
_HEADER_SETS = [(spec, spec.files[0].partition("/")[0]) for spec in SPECS if spec.kind == "headers"]


def scan(probe: Probe, place: Place) -> list[Candidate]:
    """The candidates in a place, with their versions. They have no source or rank yet."""
    # The default toolkit is commonly reached by CUDA_HOME, PATH, the loader and its own path.
    if place not in probe.scanned:
        view = probe.noting_in(Footprint())
        found = [c for c in _candidates(view, place) if place.family in (None, c.spec.family)]
        found = with_versions(view, place, found) if found else []
        found = [with_links(_view_for(view, place, c.spec), place, c) for c in found]
        probe.scanned[place] = found, view.footprint
    found, footprint = probe.scanned[place]
    probe.footprint.add(footprint)
    return found


def _view_for(probe: Probe, place: Place, spec: Spec) -> Probe:
    """Each wheel has its own version. Anywhere else, one component's file may tell the release of all."""
    footprint = probe.footprint
    return probe.noting_in(footprint, footprint.by_component[spec.id]) if place.style == "wheel" else probe


def examine(probe: Probe, spec: Spec, path: str) -> Candidate | None:
    """One path as a candidate, with what its name and its first bytes tell. None if it is not there."""
    is_headers = spec.kind == "headers"
    status = probe.files.stat(os.path.join(path, *spec.files[0].split("/")) if is_headers else path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return None
    if is_headers:
        return Candidate(spec, path, file_id=_file_id(probe.files.stat(path) or status), size=status.st_size)
    candidate = Candidate(spec, path, file_id=_file_id(status), size=status.st_size)
    real_path = probe.resolve_if_link(path) if spec.kind == "library" else path
    if flaw := find_flaw(probe, spec, path, real_path, status):
        candidate = replace(candidate, flaw=flaw.reason, is_damaged=flaw.is_damage)
    if spec.kind == "library":
        return with_version_from_name(candidate, real_path, probe.is_windows)
    return candidate


def _candidates(probe: Probe, place: Place) -> Iterator[Candidate]:
    seen = set()  # `lib64` is often a link to another of the directories
    found: set[str] = set()
    view = probe
    for relative in place.dirs:
        directory = view.find_below(place.root, relative)
        status = view.files.stat(directory) if directory else None
        if directory is None or status is None:
            continue
        directory_id = _file_id(status) or directory
        if directory_id in seen:
            continue
        seen.add(directory_id)
        names = view.files.listdir(directory)
        if "include" in relative:
            paths = [(spec, directory) for spec, top_name in _HEADER_SETS if top_name in names]
        else:
            paths = [(spec, os.path.join(directory, n)) for spec, n in known_files(names, probe.is_windows)]
        for spec, path in paths:
            # The driver is the one that the loader finds, never one that happens to lie in a toolkit.
            if spec.family != "driver" and (candidate := examine(_view_for(probe, place, spec), spec, path)):
                found.add(spec.id)
                yield candidate
        if place.style == "wheel":  # see `_view_for`
            view = probe.noting_in(probe.footprint, probe.footprint.after[frozenset(found)])


def _file_id(status: os.stat_result) -> tuple[int, int] | None:
    """None on a file system that has no inode numbers."""
    return (status.st_dev, status.st_ino) if status.st_ino else None
