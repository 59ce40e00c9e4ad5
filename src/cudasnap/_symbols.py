"""Finding a kernel's code by its name: in a program's own binary, or in one that is compiled on demand."""

from cudasnap._origin import Origin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._program import Program


class Symbol(tuple[str, str]):
    """How a kernel is named inside a binary."""

    __slots__ = ()

    @property
    def lowered(self) -> str:
        """The kernel's own name there, which is mangled unless the kernel is `extern "C"`."""
        return self[0]

    @property
    def probe(self) -> str:
        """A mangled name that spells out the kernel's parameters, or "" if the compiler could not give it."""
        return self[1]


def locate_kernel(program: "Program", name: str) -> "tuple[Program, Symbol]":
    """The program whose binary has a kernel, which is this one unless it had to be compiled."""
    if name in program._symbols:
        return program, Symbol(program._symbols[name])
    if name not in program._located:
        symbol = find_symbol(program, name)
        program._located.setdefault(name, (program, symbol) if symbol else _compile_kernel(program, name))
    return program._located[name]


def find_symbol(program: "Program", name: str) -> Symbol | None:
    """A kernel by its name with other spaces, or by its lowered name."""
    squeezed = "".join(name.split())
    for listed, names in program._symbols.items():
        symbol = Symbol(names)
        if squeezed in ("".join(listed.split()), symbol.lowered):
            return symbol
    # An `extern "C"` kernel's lowered name is its C++ name too, and compiling gives its probe.
    is_only_lowered = name.startswith("_") or not program.source
    return Symbol((name, "")) if name in program._entries and is_only_lowered else None


def _compile_kernel(program: "Program", name: str) -> "tuple[Program, Symbol]":
    other = program._origin.with_kernel(name)
    if other is None:
        raise _unknown_kernel(program, name)
    symbol = Symbol(other._symbols[name])
    if symbol.lowered in program._entries or find_symbol(program, symbol.lowered):
        return program, symbol  # only its signature was missing
    if variables := other._variables.get(symbol.lowered):
        from cudasnap._argument_errors import ArgumentHint
        from cudasnap.errors import CompileError

        raise CompileError(
            f"{name} uses {', '.join(variables)}, and compiled on demand it would get a second copy",
            ArgumentHint("name it in the compile, as in ", "kernels", "", repr([*program, name])),
        )
    other._origin_or_maker = _Instance(program, name)
    return other, symbol


def _unknown_kernel(program: "Program", name: str) -> KeyError:
    from cudasnap._argument_errors import UnknownKernelError

    hint = f"it has {', '.join(program) or 'none'}"
    if "<" in name:
        hint += "; a template must be named in kernels= before it is linked or saved"
    return UnknownKernelError(f"the program has no kernel named {name!r}", hint)


class _Instance(Origin):
    """A kernel that was compiled on demand. For another GPU it is asked of that GPU's program in turn."""

    def __init__(self, program: "Program", name: str) -> None:
        self.program = self.owner = program
        self.name = name
        self.job = program._origin.job
        self.follows_device = program._origin.follows_device

    def for_device(self, capability: "tuple[int, int] | str") -> "Program | None":
        other = self.program.for_device(capability)
        return None if other is self.program else locate_kernel(other, self.name)[0]
