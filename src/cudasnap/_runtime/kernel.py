"""The callable that `program[name]` returns. Making one is on the cached path, so it imports nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Protocol, Self

    from cudasnap._signature.parameters import Signature

    class Program(Protocol):
        """What a launch needs from a compiled program."""

        @property
        def source(self) -> str: ...
        @property
        def binary(self) -> bytes: ...
        @property
        def arch(self) -> str: ...
        @property
        def output(self) -> str: ...
        def symbols(self, name: str, /) -> tuple[str, str]: ...
        def for_device(self, capability: tuple[int, int], /) -> Self: ...


class Kernel:
    """A compiled kernel. Call it with the kernel's arguments, `grid=` and `block=`.

    `grid`, `block` and `cluster` are an int or up to three. `stream` defaults to the current stream of the
    framework that owns the arrays, `device` to theirs, and `shared_mem` is in bytes. The call returns once
    the launch is queued.
    """

    # `__call__` is a slot, so that a call goes straight to the code made for this kernel's arguments.
    # A method that forwarded to that code would add a third to the cost of a launch.
    __slots__ = ("__call__", "__weakref__", "_signature", "name", "program")

    def __init__(self, program: "Program", name: str) -> None:
        self.program = program
        self.name = name
        self._signature: Signature | None = None
        self._route(self._first_call)

    if TYPE_CHECKING:

        def __call__(
            self,
            *arguments: object,
            grid: int | Sequence[int],
            block: int | Sequence[int],
            stream: object = None,
            shared_mem: int = 0,
            cluster: int | Sequence[int] | None = None,
            cooperative: bool = False,
            device: object = None,
        ) -> None: ...

    @property
    def signature(self) -> "Signature":
        """The parameters as the compiler saw them. `str()` gives the C++."""
        if self._signature is None:
            from cudasnap._signature.parameters import read_signature

            probe = self.program.symbols(self.name)[1]
            self._signature = read_signature(self.name, probe, self.program.source)
        return self._signature

    def __repr__(self) -> str:
        return f"<Kernel {self.name} for {self.program.arch}>"

    def __reduce__(self) -> "tuple[type[Kernel], tuple[Program, str]]":
        # Driver handles mean nothing in another process.
        return Kernel, (self.program, self.name)

    def _route(self, function: object) -> None:
        object.__setattr__(self, "__call__", function)

    def _first_call(self, /, *arguments: object, **options: object) -> None:
        from cudasnap._runtime.dispatch import Dispatcher
        from cudasnap._runtime.launcher import Launcher
        from cudasnap._runtime.module import check_launchable

        check_launchable(self.program, self.name)
        dispatcher = Dispatcher(Launcher(self.program, self.name, self.signature), self._route)
        self._route(dispatcher)
        dispatcher(*arguments, **options)
