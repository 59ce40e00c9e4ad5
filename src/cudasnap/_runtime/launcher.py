"""A launch with every check. This is the authority: `unrolled.py` only repeats launches that passed here."""

import ctypes
import struct
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from cudasnap._runtime import frame, streams
from cudasnap._runtime.arguments.arrays import Array, check_array
from cudasnap._runtime.arguments.frameworks import owner_of
from cudasnap._runtime.arguments.pointers import export_for_stream, read_pointer
from cudasnap._runtime.arguments.signals import raise_if_interruption
from cudasnap._runtime.arguments.values import pack_value
from cudasnap._runtime.contexts import CurrentContext, ready_driver
from cudasnap._runtime.driver import WRONG_CONTEXT_STATUSES
from cudasnap._runtime.driver_errors import DriverError
from cudasnap._runtime.module import LoadedKernel, load_kernel
from cudasnap._runtime.placement import Placement, place
from cudasnap._runtime.shape import Shape, admit_shape, read_shape, too_many_blocks
from cudasnap._signature.parameters import Parameter, Signature
from cudasnap.errors import BadTypeError, BadValueError, ExplainedError, LaunchError

if TYPE_CHECKING:
    from cudasnap import Program

T = TypeVar("T")

_OPTIONS = ("grid", "block", "stream", "shared_mem", "cluster", "cooperative", "device")


@dataclass(slots=True)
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
        # Each launch takes a frame for itself, so that no thread sees another's arguments.
        # A list would free and allocate its storage each time that its only frame was taken and returned.
        self.spare_frames: deque[frame.Frame] = deque()
        self.submit = ready_driver().launch_function()
        slots = "".join(map(frame.slot_format, signature.parameters))
        self._layout = struct.Struct("<" + frame.CONFIG + slots)

    def launch(self, arguments: Sequence[Any], options: dict[str, Any], refusal: int = 0) -> None:
        """Check and queue a launch.

        `refusal` is the driver's status if the fast path has tried it. The checks then find the cause.
        """
        self._check_then(arguments, options, lambda launch: self._queue(launch, refusal))

    def check(self, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        """Raise what `launch` would raise before it queued anything."""
        self._check_then(arguments, options, lambda launch: None)

    def _check_then(
        self, arguments: Sequence[Any], options: dict[str, Any], finish: Callable[[_Launch], None]
    ) -> None:
        """Run every check, and then call `finish` while the launch's context is current."""
        self._check_call(arguments, options)
        shape = read_shape(options)
        try:
            values: list[bytes] = [b""] * len(arguments)
            arrays: dict[int, Array] = {}
            for index, parameter in enumerate(self.signature.parameters):
                if parameter.pointer:
                    arrays[index] = self._labelled(index, read_pointer, arguments[index])
                else:
                    values[index] = self._labelled(index, pack_value, parameter, arguments[index])
            placement = place(self.signature, arrays, options.get("stream"), options.get("device"))
            with CurrentContext(placement.context):
                stream = placement.stream
                if stream is None:
                    owners = filter(None, (owner_of(arguments[index]) for index in arrays))
                    stream = streams.current_stream(placement.device.index, owners)
                kernel = self._kernel_for(placement)
                admit_shape(self.signature.name, shape, kernel)
                for index, array in arrays.items():
                    parameter = self.signature.parameters[index]
                    arrays[index] = self._labelled(
                        index, make_ready, parameter, arguments[index], array, stream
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

    def _labelled(self, index: int, step: Callable[..., T], *arguments: object) -> T:
        """Run a step for the argument at `index`, and name the parameter in whatever the step raises."""
        try:
            return step(*arguments)
        except DriverError:
            raise
        except Exception as error:
            kind = BadTypeError if isinstance(error, TypeError) else BadValueError
            label = f"{self.signature.name}, {self.signature.label(index)}"
            if isinstance(error, ExplainedError):
                raise kind(f"{label}: {error.message}", error.hint, error.details) from error.__cause__
            raise_if_interruption(error, lambda: step(*arguments))
            first_line, *details = str(error).splitlines() or [""]
            raise kind(f"{label}: it raised {type(error).__name__}: {first_line}", None, details) from error

    def _kernel_for(self, placement: Placement) -> LoadedKernel:
        device = placement.device
        return self.kernels.get(device.index) or self.kernels.setdefault(
            device.index, load_kernel(self.program, self.expression, self.signature, device)
        )

    def _queue(self, launch: _Launch, refusal: int) -> None:
        status = self._submit(launch) if not refusal or refusal in WRONG_CONTEXT_STATUSES else refusal
        if status:
            error = ready_driver().launch_error(status)
            if error.status == "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE":
                raise too_many_blocks(self.signature.name, launch.shape, launch.kernel)
            raise error

    def _submit(self, launch: _Launch) -> int:
        shape = launch.shape
        attributes = frame.launch_attributes(shape)
        attribute_memory = ctypes.create_string_buffer(b"".join(attributes)) if attributes else None
        attribute_address = 0 if attribute_memory is None else ctypes.addressof(attribute_memory)
        try:
            taken = self.spare_frames.pop()
        except IndexError:
            taken = frame.new_frame(self.signature.parameters)
        buffer, config, parameters = taken
        header = (
            *shape.grid,
            *shape.block,
            shape.shared_mem,
            launch.stream,
            attribute_address,
            len(attributes),
        )
        self._layout.pack_into(buffer, 0, *header, *launch.values)
        status = self.submit(config, launch.kernel.c_handle, parameters, None)
        self.spare_frames.append(taken)
        return status


def make_ready(parameter: Parameter, value: object, array: Array, stream: int) -> Array:
    """The array read from `value`: exported, checked, and with its producer's work ahead of `stream`."""
    if array.awaits_export:
        array = export_for_stream(value, stream)
    check_array(parameter, array)
    if array.producer_stream is not None:
        streams.wait_for(array.producer_stream, stream)
    return array
