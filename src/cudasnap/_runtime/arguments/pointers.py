"""Reading whatever is passed for a pointer: an address, a framework's array, or an array with a protocol."""

import ctypes
import functools
import numbers
from typing import Any

from cudasnap._runtime.arguments import dlpack
from cudasnap._runtime.arguments.arrays import Array, not_on_gpu
from cudasnap._runtime.arguments.frameworks import owner_of
from cudasnap._runtime.arguments.interface import read_interface, with_device
from cudasnap._runtime.arguments.objects import describe_value, is_instance
from cudasnap._runtime.arguments.signals import raise_if_interruption
from cudasnap._runtime.driver import LEGACY_STREAM
from cudasnap.errors import BadTypeError, BadValueError, ExplainedError


def read_pointer(value: Any) -> Array:
    if (address := raw_address(value)) is not None:
        if not 0 <= address < 1 << 64:
            raise BadValueError(f"{describe_value(address)} is not an address")
        return Array(address)
    if framework := owner_of(value):
        return framework.read(value)
    return read_through_protocol(value)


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


def read_through_protocol(value: Any) -> Array:
    """Read what is neither an address nor a framework's array.

    DLPack comes first, since it lets the producer order its own work. It is not the last word, though:
    numba's managed arrays and numpy's views of pinned memory both tell DLPack that they are host memory.
    """
    if _is_cuda_core_buffer(value.__class__):
        # Through DLPack it would claim to hold int8.
        return with_device(Array(int(value.handle), nbytes=value.size), otherwise_in="host or freed")
    if not hasattr(value, "__dlpack__"):
        if array := read_interface(value):
            return array
        raise BadTypeError(f"expected a GPU array, an address or None, got {describe_value(value)}")
    try:
        kind, index = value.__dlpack_device__()
    except Exception as error:
        raise_if_interruption(error, lambda: value.__dlpack_device__())
        if array := read_interface(value):
            return array
        raise
    if kind == dlpack.CUDA:
        return _awaiting_export(index)
    # numpy's own arrays go by their interface: its DLPack has no structs and no bfloat16.
    if kind in (dlpack.PINNED, dlpack.MANAGED) and not hasattr(value, "__array_interface__"):
        return _awaiting_export(None)
    if array := read_interface(value):
        return array
    raise not_on_gpu("host" if kind == dlpack.CPU else f"DLPack device type {int(kind)}")


def export_for_stream(value: Any, stream: int) -> Array:
    """The array of a DLPack producer, for use on `stream`."""
    try:
        return dlpack.export(value, stream or LEGACY_STREAM)  # DLPack does not allow 0
    except ExplainedError:
        raise
    except Exception as error:
        raise_if_interruption(error, lambda: dlpack.export(value, stream or LEGACY_STREAM))
    try:
        # TensorFlow and producers of pinned memory take no stream. None stands for the legacy stream.
        array = dlpack.export(value, None)
    except ExplainedError:
        raise
    except Exception as error:
        raise_if_interruption(error, lambda: dlpack.export(value, None))
        # DLPack has no structured dtypes, so Warp's arrays of structs have only their interface.
        if described := read_interface(value):
            return described
        raise
    array.producer_stream = LEGACY_STREAM
    return array


@functools.cache
def _awaiting_export(device: int | None) -> Array:
    return Array(0, None if device is None else int(device), awaits_export=True)


@functools.lru_cache(maxsize=64)
def _is_cuda_core_buffer(kind: type) -> bool:
    return any(base.__name__ == "Buffer" and base.__module__.startswith("cuda.core") for base in kind.__mro__)
