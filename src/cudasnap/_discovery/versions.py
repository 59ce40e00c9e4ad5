"""A candidate's version and CUDA release, from names and metadata. No library is loaded."""

import os
import re

from msgspec.structs import replace

from cudasnap._catalog import packages
from cudasnap._catalog.spec import Package
from cudasnap._discovery.names import numbers_in, parse_library
from cudasnap._discovery.package_records import PackageRecord, PackageRecords, read_records, record_for
from cudasnap._discovery.places import Place
from cudasnap._discovery.probe import Probe
from cudasnap._release import Release
from cudasnap._selection.findings import Candidate

_CUDART_VERSION = re.compile(rb"#\s*define\s+CUDART_VERSION\s+([0-9]{4,5})\b")
_HIP_VERSION = rb"#\s*define\s+HIP_VERSION_(?:MAJOR|MINOR|PATCH)\s+([0-9]+)"
_MAJOR_DIR = re.compile(r"[/\\]cu([0-9]{2})(?=[/\\])")
_ROOT_NAMED_FOR_RELEASE = r"(?:cuda-|v)([0-9]{1,2}\.[0-9]+)"
# The entries of version.json and conda-meta that give the release of a whole installation.
_RELEASE_RECORDS = ("cuda", "cuda-version", "cudatoolkit")


def with_version_from_name(library: Candidate, real_path: str, is_windows: bool) -> Candidate:
    """Add what a library's soname, and the name of the file behind it, tell."""
    spec = library.spec
    in_soname, in_real_name = (_numbers_in_name(path, is_windows) for path in (library.path, real_path))
    version_numbers = in_real_name if spec.version_in_filename and not is_windows else ()
    version = real_path.rpartition(".so.")[2]
    if spec.family == "driver":
        # On WSL and Jetson the file is libcuda.so.1.1, which says nothing.
        return replace(library, version=version) if version_numbers >= (100,) else library
    has_full_version = len(version_numbers) >= 3
    if has_full_version:
        library = replace(library, version=version.partition("-")[0], record=real_path)
    soname = in_soname or in_real_name
    if not soname or spec.soname_majors is None:
        return library
    majors = soname[:1] if spec.soname_majors == "same" else spec.soname_majors.get(soname[0], ())
    if len(majors) != 1:
        return replace(library, possible_majors=majors)
    minor = soname[1] if spec.soname_has_minor and len(soname) > 1 else None
    if has_full_version and spec.package.version_follows_cuda:
        minor = version_numbers[1]
    return replace(library, major=majors[0], minor=minor)


def with_versions(probe: Probe, place: Place, found: list[Candidate]) -> list[Candidate]:
    """Add what a place tells of its candidates. The closest evidence counts, and the root's comes last."""
    records = read_records(probe, place)
    found = [_from_contents(probe, place, c) for c in found]
    found = [_from_record(c, record_for(probe, place, records, c)) for c in found]
    found = [_from_same_package(place, c, found) if c.version is None else c for c in found]
    root_release = None if place.style == "wheel" else _root_release(place, records, found)
    # The toolkits of an HPC SDK share a root, and are not beside each other.
    roots = frozenset([f"{place.root}{place.release or ''}"])
    return [replace(_from_root(c, root_release), roots=roots) for c in found]


def _numbers_in_name(path: str, is_windows: bool) -> tuple[int, ...]:
    parsed = parse_library(os.path.basename(path), is_windows)
    return parsed[1] if parsed else ()


