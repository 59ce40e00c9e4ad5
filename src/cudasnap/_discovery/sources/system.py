"""The sources at fixed paths: NVIDIA's and AMD's installers, the HPC SDK and the distribution."""

import os
from collections.abc import Iterator

from cudasnap._discovery.places import Place, distribution_place, newest_first, root_places, sdk_places
from cudasnap._discovery.probe import Probe

_VERSION = r"[0-9]+(\.[0-9]+)*"


def system_places(probe: Probe) -> Iterator[Place]:
    if probe.windows:
        chosen = "" if probe.getenv("CUDASNAP_SYSROOT") else probe.getenv("PROGRAMFILES")
        base = chosen or probe.system("/Program Files")
        roots = [
            *_versions(probe, os.path.join(base, "NVIDIA GPU Computing Toolkit", "CUDA"), "v"),
            *_versions(probe, os.path.join(base, "NVIDIA", "CUDNN"), "v"),
            *_versions(probe, os.path.join(base, "AMD", "ROCm"), ""),
        ]
    else:
        roots = [
            root
            for parent, name in (("/usr/local", "cuda"), ("/opt", "cuda"), ("/opt", "rocm"))
            for root in (
                probe.below(probe.system(parent), name),
                *_versions(probe, probe.system(parent), f"{name}-"),
            )
            if root
        ]
    for root in roots:
        yield from root_places(probe, root)


def hpc_sdk_places(probe: Probe) -> Iterator[Place]:
    if not probe.windows and (
        base := probe.below(probe.system("/opt"), f"nvidia/hpc_sdk/Linux_{probe.arch}")
    ):
        # Not the year's link, such as 2024: it would sort first and name an older release.
        for name in newest_first(probe.listdir(base), r"[0-9]+\.[0-9]+"):
            yield from sdk_places(probe, os.path.join(base, name))


def debian_places(probe: Probe) -> Iterator[Place]:
    if probe.host.platform.startswith("linux"):
        yield distribution_place(probe)


def _versions(probe: Probe, parent: str, prefix: str) -> list[str]:
    return [os.path.join(parent, name) for name in newest_first(probe.listdir(parent), prefix + _VERSION)]
