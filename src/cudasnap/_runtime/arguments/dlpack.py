"""Arrays that come through DLPack. The capsule is only borrowed, so its own destructor frees it."""

import ctypes
import functools
import math
import struct
import sys
from typing import Any

from cudasnap._argument_errors import BadValueError
from cudasnap._runtime.arguments.arrays import Array, is_contiguous
from cudasnap._runtime.arguments.signals import raise_if_interruption

CPU = 1  # DLDeviceType. Each Driver has those of its own GPUs.

_READ_ONLY, _COPIED = 1, 2  # flags
# DLDataTypeCode. The first table's names take the number of bits.
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DTYPES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2", 14: "float8_e8m0fnu", 17: "float4_e2m1fn_x2"}

_VERSIONED = struct.Struct("<I20xQ")  # DLManagedTensorVersioned, up to its DLTensor
_TENSOR = struct.Struct("<Q8xiBBHQQQ")  # DLTensor
VERSIONED_TENSOR = struct.Struct("<I20xQQ8xiIQQQ")  # both at once, with the dtype as one number
# The process's memory, indexed by address. Nothing is read until it is sliced or unpacked.
MEMORY: Any = (ctypes.c_char * sys.maxsize).from_address(0)
_int64s_at = (ctypes.c_int64 * (1 << 20)).from_address

# Our own prototypes: setting argtypes on ctypes.pythonapi would change them for every other user.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(value: Any, stream: int | None) -> Array:
    """Ask the producer for its array, ready for use on `stream`. The producer may raise anything."""
    try:
        capsule = value.__dlpack__(stream=stream, max_version=(1, 1), copy=False)
    except Exception as error:
        raise_if_interruption(error, lambda: value.__dlpack__(stream=stream, max_version=(1, 1), copy=False))
        # A producer from before DLPack 1 raises TypeError, and TensorFlow refuses `copy` with RuntimeError.
        # BufferError means that it could only give a copy, and what a kernel wrote to that would be lost.
        if isinstance(error, BufferError):
            raise
        capsule = value.__dlpack__(stream=stream)
    return read_capsule(value, capsule)


def export_versioned(value: Any, stream: int) -> None:
    """Raise what a producer raises when it is asked for DLPack 1, or ValueError if it gives another."""
    capsule_pointer(value.__dlpack__(stream=stream, max_version=(1, 1), copy=False), b"dltensor_versioned")


def read_capsule(value: object, capsule: object) -> Array:
    """The array in a capsule that `value` exported."""
    name = _capsule_name(capsule)
    tensor = capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        major, flags = _VERSIONED.unpack_from(MEMORY, tensor)
        if major != 1:
            raise BadValueError(f"the array uses DLPack {major}, and only version 1 is supported")
        writable = not flags & (_READ_ONLY | _COPIED)
        tensor += _VERSIONED.size
    elif name == b"dltensor":
        writable = not _is_read_only(value)
    else:
        raise BadValueError(f"__dlpack__ returned a capsule named {name!r}, not an unused tensor")
    data, ndim, code, bits, lanes, shape_at, strides_at, offset = _TENSOR.unpack_from(MEMORY, tensor)
    shape = _int64s_at(shape_at)[:ndim]
    contiguous = is_contiguous(shape, _int64s_at(strides_at)[:ndim] if strides_at else None, 1)
    nbytes = math.prod(shape) * bits * lanes // 8
    address = data + offset if data else 0
    return Array(address, None, _dtype(code, bits), bits // 8, nbytes, contiguous, writable, None, capsule)


@functools.cache
def _dtype(code: int, bits: int) -> str:
    return _DTYPES.get(code) or f"{_KINDS.get(code, f'DLPack type {code} of width ')}{bits}"


def _is_read_only(value: Any) -> bool:
    """The first DLPack has no such flag, so an immutable array can only say it elsewhere."""
    try:
        return bool(value.__cuda_array_interface__["data"][1])
    except Exception as error:
        raise_if_interruption(error, lambda: value.__cuda_array_interface__["data"][1])
        # JAX, whose arrays are all immutable, has an interface but withholds it for bfloat16 and float8.
        return hasattr(type(value), "__cuda_array_interface__")
