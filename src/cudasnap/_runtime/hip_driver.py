"""Every call that is made to AMD's HIP runtime, through ctypes. The numbers are those of HIP 6 and 7.

HIP has no contexts to speak of: each thread has a current device, which starts as 0. Here the context of a
device is its index plus one.
"""

import ctypes
import os
import struct
import sys
import threading
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

from cudasnap._load import load_library
from cudasnap._runtime import frame
from cudasnap._runtime.driver import AMD, LEGACY_STREAM, PER_THREAD_STREAM, Driver
from cudasnap._runtime.driver_errors import DriverError, driver_error
from cudasnap.errors import LaunchError, LoadError, NotFoundError

# hipDeviceAttribute_t. None stands for what HIP's launches do not have.
DEVICE_ATTRIBUTES = {
    "MAX_BLOCK_DIM_X": 26,
    "MAX_BLOCK_DIM_Y": 27,
    "MAX_BLOCK_DIM_Z": 28,
    "MAX_GRID_DIM_X": 29,
    "MAX_GRID_DIM_Y": 30,
    "MAX_GRID_DIM_Z": 31,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 74,  # MaxSharedMemoryPerBlock: all of it is there without opting in
    "MULTIPROCESSOR_COUNT": 63,
    "COOPERATIVE_LAUNCH": 10,
    "CLUSTER_LAUNCH": None,
}
# hipFunction_attribute
_KERNEL_ATTRIBUTES = {
    "MAX_THREADS_PER_BLOCK": 0,
    "SHARED_SIZE_BYTES": 1,
    "CONST_SIZE_BYTES": 2,
    "LOCAL_SIZE_BYTES": 3,
    "NUM_REGS": 4,
    "MAX_DYNAMIC_SHARED_SIZE_BYTES": 8,
}
_PROPERTIES = struct.Struct("<1160x256s56x")  # hipDeviceProp_tR0600, of which gcnArchName is read
_POINTER = struct.Struct("<iiQ8xi4x")  # hipPointerAttribute_t: type, device, devicePointer, isManaged
_DEVICE_MEMORY = 2  # hipMemoryTypeDevice
_COPY_BY_ADDRESS = 4  # hipMemcpyDefault
_NO_TIMING = 2  # hipEventDisableTiming
_INVALID_VALUE = 1  # hipErrorInvalidValue
_CONFIG = struct.Struct("<" + frame.CONFIG)


class _Module:
    """A code object, and by device the hipModule_t that it has been loaded as."""

    def __init__(self, binary: bytes) -> None:
        self.binary = binary
        self.handles: dict[int, int] = {}
        self.lock = threading.Lock()


