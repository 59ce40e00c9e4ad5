"""A kernel's signature, decoded from the name that `signature.py` has the compiler lower."""

import os
import re
import sys
from dataclasses import dataclass

from cudasnap._signature import demangle
from cudasnap._signature.names import parameter_names, plain_name
from cudasnap.errors import LaunchError


@dataclass(frozen=True, slots=True)
class Parameter:
    """One parameter. For a pointer, the fields from `const` on describe what it points to."""

    name: str | None  # None where the source does not show it plainly
    type: str
    pointer: bool
    const: bool
    dtype: str | None  # named as numpy and torch do; None for void and for a struct that is not a vector
    lanes: int  # 4 for float4, 2 for a complex number
    size: int  # 0 for void and for an incomplete type
    alignment: int

    def __str__(self) -> str:
        if self.name is None:
            return self.type
        if "*)" in self.type:
            return self.type.replace("*)", f"*{self.name})", 1)
        return f"{self.type} {self.name}"


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"void {self.name}({', '.join(map(str, self.parameters))})"

    def label(self, index: int) -> str:
        """How an error names a parameter."""
        return f"argument {index + 1} ({self.parameters[index]})"


_BUILTIN = "|".join(demangle.BUILTINS)
_COLUMNS = re.compile(rf"12__cs_numbersIJ((?:Ly\d+E)*)EE13__cs_builtinsIJ((?:{_BUILTIN})*)EE")

# NVRTC follows the host's ABI, in which these two differ in sign.
_ARM = sys.platform == "linux" and os.uname().machine == "aarch64"
_KINDS = {
    **dict.fromkeys("asilxn", "int"),
    **dict.fromkeys((*"htjmyo", "Du", "Ds", "Di"), "uint"),
    **dict.fromkeys((*"fdg", "DF16_"), "float"),
    "c": "uint" if _ARM else "int",
    "w": "uint" if _ARM or sys.platform == "win32" else "int",
}
_CLASSES = {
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


def read_signature(expression: str, probe: str, source: str) -> Signature:
    name = plain_name(expression)
    if "__cs_before_cxx11" in probe:
        raise LaunchError(
            f"{name} was compiled as C++03, in which its parameters cannot be read and checked\n"
            "hint: compile with -std=c++11 or later"
        )
    if probe and "__cs_numbers" not in probe:
        raise LaunchError(f"{name} is not a __global__ function, so it cannot be launched")
    columns = _COLUMNS.search(probe)
    if columns is None:
        raise LaunchError(
            f"the compiler could not report the parameters of {name}, so no argument can be checked\n"
            "hint: #undef any macro that replaces a keyword"
        )
    numbers = [int(number) for number in re.findall(r"\d+", columns[1])]
    codes = re.findall(_BUILTIN, columns[2])
    rows = [numbers[index :: len(codes)] for index in range(len(codes))]
    try:
        # The element types are the last list inside the probe's two outer ones.
        elements = demangle.template_arguments(probe)[-3]
    except ValueError:  # such as a lambda's type
        elements = [
            ("struct" if code == "v" and row[3] else demangle.BUILTINS[code]) + demangle.HOLE
            for code, row in zip(codes, rows, strict=True)
        ]
    names = parameter_names(source, name, len(codes))
    return Signature(name, tuple(map(_parameter, names, codes, rows, elements)))


def _parameter(name: str | None, code: str, row: list[int], element: str) -> Parameter:
    pointer, const, count, size, alignment = row
    dtype, lanes = _dtype(code, demangle.plain(element), size)
    if code == "e":
        size = alignment = 8  # device code has no long double: it is a double, whatever sizeof says
    spelling = demangle.qualify(element, "const") if const else element
    if count > 1:
        spelling = spelling.replace(demangle.HOLE, f"{demangle.HOLE}[{count}]")
    if pointer:
        spelling = demangle.declare(spelling, "*")
    return Parameter(
        name, demangle.plain(spelling), bool(pointer), bool(const), dtype, lanes, size, alignment
    )


def _dtype(code: str, element: str, size: int) -> tuple[str | None, int]:
    if code in _KINDS:
        return f"{_KINDS[code]}{8 * size}", 1
    if code in ("b", "e"):
        return ("bool" if code == "b" else "float64"), 1
    if not size:
        return None, 1
    if vector := _VECTOR.fullmatch(element):
        lanes = int(vector[3])
        return f"{'float' if vector[2] else vector[1] + 'int'}{8 * size // lanes}", lanes
    if _COMPLEX.fullmatch(element):
        return f"float{4 * size}", 2
    return _CLASSES.get(element, (None, 1))
