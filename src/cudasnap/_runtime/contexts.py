"""Devices, and the context in which to use one. What is current is asked each time, never remembered."""

import functools
from dataclasses import dataclass

from cudasnap._runtime.driver import Capability, Driver
from cudasnap._runtime.vendors import loaded_driver


@dataclass(frozen=True, slots=True)
class Device:
    """A GPU, and the limits that it puts on a launch."""

    driver: Driver
    index: int
    name: str
    capability: Capability
    max_grid: tuple[int, ...]
    max_block: tuple[int, ...]
    max_shared: int  # bytes for one block, after opting in
    multiprocessors: int
    has_clusters: bool
    has_cooperative_launch: bool

    def __str__(self) -> str:
        target = self.capability if isinstance(self.capability, str) else "sm_{}{}".format(*self.capability)
        return f"device {self.index} ({self.name}, {target})"


@functools.cache
def ready_driver(vendor: str) -> Driver:
    """The driver, initialised and ready for launches. `loaded_driver` gives it without initialising it."""
    driver = loaded_driver(vendor)
    driver.prepare_to_launch()
    return driver


@functools.cache
def devices(driver: Driver) -> tuple[Device, ...]:
    return tuple(_describe(driver, index) for index in range(driver.device_count()))


def _describe(driver: Driver, index: int) -> Device:
    read = functools.partial(driver.device_attribute, index)
    return Device(
        driver=driver,
        index=index,
        name=driver.device_name(index),
        capability=driver.capability(index),
        max_grid=tuple(read(f"MAX_GRID_DIM_{axis}") for axis in "XYZ"),
        max_block=tuple(read(f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"),
        max_shared=read("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        multiprocessors=read("MULTIPROCESSOR_COUNT"),
        has_clusters=bool(read("CLUSTER_LAUNCH")),
        has_cooperative_launch=bool(read("COOPERATIVE_LAUNCH")),
    )


class CurrentContext:
    """Makes a context current for a `with` block. It usually is already, and then nothing is changed."""

    def __init__(self, driver: Driver, context: int) -> None:
        self._driver = driver
        self._context = context
        self._previous = driver.current_context()

    def __enter__(self) -> None:
        if self._context != self._previous:
            try:
                self._driver.set_context(self._context)
            except BaseException:  # a signal handler may raise just after the change
                self.__exit__()
                raise

    def __exit__(self, *exception: object) -> None:
        if self._context != self._previous:
            self._driver.set_context(self._previous)


def context_for(device: Device) -> int:
    """The caller's context if it is on this device, as for the CUDA runtime; else the primary context."""
    driver = device.driver
    if driver.current_device() == device.index:
        return driver.current_context()
    return driver.primary_context(device.index)


def device_of_context(driver: Driver, context: int) -> int | None:
    with CurrentContext(driver, context):
        return driver.current_device()
