"""The dtype that goes with a C++ type. A dtype is a name that numpy or torch would use, such as "float32"."""

import ctypes
import os
import re
import sys

# NVRTC follows the host's ABI, so the sizes are the host's, and two character types differ in sign.
_ARM = sys.platform == "linux" and os.uname().machine == "aarch64"
_LONG_BITS = 8 * ctypes.sizeof(ctypes.c_long)
BUILTIN_DTYPES = {
    "bool": "bool",
    "char": "uint8" if _ARM else "int8",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned int": "uint32",
    "long": f"int{_LONG_BITS}",
    "unsigned long": f"uint{_LONG_BITS}",
    "long long": "int64",
    "unsigned long long": "uint64",
    "__int128": "int128",
    "unsigned __int128": "uint128",
    "char8_t": "uint8",
    "char16_t": "uint16",
    "char32_t": "uint32",
    "wchar_t": "uint16" if sys.platform == "win32" else "uint32" if _ARM else "int32",
    "_Float16": "float16",
    "float": "float32",
    "double": "float64",
    "long double": "float64",  # device code has no long double
    "__float128": "float128",
}

# Classes that take Python numbers, with their dtype and how many of them they hold.
_NUMBER_CLASSES = {
    "__half": ("float16", 1),
    "__half2": ("float16", 2),
    "__nv_bfloat16": ("bfloat16", 1),
    "__nv_bfloat162": ("bfloat16", 2),
    "__nv_fp8_e4m3": ("float8_e4m3fn", 1),
    "__nv_fp8_e5m2": ("float8_e5m2", 1),
    "dim3": ("uint32", 3),
}
_VECTOR = re.compile(r"(?:(u?)(?:char|short|int|long|longlong)|(float|double))([1-4])(?:_\d+a)?")
_COMPLEX = re.compile(r"(?:\w+::)*complex<(?:float|double)>")

# Classes that keep numbers in an integer field. They are passed as structs whose fields are those numbers.
_WRAPPERS = {
    "__half_raw": ("float16", 1),
    "__half2_raw": ("float16", 2),
    "__nv_bfloat16_raw": ("bfloat16", 1),
    "__nv_bfloat162_raw": ("bfloat16", 2),
    "__nv_fp8x2_e4m3": ("float8_e4m3fn", 2),
    "__nv_fp8x4_e4m3": ("float8_e4m3fn", 4),
    "__nv_fp8x2_e5m2": ("float8_e5m2", 2),
    "__nv_fp8x4_e5m2": ("float8_e5m2", 4),
    "__nv_fp8_e8m0": ("float8_e8m0fnu", 1),
    "__nv_fp8x2_e8m0": ("float8_e8m0fnu", 2),
    "__nv_fp8x4_e8m0": ("float8_e8m0fnu", 4),
    "__nv_fp6_e2m3": ("float6_e2m3fn", 1),
    "__nv_fp6_e3m2": ("float6_e3m2fn", 1),
    "__nv_fp4_e2m1": ("float4_e2m1fn", 1),
    "__nv_fp4x2_e2m1": ("float4_e2m1fn_x2", 1),
    "__nv_fp4x4_e2m1": ("float4_e2m1fn_x2", 2),
    "cutlass::half_t": ("float16", 1),
    "cutlass::bfloat16_t": ("bfloat16", 1),
    "cutlass::tfloat32_t": ("float32", 1),
    "cutlass::float_e4m3_t": ("float8_e4m3fn", 1),
    "cutlass::float_e5m2_t": ("float8_e5m2", 1),
    "cutlass::float_ue8m0_t": ("float8_e8m0fnu", 1),
    "c10::Half": ("float16", 1),
    "c10::BFloat16": ("bfloat16", 1),
    "c10::Float8_e4m3fn": ("float8_e4m3fn", 1),
    "c10::Float8_e5m2": ("float8_e5m2", 1),
    "float16": ("float16", 1),  # CuPy's
}
# Templates of CCCL and CUTLASS that hold only numbers. The groups are the name, the number and any length.
_CONTAINER = re.compile(
    r"(?:cuda|cutlass)::(?:\w+::)*(array|Array|AlignedArray|atomic|complex)<([\w: ]+)(?:, (\d+))?(?:, \w+)?>"
)


def number_class(spelling: str, size: int) -> tuple[str, int] | None:
    """The dtype and lanes of one of CUDA's number or vector classes, or None for any other class."""
    if vector := _VECTOR.fullmatch(spelling):
        lanes = int(vector[3])
        kind = "float" if vector[2] else f"{vector[1]}int"
        return f"{kind}{8 * size // lanes}", lanes
    if _COMPLEX.fullmatch(spelling):
        return f"float{4 * size}", 2
    return _NUMBER_CLASSES.get(spelling)


def layout_of(spelling: str) -> tuple[int, int] | None:
    """The size and alignment of a builtin type or of one of CUDA's own classes. None for any other type."""
    if vector := _VECTOR.fullmatch(spelling):
        element = re.match(r"u?([a-z]+)", spelling)
        lane = _bytes_in(BUILTIN_DTYPES[element[1].replace("longlong", "long long")]) if element else 0
        size = lane * int(vector[3])
        return size, lane if vector[3] == "3" else min(size, 16)
    if _COMPLEX.fullmatch(spelling):
        return (8, 8) if spelling.endswith("<float>") else (16, 16)
    dtype, lanes = _NUMBER_CLASSES.get(spelling) or (BUILTIN_DTYPES.get(spelling, ""), 1)
    size = _bytes_in(dtype) * lanes
    return (size, size // 3 if lanes == 3 else size) if dtype else None


def wrapped_fields(spelling: str, size: int) -> tuple[str, ...] | None:
    """The numbers in a well-known class whose own fields would only say how it stores them."""
    if container := _CONTAINER.fullmatch(spelling):
        template, number, length = container.groups()
        repeats = {"atomic": 1, "complex": 2}.get(template) or int(length or 0)
        dtype, count = _WRAPPERS.get(number) or _NUMBER_CLASSES.get(number) or (BUILTIN_DTYPES.get(number), 1)
        fields = ("char" if number == "char" else dtype,) * count * repeats if dtype else ()
    elif spelling in _WRAPPERS:
        dtype, count = _WRAPPERS[spelling]
        fields = (dtype,) * count
    else:
        return None
    # A user's own `float16` may well be a vector of sixteen floats, and an atomic char takes four bytes.
    return fields if fields and sum(map(_bytes_in, fields)) == size else None


def struct_fields(spellings: list[str], size: int) -> tuple[str, ...] | None:
    """The dtypes of a struct's innermost fields, from their C++ types."""
    fields: list[str] = []
    for spelling in spellings:
        if spelling in _NUMBER_CLASSES:
            dtype, lanes = _NUMBER_CLASSES[spelling]
            fields += [dtype] * lanes
        else:
            fields.append({"void*": "pointer", "char": "char"}.get(spelling) or BUILTIN_DTYPES[spelling])
    # Bit-fields are reported as their whole type, and so add up to more than the struct.
    return tuple(fields) if 0 < sum(map(_bytes_in, fields)) <= size else None


def _bytes_in(field: str) -> int:
    bits = re.search(r"\d+", field)
    return max(int(bits[0]) // 8, 1) if bits else 8 if field == "pointer" else 1
