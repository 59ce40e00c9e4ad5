"""A launch with every check. This is the authority: `unrolled.py` only repeats launches that passed here."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from cudasnap._argument_errors import BadTypeError
from cudasnap._runtime import frame, streams
from cudasnap._runtime.arguments.arrays import Array
from cudasnap._runtime.arguments.frameworks import owner_of
from cudasnap._runtime.arguments.objects import labelled
from cudasnap._runtime.arguments.pointers import read_pointer
from cudasnap._runtime.arguments.values import pack_value
from cudasnap._runtime.contexts import CurrentContext, ready_driver
from cudasnap._runtime.driver import COOPERATIVE_LAUNCH_TOO_LARGE, WRONG_CONTEXT_STATUSES
from cudasnap._runtime.driver_errors import DriverError
from cudasnap._runtime.module import LoadedKernel, load_kernel, loaded_program
from cudasnap._runtime.placement import Placement, place
from cudasnap._runtime.readiness import make_ready
from cudasnap._runtime.shape import Shape, admit_shape, read_shape, too_many_blocks
from cudasnap._runtime.vendors import vendor_of
from cudasnap._signature.parameters import Signature
from cudasnap.errors import LaunchError

if TYPE_CHECKING:
    from cudasnap import Program

T = TypeVar("T")

_OPTIONS = (
    "grid",
    "block",
    "stream",
    "shared_mem",
    "cluster",
    "cooperative",
    "priority",
    "dependent_launch",
    "device",
)
# A caller that tries every priority must not grow a kernel's table without end.
_MAX_ATTRIBUTE_LISTS = 256


@dataclass(slots=True, eq=False, repr=False)
class _Launch:
    """A launch that has passed every check."""

    kernel: LoadedKernel
    shape: Shape
    stream: int
    values: list[bytes]  # each argument
    arrays: list[Array]  # these keep what a producer exported alive until the launch is queued


class Launcher:
    """Launches one kernel of a program. `expression` is the kernel's name as it was given to `compile`."""

    def __init__(self, program: "Program", expression: str, signature: Signature) -> None:
        self.program = program
        self.expression = expression
        self.signature = signature
        self.kernels: dict[int, LoadedKernel] = {}  # by device
        self._loaded = loaded_program(program)
        self.frames = frame.FramePool(signature.parameters)
        self._loaded.add_frame_pool(signature.name, self.frames)
        self.driver = ready_driver(vendor_of(program.arch))
        self.submit = self.driver.launch_function()
        self._labels = [f"{signature.name}, {signature.label(at)}" for at in range(len(signature.parameters))]
        slots = "".join(map(frame.slot_format, signature.parameters))
        self._layout = struct.Struct("<" + frame.CONFIG + slots)

    def launch(self, arguments: Sequence[Any], options: dict[str, Any], refusal: int = 0) -> None:
        """Check and queue a launch.

        `refusal` is the driver's status if the fast path has tried it. The checks then find the cause.
        """
        self._loaded.in_use(
            self.signature.name,
            lambda: self._check_then(arguments, options, lambda x: self._queue(x, refusal)),
        )

    def check(self, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        """Raise what `launch` would raise before it queued anything."""
        self._loaded.in_use(self.signature.name, lambda: self._check_then(arguments, options, lambda _: None))

    def inspect(self, device: object, read: Callable[..., T], *arguments: object) -> T:
        """Call `read` with the kernel as loaded for a device, while that device's context is current."""

        def run() -> T:
            placement = place(self.driver, self.signature.name, None, device)
            with CurrentContext(self.driver, placement.context):
                return read(self._kernel_for(placement), *arguments)

        return self._loaded.in_use(self.signature.name, run)

    def _check_then(
        self, arguments: Sequence[Any], options: dict[str, Any], finish: Callable[[_Launch], None]
    ) -> None:
        """Run every check, and then call `finish` while the launch's context is current."""
        self._check_call(arguments, options)
        shape, driver, signature = read_shape(options), self.driver, self.signature
        try:
            values: list[bytes] = [b""] * len(arguments)
            arrays: dict[int, Array] = {}
            for index, parameter in enumerate(self.signature.parameters):
                if parameter.pointer:
                    arrays[index] = labelled(self._labels[index], read_pointer, arguments[index], driver)
                else:
                    values[index] = labelled(self._labels[index], pack_value, parameter, arguments[index])
            placement = place(
                driver, signature.name, options.get("stream"), options.get("device"), arrays, signature.label
            )
            with CurrentContext(driver, placement.context):
                stream = placement.stream
                if stream is None:
                    owners = filter(None, (owner_of(arguments[index]) for index in arrays))
                    stream = streams.current_stream(driver, placement.device.index, owners)
                kernel = self._kernel_for(placement)
                admit_shape(self.signature.name, shape, kernel)
                for index, array in arrays.items():
                    parameter = self.signature.parameters[index]
                    arrays[index] = labelled(
                        self._labels[index],
                        make_ready,
                        parameter,
                        arguments[index],
                        array,
                        placement.device,
                        stream,
                    )
                    values[index] = arrays[index].address.to_bytes(8, "little")
                finish(_Launch(kernel, shape, stream, values, list(arrays.values())))
        except DriverError as error:
            raise LaunchError(
                f"{self.signature.name} was not launched: {error.message}", error.hint
            ) from None

    def _check_call(self, arguments: Sequence[object], options: dict[str, object]) -> None:
        signature = self.signature
        for option in options:
            if option not in _OPTIONS:
                raise BadTypeError(
                    f"{signature.name} has no option {option!r}",
                    f"a kernel's arguments go by position, and the options are {', '.join(_OPTIONS)}",
                )
        if (
            "grid" not in options
            and len(arguments) == 3
            and all(isinstance(x, tuple | list) for x in arguments)
        ):
            raise BadTypeError(
                f"{signature.name} was called as CuPy's kernels are, with (grid, block, args)",
                "call it as kernel(*args, grid=grid, block=block)",
            )
        given, wanted = len(arguments), len(signature.parameters)
        if given != wanted:
            missing = f": {signature.label(given)} is missing" if given < wanted else ""
            raise BadTypeError(
                f"{signature.name} takes {wanted} arguments and got {given}{missing}", f"it is {signature}"
            )
        if "grid" not in options or "block" not in options:
            raise BadTypeError(f"{signature.name} needs both grid= and block=")

    def _kernel_for(self, placement: Placement) -> LoadedKernel:
        device = placement.device
        return self.kernels.get(device.index) or self.kernels.setdefault(
            device.index, load_kernel(self.program, self.expression, self.signature, device)
        )

    def _queue(self, launch: _Launch, refusal: int) -> None:
        status = self._submit(launch) if not refusal or refusal in WRONG_CONTEXT_STATUSES else refusal
        if status == COOPERATIVE_LAUNCH_TOO_LARGE:
            raise too_many_blocks(self.signature.name, launch.shape, launch.kernel)
        if status:
            raise self.driver.launch_error(status)
        for producer in {array.producer_stream for array in launch.arrays}:
            if producer is not None:
                streams.hold_producer(self.driver, producer, launch.stream)

    def _submit(self, launch: _Launch) -> int:
        shape, known = launch.shape, launch.kernel.attribute_lists
        attributes = known.get(shape.attributes) or frame.AttributeList(shape.attributes)
        header = (*shape.grid, *shape.block, shape.shared_mem, launch.stream)
        buffer, config, parameters = taken = self.frames.take()
        try:
            self._layout.pack_into(buffer, 0, *header, attributes.address, attributes.count, *launch.values)
            status = self.submit(config, launch.kernel.c_handle, parameters, None)
        finally:
            self.frames.spare.append(taken)
        if not status and len(known) < _MAX_ATTRIBUTE_LISTS:
            known.setdefault(shape.attributes, attributes)
        return status
