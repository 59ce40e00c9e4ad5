"""What a pointer argument is, and whether it fits its parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cudasnap._signature.parameters import Parameter

NOT_ON_GPU = "the array is in {} memory, not on an NVIDIA GPU\nhint: copy it to the device first"


@dataclass(slots=True)
class Array:
    address: int
    device: int | None = None  # None: memory that every device can reach, or a raw address
    dtype: str | None = None  # None: untyped memory
    itemsize: int = 1
    nbytes: int = 0
    contiguous: bool = True
    writable: bool = True
    producer_stream: int | None = None  # on which its contents are still being written
    keep: object = None  # alive until the launch is queued


def is_contiguous(shape: Sequence[int], strides: Sequence[int] | None, step: int) -> bool:
    """Row-major without gaps. The stride of a dimension of one element means nothing."""
    if strides is None or not math.prod(shape):
        return True
    if len(shape) != len(strides):
        raise ValueError(f"its shape {shape} and strides {strides} differ in length")
    axis = len(shape)
    while axis:
        axis -= 1
        if shape[axis] != 1 and strides[axis] != step:
            return False
        step *= shape[axis]
    return True


def check_array(parameter: Parameter, array: Array) -> None:
    if array.dtype is not None and parameter.size and not _fits(parameter, array.dtype, array):
        expected = parameter.dtype or f"whole structs of {parameter.size} bytes"
        raise TypeError(
            f"expected an array of {expected}, got {array.dtype} ({array.nbytes} bytes)\n"
            "hint: convert the array, or view it as that type if its bits are meant"
        )
    if not array.contiguous:
        raise ValueError(
            "the array is not contiguous in row-major order\n"
            "hint: make a contiguous copy, or pass its address if the kernel handles the strides"
        )
    if not (array.writable or parameter.const):
        raise ValueError("the array is read-only\nhint: declare the pointer const, or pass a writable copy")
    if array.nbytes and not array.address:
        raise ValueError("the array has no memory of its own\nhint: pass the plain array that holds its data")
    if array.nbytes and array.address % (parameter.alignment or 1):
        raise ValueError(
            f"the array's address is not a multiple of {parameter.alignment}\n"
            "hint: start the slice at an aligned element, or copy it"
        )


def _fits(parameter: Parameter, dtype: str, array: Array) -> bool:
    if dtype == parameter.dtype:
        return True
    if dtype.startswith("void"):  # a structured dtype
        return array.itemsize == parameter.size and (parameter.dtype is None or parameter.lanes > 1)
    if parameter.dtype is None:
        # torch has no structured dtypes, so structs come as rows of numbers, or in a buffer of bytes.
        return dtype == "uint8" or array.nbytes % parameter.size == 0
    if dtype.startswith("complex"):
        return parameter.lanes % 2 == 0 and parameter.dtype == f"float{4 * array.itemsize}"
    if parameter.type.removeprefix("const ") == "char*":  # its sign depends on the platform
        return dtype in ("int8", "uint8", "bool")
    return dtype == "bool" and parameter.dtype in ("int8", "uint8")
