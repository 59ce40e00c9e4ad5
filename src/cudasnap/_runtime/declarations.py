"""Finding a variable: its name in a binary, and its C++ type.

A binary has a variable's name and size, but not its type. The compiler tells the type as it tells a kernel's
parameters: the source is compiled once more, through the cache, with a kernel that takes a pointer to it.
"""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cudasnap._argument_errors import BadTypeError, UnknownKernelError
from cudasnap._binary import formats
from cudasnap._binary.ptx import list_variables
from cudasnap._signature.decode import read_signature
from cudasnap._signature.demangle import read_function
from cudasnap._signature.parameters import Parameter
from cudasnap._signature.probe import PREFIX
from cudasnap.errors import CompileError, LaunchError

if TYPE_CHECKING:
    from cudasnap import Program

# The first parameter describes an element. The second spells the whole type, with each extent.
_TYPE_KERNEL = """

template <class> struct __cs_whole;
template <class __t> struct __cs_whole<__t&> { typedef __t __is; };
template <class __t> __global__ void __cs_variable(__t*, __cs_whole<__t>*) {}
"""
_BYTE = Parameter(None, "unsigned char", False, False, None, 1, 1, 1, None, is_opaque=True)
# How the names start of what the compiler and NVIDIA's headers define. An error does not list those.
_NOT_THE_USERS = ("__", "$", "_ZT", "cuda::", "cub::", "thrust::")


@dataclass(frozen=True, slots=True)
class Declaration:
    """A variable's type. If that is unknown, `type` is None and the element is an opaque byte."""

    type: str | None
    element: Parameter  # the type without its extents, as a parameter that is passed by value
    shape: tuple[int, ...]

    def has_layout_of(self, other: "Declaration") -> bool:
        ours, theirs = (replace(each.element, type="") for each in (self, other))
        return (ours, self.shape) == (theirs, other.shape)


def find_declaration(program: "Program", name: str) -> Declaration:
    """Raises KeyError if the program has no such variable."""
    if not isinstance(name, str):
        raise BadTypeError(
            f"a variable is chosen by its name, and not by {name!r}", 'pass one such as "ns::x"'
        )
    if program.output == "fatbin":
        program = program._origin.parts()[-1]
    is_listed = program.output != "ltoir"  # whose symbols cannot be read until it is linked
    declaration = _ask_compiler(program, _cxx_name(find_lowered_name(program, name)) if is_listed else name)
    if declaration is None and not is_listed:
        raise UnknownKernelError(
            f"the program has no variable named {name!r}", "give its name with its namespace"
        )
    return declaration or Declaration(None, _BYTE, ())


def find_lowered_name(program: "Program", name: str) -> str:
    """A variable's name in a cubin, PTX or AMD's code object, given that or its C++ name."""
    if formats.format_of(program.binary) == formats.PTX:
        symbols = list(dict.fromkeys(list_variables(program.binary)))
    else:
        from cudasnap._binary.elf import ElfFile

        symbols = ElfFile(program.binary).variables()
    names = {lowered: _cxx_name(lowered) for lowered in symbols if PREFIX not in lowered}
    wanted = "".join(name.split()).removeprefix("::")
    matches = [lowered for lowered, spelt in names.items() if "".join(spelt.split()) == wanted]
    if len(matches) == 1 or wanted in names:
        lowered = wanted if wanted in names else matches[0]
        _refuse_namesakes(name, lowered, symbols)
        return lowered
    if matches:
        raise UnknownKernelError(
            f"the program has {len(matches)} variables named {name!r}", f"choose one of {', '.join(matches)}"
        )
    listed = sorted({each for each in names.values() if not each.startswith(_NOT_THE_USERS)})
    raise UnknownKernelError(
        f"the program has no variable named {name!r}",
        f"it has {', '.join(listed) or 'none'}; a static or const one is left out unless a kernel needs it",
    )


def _refuse_namesakes(name: str, lowered: str, symbols: list[str]) -> None:
    """Linked sources each keep their static variables. LTO ends a repeated name in `$` and a number."""
    count = sum(lowered in (each, re.sub(r"\$\d+$", "", each)) for each in symbols)
    if count > 1:
        raise UnknownKernelError(
            f"the program has {count} variables named {name!r}, since each linked source has its own",
            "give them different names, or define one without static and declare it extern in the others",
        )


def _cxx_name(lowered: str) -> str:
    return read_function(lowered)[0]


def _ask_compiler(program: "Program", name: str) -> Declaration | None:
    """None if no source declares the whole type under a name that code at its end could use."""
    # A managed variable needs the second parentheses. They give a reference, which `__is` takes off again.
    kernel = f"__cs_variable<__cs_whole<decltype(({name}))>::__is>"
    try:
        asked = program._origin.with_kernel(kernel, _TYPE_KERNEL)
        parameters = read_signature(kernel, asked.symbols(kernel).probe).parameters if asked else None
    except (UnknownKernelError, LaunchError):
        return None
    except CompileError as error:
        if not any("__cs_variable" in line for line in (error.message, *error.details)):
            raise  # the fault is not in the name
        return None
    if parameters is None:
        return next(filter(None, (_ask_compiler(part, name) for part in program._origin.parts())), None)
    element, whole = parameters
    spelling = re.fullmatch(r"__cs_whole<(.*)>\*", whole.type)
    if not element.size or spelling is None:  # as for `extern int table[];`
        return None
    # The extents of an array of pointers to arrays or functions are inside: `float (*[2])[4]` has two.
    is_nested = element.fields == ("pointer",) and "(*" in spelling[1]
    ending = r"(?=\))" if is_nested else "$"
    start = spelling[1].index("(*") if is_nested else 0
    extents = re.compile(rf"(?:\[\d+\])*{ending}").search(spelling[1], start)
    assert extents is not None
    without_extents = spelling[1][: extents.start()] + spelling[1][extents.end() :]
    element = replace(element, pointer=False, type=without_extents.strip())
    return Declaration(spelling[1], element, tuple(map(int, re.findall(r"\d+", extents[0]))))
