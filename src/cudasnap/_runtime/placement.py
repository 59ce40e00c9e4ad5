"""Choosing the device and the context of a launch or a copy, from its arrays and options."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from cudasnap._argument_errors import BadValueError
from cudasnap._runtime.arguments.arrays import Array
from cudasnap._runtime.contexts import Device, context_for, device_of_context, devices
from cudasnap._runtime.driver import PER_THREAD_STREAM, Driver
from cudasnap._runtime.shape import whole_number
from cudasnap._runtime.streams import read_stream


@dataclass(slots=True, eq=False, repr=False)
class Placement:
    device: Device
    context: int
    stream: int | None  # None if no stream was given


def place(
    driver: Driver,
    name: str,
    stream: object,
    device: object,
    arrays: dict[int, Array] | None = None,
    label: Callable[[int], str] = str,
) -> Placement:
    """Where to use the kernel or variable `name`. `stream` and `device` are the caller's options.

    `arrays` is by parameter index, and `label` gives the words for such an index.
    """
    arrays = arrays or {}
    claims: dict[int, int | str] = {}  # for each device, the first argument or option that asks for it
    for index, array in arrays.items():
        if array.device is not None:
            claims.setdefault(array.device, index)
    if device is not None:
        claims.setdefault(device_index(driver, device), "device=")
    context = handle = None
    if stream is not None:
        handle, stream_device = read_stream(stream)
        if handle > PER_THREAD_STREAM:
            context = driver.stream_context(handle)
            stream_device = device_of_context(driver, context)
        if stream_device is not None:
            claims.setdefault(stream_device, "the stream")
    if len(claims) > 1:
        listed = " and ".join(
            f"{label(claimant) if isinstance(claimant, int) else claimant} is on device {index}"
            for index, claimant in claims.items()
        )
        raise BadValueError(
            f"{name}: {listed}",
            "use one device, or pass an address for memory that is reached by peer access",
        )
    found = next(iter(claims)) if claims else driver.current_device()
    index = device_of_addresses(driver, (x.address for x in arrays.values())) if found is None else found
    if index >= len(devices(driver)):
        raise BadValueError(f"there is no device {index}: this process sees {len(devices(driver))}")
    chosen = devices(driver)[index]
    return Placement(chosen, context_for(chosen) if context is None else context, handle)


def device_index(driver: Driver, device: Any) -> int:
    """A device's index, from an int, "cuda:0", or a device of torch, CuPy or cuda.core."""
    if isinstance(device, str):
        kind, colon, index = device.strip().partition(":")
        if kind != "cuda" or (colon and not index.isdecimal()):
            raise BadValueError(f"device must be a CUDA device, not {device!r}", 'pass one such as "cuda:0"')
        return int(index) if colon else driver.current_device() or 0
    if getattr(device, "type", None) == "cuda":
        return int(device.index if device.index is not None else driver.current_device() or 0)
    return whole_number("device", getattr(device, "device_id", getattr(device, "id", device)), least=0)


def device_of_addresses(driver: Driver, addresses: Iterable[int]) -> int:
    """The device for a thread that has no current one: that of the first address which is on any."""
    for address in addresses:
        if address and (owner := driver.locate(address)[1]) is not None:
            return owner
    return 0
