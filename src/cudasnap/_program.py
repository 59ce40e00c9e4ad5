"""A compiled program as a plain value. The compiler makes one, and the runtime runs it.

This module runs on every hit, so what only a launch or a later compile needs is imported when it is used.
"""

import cudasnap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cudasnap._origin import Origin
    from cudasnap._runtime.module import LoadedProgram
    from cudasnap._symbols import Symbol

HIT = "hit"
_READ_ONLY = ("binary", "output", "arch", "source", "log", "cache_status", "identity")


class Program:
    """Compiled code. `program[name]` is a kernel to launch, and iterating gives the kernels' names.

    Programs come from `compile`, `compile_many`, `link` and `load`. They pickle, and are read-only.

    Attributes:
        binary: The compiler's output.
        output: Its format: "binary", "ptx" or "ltoir", or "fatbin" for one that was loaded.
        arch: Its target, such as "sm_90".
        source: The code that was compiled, or "" for a binary that was loaded.
        log: The compiler's warnings.
        cache_status: "hit", or "miss: " and the reason. With `auto_pch`, "; precompiled headers: " and their
            state follow. If the result could not be kept, so do "; not stored: " and that reason.
        identity: The same for every repeat of one compile, and different for any other.

    Args:
        symbols: By each listed kernel's C++ name, the two names of its `Symbol`.
        entries: By lowered name, the parameter sizes of each kernel in the binary, listed or not.
        variables: By lowered name, the variables that each named kernel uses, if any.
        declarations: By lowered name, the parameters that the caller of `load` declared.
        origin: What it was made from, or a function that gives that when it is first needed.
    """

    if TYPE_CHECKING:
        binary: bytes
        output: str
        arch: str
        source: str
        log: str
        cache_status: str
        identity: str
        _symbols: dict[str, tuple[str, str]]
        _entries: dict[str, tuple[int, ...]]
        _variables: dict[str, tuple[str, ...]]
        _declarations: dict[str, str]
        _origin_or_maker: Origin | Callable[[], Origin] | None
        # The rest is worked out on demand.
        _kernels: dict[object, cudasnap.Kernel]
        _found_variables: dict[str, cudasnap.Variable]
        # Empty, or the one LoadedProgram. A list, so that repeats of a compile can share it from the start.
        _loaded: list[LoadedProgram]
        _located: "dict[str, tuple[Program, Symbol]]"
        _by_capability: "dict[tuple[int, int] | str, Program | None]"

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
        symbols: "dict[str, tuple[str, str]]",
        entries: "dict[str, tuple[int, ...]]",
        variables: "dict[str, tuple[str, ...]] | None" = None,
        declarations: "dict[str, str] | None" = None,
        origin: "cudasnap._hints.Origin | cudasnap._hints.Callable[[], cudasnap._hints.Origin] | None" = None,
    ) -> None:
        vars(self).update(
            binary=binary,
            output=output,
            arch=arch,
            source=source,
            log=log,
            cache_status=cache_status,
            identity=identity,
            _symbols=symbols,
            _entries=entries,
            _variables=variables or {},
            _declarations=declarations or {},
            _origin_or_maker=origin,
            _kernels={},
            _found_variables={},
            _loaded=[],
            _located={},
            _by_capability={},
        )

    def __setattr__(self, name: str, value: object) -> None:
        # A repeated compile gives this same object to other callers.
        if name in _READ_ONLY:
            raise AttributeError(f"a Program's {name} cannot be changed")
        vars(self)[name] = value

    @property
    def from_cache(self) -> bool:
        """Whether it came from the cache. `cache_status` says why if it did not."""
        return self.cache_status == HIT

    @property
    def _origin(self) -> "Origin":
        from cudasnap._origin import Origin

        origin = self._origin_or_maker or Origin
        origin = self._origin_or_maker = origin() if callable(origin) else origin
        return origin

    def __getitem__(self, name: "str | tuple[object, ...]") -> "cudasnap.Kernel":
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
            if isinstance(name, str) and name in self._symbols:
                kernel = cudasnap.Kernel(self, name)
            elif isinstance(name, str):
                from cudasnap._symbols import locate_kernel

                kernel = cudasnap.Kernel(locate_kernel(self, name)[0], name)
            else:
                from cudasnap._signature.template_arguments import spell_instance

                kernel = self[spell_instance(name if isinstance(name, tuple) else (name,))]
            self._kernels.setdefault(key, kernel)
        return self._kernels[key]

    def __iter__(self) -> "cudasnap._hints.Iterator[str]":
        return iter(self._symbols)

    def __getstate__(self) -> "dict[str, object]":
        on_demand = ("_kernels", "_found_variables", "_located", "_by_capability")
        emptied: dict[str, object] = {name: {} for name in on_demand}
        return {**vars(self), **emptied, "_loaded": [], "_origin_or_maker": self._origin}

    def __repr__(self) -> str:
        return f"<Program {list(self)} for {self.arch}: {self.output}, {len(self.binary)} bytes>"

    def variable(self, name: str) -> "cudasnap.Variable":
        """A `__device__` or `__constant__` variable, to read, write or pass to a kernel.

        Args:
            name: Its C++ name, such as "ns::table".

        Raises:
            KeyError: There is no such variable.
        """
        if not isinstance(name, str) or name not in self._found_variables:
            variable = cudasnap.Variable(self, name)  # which refuses a name of another type
            self._found_variables.setdefault(name, variable)
        return self._found_variables[name]

    @property
    def is_unloaded(self) -> bool:
        """Whether `unload` has been called."""
        # A program that was compiled on demand is unloaded with its owner.
        loaded = (getattr(self._origin_or_maker, "owner", None) or self)._loaded
        return bool(loaded) and loaded[0].is_unloaded

    def unload(self) -> None:
        """Wait for the GPU, and free the program's code and variables. Using them then raises LaunchError.

        A graph that captured one of its kernels must not be replayed afterwards.
        """
        from cudasnap._runtime.module import loaded_program

        loaded_program(self).unload()

    def symbols(self, name: str) -> "cudasnap._hints.Symbol":
        """A kernel's name in its binary, and the name that spells out its signature.

        Args:
            name: The kernel's C++ name.
        """
        from cudasnap._symbols import locate_kernel

        return locate_kernel(self, name)[1]

    def for_device(self, capability: "tuple[int, int] | str") -> "Program":
        """This program, or the same code for another kind of GPU if no `arch` was chosen.

        Args:
            capability: That GPU's compute capability, such as (9, 0), or an AMD GPU's target.
        """
        if capability not in self._by_capability:
            self._by_capability.setdefault(capability, self._origin.for_device(capability))
        return self._by_capability[capability] or self
