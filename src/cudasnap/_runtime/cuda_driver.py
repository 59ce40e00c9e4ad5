"""Every call that is made to NVIDIA's driver. `driver.py` says what each method is for.

A compile with no `arch` imports this module, so it imports little. The calls that describe devices go through
ctypes, and `cuda.bindings`, which takes longer to import than a compile takes, waits for the first launch.
"""

import ctypes

from cudasnap._load import load_library
from cudasnap._runtime.driver import LEGACY_STREAM, NVIDIA, Driver
from cudasnap._runtime.driver_errors import DriverError, driver_error
from cudasnap.errors import LaunchError, LoadError, NotFoundError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_STUB_LIBRARY = 34  # CUDA_ERROR_STUB_LIBRARY
_DEVICE_MEMORY = 2  # CU_MEMORYTYPE_DEVICE
_CAPABILITY_ATTRIBUTES = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_LOG_SIZE = 16 << 10


class CudaDriver(Driver):
    vendor = NVIDIA
    default_stream = LEGACY_STREAM  # cuda.bindings can be set to read 0 as the per-thread stream
    dlpack_device_type = 2  # kDLCUDA
    dlpack_shared_types = (3, 13)  # kDLCUDAHost and kDLCUDAManaged
    kernels_suit_any_device = True

    def __init__(self) -> None:
        try:
            # Loaded first, by path: cuda.bindings then adopts this file, not a stub on the loader's path.
            self._library = load_library("cuda")
        except (NotFoundError, LoadError) as error:
            # The driver's component is named "cuda", so the lookup's words alone would blame CUDA.
            details = (f"  looking for the driver's own library: {error.message}", *error.details)
            raise LaunchError("there is no usable NVIDIA driver", error.hint, details) from None
        self.primary_contexts = {}
        self._bindings: Any = None
        self._retained: dict[int, object] = {}  # by device
        self._pointer_attributes: list[object] = []

    # Starting

    def is_initialised(self) -> bool:
        """Whether anything in this process has initialised the driver. Asking does not initialise it."""
        count_devices = getattr(self._library, "cuDeviceGetCount", None)
        return count_devices is not None and count_devices(ctypes.byref(ctypes.c_int())) == 0

    def initialise(self) -> None:
        status = self._library.cuInit(0)
        if status == _STUB_LIBRARY:
            raise LaunchError(
                f"{self._library._name} is a stub for linking, not the NVIDIA driver",
                "take its directory off LD_LIBRARY_PATH, and install the driver if there is none",
            )
        if not hasattr(self._library, "cuLibraryLoadData"):
            raise LaunchError(
                f"the driver {self._library._name} is older than CUDA 12.0", "install driver 525 or later"
            )
        if status:
            raise self._error("cuInit", status)

    def prepare_to_launch(self) -> None:
        """Initialise the driver, and import the bindings that every section below "Devices" needs."""
        if self._bindings is not None:
            return
        self.initialise()
        try:
            from cuda.bindings import driver as bindings
        except ImportError as error:
            raise LaunchError(
                f"launching needs cuda-bindings: {error}", "pip install cuda-bindings"
            ) from None
        # Each attribute costs more than a launch, and with one device the first says enough.
        names = (
            ["MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL"] if self.device_count() > 1 else ["MEMORY_TYPE"]
        )
        kinds = bindings.CUpointer_attribute
        self._pointer_attributes = [getattr(kinds, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]
        self._bindings = bindings

    def cuda_release(self) -> tuple[int, int]:
        """The newest CUDA release that the driver supports."""
        return divmod(self._read_int("cuDriverGetVersion") // 10, 100)

    # Devices

    def device_count(self) -> int:
        return self._read_int("cuDeviceGetCount")

    def current_device(self) -> int | None:
        device = ctypes.c_int()
        return None if self._library.cuCtxGetDevice(ctypes.byref(device)) else device.value

    def capability(self, device: int) -> tuple[int, int]:
        major, minor = (
            self._read_int("cuDeviceGetAttribute", each, device) for each in _CAPABILITY_ATTRIBUTES
        )
        return major, minor

    # Properties and contexts

    def device_name(self, device: int) -> str:
        name: bytes = self._call("cuDeviceGetName", 256, device)
        return name.partition(b"\0")[0].decode(errors="replace")

    def device_attribute(self, device: int, name: str) -> int:
        attribute = getattr(self._bindings.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._call("cuDeviceGetAttribute", attribute, device))

    def current_context(self) -> int:
        return int(self._call("cuCtxGetCurrent"))

    def primary_context(self, device: int) -> int:
        # Retained anew, since that revives a context that cudaDeviceReset destroyed. One reference is kept:
        # releasing the last would destroy the context under the running kernel.
        context = self._call("cuDevicePrimaryCtxRetain", device)
        this_call = object()
        if self._retained.setdefault(device, this_call) is not this_call:
            self._call("cuDevicePrimaryCtxRelease", device)
        self.primary_contexts[device] = int(context)
        return int(context)

    def set_context(self, context: int) -> None:
        self._call("cuCtxSetCurrent", context)

    # Streams

    def stream_context(self, stream: int) -> int:
        status, context = self._bindings.cuStreamGetCtx(stream)
        if status == self._bindings.CUresult.CUDA_ERROR_NOT_SUPPORTED:
            # A CUDA 12 driver says this of a green context's stream. These calls came with green contexts.
            return int(self._call("cuCtxFromGreenCtx", self._call("cuStreamGetGreenCtx", stream)))
        if status:
            raise self._error("cuStreamGetCtx", int(status))
        return int(context)

    def is_capturing(self, stream: int) -> bool:
        return stream != LEGACY_STREAM and bool(self._call("cuStreamIsCapturing", stream))

    def synchronise_stream(self, stream: int) -> None:
        self._call("cuStreamSynchronize", stream)

    def _create_event(self) -> object:
        return self._call("cuEventCreate", self._bindings.CUevent_flags.CU_EVENT_DISABLE_TIMING)

    def _order_by_event(self, event: object, first: int, second: int) -> None:
        try:
            self._call("cuEventRecord", event, first)
            self._call("cuStreamWaitEvent", second, event, 0)
        finally:
            self._call("cuEventDestroy", event)

    # Memory

    def locate(self, address: int) -> tuple[int, int | None]:
        wanted = self._pointer_attributes
        # Not through `_call`: this runs for each array of a launch.
        status, found = self._bindings.cuPointerGetAttributes(len(wanted), wanted, address)
        if status:
            raise self._error("cuPointerGetAttributes", int(status))
        if found[0] == _DEVICE_MEMORY:
            if len(found) == 1:
                return address, 0
            _, is_managed, device = found
            return address, None if is_managed else device
        if not found[0]:
            return 0, None
        # On some systems, host memory that was pinned after it was allocated has another address on the GPU.
        wanted = [self._bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER]
        return int(self._call("cuPointerGetAttributes", 1, wanted, address)[0]) or address, None

    def allocate(self, size: int) -> int:
        return int(self._call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        self._call("cuMemFree", address)

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        self._call("cuMemcpyAsync", destination, source, size, stream)

    # Modules and kernels

    def load_module(self, binary: bytes) -> object:
        no_options: tuple[object, ...] = [], [], 0
        return self._call("cuLibraryLoadData", binary, *no_options, *no_options)

    def unload_module(self, module: object) -> None:
        # The fast path does not note where it launches, so each context that is in use is waited for.
        previous = self.current_context()
        active = [index for index in range(self.device_count()) if self._has_primary_context(index)]
        try:
            for context in {previous, *map(self.primary_context, active)} - {0}:
                self.set_context(context)
                self._call("cuCtxSynchronize")
        finally:
            self.set_context(previous)
        self._call("cuLibraryUnload", module)

    def _has_primary_context(self, device: int) -> bool:
        status, _, is_active = self._bindings.cuDevicePrimaryCtxGetState(device)
        return not status and bool(is_active)

    def get_variable(self, module: object, lowered_name: str) -> tuple[int, int]:
        status, address, size = self._bindings.cuLibraryGetGlobal(module, lowered_name.encode())
        if status and (managed := self._bindings.cuLibraryGetManaged(module, lowered_name.encode()))[0] == 0:
            status, address, size = managed
        if status:
            raise self._error("cuLibraryGetGlobal", int(status))
        return int(address), size

    def function_of(self, kernel: int) -> int:
        return int(self._call("cuKernelGetFunction", kernel))

    def get_kernel(self, module: object, lowered_name: str) -> int:
        kernel = self._call("cuLibraryGetKernel", module, lowered_name.encode())
        # Loading is lazy. This forces it, so that a binary that does not fit fails here.
        self._call("cuKernelGetFunction", kernel)
        return int(kernel)

    def trial_load(self, binary: bytes) -> tuple[str | None, str]:
        """Load a binary at once and drop it. Returns the status if that failed, and the JIT compiler's log.

        A lazy load has no log, and reports most failures as a kernel that was not found.
        """
        log = bytearray(_LOG_SIZE)
        jit = self._bindings.CUjit_option
        options = [jit.CU_JIT_ERROR_LOG_BUFFER, jit.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        status, module = self._bindings.cuModuleLoadDataEx(binary, len(options), options, [log, len(log)])
        if not status:
            self._call("cuModuleUnload", module)
        text = log.partition(b"\0")[0].decode(errors="replace")
        return self._status_name(int(status)) if status else None, text

    def kernel_attribute(self, kernel: int, device: int, name: str) -> int:
        return int(self._call("cuKernelGetAttribute", self._function_attribute(name), kernel, device))

    def set_kernel_attribute(self, kernel: int, device: int, name: str, value: int) -> None:
        self._call("cuKernelSetAttribute", self._function_attribute(name), value, kernel, device)

    def blocks_per_multiprocessor(self, kernel: int, threads: int, shared_mem: int) -> int:
        function = self.function_of(kernel)
        return int(self._call("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, shared_mem))

    def best_block_size(self, kernel: int, shared_mem: int) -> int:
        # The zeros: no callback for the shared memory, and no limit but the kernel's own.
        ask = self._bindings.cuOccupancyMaxPotentialBlockSize
        status, _, threads = ask(self.function_of(kernel), 0, shared_mem, 0)
        if status:
            raise self._error("cuOccupancyMaxPotentialBlockSize", int(status))
        return int(threads)

    # Bare functions for the fast path, which cannot afford a Python call around each

    def launch_function(self) -> "Callable[[object, object, object, None], int]":
        # With ready-made arguments, ctypes costs less than cuda.bindings.
        # Indexing makes a new object, so argtypes that someone else set on the library do not apply.
        return self._library["cuLaunchKernelEx"]

    def launch_error(self, status: int) -> DriverError:
        return self._error("cuLaunchKernelEx", status)

    def current_device_function(self) -> "Any":
        return self._bindings.cuCtxGetDevice

    def current_context_function(self) -> "Any":
        return self._bindings.cuCtxGetCurrent

    def set_context_function(self) -> "Callable[[int], int]":
        function = self._library["cuCtxSetCurrent"]
        function.argtypes = [ctypes.c_void_p]
        return function

    # The status checks

    def _call(self, function: str, *arguments: object) -> "Any":
        """Call through cuda.bindings, and return the call's output if it has one."""
        status, *outputs = getattr(self._bindings, function)(*arguments)
        if status:
            raise self._error(function, int(status))
        return outputs[0] if outputs else None

    def _read_int(self, function: str, *arguments: int) -> int:
        """Call through ctypes a function whose first parameter is its output."""
        output = ctypes.c_int()
        if status := getattr(self._library, function)(ctypes.byref(output), *arguments):
            raise self._error(function, status)
        return output.value

    def _function_attribute(self, name: str) -> object:
        return getattr(self._bindings.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")

    def _error(self, function: str, status: int) -> DriverError:
        return driver_error(function, self._status_name(status), self._library._name)

    def _status_name(self, status: int) -> str:
        # Not through the bindings' enum, which lacks the codes of a driver newer than itself.
        name = ctypes.c_char_p()
        self._library.cuGetErrorName(status, ctypes.byref(name))
        return name.value.decode() if name.value else f"error {status}"
