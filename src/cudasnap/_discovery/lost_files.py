"""The libraries that a wheel installed, and that are gone or were overwritten by another wheel.

Each RECORD that is read adds a stamp to check. So one is read only where the scan gives cause: the wheel is
not the owner of all the libraries that the catalog expects of it.
"""

import os
from collections.abc import Iterator, Sequence

from cudasnap._catalog.index import SPECS, Spec
from cudasnap._discovery.links import part_in
from cudasnap._discovery.names import numbers_in, parse_library
from cudasnap._discovery.package_records import PackageRecord, dist_infos, full_name, recorded_sizes
from cudasnap._discovery.probe import Probe
from cudasnap._selection.findings import Candidate, LostFile

_LIBRARIES = [spec for spec in SPECS if spec.kind == "library" and spec.version_in_filename]


def lost_files(probe: Probe, candidates: Sequence[Candidate]) -> Iterator[LostFile]:
    """`candidates` are those that the wheels gave. Only the first site that records a wheel counts."""
    owned = {(c.record, c.spec): c for c in candidates}
    owners = {c.record for c in candidates}
    seen: set[str] = set()
    for site in probe.host.sites:
        for wheel, records in dist_infos(probe, site).items():
            specs = [spec for spec in _LIBRARIES if spec.package.wheel == wheel]
            # `pip install --target` leaves older records behind. The owner's counts, or else the newest.
            by_preference = sorted(records, key=lambda r: (r.path in owners, numbers_in(r.version)))
            for name, record in {full_name(wheel, each): each for each in by_preference}.items():
                if name not in seen and not all(_is_whole(owned.get((record.path, spec))) for spec in specs):
                    yield from _compare(probe, site, wheel, record, records, specs)
                seen.add(name)


def _is_whole(library: Candidate | None) -> bool:
    if library is None:
        return False
    front = os.path.basename(library.path)
    parts = {part_in(front, os.path.basename(path)) for path in library.parts}
    return parts.issuperset(library.spec.parts)


def _compare(
    probe: Probe,
    site: str,
    wheel: str,
    record: PackageRecord,
    namesakes: list[PackageRecord],
    specs: list[Spec],
) -> Iterator[LostFile]:
    """`namesakes` are the records of this wheel for every CUDA major, and `specs` are its libraries."""
    sizes = recorded_sizes(probe, record)
    for file, spec in _libraries_among(list(sizes), specs, probe.is_windows):
        path = os.path.normpath(os.path.join(site, file))
        status = probe.files.stat(path)
        if status is None:
            if path not in probe.reads.denied:
                yield LostFile(full_name(wheel, record), spec, path)
        elif status.st_size != sizes[file]:
            # A size that no other wheel explains is that of a file which was stripped or patched, and works.
            for other in namesakes:
                if full_name(wheel, other) != full_name(wheel, record) and (
                    recorded_sizes(probe, other).get(file) == status.st_size
                ):
                    culprit = f"{full_name(wheel, other)} {other.version}"
                    yield LostFile(full_name(wheel, record), spec, path, culprit)
                    break


def _libraries_among(files: list[str], specs: list[Spec], is_windows: bool) -> Iterator[tuple[str, Spec]]:
    """The files that are one of these libraries or a part of one, each library ahead of its parts."""
    names = {file: file.rpartition("/")[2] for file in files}
    for file, name in names.items():
        parsed = parse_library(name, is_windows)
        if parsed and (spec := parsed[0]) in specs:
            yield file, spec
            if spec.parts:
                yield from ((each, spec) for each in files if part_in(name, names[each]))
