"""The sources. A strategy says where to look, best place first."""

from collections.abc import Callable, Iterable

from cudasnap._discovery.places import Place
from cudasnap._discovery.probe import Probe
from cudasnap._discovery.sources import environment, loader, path, system

Strategy = Callable[[Probe], Iterable[Place]]

# In rank order. Overrides rank above them all, and the driver is found whichever are in use.
STRATEGIES: dict[str, Strategy] = {
    "wheel": environment.wheel_places,
    "conda": environment.conda_places,
    "env": environment.variable_places,
    "path": path.path_places,
    "loader": loader.loader_places,
    "system": system.system_places,
    "hpc-sdk": system.hpc_sdk_places,
    "debian": system.debian_places,
}
