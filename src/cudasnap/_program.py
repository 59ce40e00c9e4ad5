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


class Program:
    """What one source compiled to. `program[name]` is a kernel to launch, and iterating gives the names.

    Programs come from `compile` and `compile_many`, and they pickle.

    Attributes:
        binary: The compiler's output.
        output: Its format: "binary", "ptx" or "ltoir".
        arch: Its target, such as "sm_90".
        source: The code that was compiled.
        log: The compiler's warnings.
        cache_status: "hit", or "miss: " and the reason. If the result could not be kept for the next call,
            "; not stored: " and that reason follow.
        symbols: Given as each kernel's `Symbol` by its C++ name. The method of this name reads them.
        identity: The same for every repeat of one compile, and different for any other.
        retarget: Compiles the same code for another compute capability. None if `arch` was chosen.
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
        symbols: dict[str, Symbol],
        identity: str,
        retarget: "cudasnap._hints.Callable[[tuple[int, int]], Program | None] | None" = None,
    ) -> None:
        self.binary = binary
        self.output = output
        self.arch = arch
        self.source = source
        self.log = log
        self.cache_status = cache_status
        self.identity = identity
        self._symbols = symbols
        self._retarget = retarget
        self._kernels: dict[str, cudasnap.Kernel] = {}
        self._by_capability: dict[tuple[int, int], Program | None] = {}

    @property
    def from_cache(self) -> bool:
        """Whether the compiler did not have to run. `cache_status` says why if it did."""
        return self.cache_status == HIT

    def __getitem__(self, name: str) -> "cudasnap.Kernel":
        """A kernel to launch. `name` is exactly as it was given to `compile`."""
        if name not in self._kernels:
            self.symbols(name)  # refuses an unknown name
            self._kernels.setdefault(name, cudasnap.Kernel(self, name))
        return self._kernels[name]

    def __iter__(self) -> "cudasnap._hints.Iterator[str]":
        return iter(self._symbols)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_kernels": {}, "_by_capability": {}}

    def __repr__(self) -> str:
        return f"<Program {list(self)} for {self.arch}: {self.output}, {len(self.binary)} bytes>"

    def symbols(self, name: str) -> Symbol:
        """A kernel's name in the binary, and the name that spells out its signature.

        Args:
            name: The kernel, exactly as it was given to `compile`.
        """
        if name not in self._symbols:
            raise KeyError(f"{name!r} is not among the kernels named to compile(): {list(self)}")
        return self._symbols[name]

    def for_device(self, capability: tuple[int, int]) -> "Program":
        """This program, or the same code compiled for another kind of GPU if no `arch` was chosen.

        Args:
            capability: That GPU's compute capability, such as (9, 0).
        """
        if self._retarget is not None and capability not in self._by_capability:
            self._by_capability.setdefault(capability, self._retarget(capability))
        return self._by_capability.get(capability) or self
