"""Devices, and the context in which to use one. What is current is asked each time, never remembered."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cudasnap._runtime.driver import api, call

Dims = tuple[int, int, int]

_DEVICE_MEMORY = 2  # CU_MEMORYTYPE_DEVICE
_retained: dict[int, object] = {}


@dataclass(frozen=True, slots=True)
class Device:
    index: int
    handle: Any
    name: str
    capability: tuple[int, int]
    max_grid: tuple[int, ...]
    max_block: tuple[int, ...]
    max_shared: int  # for one block, after opting in
    multiprocessors: int
    clusters: bool
    cooperative: bool

    def __str__(self) -> str:
        return "device {} ({}, sm_{}{})".format(self.index, self.name, *self.capability)


@functools.cache
def devices() -> tuple[Device, ...]:
    return tuple(map(_describe, range(call("cuDeviceGetCount"))))


def _describe(index: int) -> Device:
    handle = call("cuDeviceGet", index)

    def read(name: str) -> int:
        attribute = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", attribute, handle))

    return Device(
        index,
        handle,
        call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(errors="replace"),
        (read("COMPUTE_CAPABILITY_MAJOR"), read("COMPUTE_CAPABILITY_MINOR")),
        tuple(read(f"MAX_GRID_DIM_{axis}") for axis in "XYZ"),
        tuple(read(f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"),
        read("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        read("MULTIPROCESSOR_COUNT"),
        bool(read("CLUSTER_LAUNCH")),
        bool(read("COOPERATIVE_LAUNCH")),
    )


def current_device() -> int | None:
    """The device of this thread's context, or None if it has no context."""
    status, handle = api().cuCtxGetDevice()
    return None if status else int(handle)


def current_capability() -> tuple[int, int]:
    """The compute capability of the current device, or of the first. No context is created."""
    return devices()[current_device() or 0].capability


def device_of_context(context: object) -> int:
    with pushed(context):
        return int(call("cuCtxGetDevice"))


def locate_address(address: int) -> tuple[bool, int | None]:
    """Whether a kernel can reach this address, and its device. Pinned and managed memory suit any."""
    wanted = _pointer_attributes()
    found = call("cuPointerGetAttributes", len(wanted), wanted, address)
    if found[0] != _DEVICE_MEMORY:
        return bool(found[0]), None
    return True, 0 if len(found) == 1 else None if found[1] else found[2]


@functools.cache
def _pointer_attributes() -> list[object]:
    """Each costs more than a launch, and with one device the first says enough."""
    names = ("MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL") if len(devices()) > 1 else ("MEMORY_TYPE",)
    return [getattr(api().CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]


@contextmanager
def pushed(context: object) -> Iterator[None]:
    call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        call("cuCtxPopCurrent")


def context_for(device: Device) -> object:
    """The caller's context if it is on this device, as for the CUDA runtime; else the primary context."""
    if current_device() == device.index:
        return call("cuCtxGetCurrent")
    # Retained anew, since that revives a context that cudaDeviceReset destroyed. One reference is kept:
    # releasing the last would destroy the context under the running kernel.
    context = call("cuDevicePrimaryCtxRetain", device.handle)
    ours = object()
    if _retained.setdefault(device.index, ours) is not ours:
        call("cuDevicePrimaryCtxRelease", device.handle)
    return context
