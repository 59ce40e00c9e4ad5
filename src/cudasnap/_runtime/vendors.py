"""The process's one Driver for each vendor."""

from cudasnap._runtime.cuda_driver import CudaDriver
from cudasnap._runtime.driver import AMD, NVIDIA, Driver

_drivers: dict[str, Driver] = {}


def vendor_of(arch: str) -> str:
    return AMD if arch.startswith("gfx") else NVIDIA


def loaded_driver(vendor: str) -> Driver:
    """A vendor's driver, which may not be initialised. LaunchError if it is not installed."""
    if vendor in _drivers:
        return _drivers[vendor]
    if vendor == NVIDIA:
        return _drivers.setdefault(vendor, CudaDriver())
    from cudasnap._runtime.hip_driver import HipDriver

    return _drivers.setdefault(vendor, HipDriver())


def cuda_driver() -> CudaDriver:
    """NVIDIA's driver, for what only that one can tell."""
    driver = loaded_driver(NVIDIA)
    assert isinstance(driver, CudaDriver)
    return driver
