"""The parts of NVIDIA's driver, as a program that asks for them by name would find them."""

import os
from collections.abc import Iterable, Iterator, Sequence

from cudasnap._catalog.index import Spec
from cudasnap._catalog.locations import LINUX_DRIVER_FILES, WINDOWS_DRIVER_FILES
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.scan import examine
from cudasnap._discovery.sources.loader import cached_libraries, distribution_dirs
from cudasnap._selection.findings import Candidate

_WSL_DIR = "/usr/lib/wsl/lib"
_TOOL_DIRS = (_WSL_DIR, "/usr/bin", "/usr/local/nvidia/bin", "/usr/lib/nvidia/current")


def driver_candidates(probe: Probe, specs: Sequence[Spec]) -> dict[Spec, Iterator[Candidate]]:
    """For each part, its copies up to the first usable one. They are looked for as the iterator is read."""
    if probe.is_windows:
        system = os.path.join(probe.getenv("SYSTEMROOT") or probe.system_path("/Windows"), "System32")
        # System32 changes too often for its stamp to stand for an absence, so each file is examined.
        return {
            spec: _until_usable(probe, spec, [os.path.join(system, WINDOWS_DRIVER_FILES[spec.id])])
            for spec in specs
            if spec.id in WINDOWS_DRIVER_FILES
        }
    cached = cached_libraries(probe) if any(spec.kind == "library" for spec in specs) else []
    return {spec: _until_usable(probe, spec, _linux_paths(probe, spec, cached)) for spec in specs}


def _until_usable(probe: Probe, spec: Spec, paths: Iterable[str]) -> Iterator[Candidate]:
    for path in paths:
        if candidate := examine(probe, spec, path):
            yield candidate
            if not candidate.flaw:
                return


def _linux_paths(probe: Probe, spec: Spec, cached: list[str]) -> Iterator[str]:
    """In the loader's order, so a `compat` driver counts only if it is on the loader's path."""
    name = LINUX_DRIVER_FILES[spec.id]
    if spec.kind == "tool":
        directories = [*probe.search_path("PATH"), *map(probe.system_path, _TOOL_DIRS)]
    else:
        directories = [
            probe.system_path(_WSL_DIR),  # under WSL a native driver cannot work
            *probe.search_path("LD_LIBRARY_PATH"),
            *(os.path.dirname(path) for path in cached if os.path.basename(path) == name),
            *distribution_dirs(probe),
            *map(probe.system_path, _vendor_dirs(probe.arch)),
        ]
    return (os.path.join(directory, name) for directory in directories if probe.has_name(directory, name))


def _vendor_dirs(arch: str) -> list[str]:
    """Where Kubernetes, Colab, NixOS, Debian and Jetson put the driver's libraries."""
    lib = f"/usr/lib/{arch}-linux-gnu"
    jetson = [f"{lib}/nvidia", f"{lib}/tegra"] if arch == "aarch64" else []
    return [
        *("/usr/local/nvidia/lib64", "/usr/lib64-nvidia", "/run/opengl-driver/lib", f"{lib}/nvidia/current"),
        *jetson,
    ]
