"""Stream handles: reading one, choosing one, and making one wait for another."""

from collections.abc import Iterable
from typing import Any

from cudasnap._runtime.device import pushed
from cudasnap._runtime.driver import api, call
from cudasnap._runtime.frameworks import Framework, is_instance
from cudasnap._runtime.pointers import raw_address
from cudasnap._runtime.values import shown

LEGACY = 1  # the same stream as 0
LAST_DEFAULT = 2  # handles up to this one mean a default stream of whichever context is current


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
            raise ValueError(f"the stream uses version {version} of __cuda_stream__, and only 0 is supported")
    elif is_instance(stream, "cupy.cuda.stream", "_BaseStream"):
        handle = stream.ptr
    elif type(stream).__name__ in ("CUstream", "cudaStream_t"):
        handle = int(stream)
    elif (handle := raw_address(stream)) is None:
        raise TypeError(f"stream must be a stream object or a handle, not {shown(stream)}")
    if not 0 <= handle < 1 << 64:
        raise ValueError(f"stream {shown(handle)} is not a handle")
    return int(handle), None


def _torch_handle(stream: Any) -> int:
    handle: int | None = getattr(stream, "native_handle", None)
    if handle is None:
        raise TypeError(
            "this torch does not give the handle of a torch.Stream\nhint: use a torch.cuda.Stream"
        )
    return handle


def current_stream(frameworks: Iterable[Framework], device: int) -> int:
    streams = {framework.module: framework.current_stream()(device) for framework in frameworks}
    if len({handle or LEGACY for handle in streams.values()}) > 1:
        listed = " and ".join(f"{module}'s is {handle:#x}" for module, handle in streams.items())
        raise ValueError(
            f"the arrays' frameworks have different current streams: {listed}\nhint: pass stream="
        )
    return next(iter(streams.values()), 0)


def wait_for(producer: int, stream: int) -> None:
    """Hold later work on `stream` until the producer's is done. The host does not wait."""
    # 0 is spelt out, since cuda.bindings can be set to read it as the per-thread stream.
    producer, stream = producer or LEGACY, stream or LEGACY
    if producer == stream:
        return
    # No wait may cross the edge of a capture: it would fail and spoil the graph.
    if not _is_capturing(producer):
        if _is_capturing(stream):
            return
    elif stream == LEGACY:
        raise ValueError(
            f"its stream {producer:#x} is capturing a graph, which the default stream cannot join\n"
            "hint: pass that stream as stream="
        )
    with pushed(call("cuStreamGetCtx", producer)):  # an event is recorded only in its own context
        event = call("cuEventCreate", api().CUevent_flags.CU_EVENT_DISABLE_TIMING)
    try:
        call("cuEventRecord", event, producer)
        call("cuStreamWaitEvent", stream, event, 0)
    finally:
        call("cuEventDestroy", event)


def _is_capturing(stream: int) -> bool:
    return stream != LEGACY and bool(call("cuStreamIsCapturing", stream))
