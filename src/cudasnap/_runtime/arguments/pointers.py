"""Reading whatever is passed for a pointer: an address, a framework's array, or an array with a protocol."""

import ctypes
import functools
import numbers
from collections.abc import Callable
from typing import Any

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.arguments import dlpack
from cudasnap._runtime.arguments.arrays import Array, OnEachDevice, Strided, not_on_gpu
from cudasnap._runtime.arguments.frameworks import owner_of
from cudasnap._runtime.arguments.handles import read_handle
from cudasnap._runtime.arguments.interface import read_interface, with_device
from cudasnap._runtime.arguments.objects import describe_value, has_class, is_instance
from cudasnap._runtime.arguments.signals import raise_if_interruption
from cudasnap._runtime.driver import LEGACY_STREAM, Driver
from cudasnap.errors import ExplainedError


def read_pointer(value: Any, driver: Driver) -> Array:
    if isinstance(value, Strided):
        value = value.array
    if (address := raw_address(value)) is not None:
        if not 0 <= address < 1 << 64:
            raise BadValueError(f"{describe_value(address)} is not an address")
        return Array(address)
    if framework := owner_of(value):
        array = framework.read(value)
        if framework.vendor() != driver.vendor:
            raise BadValueError(
                f"this {framework.module} uses {framework.vendor()} GPUs, and the program {driver.vendor}'s",
                "compile it with no arch=, or with the target of the array's GPU",
            )
        return array
    return read_through_protocol(value, driver)


def raw_address(value: Any) -> int | None:
    """The address that a value is, or None if it is something else."""
    if type(value) is int:
        return value
    if value is None or isinstance(value, ctypes.c_void_p):
        return getattr(value, "value", None) or 0
    if is_instance(value, "cuda.bindings.driver", "CUdeviceptr") or (
        isinstance(value, numbers.Integral) and not isinstance(value, bool)
    ):
        return int(value)
    return None


def read_through_protocol(value: Any, driver: Driver) -> Array:
    """Read what is neither an address nor a framework's array.

    DLPack comes first, since it lets the producer order its own work. It is not the last word, though:
    numba's managed arrays and numpy's views of pinned memory both tell DLPack that they are host memory.
    """
    if has_class(value, "cuda.core", "Buffer"):
        # Through DLPack it would claim to hold int8.
        return with_device(Array(int(value.handle), nbytes=value.size), driver, otherwise_in="host or freed")
    if not hasattr(value, "__dlpack__"):
        if array := read_interface(value, driver):
            return array
        return _read_other(value)
    try:
        kind, index = value.__dlpack_device__()
    except Exception as error:
        raise_if_interruption(error, lambda: value.__dlpack_device__())
        if array := read_interface(value, driver):
            return array
        raise
    if kind == driver.dlpack_device_type:
        return _awaiting_export(index)
    # numpy's own arrays go by their interface: its DLPack has no structs and no bfloat16.
    if kind in driver.dlpack_shared_types and not hasattr(value, "__array_interface__"):
        return _awaiting_export(None)
    if array := read_interface(value, driver):
        return array
    raise not_on_gpu("host" if kind == dlpack.CPU else f"DLPack device type {int(kind)}", driver.vendor)


def _read_other(value: Any) -> Array:
    if isinstance(value, OnEachDevice):
        return _awaiting_export(None)
    if has_class(value, "cupy", "MemoryPointer"):
        return Array(value.ptr, value.device_id if value.ptr else None)
    if (handle := read_handle(value)) is not None:
        return Array(handle, is_handle=True)
    raise BadTypeError(f"expected a GPU array, an address or None, got {describe_value(value)}")


def dlpack_device_reader(driver: Driver) -> Callable[[Any], Array]:
    """A quicker `read_through_protocol`, for a class that has DLPack and is not cuda.core's buffer."""
    on_gpus = {(driver.dlpack_device_type, at): _awaiting_export(at) for at in range(driver.device_count())}

    def read(value: Any) -> Array:
        try:
            array = on_gpus.get(value.__dlpack_device__())
        except Exception as error:
            raise_if_interruption(error, lambda: on_gpus.get(value.__dlpack_device__()))
            array = None
        return array or read_through_protocol(value, driver)

    return read


def export_for_stream(value: Any, stream: int, driver: Driver) -> Array:
    """The array of a DLPack producer, for use on `stream`."""
    handle = stream if stream > LEGACY_STREAM else driver.default_stream
    try:
        return dlpack.export(value, handle)
    except ExplainedError:
        raise
    except Exception as error:
        raise_if_interruption(error, lambda: dlpack.export(value, handle))
    try:
        # TensorFlow and producers of pinned memory take no stream. None stands for the legacy stream.
        array = dlpack.export(value, None)
    except ExplainedError:
        raise
    except Exception as error:
        raise_if_interruption(error, lambda: dlpack.export(value, None))
        # DLPack has no structured dtypes, so Warp's arrays of structs have only their interface.
        if described := read_interface(value, driver):
            return described
        raise
    array.producer_stream = LEGACY_STREAM
    return array


@functools.cache
def _awaiting_export(device: int | None) -> Array:
    return Array(0, None if device is None else int(device), awaits_export=True)
