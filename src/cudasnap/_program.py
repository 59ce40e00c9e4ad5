"""A compiled program as a plain value. The compiler makes one, and the runtime launches its kernels.

This module runs on every hit, so it imports nothing heavy.
"""

import cudasnap

HIT = "hit"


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


class Origin:
    """What a program was made from, and the other programs that can be made from the same.

    Attributes:
        job: The compile, if there was one. Its choice of CUDA holds for a later link too.
        follows_device: Whether a GPU chose the target, so that another GPU gets its own.
    """

    job: "cudasnap.Job | None" = None
    follows_device = False

    def for_device(self, capability: tuple[int, int]) -> "Program | None":
        """The same code for another kind of GPU. None if the program itself is what that GPU gets."""
        return None

    def with_kernel(self, name: str) -> "Program | None":
        """The same code, compiled with this one kernel named. None if there is no source to compile."""
        return None


class Program:
    """Compiled code. `program[name]` is a kernel to launch, and iterating gives the kernels' names.

    Programs come from `compile`, `compile_many`, `link` and `load`, and they pickle.

    Attributes:
        binary: The compiler's output.
        output: Its format: "binary", "ptx" or "ltoir", or "fatbin" for one that was loaded.
        arch: Its target, such as "sm_90".
        source: The code that was compiled, or "" for a binary that was loaded.
        log: The compiler's warnings.
        cache_status: "hit", or "miss: " and the reason. If the result could not be kept for the next call,
            "; not stored: " and that reason follow.
        identity: The same for every repeat of one compile, and different for any other.

    Args:
        symbols: Each listed kernel's `Symbol`, by its C++ name. The method of this name reads them.
        entries: By lowered name, the parameter sizes of each kernel in the binary, listed or not.
        variables: By lowered name, the variables that each named kernel uses, if any.
        declarations: By lowered name, the parameters that the caller of `load` declared.
        origin: What it was made from.
    """

    def __init__(
        self,
        *,
        binary: bytes,
        output: str,
        arch: str,
        source: str,
        log: str,
        cache_status: str,
        identity: str,
        symbols: dict[str, Symbol],
        entries: dict[str, tuple[int, ...]],
        variables: dict[str, tuple[str, ...]] | None = None,
        declarations: dict[str, str] | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.binary = binary
        self.output = output
        self.arch = arch
        self.source = source
        self.log = log
        self.cache_status = cache_status
        self.identity = identity
        self._symbols = symbols
        self._entries = entries
        self._variables = variables or {}
        self._declarations = declarations or {}
        self._origin = origin or Origin()
        # What has been worked out on demand.
        self._kernels: dict[object, cudasnap.Kernel] = {}
        self._located: dict[str, tuple[Program, Symbol]] = {}
        self._by_capability: dict[tuple[int, int], Program | None] = {}

    @property
    def from_cache(self) -> bool:
        """Whether the compiler did not have to run. `cache_status` says why if it did."""
        return self.cache_status == HIT

    def __getitem__(self, name: str | tuple[object, ...]) -> "cudasnap.Kernel":
        """A kernel to launch. A template that the program lacks is compiled now, through the cache.

        Args:
            name: Its C++ name, such as "ns::scale<float, 128>". A template's arguments can follow its name
                instead, as in `program["ns::scale", x.dtype, 128]`.

        Raises:
            KeyError: There is no such kernel.
            CompileError: The template does not compile, or it uses a variable of the program's.
        """
        # The types are part of the key, since 1 and True are equal and are not the same argument.
        key = (*name, *map(type, name)) if isinstance(name, tuple) else name
        if key not in self._kernels:
            if isinstance(name, str):
                kernel = cudasnap.Kernel(self._locate(name)[0], name)
            else:
                from cudasnap._signature.template_arguments import spell_instance

                kernel = self[spell_instance(name if isinstance(name, tuple) else (name,))]
            self._kernels.setdefault(key, kernel)
        return self._kernels[key]

    def __iter__(self) -> "cudasnap._hints.Iterator[str]":
        return iter(self._symbols)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_kernels": {}, "_located": {}, "_by_capability": {}}

    def __repr__(self) -> str:
        return f"<Program {list(self)} for {self.arch}: {self.output}, {len(self.binary)} bytes>"

    def symbols(self, name: str) -> Symbol:
        """A kernel's name in its binary, and the name that spells out its signature.

        Args:
            name: The kernel's C++ name.
        """
        return self._locate(name)[1]

    def for_device(self, capability: tuple[int, int]) -> "Program":
        """This program, or the same code for another kind of GPU if no `arch` was chosen.

        Args:
            capability: That GPU's compute capability, such as (9, 0).
        """
        if capability not in self._by_capability:
            self._by_capability.setdefault(capability, self._origin.for_device(capability))
        return self._by_capability[capability] or self

    def _locate(self, name: str) -> "tuple[Program, Symbol]":
        """The program whose binary has a kernel, which is this one unless it had to be compiled."""
        if name in self._symbols:
            return self, self._symbols[name]
        if name not in self._located:
            symbol = self._find_symbol(name)
            self._located.setdefault(name, (self, symbol) if symbol else self._compile_kernel(name))
        return self._located[name]

    def _find_symbol(self, name: str) -> Symbol | None:
        """A kernel by its name with other spaces, or by its lowered name."""
        squeezed = "".join(name.split())
        for listed, symbol in self._symbols.items():
            if squeezed in ("".join(listed.split()), symbol.lowered):
                return symbol
        # An `extern "C"` kernel's lowered name is its C++ name too, and compiling gives its probe.
        is_only_lowered = name.startswith("_") or not self.source
        return Symbol((name, "")) if name in self._entries and is_only_lowered else None

    def _compile_kernel(self, name: str) -> "tuple[Program, Symbol]":
        other = self._origin.with_kernel(name)
        if other is None:
            raise self._unknown_kernel(name)
        symbol = other._symbols[name]
        if symbol.lowered in self._entries or self._find_symbol(symbol.lowered):
            return self, symbol  # only its signature was missing
        if variables := other._variables.get(symbol.lowered):
            from cudasnap.errors import ArgumentHint, CompileError

            raise CompileError(
                f"{name} uses {', '.join(variables)}, and compiled on demand it would get a second copy",
                ArgumentHint("name it in the compile, as in ", "kernels", "", repr([*self, name])),
            )
        other._origin = _Instance(self, name)
        return other, symbol

    def _unknown_kernel(self, name: str) -> KeyError:
        from cudasnap.errors import UnknownKernelError

        hint = f"it has {', '.join(self) or 'none'}"
        if "<" in name:
            hint += "; a template must be named in kernels= before it is linked or saved"
        return UnknownKernelError(f"the program has no kernel named {name!r}", hint)


class _Instance(Origin):
    """A kernel that was compiled on demand. For another GPU it is asked of that GPU's program in turn."""

    def __init__(self, program: Program, name: str) -> None:
        self.program = program
        self.name = name
        self.job = program._origin.job
        self.follows_device = program._origin.follows_device

    def for_device(self, capability: tuple[int, int]) -> Program | None:
        other = self.program.for_device(capability)
        return None if other is self.program else other._locate(self.name)[0]
