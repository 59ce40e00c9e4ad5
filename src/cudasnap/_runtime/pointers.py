"""Reading whatever is passed for a pointer."""

import ctypes
import functools
import math
import numbers
from typing import Any

from cudasnap._runtime import dlpack
from cudasnap._runtime.arrays import NOT_ON_GPU, Array, is_contiguous
from cudasnap._runtime.device import locate_address
from cudasnap._runtime.frameworks import is_instance, owner_of
from cudasnap._runtime.values import shown

_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex", "V": "void"}


def read_pointer(value: Any) -> Array:
    if (address := raw_address(value)) is not None:
        if not 0 <= address < 1 << 64:
            raise ValueError(f"{shown(address)} is not an address")
        return Array(address)
    if framework := owner_of(value):
        return framework.read(value)
    return read_foreign(value)


def read_foreign(value: Any) -> Array:
    """What is neither an address nor a framework's array."""
    if _is_buffer(value.__class__):
        # Through DLPack it would claim to hold int8.
        return _located(Array(int(value.handle), nbytes=value.size))
    if hasattr(value, "__dlpack__"):
        return dlpack.locate(value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return _located(_read_interface(interface))
    raise TypeError(f"expected a GPU array, an address or None, got {shown(value)}")


def raw_address(value: Any) -> int | None:
    if type(value) is int:
        return value
    if value is None or isinstance(value, ctypes.c_void_p):
        return getattr(value, "value", None) or 0
    if is_instance(value, "cuda.bindings.driver", "CUdeviceptr") or (
        isinstance(value, numbers.Integral) and not isinstance(value, bool)
    ):
        return int(value)
    return None


@functools.lru_cache(maxsize=64)
def _is_buffer(kind: type) -> bool:
    return any(base.__name__ == "Buffer" and base.__module__.startswith("cuda.core") for base in kind.__mro__)


def _located(array: Array) -> Array:
    if array.nbytes and array.address:
        reachable, array.device = locate_address(array.address)
        if not reachable:
            raise ValueError(NOT_ON_GPU.format("host or freed"))
    return array


def _read_interface(interface: Any) -> Array:
    try:
        shape, typestr, (address, read_only) = interface["shape"], interface["typestr"], interface["data"]
        dtype, itemsize = _element(typestr)
    except (KeyError, IndexError, TypeError, ValueError):
        raise ValueError(f"its __cuda_array_interface__ is malformed: {interface!r}") from None
    if interface.get("mask") is not None:
        raise ValueError("the array has a mask, which a kernel would not see\nhint: pass data and mask apart")
    if typestr[0] == ">" and itemsize > 1:
        raise ValueError(f"the array is big-endian ({typestr})\nhint: swap its bytes first")
    contiguous = is_contiguous(shape, interface.get("strides"), itemsize)
    nbytes = math.prod(shape) * itemsize
    stream = interface.get("stream")
    return Array(address or 0, None, dtype, itemsize, nbytes, contiguous, not read_only, stream)


@functools.lru_cache(maxsize=64)
def _element(typestr: str) -> tuple[str, int]:
    kind, size = typestr[1], int(typestr[2:].partition("[")[0])
    return "bool" if kind == "b" else f"{_KINDS[kind]}{8 * size}" if kind in _KINDS else typestr, size
