"""The sources in rank order. A source is a function that says where to look, best place first."""

from collections.abc import Callable, Iterable

from cudasnap._discovery.places import Place
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.sources import environment, loader, path, system

# Overrides rank above them all, and the driver is found whichever of them are in use.
SOURCES: dict[str, Callable[[Probe], Iterable[Place]]] = {
    "wheel": environment.wheel_places,
    "conda": environment.conda_places,
    "env": environment.variable_places,
    "path": path.path_places,
    "loader": loader.loader_places,
    "system": system.system_places,
    "hpc-sdk": system.hpc_sdk_places,
    "debian": system.debian_places,
}
