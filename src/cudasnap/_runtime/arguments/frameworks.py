"""torch and CuPy, read natively: their protocols cost far more, and do not give the current stream."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from cudasnap._argument_errors import BadValueError
from cudasnap._runtime.arguments.arrays import Array, Strided, not_on_gpu
from cudasnap._runtime.arguments.fields import read_numpy_dtype
from cudasnap._runtime.arguments.objects import is_instance
from cudasnap._runtime.arguments.signals import raise_if_interruption
from cudasnap._runtime.driver import AMD, NVIDIA


class Framework(ABC):
    """An array library that has a current stream. It is never imported here, only found in `sys.modules`."""

    module: str
    array_class: str
    device_expression: str  # for the fast path: the device of `{array}`
    is_contiguous_expression: str

    @abstractmethod
    def vendor(self) -> str:
        """Whose GPUs this build of the framework uses."""

    @abstractmethod
    def read(self, array: Any) -> Array:
        """Describe one of its arrays."""

    @abstractmethod
    def guards(self, array: Any, is_typed: bool) -> list[str]:
        """For the fast path: expressions that are true only if `{array}` is plain memory on a GPU.

        They are for arrays of this one's class, and of its dtype too if `is_typed`. They set `{address}`.
        """

    @abstractmethod
    def is_in_use(self) -> bool:
        """Whether this process uses the framework for CUDA, so that its current stream matters."""

    @abstractmethod
    def stream_getter(self) -> Callable[[int], int]:
        """A function from a device to the handle of its current stream."""


class _Torch(Framework):
    module = "torch"
    array_class = "Tensor"
    device_expression = "{array}.get_device()"
    is_contiguous_expression = "{array}.is_contiguous()"

    def vendor(self) -> str:
        return AMD if getattr(sys.modules.get("torch.version"), "hip", None) else NVIDIA

    def read(self, array: Any) -> Array:
        if str(array.layout) != "torch.strided" or array.is_nested:
            raise BadValueError("the tensor is sparse or nested", "pass a dense one")
        if not (array.is_cuda or (array.is_cpu and array.is_pinned())):
            raise not_on_gpu("host" if array.is_cpu else array.device.type, self.vendor())
        if array.is_conj() or array.is_neg():
            raise BadValueError(
                "the tensor is a lazily conjugated or negated view, so its memory holds other values",
                "call resolve_conj().resolve_neg()",
            )
        device = array.get_device() if array.is_cuda else None
        dtype = str(array.dtype).removeprefix("torch.")
        return Array(self._address(array), device, dtype, array.itemsize, array.nbytes, array.is_contiguous())

    def _address(self, tensor: Any) -> int:
        """0 for a tensor with no memory: a wrapper, a fake tensor, or one whose storage was freed."""
        try:
            address: int = tensor.data_ptr()
        except RuntimeError as error:  # as under vmap
            raise_if_interruption(error, tensor.data_ptr)
            return 0
        # data_ptr() adds a slice's offset to the storage's address, even if that is null.
        return 0 if address == tensor.storage_offset() * tensor.itemsize else address

    def guards(self, array: Any, is_typed: bool) -> list[str]:
        torch = sys.modules[self.module]
        has_memory = "{address} != {array}.storage_offset() * {array}.itemsize"
        if type(array) in (torch.Tensor, torch.nn.Parameter):
            # No real tensor has an offset of a terabyte, and most addresses are above that.
            has_memory = f"(({{address}} := {{array}}.data_ptr()) > {1 << 40} or {has_memory})"
        else:
            has_memory = f"({{address}} := {{array}}.data_ptr()) and {has_memory}"
        guards = ["{array}.is_cuda", "not {array}.is_nested", "not {array}.is_neg()"]
        if array.is_complex() or not is_typed:
            guards.append("not {array}.is_conj()")
        return [*guards, has_memory]

    def is_in_use(self) -> bool:
        # The function is missing while another thread is still importing torch.
        is_initialized = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
        return is_initialized is not None and is_initialized()

    def stream_getter(self) -> Callable[[int], int]:
        torch = sys.modules[self.module]
        # torch's own generated kernels call this private function. The public one builds a Stream object,
        # which costs twice what a launch does.
        private = getattr(getattr(torch, "_C", None), "_cuda_getCurrentRawStream", None)
        return private or (lambda device: torch.cuda.current_stream(device).cuda_stream)


class _CuPy(Framework):
    module = "cupy"
    array_class = "ndarray"
    device_expression = "{array}.data.device_id"
    is_contiguous_expression = "{array}.flags.c_contiguous"

    def vendor(self) -> str:
        return AMD if getattr(sys.modules.get("cupy.cuda.runtime"), "is_hip", False) else NVIDIA

    def read(self, array: Any) -> Array:
        dtype, fields = read_numpy_dtype(array.dtype)
        memory, contiguous = array.data, array.flags.c_contiguous
        return Array(
            memory.ptr, memory.device_id, dtype, array.itemsize, array.nbytes, contiguous, fields=fields
        )

    def guards(self, array: Any, is_typed: bool) -> list[str]:
        return ["({address} := {array}.data.ptr)"]

    def is_in_use(self) -> bool:
        cuda = sys.modules.get("cupy.cuda")
        if cuda is None or not hasattr(cuda, "get_current_stream"):
            return False
        try:
            cuda.get_current_stream(0)
        except cuda.runtime.CUDARuntimeError:  # its CUDA runtime does not start on this driver
            return False
        return True

    def stream_getter(self) -> Callable[[int], int]:
        cupy = sys.modules[self.module]
        return lambda device: cupy.cuda.get_current_stream(device).ptr


FRAMEWORKS = (_Torch(), _CuPy())


def frameworks_in_use(vendor: str) -> list[Framework]:
    return [each for each in FRAMEWORKS if each.is_in_use() and each.vendor() == vendor]


def owner_of(value: object) -> Framework | None:
    """The framework whose array this is."""
    if isinstance(value, Strided):
        value = value.array
    for framework in FRAMEWORKS:
        if is_instance(value, framework.module, framework.array_class):
            return framework
    return None
