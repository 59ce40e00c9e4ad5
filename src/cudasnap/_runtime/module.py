"""Loading a program's module, and its kernels for each device."""

import ctypes
import os
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cudasnap
from cudasnap._binary.formats import needs_linking, runs_on
from cudasnap._runtime.contexts import Device, ready_driver
from cudasnap._runtime.driver_errors import DriverError
from cudasnap._runtime.load_errors import explain_load_failure
from cudasnap._runtime.signatures import signature_of
from cudasnap._signature.parameters import Signature
from cudasnap.errors import CompileError, LaunchError, NotFoundError

if TYPE_CHECKING:
    from cudasnap import Program

# By the program's identity. Two programs never share a module and its variables, even if their binaries are
# equal, while a loop that repeats one compile loads it once. A module is never unloaded, since a queued
# launch or a captured graph may outlive its Kernel.
_modules: dict[str, object] = {}
# By process, so that a fork does not inherit a held lock.
_locks: dict[int, threading.Lock] = {}


@dataclass(slots=True)
class LoadedKernel:
    """A kernel as loaded for one device."""

    handle: int
    c_handle: object  # the handle, ready to be passed through ctypes
    device: Device
    max_threads: int
    static_shared: int
    max_dynamic_shared: int  # raised by opting in

    def set_attribute(self, name: str, value: int) -> None:
        ready_driver().set_kernel_attribute(self.handle, self.device.index, name, value)


def check_launchable(program: "Program", name: str) -> None:
    """Raise if no NVIDIA GPU could run this program."""
    if program.arch.startswith("gfx"):
        raise LaunchError(
            f"{name} was compiled for {program.arch}, and launching on AMD GPUs is not supported",
            "pass program.binary to hipModuleLoadData",
        )


def load_kernel(original: "Program", expression: str, signature: Signature, device: Device) -> LoadedKernel:
    """Load the kernel that `expression` names into the current context, which is on `device`."""
    driver = ready_driver()
    program, symbol = original.for_device(device.capability)._locate(expression)
    if program is not original:
        # __CUDA_ARCH__ can change a parameter's type, and the arguments are packed by the original's.
        other = signature_of(program, expression)
        if not other.has_layout_of(signature):
            raise LaunchError(
                f"{signature.name} has other parameters on {device}: {other}, not {signature}"
                + (" (a struct's layout differs)" if str(other) == str(signature) else ""),
                f'compile it separately for that device, with arch="{program.arch}"',
            )
    program = _linked(program, signature.name, device)
    try:
        handle = driver.get_kernel(_module_of(program), symbol.lowered)
    except DriverError as error:
        raise explain_load_failure(signature.name, program, device, error) from None
    return LoadedKernel(
        handle=handle,
        c_handle=ctypes.c_void_p.from_param(handle),
        device=device,
        max_threads=driver.kernel_attribute(handle, device.index, "MAX_THREADS_PER_BLOCK"),
        static_shared=driver.kernel_attribute(handle, device.index, "SHARED_SIZE_BYTES"),
        max_dynamic_shared=driver.kernel_attribute(handle, device.index, "MAX_DYNAMIC_SHARED_SIZE_BYTES"),
    )


def _linked(program: "Program", kernel: str, device: Device) -> "Program":
    """The program itself, or what it links to on its own if it is relocatable."""
    if not needs_linking(program.binary):
        return program
    # PTX is for any later GPU too, and a cubin that is made from it would not be.
    is_for_later_gpus = program.output == "ptx" and runs_on(program.arch, True, device.capability)
    arch = device.capability if is_for_later_gpus and program.arch[-1].isdigit() else program.arch
    try:
        return cudasnap.link([program], arch=arch)
    except (CompileError, NotFoundError) as error:
        raise LaunchError(
            f"{kernel} is relocatable, and cannot be linked on its own: {error.message}",
            error.hint,
            error.details,
        ) from None


def _module_of(program: "Program") -> object:
    identity = program.identity
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if identity not in _modules:
            _modules[identity] = ready_driver().load_module(program.binary)
        return _modules[identity]
