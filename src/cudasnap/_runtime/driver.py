"""What the runtime asks of a GPU's driver. `cuda_driver.py` and `hip_driver.py` make the calls.

The methods speak of devices, contexts, streams and modules, and not of either vendor's functions. Devices,
contexts, streams, kernels and addresses are ints, and a context is never 0. A module is opaque. Attributes go
by CUDA's names, without their prefix. A method raises `DriverError` if its call fails.

A compile with no `arch` imports this module, so it imports little.
"""

from abc import ABC, abstractmethod

from cudasnap._runtime.driver_errors import DriverError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

NVIDIA, AMD = "NVIDIA", "AMD"

LEGACY_STREAM = 1  # another name for stream 0
PER_THREAD_STREAM = 2  # handles up to this one mean a default stream of whichever context is current

# Both vendors give these statuses the same numbers.
# INVALID_CONTEXT, INVALID_HANDLE and CONTEXT_IS_DESTROYED. Such a launch may work in the right context.
WRONG_CONTEXT_STATUSES = (201, 400, 709)
COOPERATIVE_LAUNCH_TOO_LARGE = 720

# What kind of code a GPU runs: NVIDIA's compute capability, or AMD's target, such as "gfx90a".
Capability = tuple[int, int] | str


class Driver(ABC):
    """One vendor's driver. Making one loads its library, and does not initialise it."""

    vendor: str
    default_stream: int  # how the driver and DLPack want stream 0 to be spelt
    dlpack_device_type: int
    dlpack_shared_types: tuple[int, ...]  # those of pinned and managed memory
    kernels_suit_any_device: bool  # whether one handle launches on every device that can run the binary
    primary_contexts: dict[int, int]  # by device, what `primary_context` last gave

    # Starting, and devices

    @abstractmethod
    def initialise(self) -> None:
        """Initialise the driver. Processes that are forked afterwards cannot use it."""

    def prepare_to_launch(self) -> None:
        """Do what every section below this one needs."""
        self.initialise()

    @abstractmethod
    def device_count(self) -> int: ...

    @abstractmethod
    def current_device(self) -> int | None:
        """The device of this thread's context, or None if it has no context."""

    @abstractmethod
    def capability(self, device: int) -> Capability: ...

    # Properties and contexts

    @abstractmethod
    def device_name(self, device: int) -> str: ...

    @abstractmethod
    def device_attribute(self, device: int, name: str) -> int: ...

    @abstractmethod
    def current_context(self) -> int:
        """0 if this thread has none."""

    @abstractmethod
    def primary_context(self, device: int) -> int:
        """The context that every framework uses for a device."""

    @abstractmethod
    def set_context(self, context: int) -> None:
        """Make current on this thread what `current_context` or `primary_context` gave."""

    # Streams

    @abstractmethod
    def stream_context(self, stream: int) -> int: ...

    @abstractmethod
    def is_capturing(self, stream: int) -> bool: ...

    @abstractmethod
    def synchronise_stream(self, stream: int) -> None: ...

    def order_streams(self, first: int, second: int) -> None:
        """Hold later work on `second` until the work now on `first` is done. The host does not wait."""
        previous = self.current_context()
        try:
            self.set_context(self.stream_context(first))  # an event is recorded only in its own context
            event = self._create_event()
        finally:
            self.set_context(previous)
        self._order_by_event(event, first, second)

    @abstractmethod
    def _create_event(self) -> object: ...

    @abstractmethod
    def _order_by_event(self, event: object, first: int, second: int) -> None:
        """Record the event on `first`, make `second` wait for it, and destroy it."""

    # Memory

    @abstractmethod
    def locate(self, address: int) -> tuple[int, int | None]:
        """The address at which a kernel sees this memory (0 if it cannot), and the device that it is on.

        The device is None for pinned and managed memory, which suit any device.
        """

    @abstractmethod
    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        """Queue a copy. Each address may be the host's or a device's."""

    # Modules and kernels

    @abstractmethod
    def load_module(self, binary: bytes) -> object:
        """A module for every device. It is loaded into each context when it is first used there."""

    @abstractmethod
    def unload_module(self, module: object) -> None:
        """Wait for the devices that may be running the module's kernels, and then free it."""

    @abstractmethod
    def get_kernel(self, module: object, lowered_name: str) -> int:
        """A kernel of a module, loaded into the current context."""

    @abstractmethod
    def get_variable(self, module: object, lowered_name: str) -> tuple[int, int]:
        """The address and size of a module's variable in the current context."""

    @abstractmethod
    def function_of(self, kernel: int) -> int:
        """The kernel's CUfunction or hipFunction_t in the current context."""

    @abstractmethod
    def kernel_attribute(self, kernel: int, device: int, name: str) -> int: ...

    @abstractmethod
    def set_kernel_attribute(self, kernel: int, device: int, name: str, value: int) -> None: ...

    @abstractmethod
    def blocks_per_multiprocessor(self, kernel: int, threads: int, shared_mem: int) -> int: ...

    @abstractmethod
    def best_block_size(self, kernel: int, shared_mem: int) -> int:
        """The number of threads in a block that keeps the most of them resident."""

    # Bare functions for the fast path, which cannot afford a Python call around each

    @abstractmethod
    def launch_function(self) -> "Callable[[Any, object, object, None], int]":
        """A function of a frame's configuration, a kernel and the frame's parameters. It returns a status."""

    @abstractmethod
    def launch_error(self, status: int) -> DriverError:
        """The error for a status that the launch function returned."""

    def current_device_function(self) -> "Callable[[], tuple[int, Any]]":
        """A function that returns a status and, if that is 0, the current device, for `int` to convert."""
        return lambda: (0, self.current_device())

    def current_context_function(self) -> "Callable[[], tuple[int, Any]]":
        """The same for the current context."""
        return lambda: (0, self.current_context())

    def set_context_function(self) -> "Callable[[int], int | None]":
        """`set_context`, which may return a status where that raises."""
        return self.set_context
