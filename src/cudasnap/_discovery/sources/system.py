"""The sources at fixed paths: NVIDIA's and AMD's installers, the HPC SDK and the distribution."""

import os
from collections.abc import Iterator

from cudasnap._discovery.names import newest_first
from cudasnap._discovery.places import RELEASE_DIR, Place, distribution_place, root_places, sdk_places
from cudasnap._discovery.probe import Probe


def system_places(probe: Probe) -> Iterator[Place]:
    for root in _windows_roots(probe) if probe.is_windows else _linux_roots(probe):
        yield from root_places(probe, root)


def hpc_sdk_places(probe: Probe) -> Iterator[Place]:
    if probe.is_windows:
        return
    if base := probe.find_below(probe.system_path("/opt"), f"nvidia/hpc_sdk/Linux_{probe.arch}"):
        # Not the year's link, such as 2024: it would sort first and name an older release.
        for name in newest_first(probe.files.listdir(base), RELEASE_DIR):
            yield from sdk_places(probe, os.path.join(base, name))


def debian_places(probe: Probe) -> Iterator[Place]:
    if probe.host.platform.startswith("linux"):
        yield distribution_place(probe)


def _linux_roots(probe: Probe) -> Iterator[str]:
    for parent, name in (("/usr/local", "cuda"), ("/opt", "cuda"), ("/opt", "rocm")):
        if default := probe.find_below(probe.system_path(parent), name):
            yield default
        yield from _versioned_dirs(probe, probe.system_path(parent), f"{name}-")


def _windows_roots(probe: Probe) -> Iterator[str]:
    from_variable = "" if probe.getenv("CUDASNAP_SYSROOT") else probe.getenv("PROGRAMFILES")
    base = from_variable or probe.system_path("/Program Files")
    yield from _versioned_dirs(probe, os.path.join(base, "NVIDIA GPU Computing Toolkit", "CUDA"), "v")
    yield from _versioned_dirs(probe, os.path.join(base, "NVIDIA", "CUDNN"), "v")
    yield from _versioned_dirs(probe, os.path.join(base, "AMD", "ROCm"), "")


def _versioned_dirs(probe: Probe, parent: str, prefix: str) -> list[str]:
    """The directories in `parent` whose names are a prefix and a version, newest first."""
    names = newest_first(probe.files.listdir(parent), prefix + r"[0-9]+(\.[0-9]+)*")
    return [os.path.join(parent, name) for name in names]
