"""Structs, and numbers that Python has no type for, passed by value."""

import ctypes
from dataclasses import dataclass
from typing import Any

from cudasnap._runtime.arguments import records
from cudasnap._runtime.arguments.objects import shown
from cudasnap._signature.parameters import Parameter
from cudasnap.errors import BadTypeError, BadValueError


@dataclass(slots=True)
class _Data:
    """A value's bytes, and what it says that they hold."""

    content: bytes
    dtype: str  # records.VOID for a record, and for plain bytes
    fields: records.Fields | None = None


def pack_struct(parameter: Parameter, value: object) -> bytes:
    """The bytes of `value`, if it is plain bytes or has the parameter's fields."""
    data = _read(parameter, value)
    if len(data.content) != parameter.size:
        raise BadValueError(
            f"expected {parameter.size} bytes, got {len(data.content)}",
            "a numpy dtype needs align=True to have a C struct's padding",
        )
    if data.dtype == records.VOID:
        fits = records.record_fits(parameter, data.fields)
    else:
        fits = records.numbers_fit(parameter, data.dtype)
    if not fits:
        given = records.listed(data.fields) if data.fields else data.dtype
        raise BadTypeError(
            f"expected a value with {records.listed(parameter.fields)}, got {given}",
            "pass a value with those fields, or bytes if its bits are meant",
        )
    return data.content


def _read(parameter: Parameter, value: Any) -> _Data:
    if isinstance(value, ctypes.Structure | ctypes.Union):
        return _Data(bytes(value), records.VOID, records.fields_of_ctype(type(value)))
    # numpy's buffers refuse some dtypes, such as 8-bit floats.
    if hasattr(value, "__array_interface__") and hasattr(value, "dtype"):
        return _read_numpy(value)
    try:
        view = memoryview(value)
    except TypeError:
        raise BadTypeError(
            f"expected a numpy or ctypes value of {parameter.size} bytes, got {shown(value)}"
        ) from None
    code = view.format.lstrip("@=<")
    if code in ("B", "c") and view.ndim:
        return _Data(view.tobytes(), records.VOID)
    if isinstance(value, ctypes.Array) and len(code) > 1:
        return _Data(view.tobytes(), records.VOID, records.fields_of_ctype(type(value)))
    return _Data(view.tobytes(), records.dtype_of_code(code, view.itemsize) if len(code) == 1 else code)


def _read_numpy(value: Any) -> _Data:
    if value.dtype.hasobject or not value.dtype.isnative:
        raise BadTypeError(f"expected plain data in this machine's byte order, got dtype {value.dtype}")
    dtype, fields = records.read_numpy_dtype(value.dtype)
    # An array of uint8 is plain bytes, but a single uint8 is a number.
    if dtype == "uint8" and value.ndim:
        dtype = records.VOID
    return _Data(value.tobytes(), dtype, fields and fields * value.size)
