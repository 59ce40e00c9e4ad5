"""A candidate's version and CUDA release, from names and metadata. No library is loaded."""

import os
import re

from msgspec.structs import replace

from cudasnap._catalog import packages
from cudasnap._catalog.index import BY_ID
from cudasnap._catalog.spec import Package
from cudasnap._discovery.names import parse_library
from cudasnap._discovery.places import Place, numbers
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.records import Record, Records, read_records, record_for
from cudasnap._selection.findings import Candidate

Release = tuple[int, int | None]

_CUDART_VERSION = re.compile(rb"#\s*define\s+CUDART_VERSION\s+([0-9]{4,5})\b")
_HIP_VERSION = rb"#\s*define\s+HIP_VERSION_(?:MAJOR|MINOR|PATCH)\s+([0-9]+)"
_MAJOR_DIR = re.compile(r"[/\\]cu([0-9]{2})(?=[/\\])")
_RELEASE_IN_NAME = r"(?:cuda-|v)([0-9]{1,2}\.[0-9]+)"


def name_facts(library: Candidate, real: str, windows: bool) -> Candidate:
    """What a library's soname and its resolved name tell."""
    spec = library.spec
    soname, full = (parse_library(os.path.basename(path), windows) for path in (library.path, real))
    series = (soname and soname[1]) or (full and full[1]) or ()
    exact = full[1] if full and spec.version_in_filename and not windows else ()
    if spec.family == "driver":
        # On WSL and Jetson the file is libcuda.so.1.1, which says nothing.
        version = real.rpartition(".so.")[2] if exact and exact[0] >= 100 else None
        return replace(library, version=version)
    if len(exact) >= 3:
        version = real.rpartition(".so.")[2].partition("-")[0]
        library = replace(library, version=version, record=real)
    if not series or spec.soname_majors is None:
        return library
    majors = series[:1] if spec.soname_majors == "same" else spec.soname_majors.get(series[0], ())
    if len(majors) != 1:
        return replace(library, majors=majors)
    minor = series[1] if spec.name == "nvrtc-builtins" and len(series) > 1 else None
    return replace(
        library,
        major=majors[0],
        minor=exact[1] if spec.package.version_follows_cuda and len(exact) >= 3 else minor,
    )


def with_versions(probe: Probe, place: Place, found: list[Candidate]) -> list[Candidate]:
    """Each component's release is its package's, else its toolkit root's."""
    records = read_records(probe, place)
    found = [_from_contents(probe, place, candidate) for candidate in found]
    found = [_from_record(c, record_for(probe, place, records, c)) for c in found]
    found = _from_siblings(place, found)
    root = None if place.style == "wheel" else _root_release(place, records, found)
    roots = frozenset([place.root + (place.release or "")])
    return [replace(_from_root(candidate, root), roots=roots) for candidate in found]


def _from_contents(probe: Probe, place: Place, candidate: Candidate) -> Candidate:
    if candidate.spec.id == "headers cudart":
        start = probe.read(os.path.join(candidate.path, "cuda_runtime_api.h"), 1 << 15)
        if match := _CUDART_VERSION.search(start):
            return replace(candidate, major=int(match[1]) // 1000, minor=int(match[1]) % 1000 // 10)
    if candidate.spec.id == "headers hip":
        parts = re.findall(
            _HIP_VERSION, probe.read(os.path.join(candidate.path, "hip", "hip_version.h"), 1 << 12)
        )
        return replace(candidate, version=b".".join(parts).decode() or None)
    in_dir = place.style == "wheel" and _MAJOR_DIR.search(candidate.path, len(place.root))
    return replace(candidate, major=int(in_dir[1])) if in_dir else candidate


def _from_record(candidate: Candidate, record: Record | None) -> Candidate:
    if record is None:
        return candidate
    package, parts = candidate.spec.package, numbers(record.version)
    major, minor = record.major or candidate.major, candidate.minor
    if package.version_follows_cuda and len(parts) > 1 and parts[0] > 8:
        # From 13.3 on, CCCL's wheel is 13 and then CCCL's own version, whose minor is CUDA's: 13.3.5.0.6.
        own_numbering = package is packages.CCCL and parts[0] >= 13 and len(parts) >= 5
        major, minor = parts[0], parts[2 if own_numbering else 1]
    # The file is better evidence than a record that another install left behind.
    if candidate.major not in (None, major) or candidate.minor not in (None, minor):
        return candidate
    if candidate.spec.family != "cuda":
        major = minor = None
    return replace(
        candidate, version=record.version, record=record.path or candidate.record, major=major, minor=minor
    )


def _from_siblings(place: Place, found: list[Candidate]) -> list[Candidate]:
    """NVRTC's minor is in its builtins' name. In a toolkit, headers have the version of their library."""
    builtins = BY_ID["library nvrtc-builtins"]
    filled = []
    for candidate in found:
        if candidate.version is None:
            donors = [
                c
                for c in found
                if _same_package(c.spec.package, candidate.spec.package)
                and (c.spec is builtins or (c.version and place.style != "wheel"))
                and candidate.major in (None, c.major)
                and candidate.minor in (None, c.minor)
            ]
            if len({(c.version, c.cuda) for c in donors}) == 1:
                candidate = replace(
                    candidate, version=donors[0].version, major=donors[0].major, minor=donors[0].minor
                )
        filled.append(candidate)
    return filled


def _same_package(one: Package, other: Package) -> bool:
    return one is other or (one.version_json_key != "" and one.version_json_key == other.version_json_key)


def _root_release(place: Place, records: Records, found: list[Candidate]) -> Release | None:
    stated = [records[key][0].version for key in ("cuda", "cuda-version", "cudatoolkit") if key in records]
    stated += [c.cuda for c in found if c.spec.id == "headers cudart" and c.cuda]
    stated += filter(None, [place.release])
    if not stated:
        # With no other evidence, the libraries decide if they agree.
        releases = {c.cuda for c in found if c.cuda and not c.flaw}
        exact = {release for release in releases if "." in release}
        majors = {release.partition(".")[0] for release in releases}
        named = re.fullmatch(_RELEASE_IN_NAME, os.path.basename(place.root))
        if named and majors <= {named[1].partition(".")[0]}:
            stated = [named[1]]
        elif len(majors) == 1:
            stated = list(exact if len(exact) == 1 else majors)
    parts = numbers(stated[0]) if stated else ()
    return (parts[0], parts[1] if len(parts) > 1 else None) if parts else None


def _from_root(candidate: Candidate, root: Release | None) -> Candidate:
    if candidate.spec.family != "cuda":
        return candidate
    if root and candidate.major in (None, root[0]) and root[0] in (candidate.majors or root[:1]):
        minor = root[1] if candidate.minor is None else candidate.minor
        candidate = replace(candidate, major=root[0], minor=minor)
    if candidate.version is None and candidate.spec.package.version_follows_cuda:
        return replace(candidate, version=candidate.cuda)
    return candidate
