"""The sources that belong to the Python environment: wheels, conda and the CUDA_HOME family."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from cudasnap._discovery.places import Place, conda_place, root_places, site_places
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.scan import scan
from cudasnap._model.problems import note
from cudasnap._model.snapshot import HOMES_DIFFER

_INSIDE = ("bin", "include", "lib", "lib64")
_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDNN_PATH", "NCCL_HOME", "ROCM_PATH", "ROCM_HOME")


def wheel_places(probe: Probe) -> Iterator[Place]:
    # Never by importing `nvidia`: one wheel's __init__.py hides the other sys.path entries from `import`.
    for site in probe.host.sites:
        yield from site_places(probe, site)


def conda_places(probe: Probe) -> Iterator[Place]:
    for prefix in (probe.host.prefix, probe.getenv("CONDA_PREFIX")):
        if prefix and probe.is_dir(os.path.join(prefix, "conda-meta")):
            yield conda_place(probe, prefix)


def variable_places(probe: Probe) -> Iterator[Place]:
    roots = {}
    for name in _VARIABLES:
        value = probe.getenv(name)
        if value and not probe.is_dir(value):
            probe.report(f"{name} is {value}, which is not a directory", f"correct or unset {name}")
        elif value:
            roots[name] = os.path.dirname(value) if os.path.basename(value) in _INSIDE else value
            places = root_places(probe, roots[name])
            if not any(scan(probe, place) for place in places):
                probe.report(f"{name} is {value}, which holds no known component", f"correct or unset {name}")
            # ROCM_PATH=/usr must not lift the distribution's CUDA to this rank.
            yield from (replace(place, family="rocm") if "ROCM" in name else place for place in places)
    home, path = roots.get("CUDA_HOME"), roots.get("CUDA_PATH")
    if home and path and probe.resolve(home) != probe.resolve(path):
        probe.problems.add(
            note(
                "cuda-homes-differ",
                f"{HOMES_DIFFER}: using {home} ahead of {path}",
                "unset one, or make them equal",
            )
        )
