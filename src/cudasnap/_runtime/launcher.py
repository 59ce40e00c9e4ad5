"""A launch with every check. This is the authority; `unrolled.py` only repeats launches that passed here."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from cudasnap._runtime import dlpack, frame, streams
from cudasnap._runtime.arrays import Array, check_array
from cudasnap._runtime.device import (
    Device,
    context_for,
    current_device,
    device_of_context,
    devices,
    locate_address,
    pushed,
)
from cudasnap._runtime.driver import DriverError, call, failure
from cudasnap._runtime.frameworks import owner_of
from cudasnap._runtime.module import Function, load
from cudasnap._runtime.pointers import read_pointer
from cudasnap._runtime.shape import Shape, fit, read_shape, too_many_blocks, whole
from cudasnap._runtime.values import pack_value
from cudasnap._signature.parameters import Parameter, Signature
from cudasnap.errors import LaunchError

if TYPE_CHECKING:
    from cudasnap._runtime.kernel import Program

T = TypeVar("T")

_OPTIONS = ("grid", "block", "stream", "shared_mem", "cluster", "cooperative", "device")
# INVALID_CONTEXT, INVALID_HANDLE and CONTEXT_IS_DESTROYED: the right context, made current, may cure them.
_RETRIED = (0, 201, 400, 709)


class Launcher:
    def __init__(self, program: "Program", expression: str, signature: Signature) -> None:
        self.program = program
        self.expression = expression  # as it was named to compile()
        self.signature = signature
        self.functions: dict[int, Function] = {}  # by device
        # Each launch takes a frame for itself, so that no thread sees another's arguments.
        self.frames: list[frame.Frame] = []
        config = frame.DIMS + frame.SHARED + frame.STREAM + frame.ATTRIBUTES
        self._layout = struct.Struct("<" + config + "".join(map(frame.slot, signature.parameters)))

    def launch(self, arguments: Sequence[Any], options: dict[str, Any], refused: int = 0) -> None:
        """`refused` is the driver's answer if this launch has been tried: the checks then find the cause."""
        name = self.signature.name
        self._check_call(arguments, options)
        get = options.get
        shape = read_shape(
            get("grid"), get("block"), get("shared_mem", 0), get("cluster"), get("cooperative", False)
        )
        try:
            packed: dict[int, bytes] = {}
            arrays: dict[int, Array] = {}
            for index, parameter in enumerate(self.signature.parameters):
                if parameter.pointer:
                    arrays[index] = self._for(index, read_pointer, arguments[index])
                else:
                    packed[index] = self._for(index, pack_value, parameter, arguments[index])
            device, context, stream = self._place(arrays, get("stream"), get("device"))
            with pushed(context):
                if stream is None:
                    owners = (owner_of(arguments[index]) for index in arrays)
                    stream = streams.current_stream(filter(None, owners), device.index)
                function = self.functions.get(device.index) or self.functions.setdefault(
                    device.index, load(self.program, self.expression, self.signature, device)
                )
                fit(name, shape, function)
                for index, array in arrays.items():
                    parameter = self.signature.parameters[index]
                    arrays[index] = self._for(index, make_ready, parameter, arguments[index], array, stream)
                    packed[index] = arrays[index].address.to_bytes(8, "little")
                values = [packed[index] for index in range(len(arguments))]
                status = self._submit(function, shape, stream, values) if refused in _RETRIED else refused
                if status:
                    error = failure("cuLaunchKernelEx", status)
                    if error.status == "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE":
                        raise too_many_blocks(name, shape, function)
                    raise error
        except DriverError as error:
            raise LaunchError(f"{name} was not launched: {error}") from None

    def _check_call(self, arguments: Sequence[object], options: dict[str, object]) -> None:
        signature = self.signature
        for option in options:
            if option not in _OPTIONS:
                raise TypeError(
                    f"{signature.name} has no option {option!r}\n"
                    f"hint: a kernel's arguments go by position, and the options are {', '.join(_OPTIONS)}"
                )
        given, wanted = len(arguments), len(signature.parameters)
        if given != wanted:
            missing = f": {signature.label(given)} is missing" if given < wanted else ""
            raise TypeError(
                f"{signature.name} takes {wanted} arguments and got {given}{missing}\nhint: it is {signature}"
            )
        if "grid" not in options or "block" not in options:
            raise TypeError(f"{signature.name} needs both grid= and block=")

    def _for(self, index: int, step: Callable[..., T], *arguments: object) -> T:
        """Run a step, naming the parameter in what it raises."""
        try:
            return step(*arguments)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.signature.name}, {self.signature.label(index)}: {error}") from error.__cause__

    def _place(
        self, arrays: dict[int, Array], stream: object, chosen: Any
    ) -> tuple[Device, object, int | None]:
        """The device, the context to launch in, and the stream's handle if one was given."""
        claims: dict[int, int | str] = {}  # device -> an argument's index, or an option
        for index, array in arrays.items():
            if array.device is not None:
                claims.setdefault(array.device, index)
        if chosen is not None:
            claims.setdefault(_device_index(chosen), "device=")
        context = handle = None
        if stream is not None:
            handle, owner = streams.read_stream(stream)
            if handle > streams.LAST_DEFAULT:
                context = call("cuStreamGetCtx", handle)
                owner = device_of_context(context)
            if owner is not None:
                claims.setdefault(owner, "the stream")
        if len(claims) > 1:
            label = self.signature.label
            listed = " and ".join(
                f"{label(who) if isinstance(who, int) else who} is on device {index}"
                for index, who in claims.items()
            )
            raise ValueError(
                f"{self.signature.name}: {listed}\n"
                "hint: use one device, or pass an address for memory that is reached by peer access"
            )
        index = next(iter(claims)) if claims else _default_device(arrays)
        if index >= len(devices()):
            raise ValueError(f"there is no device {index}: this process sees {len(devices())}")
        device = devices()[index]
        return device, context_for(device) if context is None else context, handle

    def _submit(self, function: Function, shape: Shape, stream: int, values: list[bytes]) -> int:
        attributes = shape.attributes()
        held = ctypes.create_string_buffer(b"".join(attributes)) if attributes else None
        at = 0 if held is None else ctypes.addressof(held)
        try:
            taken = self.frames.pop()
        except IndexError:
            taken = frame.new_frame(self.signature.parameters)
        buffer, config, parameters = taken
        self._layout.pack_into(
            buffer, 0, *shape.grid, *shape.block, shape.shared_mem, stream, at, len(attributes), *values
        )
        status: int = frame.launch_function()(config, frame.as_argument(function.handle), parameters, None)
        self.frames.append(taken)
        return status


def make_ready(parameter: Parameter, value: object, array: Array, stream: int) -> Array:
    """The array, checked, and with its producer's work ordered before `stream`."""
    if isinstance(array, dlpack.Unexported):
        array = dlpack.export(value, stream if array.takes_stream else None)
    check_array(parameter, array)
    if array.producer_stream is not None:
        streams.wait_for(array.producer_stream, stream)
    return array


def _device_index(device: Any) -> int:
    """An int, or a device of torch, CuPy or cuda.core."""
    if getattr(device, "type", None) == "cuda":
        return int(device.index if device.index is not None else current_device() or 0)
    return whole("device", getattr(device, "device_id", getattr(device, "id", device)), 0)


def _default_device(arrays: dict[int, Array]) -> int:
    """The current device. A new thread has none, and the first would be wrong for another's addresses."""
    current = current_device()
    if current is not None:
        return current
    owners = (locate_address(array.address)[1] for array in arrays.values() if array.address)
    return next((owner for owner in owners if owner is not None), 0)
