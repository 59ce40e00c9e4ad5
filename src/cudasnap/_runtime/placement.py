"""Choosing the device and the context of a launch, from its arrays and options."""

from dataclasses import dataclass
from typing import Any

from cudasnap._runtime.arguments.arrays import Array
from cudasnap._runtime.contexts import Device, context_for, device_of_context, devices, ready_driver
from cudasnap._runtime.driver import PER_THREAD_STREAM
from cudasnap._runtime.shape import whole_number
from cudasnap._runtime.streams import read_stream
from cudasnap._signature.parameters import Signature
from cudasnap.errors import BadValueError


@dataclass(slots=True)
class Placement:
    device: Device
    context: int
    stream: int | None  # None if no stream was given


def place(signature: Signature, arrays: dict[int, Array], stream: object, device: object) -> Placement:
    """Where to launch. `arrays` is by parameter index, and `stream` and `device` are the caller's options."""
    claims: dict[int, int | str] = {}  # for each device, the first argument or option that asks for it
    for index, array in arrays.items():
        if array.device is not None:
            claims.setdefault(array.device, index)
    if device is not None:
        claims.setdefault(_device_index(device), "device=")
    context = handle = None
    if stream is not None:
        handle, stream_device = read_stream(stream)
        if handle > PER_THREAD_STREAM:
            context = ready_driver().stream_context(handle)
            stream_device = device_of_context(context)
        if stream_device is not None:
            claims.setdefault(stream_device, "the stream")
    if len(claims) > 1:
        listed = " and ".join(
            f"{signature.label(claimant) if isinstance(claimant, int) else claimant} is on device {index}"
            for index, claimant in claims.items()
        )
        raise BadValueError(
            f"{signature.name}: {listed}",
            "use one device, or pass an address for memory that is reached by peer access",
        )
    index = next(iter(claims)) if claims else _default_device(arrays)
    if index >= len(devices()):
        raise BadValueError(f"there is no device {index}: this process sees {len(devices())}")
    chosen = devices()[index]
    return Placement(chosen, context_for(chosen) if context is None else context, handle)


def _device_index(device: Any) -> int:
    """A device's index, from an int, "cuda:0", or a device of torch, CuPy or cuda.core."""
    if isinstance(device, str):
        kind, colon, index = device.strip().partition(":")
        if kind != "cuda" or (colon and not index.isdecimal()):
            raise BadValueError(f"device must be a CUDA device, not {device!r}", 'pass one such as "cuda:0"')
        return int(index) if colon else ready_driver().current_device() or 0
    if getattr(device, "type", None) == "cuda":
        return int(device.index if device.index is not None else ready_driver().current_device() or 0)
    return whole_number("device", getattr(device, "device_id", getattr(device, "id", device)), least=0)


def _default_device(arrays: dict[int, Array]) -> int:
    """The current device. A new thread has none, so there the addresses decide."""
    driver = ready_driver()
    current = driver.current_device()
    if current is not None:
        return current
    owners = (driver.locate(array.address)[1] for array in arrays.values() if array.address)
    return next((owner for owner in owners if owner is not None), 0)