def _from_contents(probe: Probe, place: Place, candidate: Candidate) -> Candidate:
    """The version macros of headers, or else the major in a wheel's directory such as `cu13`."""
    if candidate.spec.id == "headers cudart":
        text = probe.files.read(os.path.join(candidate.path, "cuda_runtime_api.h"), 1 << 15)
        if match := _CUDART_VERSION.search(text):
            major, rest = divmod(int(match[1]), 1000)  # 12090 is 12.9
            return replace(candidate, major=major, minor=rest // 10)
    elif candidate.spec.id == "headers hip":
        text = probe.files.read(os.path.join(candidate.path, "hip", "hip_version.h"), 1 << 12)
        return replace(candidate, version=b".".join(re.findall(_HIP_VERSION, text)).decode() or None)
    major_dir = _MAJOR_DIR.search(candidate.path, len(place.root)) if place.style == "wheel" else None
    return replace(candidate, major=int(major_dir[1])) if major_dir else candidate


def _from_record(candidate: Candidate, record: PackageRecord | None) -> Candidate:
    if record is None:
        return candidate
    major, minor = record.major or candidate.major, candidate.minor
    if release := _release_in_version(candidate.spec.package, record.version):
        major, minor = release.major, release.minor
    # The file is better evidence than a record that another install left behind.
    if candidate.major not in (None, major) or candidate.minor not in (None, minor):
        return candidate
    if candidate.spec.family != "cuda":
        major = minor = None
    return replace(
        candidate, version=record.version, record=record.path or candidate.record, major=major, minor=minor
    )


def _release_in_version(package: Package, version: str) -> Release | None:
    """The CUDA release that a package's version names, if it names one."""
    release = Release.parse(version) if package.version_follows_cuda else None
    # A version below 9 is the package's own, such as that of CCCL 2.8.
    if release is None or release.minor is None or release.major < 9:
        return None
    # From 13.3 on, CCCL's wheel is 13 and then CCCL's own version, whose minor is CUDA's: 13.3.5.0.6 is 13.5.
    if package is packages.CCCL and release.major >= 13 and len(numbers := numbers_in(version)) >= 5:
        return Release((release.major, numbers[2]))
    return release


def _from_same_package(place: Place, candidate: Candidate, found: list[Candidate]) -> Candidate:
    """NVRTC's minor is in its builtins' name. In a toolkit, headers have the version of their library."""
    siblings = [
        c
        for c in found
        if _is_same_package(c.spec.package, candidate.spec.package)
        and (c.spec.soname_has_minor or (c.version and place.style != "wheel"))
        and candidate.major in (None, c.major)
        and candidate.minor in (None, c.minor)
    ]
    if len({(c.version, c.major, c.minor) for c in siblings}) != 1:
        return candidate
    return replace(candidate, version=siblings[0].version, major=siblings[0].major, minor=siblings[0].minor)


def _is_same_package(one: Package, other: Package) -> bool:
    return one is other or (one.version_json_key != "" and one.version_json_key == other.version_json_key)


def _root_release(place: Place, records: PackageRecords, found: list[Candidate]) -> Release | None:
    """The release of a whole toolkit or conda environment."""
    stated = [Release.parse(records[key][0].version) for key in _RELEASE_RECORDS if key in records]
    stated += [c.release for c in found if c.spec.id == "headers cudart"]
    if release := next(filter(None, stated), place.release):
        return release
    # With no other evidence the libraries decide, if they agree. The root's name may add the minor.
    releases = {release for c in found if (not c.flaw or c.is_damaged) and (release := c.release)}
    majors = {release.major for release in releases}
    match = re.fullmatch(_ROOT_NAMED_FOR_RELEASE, os.path.basename(place.root))
    if (named := Release.parse(match[1]) if match else None) and majors <= {named.major}:
        return named
    if len(majors) != 1:
        return None
    with_minor = {release for release in releases if release.minor is not None}
    return with_minor.pop() if len(with_minor) == 1 else Release(majors)


def _from_root(candidate: Candidate, root_release: Release | None) -> Candidate:
    if candidate.spec.family != "cuda":
        return candidate
    if root_release and candidate.may_be_of(root_release.major):
        minor = root_release.minor if candidate.minor is None else candidate.minor
        candidate = replace(candidate, major=root_release.major, minor=minor)
    if candidate.version is None and candidate.spec.package.version_follows_cuda and candidate.release:
        return replace(candidate, version=str(candidate.release))
    return candidate
