"""Arrays that come through DLPack. The capsule is only borrowed, so its own destructor frees it."""

import ctypes
import functools
import math
import struct
from dataclasses import dataclass
from typing import Any

from cudasnap._runtime.arrays import NOT_ON_GPU, Array, is_contiguous

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_READ_ONLY, _COPIED = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMED = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}

_VERSIONED = struct.Struct("<I20xQ")  # DLManagedTensorVersioned, up to its DLTensor
_TENSOR = struct.Struct("<Q8xiBBHQQQ")
# Views, whose lengths are only upper bounds: nothing is read until they are sliced or unpacked.
_bytes_at = (ctypes.c_char * _TENSOR.size).from_address
_int64s_at = (ctypes.c_int64 * (1 << 20)).from_address

# Our own prototypes: setting argtypes on ctypes.pythonapi would change them for every other user.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(slots=True)
class Unexported(Array):
    """A DLPack array of which only the device is known, until the stream has been chosen."""

    takes_stream: bool = True


def locate(value: Any) -> Unexported:
    kind, index = value.__dlpack_device__()
    if kind == _CUDA:
        return Unexported(0, int(index))
    if kind not in (_PINNED, _MANAGED):
        raise ValueError(NOT_ON_GPU.format("host" if kind == _CPU else f"DLPack device type {int(kind)}"))
    # numpy refuses any stream, even for managed memory.
    return Unexported(0, takes_stream=kind == _MANAGED and not hasattr(value, "__array_interface__"))


def export(value: Any, stream: int | None) -> Array:
    """Ask the producer for its array, ready for use on `stream`."""
    wanted = 1 if stream == 0 else stream  # DLPack spells the default stream 1
    try:
        try:
            capsule = value.__dlpack__(stream=wanted, max_version=(1, 1), copy=False)
        except TypeError:  # how the protocol says that a producer predates version 1
            capsule = value.__dlpack__(stream=wanted)
    except BufferError as error:
        raise ValueError(f"the array cannot be exported through DLPack: {error}") from error
    name = _capsule_name(capsule)
    at = _capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        major, flags = _VERSIONED.unpack_from(_bytes_at(at))
        if major != 1:
            raise ValueError(f"the array uses DLPack {major}, and only version 1 is supported")
        # What a kernel writes to a copy is lost.
        writable = not flags & (_READ_ONLY | _COPIED)
        at += _VERSIONED.size
    elif name == b"dltensor":
        writable = not _says_read_only(value)
    else:
        raise ValueError(f"__dlpack__ returned a capsule named {name!r}, not an unused tensor")
    data, ndim, code, bits, lanes, shape_at, strides_at, offset = _TENSOR.unpack_from(_bytes_at(at))
    shape = _int64s_at(shape_at)[:ndim]
    contiguous = is_contiguous(shape, _int64s_at(strides_at)[:ndim] if strides_at else None, 1)
    nbytes = math.prod(shape) * bits * lanes // 8
    return Array(
        data + offset, None, _dtype(code, bits), bits // 8, nbytes, contiguous, writable, None, capsule
    )


@functools.cache
def _dtype(code: int, bits: int) -> str:
    return _NAMED.get(code) or f"{_KINDS.get(code, f'DLPack type {code} of width ')}{bits}"


def _says_read_only(value: Any) -> bool:
    """The first DLPack has no such flag, so an immutable array can only say it elsewhere."""
    try:
        return bool(value.__cuda_array_interface__["data"][1])
    except (AttributeError, TypeError, RuntimeError):
        return False
