"""The installations whose libraries the dynamic loader would find."""

import os
import struct
from collections.abc import Iterator
from functools import lru_cache

from cudasnap._discovery.names import LIBRARY_PREFIXES, known_files, parse_library
from cudasnap._discovery.places import Place, enclosing_places
from cudasnap._discovery.probe import Probe

# The cache has a thousand rows or more, and only those that start like one of ours are decoded.
_LIBRARY_STARTS = tuple({prefix[:5].encode() for prefix in LIBRARY_PREFIXES})
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER_SIZE = 48
# Flags, the offsets of a name and of a path, and fields that we do not need.
_CACHE_ROW = struct.Struct("<4xII12x")


def loader_places(probe: Probe) -> Iterator[Place]:
    if probe.is_windows:
        system = probe.getenv("SYSTEMROOT").lower()
        directories = [d for d in probe.search_path("PATH") if not (system and d.lower().startswith(system))]
    else:
        directories = [*probe.search_path("LD_LIBRARY_PATH"), *map(os.path.dirname, cached_libraries(probe))]
    # The distribution's directories are always on the loader's path. They keep their own, last rank.
    skipped = {probe.resolve(path) for path in distribution_dirs(probe)} if directories else set()
    for directory in dict.fromkeys(directories):
        if probe.resolve(directory) not in skipped:
            contents = known_files(probe.files.listdir(directory), probe.is_windows)
            if any(spec.kind == "library" and spec.family != "driver" for spec, _ in contents):
                yield from enclosing_places(probe, directory)


def distribution_dirs(probe: Probe) -> list[str]:
    """Where Linux distributions keep their libraries."""
    return [
        probe.system_path(path) for path in (f"/usr/lib/{probe.arch}-linux-gnu", "/usr/lib64", "/usr/lib")
    ]


def cached_libraries(probe: Probe) -> list[str]:
    """The paths of the known libraries in glibc's ld.so.cache, in its order of preference."""
    data = probe.files.read(probe.system_path("/etc/ld.so.cache"), 1 << 24)
    return list(map(probe.system_path, _known_paths(data)))


@lru_cache(maxsize=1)  # the searches for toolkits and for the driver both read it
def _known_paths(data: bytes) -> list[str]:
    start = data.find(_CACHE_MAGIC)  # a table in an older format may come first
    if start < 0:
        return []
    data = data[start:]
    rows = data[_CACHE_HEADER_SIZE:]
    count = min(int.from_bytes(data[20:24], "little"), len(rows) // _CACHE_ROW.size)
    paths = []
    for name_offset, path_offset in _CACHE_ROW.iter_unpack(rows[: count * _CACHE_ROW.size]):
        if data.startswith(_LIBRARY_STARTS, name_offset):
            path = os.fsdecode(data[path_offset : data.find(b"\0", path_offset)])
            if parse_library(os.path.basename(path), is_windows=False):
                paths.append(path)
    return paths
