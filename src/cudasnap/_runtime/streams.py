"""Stream handles: reading one, choosing one, and making one wait for another."""

from collections.abc import Iterable
from typing import Any

from cudasnap._argument_errors import BadTypeError, BadValueError
from cudasnap._runtime.arguments.frameworks import Framework, frameworks_in_use
from cudasnap._runtime.arguments.objects import describe_value, is_instance
from cudasnap._runtime.arguments.pointers import raw_address
from cudasnap._runtime.driver import LEGACY_STREAM, Driver


def read_stream(stream: Any) -> tuple[int, int | None]:
    """The handle, and the device where the object knows it: a default stream's handle does not tell."""
    if type(stream) is int:
        handle: Any = stream
    elif is_instance(stream, "torch.cuda", "Stream"):
        return stream.cuda_stream, stream.device_index
    elif is_instance(stream, "torch", "Stream") and stream.device.type == "cuda":  # torch.accelerator's
        return _torch_handle(stream), stream.device_index
    elif (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise BadValueError(
                f"the stream uses version {version} of __cuda_stream__, and only 0 is supported"
            )
    elif is_instance(stream, "cupy.cuda", "Stream") or is_instance(stream, "cupy.cuda", "ExternalStream"):
        handle = stream.ptr
    elif type(stream).__name__ in ("CUstream", "cudaStream_t"):
        handle = int(stream)
    elif (handle := raw_address(stream)) is None:
        raise BadTypeError(f"stream must be a stream object or a handle, not {describe_value(stream)}")
    if not 0 <= handle < 1 << 64:
        raise BadValueError(f"stream {describe_value(handle)} is not a handle")
    return int(handle), None


def _torch_handle(stream: Any) -> int:
    handle: int | None = getattr(stream, "native_handle", None)
    if handle is None:
        raise BadTypeError("this torch does not give the handle of a torch.Stream", "use a torch.cuda.Stream")
    return handle


def current_stream(driver: Driver, device: int, array_owners: Iterable[Framework] = ()) -> int:
    """The stream for a launch that was given none: the current one of the frameworks that own its arrays.

    Addresses and structs do not say where their memory came from. With no owner, it is therefore the current
    stream of the frameworks that this process uses. Otherwise a launch would overtake their work, and their
    graph captures would miss it.
    """
    frameworks = list(array_owners) or frameworks_in_use(driver.vendor)
    handles = {framework.module: framework.stream_getter()(device) for framework in frameworks}
    if len(handles) > 1 and len({handle or LEGACY_STREAM for handle in handles.values()}) > 1:
        listed = " and ".join(f"{module}'s is {handle:#x}" for module, handle in handles.items())
        raise BadValueError(f"the frameworks in use have different current streams: {listed}", "pass stream=")
    return next(iter(handles.values()), 0)


def hold_producer(driver: Driver, producer: int, stream: int) -> None:
    """Hold a producer's later work until the launch that was just queued on `stream` is done."""
    # A capture only records the launch, and a wait would draw the producer's stream into the graph.
    if not driver.is_capturing(stream or LEGACY_STREAM):
        wait_for(driver, stream, producer)


def wait_for(driver: Driver, producer: int, stream: int) -> None:
    """Hold later work on `stream` until the work on the stream `producer` is done."""
    # 0 is spelt out, since cuda.bindings can be set to read it as the per-thread stream.
    producer, stream = producer or LEGACY_STREAM, stream or LEGACY_STREAM
    if producer == stream:
        return
    # No wait may cross the edge of a capture: it would fail and spoil the graph.
    if not driver.is_capturing(producer):
        if driver.is_capturing(stream):
            return
    elif stream == LEGACY_STREAM:
        raise BadValueError(
            f"its stream {producer:#x} is capturing a graph, which the default stream cannot join",
            "pass that stream as stream=",
        )
    driver.order_streams(producer, stream)
