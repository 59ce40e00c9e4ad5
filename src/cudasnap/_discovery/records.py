"""What installers record: dist-info directories, conda-meta files and version.json."""

import json
import os
import re

import msgspec

from cudasnap._catalog.spec import Package
from cudasnap._discovery.places import Place, numbers
from cudasnap._discovery.probe import Probe
from cudasnap._selection.findings import Candidate

_DIST_INFO = re.compile(r"([\w.]+?)(?:_cu([0-9]+))?-([0-9][^-]*)\.dist-info")
_CONDA_META = r"(.+?)(?:_(?:linux|win)-\w+)?-([0-9][^-]*)-[^-]+\.json"


class Record(msgspec.Struct, frozen=True):
    version: str
    path: str | None = None
    major: int | None = None
    """From a wheel's `-cu12` suffix."""


# By a wheel's name with `-` and without its suffix, a conda package's name, or a key of version.json.
Records = dict[str, list[Record]]


def read_records(probe: Probe, place: Place) -> Records:
    if place.style == "wheel":
        return _dist_infos(probe, place.root)
    if place.style == "conda":
        # Only the names are read: some of these files are close to a megabyte.
        directory = os.path.join(place.root, "conda-meta")
        matches = filter(None, map(re.compile(_CONDA_META).fullmatch, sorted(probe.listdir(directory))))
        return {m[1]: [Record(m[2], os.path.join(directory, m[0]))] for m in matches}
    if path := probe.below(place.root, "version.json"):
        return _version_json(probe, path)
    # A toolkit that was put together from wheels may keep their records.
    directory_of_wheels = probe.below(place.root, "dist-info")
    return _dist_infos(probe, directory_of_wheels) if directory_of_wheels else {}


def installed_wheels(probe: Probe) -> dict[str, str]:
    return {
        f"{name}-cu{record.major}" if record.major else name: record.version
        for site in reversed(probe.host.sites)
        for name, records in _dist_infos(probe, site).items()
        for record in records
    }


def record_for(probe: Probe, place: Place, records: Records, candidate: Candidate) -> Record | None:
    """The record of the package that installed a candidate."""
    package = candidate.spec.package
    if place.style == "wheel":
        return _owner(probe, place.root, records, candidate)
    names = package.conda if place.style == "conda" else (package.version_json_key, package.wheel)
    return next((records[name][0] for name in names if name in records), None)


def _dist_infos(probe: Probe, directory: str) -> Records:
    records: Records = {}
    for name in sorted(probe.listdir(directory)):
        if name.startswith(("nv", "cu", "rocm")) and (m := _DIST_INFO.fullmatch(name)):
            record = Record(m[3], os.path.join(directory, name), int(m[2]) if m[2] else None)
            records.setdefault(m[1].replace("_", "-").lower(), []).append(record)
    return records


def _version_json(probe: Probe, path: str) -> Records:
    try:
        parts = json.loads(probe.read(path, 1 << 20))
        versions = {key: part.get("version") for key, part in parts.items() if isinstance(part, dict)}
    except (ValueError, AttributeError, RecursionError):
        probe.report(f"skipped {path}: it is not a JSON object", "reinstall that toolkit")
        return {}
    return {
        k: [Record(v)] for k, v in versions.items() if isinstance(v, str) and re.fullmatch(r"[0-9][\w.]*", v)
    }


def _owner(probe: Probe, site: str, records: Records, candidate: Candidate) -> Record | None:
    relative = candidate.path.removeprefix(os.path.join(site, "")).replace(os.sep, "/")
    package = candidate.spec.package
    suspects = [
        record
        for name in (package.wheel, package.wheel_before_13 or "")
        for record in records.get(name, ())
        if _could_own(record, name, package, candidate, "/cu1" in relative)
    ]
    if len(suspects) < 2:
        return suspects[0] if suspects else None
    # Wheels that share a path overwrite each other, and both records stay. RECORD's sizes tell who won.
    own = f"{relative}/{candidate.spec.files[0]}" if candidate.spec.kind == "headers" else relative
    sizes = {record: _recorded_sizes(probe, record) for record in suspects}
    owners = [record for record in suspects if sizes[record].get(own) == candidate.size]
    if len(owners) > 1:
        # This file is alike in both releases, so ask one that is not.
        first, *others = (sizes[record] for record in owners)
        differing = (
            path for path in first if any(other.get(path, first[path]) != first[path] for other in others)
        )
        if (path := next(differing, "")) and (status := probe.stat(os.path.join(site, path))):
            owners = [record for record in owners if sizes[record].get(path) == status.st_size]
    return max(owners, key=lambda record: numbers(record.version), default=None)


def _recorded_sizes(probe: Probe, record: Record) -> dict[str, int]:
    text = probe.read(os.path.join(record.path or "", "RECORD"), 1 << 22).decode(errors="replace")
    return {path: int(size) for path, size in re.findall(r"(?m)^([^,\n]+),[^,\n]*,([0-9]+)\r?$", text)}


def _could_own(record: Record, name: str, package: Package, candidate: Candidate, per_major: bool) -> bool:
    if not package.toolkit_extra:
        return None in (record.major, candidate.major) or record.major == candidate.major
    # Parts of the toolkit: unsuffixed wheels fill `nvidia/cu13`, and suffixed ones their own directories.
    if record.major is None:
        return per_major and name == package.wheel
    return not per_major and candidate.major in (None, record.major)
