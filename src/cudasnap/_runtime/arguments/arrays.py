"""What a pointer argument is, and whether it fits its parameter."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.arguments.fields import VOID, Fields, describe_fields, fields_fit, numbers_fit
from cudasnap._runtime.contexts import Device
from cudasnap._signature.parameters import Parameter

# numpy has no type string for these, so an array interface calls them void.
_DTYPES_WITHOUT_TYPESTR = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


@dataclass(slots=True, eq=False, repr=False)
class Array:
    """Memory that is passed for a pointer. The library that made it is called its producer."""

    address: int
    device: int | None = None  # None: memory that every device can reach, or a raw address
    dtype: str | None = None  # None: untyped memory
    itemsize: int = 1
    nbytes: int = 0
    contiguous: bool = True
    writable: bool = True
    producer_stream: int | None = None  # the stream on which its contents are still being written
    keep: object = None  # must stay alive until the launch is queued
    fields: Fields | None = None  # of a structured dtype
    # Through DLPack, only the device is known until the stream has been chosen and the array exported.
    # The same goes for a variable, whose address depends on the device.
    awaits_export: bool = False
    is_handle: bool = False  # such as a graph's, which is a pointer to a type that no kernel can see into


class OnEachDevice(ABC):
    """Memory of which each device has its own, so that the launch's device decides the address."""

    @abstractmethod
    def array_on(self, device: Device) -> Array:
        """The memory on a device, whose context is current."""


class Strided:
    """An array that may have any strides. `strided` makes one."""

    __slots__ = ("array",)

    def __init__(self, array: object) -> None:
        self.array = array

    def __repr__(self) -> str:
        return f"strided({self.array!r})"


def strided(array: object) -> Strided:
    """Let a kernel have an array that is not contiguous. The kernel gets the address of its first element.

    Its type, device and stream are still checked and used. Pass the strides as arguments of their own.

    Args:
        array: Any array that a kernel takes for a pointer.
    """
    return array if isinstance(array, Strided) else Strided(array)


def not_on_gpu(where: str, vendor: str) -> BadValueError:
    return BadValueError(
        f"the array is in {where} memory, not on an {vendor} GPU", "copy it to the device first"
    )


def is_contiguous(shape: Sequence[int], strides: Sequence[int] | None, step: int) -> bool:
    """Whether an array is row-major without gaps. `step` is one element, in the unit of the strides."""
    if strides is None or not math.prod(shape):
        return True
    if len(shape) != len(strides):
        raise BadValueError(f"its shape {shape} and strides {strides} differ in length")
    axis = len(shape)
    while axis:
        axis -= 1
        # The stride of a dimension of one element means nothing.
        if shape[axis] != 1 and strides[axis] != step:
            return False
        step *= shape[axis]
    return True


def check_array(parameter: Parameter, array: Array) -> None:
    """Raise unless the kernel can use the array as this parameter."""
    if array.is_handle and parameter.size:
        raise BadTypeError("expected a GPU array, got a handle", "pass the array or its address")
    dtype = array.dtype
    if (
        dtype is not None
        and dtype != parameter.dtype
        and parameter.size
        and not _fits(parameter, dtype, array)
    ):
        raise _wrong_type(parameter, array)
    if parameter.is_opaque and dtype not in (None, "uint8"):
        raise BadTypeError(
            f"the binary does not say what that type holds, so an array of {dtype} cannot be checked",
            "view the array as uint8 if its bits are meant, or pass its address",
        )
    if not array.contiguous:
        raise BadValueError(
            "the array is not contiguous in row-major order",
            "make a contiguous copy, or pass cudasnap.strided(array) if the kernel handles the strides",
        )
    if not (array.writable or parameter.const):
        raise BadValueError("the array is read-only", "declare the pointer const, or pass a writable copy")
    if array.nbytes and not array.address:
        raise BadValueError("the array has no memory of its own", "pass the plain array that holds its data")
    if array.nbytes and array.address % (parameter.alignment or 1):
        raise BadValueError(
            f"the array's address is not a multiple of {parameter.alignment}",
            "start the slice at an aligned element, or copy it",
        )


def _fits(parameter: Parameter, dtype: str, array: Array) -> bool:
    """Whether an array whose dtype is not the parameter's own still holds what the kernel will read."""
    is_struct = parameter.dtype is None
    if dtype == VOID:
        if parameter.dtype in _DTYPES_WITHOUT_TYPESTR and array.fields is None:
            return array.itemsize in (parameter.size, parameter.size // parameter.lanes)
        has_fields = is_struct or parameter.lanes > 1
        return has_fields and array.itemsize == parameter.size and fields_fit(parameter, array.fields)
    if is_struct:
        # torch has no structured dtypes, so structs come as a buffer of bytes, or as rows of numbers.
        return dtype == "uint8" or (array.nbytes % parameter.size == 0 and numbers_fit(parameter, dtype))
    if dtype.startswith("complex") and parameter.lanes % 2:
        return False
    return numbers_fit(parameter, dtype)


def _wrong_type(parameter: Parameter, array: Array) -> BadTypeError:
    given = array.dtype
    if given == VOID:
        given = f"records of {array.itemsize} bytes" + (
            f" with {describe_fields(array.fields)}" if array.fields else ""
        )
    if parameter.dtype:
        expected, hint = parameter.dtype, "convert the array, or view it as that type if its bits are meant"
    else:
        expected = f"whole structs of {parameter.size} bytes with {describe_fields(parameter.fields)}"
        hint = "pass an array with those fields, or view it as uint8 if its bits are meant"
    return BadTypeError(f"expected an array of {expected}, got {given} ({array.nbytes} bytes)", hint)
