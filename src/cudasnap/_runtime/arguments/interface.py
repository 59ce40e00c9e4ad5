"""Arrays that describe themselves with `__cuda_array_interface__` or `__array_interface__`."""

import math
from typing import Any

from cudasnap._argument_errors import BadValueError
from cudasnap._runtime.arguments.arrays import Array, is_contiguous, not_on_gpu
from cudasnap._runtime.arguments.fields import VOID, fields_of_descr, read_numpy_dtype, read_typestr
from cudasnap._runtime.arguments.objects import is_instance
from cudasnap._runtime.driver import Driver

# A type string does not tell bfloat16 from a struct, or one 8-bit float from another.
_VAGUE_DTYPES = {VOID, "float8"}


def read_interface(value: Any, driver: Driver) -> Array | None:
    """The array that either interface describes, or None if the value has neither."""
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return with_device(_describe(value, interface), driver, otherwise_in="host or freed")
    if is_instance(value, "numpy", "generic"):
        return None  # a scalar, whose interface describes a temporary copy
    if (interface := getattr(value, "__array_interface__", None)) is not None:
        # It may be a view of pinned or managed memory, which only the driver knows.
        return with_device(_describe(value, interface), driver, otherwise_in="host")
    return None


def with_device(array: Array, driver: Driver, otherwise_in: str) -> Array:
    """The array with its device, if a kernel can reach it. `otherwise_in` names its memory if not."""
    if array.nbytes and array.address:
        array.address, array.device = driver.locate(array.address)
        if not array.address:
            raise not_on_gpu(otherwise_in, driver.vendor)
    return array


def _describe(value: Any, interface: Any) -> Array:
    try:
        shape, typestr, (address, read_only) = interface["shape"], interface["typestr"], interface["data"]
        dtype, itemsize = read_typestr(typestr)
    except (KeyError, IndexError, TypeError, ValueError):
        raise BadValueError(f"its array interface is malformed: {interface!r}") from None
    if interface.get("mask") is not None:
        raise BadValueError("the array has a mask, which a kernel would not see", "pass data and mask apart")
    if typestr[0] == ">" and itemsize > 1:
        raise BadValueError(f"the array is big-endian ({typestr})", "swap its bytes first")
    contiguous = is_contiguous(shape, interface.get("strides"), itemsize)
    nbytes = math.prod(shape) * itemsize
    array = Array(
        address or 0, None, dtype, itemsize, nbytes, contiguous, not read_only, interface.get("stream")
    )
    if dtype in _VAGUE_DTYPES:
        if is_instance(getattr(value, "dtype", None), "numpy", "dtype"):
            array.dtype, array.fields = read_numpy_dtype(value.dtype)
        elif isinstance(descr := interface.get("descr"), list):  # Warp's is a dict, which is not the standard
            array.fields = fields_of_descr(descr)
    return array
