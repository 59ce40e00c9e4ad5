"""The sources that belong to the Python environment: wheels, conda, and variables such as CUDA_HOME."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from cudasnap._catalog.index import SPECS
from cudasnap._catalog.packages import CUDNN, NCCL
from cudasnap._discovery.places import Place, conda_place, root_places, site_places
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.scan import scan
from cudasnap._model.problems import ANY_COMPONENT, note

_ROCM_VARIABLES = ("ROCM_PATH", "ROCM_HOME")
_ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDNN_PATH", "NCCL_HOME", *_ROCM_VARIABLES)
# People often set a variable to one of these directories, and mean the root above it.
_DIRS_IN_A_ROOT = ("bin", "include", "lib", "lib64")


def wheel_places(probe: Probe) -> Iterator[Place]:
    # Never by importing `nvidia`: one wheel's __init__.py hides the other sys.path entries from `import`.
    for site in probe.host.sites:
        yield from site_places(probe, site)


def conda_places(probe: Probe) -> Iterator[Place]:
    for prefix in (probe.host.prefix, probe.getenv("CONDA_PREFIX")):
        if prefix and probe.files.is_dir(os.path.join(prefix, "conda-meta")):
            yield conda_place(probe, prefix)


def variable_places(probe: Probe) -> Iterator[Place]:
    roots = {}
    for name in _ROOT_VARIABLES:
        value, fix = probe.getenv(name), f"correct or unset {name}"
        if not value:
            continue
        if not probe.files.is_dir(value):
            if meant := next(filter(probe.files.is_dir, probe.search_path(name)), None):
                fix = f"{name} takes one directory and not a list, so set it to {meant}"
            message = f"{name} is {value}, which is not a directory"
            probe.report(note("variable-not-a-directory", message, fix, affects=_components_under(name)))
            continue
        roots[name] = os.path.dirname(value) if os.path.basename(value) in _DIRS_IN_A_ROOT else value
        places = root_places(probe, roots[name])
        if not any(scan(probe, place) for place in places):
            message = f"{name} is {value}, which holds no known component"
            probe.report(note("variable-without-components", message, fix, affects=_components_under(name)))
        # ROCM_PATH=/usr must not lift the distribution's CUDA to this rank.
        yield from (replace(place, family="rocm") if name in _ROCM_VARIABLES else place for place in places)
    home, path = roots.get("CUDA_HOME"), roots.get("CUDA_PATH")
    if home and path and probe.resolve(home) != probe.resolve(path):
        message = f"CUDA_HOME and CUDA_PATH differ: using {home} ahead of {path}"
        probe.report(note("cuda-homes-differ", message, "unset one, or make them equal"))


def _components_under(variable: str) -> tuple[str, ...]:
    """The components that someone who sets a variable expects it to lead to."""
    if variable in _ROCM_VARIABLES:
        return tuple(spec.id for spec in SPECS if spec.family == "rocm")
    if package := {"CUDNN_PATH": CUDNN, "NCCL_HOME": NCCL}.get(variable):
        return tuple(spec.id for spec in SPECS if spec.package is package)
    return (ANY_COMPONENT,)
