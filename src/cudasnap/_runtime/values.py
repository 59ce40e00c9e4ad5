"""Arguments passed by value: the bytes that the kernel receives, or an error."""

import ctypes
import enum
import math
import numbers
import reprlib
import struct
from fractions import Fraction
from typing import Any

from cudasnap._signature.parameters import Parameter

# struct's codes, which refuse what is out of range.
CODES = {
    "int8": "b", "int16": "h", "int32": "i", "int64": "q", "uint8": "B", "uint16": "H", "uint32": "I",
    "uint64": "Q", "float16": "e", "float32": "f", "float64": "d", "bool": "?",
}  # fmt: skip
# The bits of the exponent and of the fraction, for the formats that struct lacks.
_FORMATS = {"bfloat16": (8, 7), "float128": (15, 112)}


def shown(value: object) -> str:
    return reprlib.repr(value) if isinstance(value, int | float | str | None) else f"a {type(value).__name__}"


def pack_value(parameter: Parameter, value: object) -> bytes:
    dtype = parameter.dtype
    if dtype is None or dtype.startswith("float8"):
        return _pack_struct(parameter, value)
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
            raise TypeError(f"expected a real number, got {shown(given)}")
        try:
            if dtype in _FORMATS:
                return _float_bits(float(value), *_FORMATS[dtype]).to_bytes(size, "little")
            return struct.pack("<" + CODES[dtype], float(value))
        except OverflowError:
            raise ValueError(f"{shown(value)} is too large for {dtype}") from None
    if size == 1 and dtype != "bool" and isinstance(value, bytes) and len(value) == 1:
        return value
    if not isinstance(value, int):
        raise TypeError(f"expected {'a bool' if dtype == 'bool' else 'an integer'}, got {shown(given)}")
    signed = dtype.startswith("int")
    end = 2 if dtype == "bool" else 1 << (8 * size - signed)
    start = -end if signed else 0
    if not start <= value < end:
        raise ValueError(f"{shown(value)} is outside the range {start} to {end - 1}")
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
    significand = round(Fraction(abs(value)) * Fraction(2) ** (fraction_bits - exponent))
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
        raise TypeError(f"expected {parameter.lanes} numbers in a tuple or a numpy array, got {shown(given)}")
    if len(value) != parameter.lanes:
        raise ValueError(f"expected {parameter.lanes} numbers, got {len(value)}")
    return list(value)


def _pack_struct(parameter: Parameter, value: Any) -> bytes:
    # numpy's own export refuses some dtypes, such as 8-bit floats.
    if hasattr(value, "__array_interface__") and hasattr(value, "dtype"):
        if value.dtype.hasobject or not value.dtype.isnative:
            raise TypeError(f"expected plain data in this machine's byte order, got dtype {value.dtype}")
        data: bytes = value.tobytes()
    else:
        try:
            data = memoryview(value).tobytes()
        except TypeError:
            raise TypeError(
                f"expected a numpy or ctypes value of {parameter.size} bytes, got {shown(value)}"
            ) from None
    if len(data) != parameter.size:
        raise ValueError(
            f"expected {parameter.size} bytes, got {len(data)}\n"
            "hint: a numpy dtype needs align=True to have a C struct's padding"
        )
    return data
