"""Spelling `program["scale", x.dtype, 128]` as the C++ name "scale<float, 128>"."""

from cudasnap._argument_errors import BadTypeError

# The C++ type for each dtype, as numpy and torch name it.
_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
    "complex64": "cuda::std::complex<float>",
    "complex128": "cuda::std::complex<double>",
}
# The header that declares each of those types that is not built in.
_HEADERS = {
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "__nv_fp8_": "cuda_fp8.h",
    "cuda::std::complex": "cuda/std/complex",
}


def spell_instance(key: tuple[object, ...]) -> str:
    """The C++ name for a template's name followed by its arguments."""
    if not key or not isinstance(key[0], str):
        raise BadTypeError(f"a kernel is chosen by its name, and not by {key!r}", 'use ["scale", x.dtype]')
    return f"{key[0]}<{', '.join(map(_spell, key[1:]))}>"


def missing_includes(name: str, source: str) -> str:
    """The lines to append to a source whose template is written for any type, and so includes none."""
    headers = [header for start, header in _HEADERS.items() if start in name and header not in source]
    return "".join(f"\n\n#include <{header}>" for header in headers)


def _spell(argument: object) -> str:
    if hasattr(argument, "item") and getattr(argument, "shape", None) == ():  # a numpy scalar
        argument = argument.item()
    if isinstance(argument, bool):
        return "true" if argument else "false"
    if isinstance(argument, int):
        return str(int(argument))
    if isinstance(argument, str):
        return _TYPES.get(argument, argument)
    dtype = _dtype_name(argument)
    if dtype not in _TYPES:
        raise BadTypeError(
            f"{argument!r} cannot be a template argument",
            'pass a dtype such as x.dtype, an int, a bool, or C++ as a str, such as "float4"',
        )
    return _TYPES[dtype]


def _dtype_name(argument: object) -> str | None:
    """Python's own `float` and `int` have none: they could mean either of two sizes."""
    if isinstance(argument, type):  # as numpy.float32 is
        try:
            return argument().dtype.name if hasattr(argument, "itemsize") else None
        except (TypeError, AttributeError):  # numpy.floating is only a family of types
            return None
    if type(argument).__module__ == "torch" and type(argument).__name__ == "dtype":
        return str(argument).removeprefix("torch.")
    return getattr(argument, "name", None) if getattr(argument, "isnative", False) else None
