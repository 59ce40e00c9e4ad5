"""A kernel's signature, decoded from the name that `signature.py` has the compiler lower."""

import os
import re
import sys
from dataclasses import dataclass

from cudasnap.errors import LaunchError
from cudasnap.launch import demangle
from cudasnap.launch.names import parameter_names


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


_ROWS = re.compile(r"__cs_listIJS\w*?_IJ")
_ROW = re.compile(r"(?:8__cs_row|S[0-9A-Z]*_)I(.+?)J" + r"Ly(\d+)E" * 5 + "EE")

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


def read_signature(name: str, probe: str, source: str) -> Signature:
    if not probe:
        raise LaunchError(
            f"the compiler could not report the parameters of {name}, so no argument can be checked\n"
            "hint: #undef any macro that replaces a C++ keyword at the end of the source"
        )
    start = _ROWS.search(probe)
    if start is None:
        raise LaunchError(f"{name} is not a __global__ function, so it cannot be launched")
    rows = []
    at = start.end()
    while row := _ROW.match(probe, at):
        rows.append(row)
        at = row.end()
    names = parameter_names(source, name, len(rows))
    return Signature(name, tuple(map(_parameter, names, rows, _spellings(probe, rows))))


def _spellings(probe: str, rows: list[re.Match[str]]) -> list[str]:
    """The element types, which are the last list inside the probe's two outer ones."""
    try:
        return demangle.template_arguments(probe)[-3] if rows else []
    except ValueError:
        # Such as a lambda's type. The rows still say how to pack it.
        known = {**demangle.BUILTINS, "v": "struct"}
        return [("void" if row[5] == "0" else known.get(row[1], "struct")) + demangle.HOLE for row in rows]


def _parameter(name: str | None, row: re.Match[str], element: str) -> Parameter:
    pointer, const, count, size, alignment = map(int, row.groups()[1:])
    dtype, lanes = _dtype(row[1], demangle.plain(element), size)
    if row[1] == "e":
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
