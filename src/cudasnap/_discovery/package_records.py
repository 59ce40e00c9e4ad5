"""What installers record about packages: dist-info directories, conda-meta files and version.json."""

import os
import re

import msgspec

from cudasnap._catalog.index import SPECS
from cudasnap._catalog.packages import CUTLASS
from cudasnap._discovery.names import numbers_in
from cudasnap._discovery.places import Place
from cudasnap._discovery.probe import Probe
from cudasnap._model.problems import note
from cudasnap._selection.findings import Candidate

# The groups are the name, the major of a suffix such as `_cu12`, and the version.
_DIST_INFO = re.compile(r"([\w.]+?)(?:_cu([0-9]+))?-([0-9][^-]*)\.dist-info")
# The groups are the name, without a suffix such as `_linux-64`, and the version.
_CONDA_META = r"(.+?)(?:_(?:linux|win)-\w+)?-([0-9][^-]*)-[^-]+\.json"
# A site directory has hundreds of names, and the pattern sees only those that start as a known wheel does.
_WHEEL_NAME_STARTS = tuple({spec.package.wheel[:2] for spec in SPECS if spec.package.wheel})


class PackageRecord(msgspec.Struct, frozen=True):
    """An installer's note that one version of a package is installed.

    Attributes:
        version: The package's version.
        path: The file or directory whose name says so, if there is one.
        major: The CUDA major in a wheel's suffix, such as `-cu12`.
    """

    version: str
    path: str | None = None
    major: int | None = None


# By a wheel's name without its suffix, a conda package's name, or a key of version.json.
PackageRecords = dict[str, list[PackageRecord]]


def read_records(probe: Probe, place: Place) -> PackageRecords:
    if place.style == "wheel":
        return dist_infos(probe, place.root)
    if place.style == "conda":
        return _conda_meta(probe, os.path.join(place.root, "conda-meta"))
    if path := probe.find_below(place.root, "version.json"):
        return _version_json(probe, path)
    # A toolkit that was put together from wheels may keep their records.
    directory = probe.find_below(place.root, "dist-info")
    return dist_infos(probe, directory) if directory else {}


def installed_wheels(probe: Probe) -> dict[str, PackageRecord]:
    """By its full name, the record of each CUDA wheel. The newest in the first site that has one counts."""
    return {
        full_name(name, record): record
        for site in reversed(probe.host.sites)
        for name, records in dist_infos(probe, site).items()
        for record in sorted(records, key=lambda record: numbers_in(record.version))
    }


def full_name(wheel: str, record: PackageRecord) -> str:
    """A wheel's name with its suffix."""
    return f"{wheel}-cu{record.major}" if record.major else wheel


def files_of_overwriting_wheel(probe: Probe, place: Place, candidate: Candidate) -> set[str]:
    """The files of the wheel that owns a candidate, if wheels of several majors were installed there."""
    records = (
        dist_infos(probe, place.root).get(candidate.spec.package.wheel, []) if place.style == "wheel" else []
    )
    owners = [record for record in records if len(records) > 1 and record.path == candidate.record]
    return {os.path.join(place.root, *file.split("/")) for r in owners for file in recorded_sizes(probe, r)}


def record_for(
    probe: Probe, place: Place, records: PackageRecords, candidate: Candidate
) -> PackageRecord | None:
    """The record of the package that installed a candidate."""
    if place.style == "wheel":
        return _owning_wheel(probe, place.root, records, candidate)
    package = candidate.spec.package
    names = package.conda if place.style == "conda" else (package.version_json_key, package.wheel)
    return next((records[name][0] for name in names if name in records), None)


def dist_infos(probe: Probe, directory: str) -> PackageRecords:
    """The records of the wheels in a directory that may be CUDA's."""
    records: PackageRecords = {}
    for name in sorted(
        name for name in probe.files.listdir(directory) if name.startswith(_WHEEL_NAME_STARTS)
    ):
        if match := _DIST_INFO.fullmatch(name):
            wheel, major, version = match.groups()
            record = PackageRecord(version, os.path.join(directory, name), int(major) if major else None)
            records.setdefault(wheel.replace("_", "-").lower(), []).append(record)
    return records


def _conda_meta(probe: Probe, directory: str) -> PackageRecords:
    """Only the names are read: some of these files are close to a megabyte."""
    matches = filter(None, map(re.compile(_CONDA_META).fullmatch, sorted(probe.files.listdir(directory))))
    return {match[1]: [PackageRecord(match[2], os.path.join(directory, match[0]))] for match in matches}


def _version_json(probe: Probe, path: str) -> PackageRecords:
    import json

    try:
        parts = json.loads(probe.files.read(path, 1 << 20))
        versions = {key: part.get("version") for key, part in parts.items() if isinstance(part, dict)}
    except (ValueError, AttributeError, RecursionError):
        message = f"skipped {path}: it is not a JSON object"
        probe.report(note("version-file-invalid", message, "reinstall that toolkit"))
        return {}
    return {
        key: [PackageRecord(version)]
        for key, version in versions.items()
        if isinstance(version, str) and re.fullmatch(r"[0-9][\w.]*", version)
    }


def _owning_wheel(
    probe: Probe, site: str, records: PackageRecords, candidate: Candidate
) -> PackageRecord | None:
    relative = candidate.path.removeprefix(os.path.join(site, "")).replace(os.sep, "/")
    package = candidate.spec.package
    if package is CUTLASS and not relative.startswith(package.wheel_dir):
        return None  # the copy that MathDx brings
    possible = [
        record
        for wheel in (package.wheel, package.wheel_before_13 or "")
        for record in records.get(wheel, ())
        if _could_own(wheel, record, candidate, is_in_major_dir="/cu1" in relative)
    ]
    if len(possible) < 2:
        return possible[0] if possible else None
    # Wheels that share a path overwrite each other, and both records stay. The sizes in RECORD tell who won.
    file = f"{relative}/{candidate.spec.files[0]}" if candidate.spec.kind == "headers" else relative
    sizes = {record: recorded_sizes(probe, record) for record in possible}
    owners = [record for record in possible if sizes[record].get(file) == candidate.size]
    if len(owners) > 1:
        # This file has one size in all of them, so another file decides whose size differs.
        first, *others = (sizes[record] for record in owners)
        differing = (path for path, size in first.items() if any(o.get(path, size) != size for o in others))
        if (path := next(differing, "")) and (status := probe.files.stat(os.path.join(site, path))):
            owners = [record for record in owners if sizes[record].get(path) == status.st_size]
    return max(owners, key=lambda record: numbers_in(record.version), default=None)


def recorded_sizes(probe: Probe, record: PackageRecord) -> dict[str, int]:
    """The size of each file of a wheel, by its path from the site directory."""
    text = probe.files.read(os.path.join(record.path or "", "RECORD"), 1 << 22).decode(errors="replace")
    return {path: int(size) for path, size in re.findall(r"(?m)^([^,\n]+),[^,\n]*,([0-9]+)\r?$", text)}


def _could_own(wheel: str, record: PackageRecord, candidate: Candidate, *, is_in_major_dir: bool) -> bool:
    """`is_in_major_dir` is whether the candidate lies in a directory such as `nvidia/cu13`."""
    package = candidate.spec.package
    if not package.toolkit_extra:
        return None in (record.major, candidate.major) or record.major == candidate.major
    # The toolkit's wheels without a suffix share `nvidia/cu13`. Those with one have their own directories.
    if record.major is None:
        return is_in_major_dir and wheel == package.wheel
    return not is_in_major_dir and candidate.major in (None, record.major)
