"""Structs, and numbers that Python has no type for, passed by value."""

import ctypes
from dataclasses import dataclass
from typing import Any

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.arguments.fields import (
    VOID,
    Fields,
    describe_fields,
    dtype_of_code,
    fields_fit,
    fields_of_ctype,
    numbers_fit,
    read_numpy_dtype,
)
from cudasnap._runtime.arguments.handles import read_tensor_map
from cudasnap._runtime.arguments.objects import describe_value
from cudasnap._signature.parameters import Parameter

# What a struct is made of that stands for CUtensorMap, as kernels declare one to do without cuda.h.
_OPAQUE_FIELDS = {"uint64", "uint8", "int8", "char"}


@dataclass(slots=True, eq=False, repr=False)
class Data:
    """A value's bytes, and what it says that they hold."""

    content: bytes
    dtype: str  # VOID for a structured value, and for plain bytes
    fields: Fields | None = None


def pack_struct(parameter: Parameter, value: object) -> bytes:
    """The bytes of `value`, if it is plain bytes or has the parameter's fields."""
    data = read_data(parameter, value)
    if len(data.content) != parameter.size:
        raise BadValueError(
            f"expected {parameter.size} bytes, got {len(data.content)}",
            "a numpy dtype needs align=True to have a C struct's padding",
        )
    fits = fields_fit(parameter, data.fields) if data.dtype == VOID else numbers_fit(parameter, data.dtype)
    if not fits:
        given = describe_fields(data.fields) if data.fields else data.dtype
        raise BadTypeError(
            f"expected a value with {describe_fields(parameter.fields)}, got {given}",
            "pass a value with those fields, or bytes if its bits are meant",
        )
    return data.content


def read_data(parameter: Parameter, value: Any) -> Data:
    if isinstance(value, ctypes.Structure | ctypes.Union):
        return Data(bytes(value), VOID, fields_of_ctype(type(value)))
    # numpy's buffers refuse some dtypes, such as 8-bit floats.
    if hasattr(value, "__array_interface__") and hasattr(value, "dtype"):
        return _read_numpy(value)
    try:
        view = memoryview(value)
    except TypeError:
        if (tensor_map := read_tensor_map(value)) is not None:
            if parameter.size != len(tensor_map) or not set(parameter.fields or ()) <= _OPAQUE_FIELDS:
                raise BadTypeError("got a tensor map, and the parameter is not a CUtensorMap") from None
            return Data(tensor_map, VOID)
        raise BadTypeError(
            f"expected a numpy or ctypes value of {parameter.size} bytes, got {describe_value(value)}"
        ) from None
    code = view.format.lstrip("@=<")
    if code in ("B", "c") and view.ndim:
        return Data(view.tobytes(), VOID)
    if isinstance(value, ctypes.Array) and len(code) > 1:
        return Data(view.tobytes(), VOID, fields_of_ctype(type(value)))
    return Data(view.tobytes(), dtype_of_code(code, view.itemsize) if len(code) == 1 else code)


def _read_numpy(value: Any) -> Data:
    if value.dtype.hasobject or not value.dtype.isnative:
        raise BadTypeError(f"expected plain data in this machine's byte order, got dtype {value.dtype}")
    dtype, fields = read_numpy_dtype(value.dtype)
    # An array of uint8 is plain bytes, but a single uint8 is a number.
    if dtype == "uint8" and value.ndim:
        dtype = VOID
    return Data(value.tobytes(), dtype, fields and fields * value.size)
