"""Arguments passed by value: the bytes that the kernel receives, or an error."""

import ctypes
import enum
import math
import numbers
import struct
from typing import Any

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.arguments.handles import read_handle
from cudasnap._runtime.arguments.objects import describe_value
from cudasnap._runtime.arguments.structs import pack_struct
from cudasnap._signature.parameters import Parameter

# The struct module's code for each dtype. These codes refuse what is out of range.
STRUCT_CODES = {
    "int8": "b", "int16": "h", "int32": "i", "int64": "q", "uint8": "B", "uint16": "H", "uint32": "I",
    "uint64": "Q", "float16": "e", "float32": "f", "float64": "d", "bool": "?",
}  # fmt: skip
# The bits of the exponent and of the fraction, for the formats that struct lacks.
_FORMATS = {"bfloat16": (8, 7), "float128": (15, 112)}


def pack_value(parameter: Parameter, value: object) -> bytes:
    """The bytes of an argument that is not a pointer."""
    dtype = parameter.dtype
    if dtype is None or dtype.startswith("float8"):
        return pack_struct(parameter, value)
    if parameter.lanes == 1:
        return _pack_number(dtype, parameter.size, value)
    return b"".join(
        _pack_number(dtype, parameter.size // parameter.lanes, lane) for lane in _lanes(parameter, value)
    )


def _unwrap(value: Any) -> object:
    """The Python number in an enum, a ctypes scalar or a numpy scalar."""
    if type(value) in (int, float):
        return value
    if isinstance(value, enum.Enum | ctypes._SimpleCData):
        return value.value
    return value.item() if hasattr(value, "__array_interface__") and value.shape == () else value


def _pack_number(dtype: str, size: int, given: object) -> bytes:
    value = _unwrap(given)
    if "float" in dtype:
        if not isinstance(value, float | int | numbers.Real):
            raise BadTypeError(f"expected a real number, got {describe_value(given)}")
        try:
            if dtype in _FORMATS:
                return _float_bits(float(value), *_FORMATS[dtype]).to_bytes(size, "little")
            return struct.pack("<" + STRUCT_CODES[dtype], float(value))
        except OverflowError:
            raise BadValueError(f"{describe_value(value)} is too large for {dtype}") from None
    if size == 1 and dtype != "bool" and isinstance(value, bytes) and len(value) == 1:
        return value
    if dtype == "uint64" and not isinstance(value, int):
        value = read_handle(value)  # a texture or a surface is an unsigned long long
    if not isinstance(value, int):
        raise BadTypeError(
            f"expected {'a bool' if dtype == 'bool' else 'an integer'}, got {describe_value(given)}"
        )
    signed = dtype.startswith("int")
    end = 2 if dtype == "bool" else 1 << (8 * size - signed)
    start = -end if signed else 0
    if not start <= value < end:
        raise BadValueError(f"{describe_value(value)} is outside the range {start} to {end - 1}")
    return value.to_bytes(size, "little", signed=signed)


def _float_bits(value: float, exponent_bits: int, fraction_bits: int) -> int:
    """Round once, to nearest even. Going by way of float32 would round twice."""
    sign = (math.copysign(1, value) < 0) << (exponent_bits + fraction_bits)
    infinity = ((1 << exponent_bits) - 1) << fraction_bits
    if not math.isfinite(value):
        return sign | infinity | math.isnan(value) << (fraction_bits - 1)
    if not value:
        return sign
    least = 2 - (1 << (exponent_bits - 1))
    exponent = max(math.frexp(value)[1] - 1, least)
    # The significand's leading bit, and any carry from rounding, add to the exponent.
    significand = round(math.ldexp(abs(value), fraction_bits - exponent))  # scaling by two is exact
    bits = ((exponent - least) << fraction_bits) + significand
    if bits >= infinity:
        raise OverflowError
    return sign | bits


def _lanes(parameter: Parameter, given: Any) -> list[object]:
    """The numbers in a vector. They go by value, so that int32 data is never read as a float4's bits."""
    value: Any = _unwrap(given)
    if isinstance(value, ctypes.Structure):
        value = [getattr(value, field[0]) for field in value._fields_]
    elif hasattr(value, "__array_interface__") and value.ndim == 1:
        value = value.tolist()
    elif isinstance(value, numbers.Complex) and parameter.lanes == 2:
        number = complex(value)
        if "complex<" in parameter.type or not isinstance(value, numbers.Real):
            value = number.real, number.imag
    if not isinstance(value, tuple | list | ctypes.Array):
        raise BadTypeError(
            f"expected {parameter.lanes} numbers in a tuple or a numpy array, got {describe_value(given)}"
        )
    if len(value) != parameter.lanes:
        raise BadValueError(f"expected {parameter.lanes} numbers, got {len(value)}")
    return list(value)
