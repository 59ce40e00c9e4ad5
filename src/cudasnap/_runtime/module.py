"""Loading a program for a device, and saying why the driver refused it."""

import os
import re
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cudasnap._runtime.device import Device
from cudasnap._runtime.driver import DriverError, api, call
from cudasnap._signature.parameters import Signature, read_signature
from cudasnap.errors import LaunchError

if TYPE_CHECKING:
    from cudasnap._runtime.kernel import Program

# A library belongs to no context: the driver loads it into each, once, also after a reset. None is ever
# unloaded, since a queued launch or a captured graph may outlive its Kernel.
_libraries: dict[bytes, object] = {}
# By process, so that a fork does not inherit a held lock.
_locks: dict[int, threading.Lock] = {}


@dataclass(slots=True)
class Function:
    """A kernel as loaded for one device."""

    handle: Any
    device: Device
    max_threads: int = 0
    static_shared: int = 0
    max_dynamic_shared: int = 0  # raised by opting in

    def get(self, attribute: str) -> int:
        return int(call("cuKernelGetAttribute", _attribute(attribute), self.handle, self.device.handle))

    def set(self, attribute: str, value: int) -> None:
        call("cuKernelSetAttribute", _attribute(attribute), value, self.handle, self.device.handle)


def _attribute(name: str) -> object:
    return getattr(api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")


def check_launchable(program: "Program", name: str) -> None:
    if program.arch.startswith("gfx"):
        raise LaunchError(
            f"{name} was compiled for {program.arch}, and launching on AMD GPUs is not supported\n"
            "hint: pass program.binary to hipModuleLoadData"
        )
    if program.output == "ltoir":
        raise LaunchError(
            f"{name} was compiled to LTO IR, which must be linked before it can run\n"
            'hint: compile with output="binary"'
        )


def load(program: "Program", expression: str, signature: Signature, device: Device) -> Function:
    """Load the kernel into the current context, which is on `device`."""
    name, original, program = signature.name, program, program.for_device(device.capability)
    symbol, probe = program.symbols(expression)
    # __CUDA_ARCH__ can change a parameter's type, and the arguments are packed by the original's.
    if program is not original and (other := read_signature(expression, probe, program.source)) != signature:
        raise LaunchError(
            f"{name} has other parameters on {device}: {other}, not {signature}\n"
            f'hint: compile it separately for that device, with arch="{program.arch}"'
        )
    try:
        with _locks.setdefault(os.getpid(), threading.Lock()):
            if program.binary not in _libraries:
                no_options: tuple[object, ...] = [], [], 0
                library = call("cuLibraryLoadData", program.binary, *no_options, *no_options)
                _libraries[program.binary] = library
        handle = call("cuLibraryGetKernel", _libraries[program.binary], symbol.encode())
        # Loading is lazy. This forces it, so that a binary that does not fit fails here, with its cause.
        call("cuKernelGetFunction", handle)
    except DriverError as error:
        if reason := _refusal(program, device, error.status):
            raise LaunchError(f"{name} cannot be loaded ({error.status}): {reason}") from None
        raise
    function = Function(handle, device)
    function.max_threads = function.get("MAX_THREADS_PER_BLOCK")
    function.static_shared = function.get("SHARED_SIZE_BYTES")
    function.max_dynamic_shared = function.get("MAX_DYNAMIC_SHARED_SIZE_BYTES")
    return function


def _refusal(program: "Program", device: Device, status: str) -> str | None:
    major, minor = divmod(call("cuDriverGetVersion") // 10, 100)
    driver = f"the driver supports CUDA {major}.{minor}"
    if status == "CUDA_ERROR_UNSUPPORTED_PTX_VERSION":
        release = re.search(rb"release (\d+\.\d+)", program.binary)
        made = f"CUDA {release[1].decode()}" if release else "a newer CUDA"
        return (
            f"its PTX is from {made} and {driver}\n"
            f'hint: upgrade the driver, compile with output="binary", or install NVRTC {major}.{minor}'
        )
    # Loading is lazy, and the calls that force it report a binary for another GPU as NOT_FOUND.
    if status.endswith(("_NO_BINARY_FOR_GPU", "_INVALID_PTX", "_INVALID_SOURCE", "ERROR_NOT_FOUND")):
        return (
            f"it was compiled for {program.arch}, and is to run on {device}\n"
            "hint: leave out arch= and CUDASNAP_ARCH, to compile for the device in use"
        )
    if status == "CUDA_ERROR_INVALID_IMAGE":
        return (
            f"{driver} and does not accept this binary\n"
            f'hint: upgrade the driver, or compile with cuda="{major}" and without -rdc'
        )
    return None
