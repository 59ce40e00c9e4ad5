"""Reads a kernel's signature from the lowered name of its probe. `probe.py` says what that name holds."""

import re
from dataclasses import dataclass, replace

from cudasnap._signature import demangle, dtypes
from cudasnap._signature.names import choose_names, plain_name
from cudasnap._signature.parameters import Parameter, Signature
from cudasnap._signature.probe import Label
from cudasnap.errors import LaunchError

_BUILTIN = "|".join(demangle.BUILTINS)
_NUMBERS_AND_BUILTINS = re.compile(rf"12__cs_numbersIJ((?:Ly\d+E)*)EE13__cs_builtinsIJ((?:{_BUILTIN})*)EE")


@dataclass(slots=True, eq=False, repr=False)
class Element:
    """What is known of one parameter. `probe.py` says what its element is."""

    pointer: int
    const: int
    array_length: int
    size: int
    alignment: int
    builtin: str  # "void" for a class
    spelling: str  # with demangle.HOLE in it
    field_spellings: list[str]


def read_signature(expression: str, probe: str) -> Signature:
    """The signature of the kernel that `expression` names, given its probe's lowered name."""
    name = plain_name(expression)
    parameters = [to_parameter(element) for element in _read_elements(name, probe)]
    label = Label.of_symbol(probe)
    return with_names(name, parameters, choose_names(label.declared_names if label else [], len(parameters)))


def with_names(kernel: str, parameters: list[Parameter], names: list[str | None]) -> Signature:
    return Signature(kernel, tuple(replace(each, name=names[at]) for at, each in enumerate(parameters)))


def _read_elements(name: str, probe: str) -> list[Element]:
    if "__cs_before_cxx11" in probe:
        raise LaunchError(
            f"{name} was compiled as C++03, in which its parameters cannot be read and checked",
            "compile with -std=c++11 or later",
        )
    if probe and "__cs_numbers" not in probe:
        raise LaunchError(f"{name} is not a __global__ function, so it cannot be launched")
    columns = _NUMBERS_AND_BUILTINS.search(probe)
    if columns is None:
        raise LaunchError(
            f"the compiler could not report the parameters of {name}, so no argument can be checked",
            "#undef any macro that replaces a keyword",
        )
    numbers = [int(number) for number in re.findall(r"\d+", columns[1])]
    builtins = [demangle.BUILTINS[code] for code in re.findall(_BUILTIN, columns[2])]
    spellings, field_spellings = _read_types(probe)
    elements = []
    for index, builtin in enumerate(builtins):
        pointer, const, array_length, size, alignment = numbers[index :: len(builtins)]
        if spellings:
            spelling, fields = spellings[index], field_spellings[index]
        else:
            spelling, fields = ("struct" if builtin == "void" and size else builtin) + demangle.HOLE, []
        elements.append(Element(pointer, const, array_length, size, alignment, builtin, spelling, fields))
    return elements


def _read_types(probe: str) -> tuple[list[str], list[list[str]]]:
    """Each element's spelling, and those of its fields. Nothing if a type is too exotic, as a lambda's is."""
    try:
        symbol, arguments_of = demangle.read_symbol(probe)
    except ValueError:
        return [], []
    (lists,) = arguments_of[symbol]
    _, _, elements, fields = arguments_of[lists]
    field_lists = [arguments_of.get(each, []) for each in arguments_of[fields]]
    return arguments_of[elements], [list(map(demangle.plain, each)) for each in field_lists]


def to_parameter(element: Element) -> Parameter:
    bare = demangle.plain(element.spelling)
    size, alignment = element.size, element.alignment
    if element.builtin == "long double":
        size = alignment = 8  # in device code it is a double, whatever sizeof says
    dtype, lanes = dtypes.BUILTIN_DTYPES.get(element.builtin), 1
    if dtype is None and size:
        dtype, lanes = dtypes.number_class(bare, size) or (None, 1)
    if dtype:
        field = "pointer" if _is_pointer(element.spelling) else "char" if bare == "char" else dtype
        fields: tuple[str, ...] | None = (field,) * lanes
    else:
        fields = dtypes.wrapped_fields(bare, size) or dtypes.struct_fields(element.field_spellings, size)
    return Parameter(
        name=None,
        type=_declared_type(element),
        pointer=bool(element.pointer),
        const=bool(element.const),
        dtype=dtype,
        lanes=lanes,
        size=size,
        alignment=alignment,
        fields=fields,
    )


def _is_pointer(spelling: str) -> bool:
    return f"*{demangle.HOLE}" in spelling


def _declared_type(element: Element) -> str:
    """The parameter's own type: the element, with all that the probe stripped from it put back."""
    spelling = demangle.qualify(element.spelling, "const") if element.const else element.spelling
    if element.array_length > 1:
        spelling = spelling.replace(demangle.HOLE, f"{demangle.HOLE}[{element.array_length}]")
    return demangle.plain(demangle.declare(spelling, "*") if element.pointer else spelling)
