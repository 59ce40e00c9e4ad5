"""torch and CuPy, read natively: their protocols cost far more, and do not give the current stream."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cudasnap._runtime.arrays import NOT_ON_GPU, Array


@dataclass(frozen=True, slots=True)
class Framework:
    """The expressions are for `unrolled.py`, with `{0}` for the array."""

    module: str
    array_class: str
    read: Callable[[Any], Array]
    stream_getter: Callable[[Any], Callable[[int], int]]  # module -> device -> current stream
    address: str
    device: str
    plain: str  # true only if `read` would give a contiguous array on a GPU

    def current_stream(self) -> Callable[[int], int]:
        return self.stream_getter(sys.modules[self.module])


def _read_torch(tensor: Any) -> Array:
    if str(tensor.layout) != "torch.strided" or tensor.is_nested:
        raise ValueError("the tensor is sparse or nested\nhint: pass a dense one")
    if not (tensor.is_cuda or (tensor.is_cpu and tensor.is_pinned())):
        raise ValueError(NOT_ON_GPU.format("host" if tensor.is_cpu else tensor.device.type))
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(
            "the tensor is a lazily conjugated or negated view, so its memory holds other values\n"
            "hint: call resolve_conj().resolve_neg()"
        )
    device = tensor.get_device() if tensor.is_cuda else None
    dtype = str(tensor.dtype).removeprefix("torch.")
    try:
        address = tensor.data_ptr()
    except RuntimeError:  # a wrapper, as under vmap
        address = 0
    return Array(address, device, dtype, tensor.itemsize, tensor.nbytes, tensor.is_contiguous())


def _read_cupy(array: Any) -> Array:
    memory = array.data
    dtype = array.dtype.name if array.dtype.isnative else array.dtype.str
    return Array(memory.ptr, memory.device_id, dtype, array.itemsize, array.nbytes, array.flags.c_contiguous)


TORCH = Framework(
    "torch",
    "Tensor",
    _read_torch,
    # What torch's own generated kernels call. The public way builds a Stream, at twice a launch's cost.
    lambda torch: torch._C._cuda_getCurrentRawStream,
    address="{0}.data_ptr()",
    device="{0}.get_device()",
    plain="{0}.is_cuda and {0}.is_contiguous() and not {0}.is_neg() and not {0}.is_nested",
)
CUPY = Framework(
    "cupy",
    "ndarray",
    _read_cupy,
    lambda cupy: lambda device: cupy.cuda.get_current_stream(device).ptr,
    address="{0}.data.ptr",
    device="{0}.data.device_id",
    plain="{0}.flags.c_contiguous",
)


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance, without importing the module: unless it is loaded, nothing is an instance."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def owner_of(value: object) -> Framework | None:
    for framework in (TORCH, CUPY):
        if is_instance(value, framework.module, framework.array_class):
            return framework
    return None