class HipDriver(Driver):
    vendor = AMD
    default_stream = 0
    dlpack_device_type = 10  # kDLROCM
    dlpack_shared_types = (11,)  # kDLROCMHost
    kernels_suit_any_device = False

    def __init__(self) -> None:
        try:
            self._library = _copy_in_process() or load_library("amdhip64")
        except (NotFoundError, LoadError) as error:
            message = f"there is no usable HIP runtime: {error.message}"
            raise LaunchError(message, error.hint, error.details) from None
        self.primary_contexts = {}

    def initialise(self) -> None:
        if not hasattr(self._library, "hipGetDevicePropertiesR0600"):
            raise LaunchError(f"{self._library._name} is older than ROCm 6.0", "install ROCm 6.0 or later")
        self._call("hipInit", 0)

    def device_count(self) -> int:
        return self._read(c_int, "hipGetDeviceCount")

    def current_device(self) -> int:
        return self._read(c_int, "hipGetDevice")

    def capability(self, device: int) -> str:
        properties = ctypes.create_string_buffer(_PROPERTIES.size)
        self._call("hipGetDevicePropertiesR0600", properties, device)
        name: bytes = _PROPERTIES.unpack(properties)[0]
        # Code that names none of the features in "gfx90a:sramecc+:xnack-" runs with any setting of them.
        return name.partition(b"\0")[0].decode().partition(":")[0]

    def device_name(self, device: int) -> str:
        name = ctypes.create_string_buffer(256)
        self._call("hipDeviceGetName", name, len(name), device)
        return name.value.decode(errors="replace")

    def device_attribute(self, device: int, name: str) -> int:
        attribute = DEVICE_ATTRIBUTES[name]
        return 0 if attribute is None else self._read(c_int, "hipDeviceGetAttribute", attribute, device)

    def current_context(self) -> int:
        return self.current_device() + 1

    def primary_context(self, device: int) -> int:
        return self.primary_contexts.setdefault(device, device + 1)

    def set_context(self, context: int) -> None:
        self._call("hipSetDevice", context - 1)

    def stream_context(self, stream: int) -> int:
        if stream <= PER_THREAD_STREAM:
            return self.current_context()
        device = c_int()
        self._call("hipStreamGetDevice", _stream(stream), byref(device))
        return device.value + 1

    def is_capturing(self, stream: int) -> bool:
        status = c_int()
        if stream > LEGACY_STREAM:
            self._call("hipStreamIsCapturing", _stream(stream), byref(status))
        return bool(status.value)

    def synchronise_stream(self, stream: int) -> None:
        self._call("hipStreamSynchronize", _stream(stream))

    def _create_event(self) -> object:
        return c_void_p(self._read(c_void_p, "hipEventCreateWithFlags", _NO_TIMING))

    def _order_by_event(self, event: object, first: int, second: int) -> None:
        try:
            self._call("hipEventRecord", event, _stream(first))
            self._call("hipStreamWaitEvent", _stream(second), event, 0)
        finally:
            self._call("hipEventDestroy", event)

    def locate(self, address: int) -> tuple[int, int | None]:
        found = ctypes.create_string_buffer(_POINTER.size)
        if status := self._library["hipPointerGetAttributes"](found, c_void_p(address)):
            error = self._error("hipPointerGetAttributes", status)
            if status != _INVALID_VALUE:  # which is how some releases answer for plain host memory
                raise error
            return 0, None
        kind, device, on_device, is_managed = _POINTER.unpack(found)
        if kind == _DEVICE_MEMORY:
            return address, None if is_managed else device
        return (on_device or address) if kind else 0, None

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        addresses = c_void_p(destination), c_void_p(source)
        self._call("hipMemcpyAsync", *addresses, c_size_t(size), _COPY_BY_ADDRESS, _stream(stream))

    def load_module(self, binary: bytes) -> object:
        return _Module(binary)

    def _loaded_here(self, module: Any) -> c_void_p:
        device = self.current_device()
        with module.lock:
            if device not in module.handles:
                module.handles[device] = self._read(c_void_p, "hipModuleLoadData", module.binary)
        return c_void_p(module.handles[device])

    def unload_module(self, module: Any) -> None:
        previous = self.current_context()
        try:
            for device in list(module.handles):
                self.set_context(self.primary_context(device))
                self._call("hipDeviceSynchronize")
                self._call("hipModuleUnload", c_void_p(module.handles.pop(device)))
        finally:
            self.set_context(previous)

    def get_kernel(self, module: object, lowered_name: str) -> int:
        return self._read(c_void_p, "hipModuleGetFunction", self._loaded_here(module), lowered_name.encode())

    def get_variable(self, module: object, lowered_name: str) -> tuple[int, int]:
        size, loaded = c_size_t(), self._loaded_here(module)
        address = self._read(c_void_p, "hipModuleGetGlobal", byref(size), loaded, lowered_name.encode())
        return address, size.value

    def function_of(self, kernel: int) -> int:
        return kernel

    def kernel_attribute(self, kernel: int, device: int, name: str) -> int:
        return self._read(c_int, "hipFuncGetAttribute", _KERNEL_ATTRIBUTES[name], c_void_p(kernel))

    def set_kernel_attribute(self, kernel: int, device: int, name: str, value: int) -> None:
        """Attributes are set only to opt in to a higher limit, and HIP's limits need no opting in."""

    def blocks_per_multiprocessor(self, kernel: int, threads: int, shared_mem: int) -> int:
        function = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor"
        return self._read(c_int, function, c_void_p(kernel), threads, c_size_t(shared_mem))

    def best_block_size(self, kernel: int, shared_mem: int) -> int:
        # HIP would otherwise take the device's limit, whatever the kernel's __launch_bounds__ say.
        most = self.kernel_attribute(kernel, self.current_device(), "MAX_THREADS_PER_BLOCK")
        threads, function = c_int(), "hipModuleOccupancyMaxPotentialBlockSize"
        self._read(c_int, function, byref(threads), c_void_p(kernel), c_size_t(shared_mem), most)
        return threads.value

    def launch_function(self) -> Callable[[Any, object, object, None], int]:
        plain = self._library["hipModuleLaunchKernel"]
        cooperative = self._library["hipModuleLaunchCooperativeKernel"]

        def launch(config: Any, kernel: object, parameters: object, extra: None) -> int:
            *sizes, stream, _, attribute_count = _CONFIG.unpack_from(config._obj)
            if attribute_count:  # the checks let no other attribute through
                status = cooperative(kernel, *sizes, _stream(stream), parameters)
            else:
                status = plain(kernel, *sizes, _stream(stream), parameters, extra)
            if status:
                self._forget_error()
            return int(status)

        return launch

    def launch_error(self, status: int) -> DriverError:
        return self._error("hipModuleLaunchKernel", status)

    # The status checks

    def _call(self, function: str, *arguments: object) -> None:
        # Indexing makes a new object, so argtypes that someone else set on the library do not apply.
        if status := self._library[function](*arguments):
            raise self._error(function, status)

    def _read(self, kind: Any, function: str, *arguments: object) -> int:
        """Call a function whose first parameter is an output of this ctypes type."""
        output = kind()
        self._call(function, byref(output), *arguments)
        return int(output.value or 0)

    def _forget_error(self) -> None:
        """HIP keeps each thread's last error, and torch would report it as that of its own next kernel."""
        self._library["hipGetLastError"]()

    def _error(self, function: str, status: int) -> DriverError:
        self._forget_error()
        name_of = self._library["hipGetErrorName"]
        name_of.restype = ctypes.c_char_p
        return driver_error(function, name_of(status).decode(), self._library._name)


def _copy_in_process() -> ctypes.CDLL | None:
    """The runtime that a framework has loaded, wherever it lies. Its streams mean nothing to another copy."""
    if sys.platform != "win32":
        for name in ("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"):
            try:
                return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
            except OSError:
                continue
    return None


def _stream(handle: int) -> c_void_p:
    """Early releases of HIP 6 would take CUDA's name for the legacy stream as an address."""
    return c_void_p(0 if handle == LEGACY_STREAM else handle)
