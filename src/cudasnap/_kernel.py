"""A kernel of a program, as callers hold it. It imports the runtime only when it is used."""

import cudasnap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from cudasnap._runtime.launcher import Launcher


class Kernel:
    """A compiled kernel. Call it with the kernel's arguments, and these options by keyword.

    The call returns once the launch is queued.

    Args:
        program: The program that holds the kernel.
        name: The kernel's C++ name.

    Options:
        grid: The number of blocks, as an int or up to three.
        block: The number of threads in a block, likewise.
        stream: A stream object or a handle. The default is the current stream of the framework that owns the
            arrays, or else of the framework that this process uses.
        shared_mem: Bytes of dynamic shared memory.
        cluster: The number of blocks in a cluster, as an int or up to three.
        cooperative: True for a kernel that synchronises its grid.
        priority: This launch's priority, in place of its stream's. A lower number goes first.
        dependent_launch: True to let the kernel start before the one ahead of it on the stream has ended.
        device: The device. The default is that of the arrays or the stream, or else the current one.
    """

    # `__call__` is a slot, so that a call goes straight to the code made for this kernel's arguments.
    # A method that forwarded to that code would add a third to the cost of a launch.
    __slots__ = ("__call__", "__weakref__", "_launcher", "_signature", "name", "program")

    def __init__(self, program: "cudasnap.Program", name: str) -> None:
        self.program = program
        self.name = name
        self._signature: cudasnap._hints.Signature | None = None
        self._launcher: Launcher | None = None
        self._send_calls_to(self._first_call)

    if TYPE_CHECKING:

        def __call__(
            self,
            *arguments: object,
            grid: "int | Sequence[int]",
            block: "int | Sequence[int]",
            stream: object = None,
            shared_mem: int = 0,
            cluster: "int | Sequence[int] | None" = None,
            cooperative: bool = False,
            priority: "int | None" = None,
            dependent_launch: bool = False,
            device: object = None,
        ) -> None: ...

    @property
    def signature(self) -> "cudasnap._hints.Signature":
        """The parameters as the compiler saw them. `str()` gives the C++."""
        if self._signature is None:
            from cudasnap._runtime.signatures import signature_of

            self._signature = signature_of(self.program, self.name)
        return self._signature

    def attributes(self, *, device: object = None) -> "cudasnap.KernelAttributes":
        """The kernel's registers, memory and largest block on a device, by default the current one."""
        from cudasnap._runtime.inspection import read_attributes

        return self._get_launcher().inspect(device, read_attributes)

    def occupancy(
        self,
        block: "int | cudasnap._hints.Sequence[int] | None" = None,
        *,
        shared_mem: int = 0,
        device: object = None,
    ) -> int:
        """How many blocks fit on each multiprocessor at once. With no `block`, the best size for one.

        Args:
            block: The number of threads in a block, as an int or up to three.
            shared_mem: Bytes of dynamic shared memory for each block.
            device: The device. The default is the current one.
        """
        from cudasnap._runtime.inspection import read_occupancy

        return self._get_launcher().inspect(device, read_occupancy, self.signature.name, block, shared_mem)

    def handle(self, *, device: object = None) -> int:
        """The kernel's CUfunction or hipFunction_t on a device, which is valid until `unload`."""
        from cudasnap._runtime.inspection import read_handle

        return self._get_launcher().inspect(device, read_handle)

    def __repr__(self) -> str:
        return f"<Kernel {self.name} for {self.program.arch}>"

    def __reduce__(self) -> "tuple[type[Kernel], tuple[cudasnap.Program, str]]":
        # Driver handles mean nothing in another process.
        return Kernel, (self.program, self.name)

    def _send_calls_to(self, function: object) -> None:
        object.__setattr__(self, "__call__", function)

    def _get_launcher(self) -> "Launcher":
        if self._launcher is None:
            from cudasnap._runtime.launcher import Launcher

            self._launcher = Launcher(self.program, self.name, self.signature)
        return self._launcher

    def _first_call(self, /, *arguments: object, **options: object) -> None:
        from cudasnap._runtime.dispatch import Dispatcher

        dispatcher = Dispatcher(self._get_launcher(), self._send_calls_to)
        self._send_calls_to(dispatcher)
        dispatcher(*arguments, **options)
