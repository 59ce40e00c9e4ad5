"""What the dynamic loader would find: libraries on its path, and the driver."""

import os
import struct
from collections.abc import Iterator

from cudasnap._catalog.index import BY_ID
from cudasnap._discovery.names import LIBRARY_PREFIXES, binaries, parse_library
from cudasnap._discovery.places import Place, enclosing_places
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.scan import examine
from cudasnap._discovery.sources.path import which
from cudasnap._selection.findings import Candidate

_LIBRARY_STARTS = tuple({prefix[:5].encode() for prefix in LIBRARY_PREFIXES})
_WSL = "/usr/lib/wsl/lib"
_DRIVER_FILES = {
    "library cuda": "libcuda.so.1",
    "library nvml": "libnvidia-ml.so.1",
    "library nvcudla": "libnvcudla.so",
}
_DRIVER_DLLS = {"library cuda": "nvcuda.dll", "library nvml": "nvml.dll", "tool nvidia-smi": "nvidia-smi.exe"}


def loader_places(probe: Probe) -> Iterator[Place]:
    if probe.windows:
        system = probe.getenv("SYSTEMROOT").lower()
        listed = [
            path for path in probe.search_path("PATH") if not (system and path.lower().startswith(system))
        ]
    else:
        listed = probe.search_path("LD_LIBRARY_PATH")
    cached = [os.path.dirname(path) for path in _loader_cache(probe)]
    # The distribution's directories are always on the loader's path. They keep their own, last rank.
    distribution = {probe.resolve(path) for path in _distribution_dirs(probe)} if listed or cached else set()
    for directory in dict.fromkeys(listed + cached):
        if probe.resolve(directory) not in distribution:
            contents = binaries(probe.listdir(directory), probe.windows)
            if any(spec.kind == "library" and spec.family != "driver" for spec, _ in contents):
                yield from enclosing_places(probe, directory)


def driver_candidates(probe: Probe) -> Iterator[Candidate]:
    """In the loader's order, up to the first real one. A `compat` driver counts only if it is on the way."""
    for spec_id, paths in _driver_paths(probe).items():
        for path in paths:
            if candidate := examine(probe, BY_ID[spec_id], path):
                yield candidate
                if not candidate.flaw:
                    break


def _driver_paths(probe: Probe) -> dict[str, Iterator[str]]:
    def within(directories: list[str], name: str) -> Iterator[str]:
        return (os.path.join(directory, name) for directory in directories if probe.holds(directory, name))

    if probe.windows:
        system = os.path.join(probe.getenv("SYSTEMROOT") or probe.system("/Windows"), "System32")
        # System32 changes too often for its stamp to stand for an absence.
        return {spec_id: iter([os.path.join(system, name)]) for spec_id, name in _DRIVER_DLLS.items()}
    triplet = f"/usr/lib/{probe.arch}-linux-gnu"
    usual = [
        "/usr/local/nvidia/lib64",
        "/usr/lib64-nvidia",
        "/run/opengl-driver/lib",
        f"{triplet}/nvidia/current",
    ]
    usual += [f"{triplet}/nvidia", f"{triplet}/tegra"] if probe.arch == "aarch64" else []
    first = [probe.system(_WSL), *probe.search_path("LD_LIBRARY_PATH")]
    last = [*_distribution_dirs(probe), *map(probe.system, usual)]
    cached = _loader_cache(probe)
    paths = {
        spec_id: within(
            [*first, *(os.path.dirname(p) for p in cached if os.path.basename(p) == name), *last], name
        )
        for spec_id, name in _DRIVER_FILES.items()
    }
    tools = [
        probe.system(path) for path in (_WSL, "/usr/bin", "/usr/local/nvidia/bin", "/usr/lib/nvidia/current")
    ]
    paths["tool nvidia-smi"] = iter([*which(probe, "nvidia-smi"), *within(tools, "nvidia-smi")])
    return paths


def _distribution_dirs(probe: Probe) -> list[str]:
    return [probe.system(path) for path in (f"/usr/lib/{probe.arch}-linux-gnu", "/usr/lib64", "/usr/lib")]


def _loader_cache(probe: Probe) -> list[str]:
    """The catalogued libraries in glibc's ld.so.cache, in its order of preference."""
    data = b"" if probe.windows else probe.read(probe.system("/etc/ld.so.cache"), 1 << 24)
    start = data.find(b"glibc-ld.so.cache1.1")
    if start < 0:
        return []
    data = data[start:]
    # A 48-byte header holds the count. Each 24-byte row has flags, then the offsets of a name and a path.
    count = min(int.from_bytes(data[20:24], "little"), max(len(data) - 48, 0) // 24)
    paths = []
    for name, path in struct.iter_unpack("<4xII12x", data[48 : 48 + count * 24]):
        if data.startswith(_LIBRARY_STARTS, name):
            text = os.fsdecode(data[path : data.find(b"\0", path)])
            if parse_library(os.path.basename(text), windows=False):
                paths.append(probe.system(text))
    return paths
