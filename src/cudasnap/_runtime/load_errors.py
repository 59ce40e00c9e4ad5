"""Saying why the driver refused to load a program. Its own status rarely tells."""

import re
import struct
from typing import TYPE_CHECKING

from cudasnap._binary.formats import runs_on
from cudasnap._release import Release
from cudasnap._runtime.contexts import Device
from cudasnap._runtime.driver_errors import DriverError
from cudasnap._runtime.vendors import cuda_driver
from cudasnap.errors import LaunchError

if TYPE_CHECKING:
    from cudasnap import Program

# The statuses that blame the binary. A lazy load reports most such faults as NOT_FOUND.
_BAD_BINARY = {
    "CUDA_ERROR_NOT_FOUND",
    "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "CUDA_ERROR_INVALID_IMAGE",
    "CUDA_ERROR_INVALID_SOURCE",
    "CUDA_ERROR_INVALID_PTX",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "CUDA_ERROR_JIT_COMPILER_NOT_FOUND",
    "CUDA_ERROR_JIT_COMPILATION_DISABLED",
}
_ELF_HEADER = struct.Struct("<20xI")  # e_version


def explain_load_failure(name: str, program: "Program", device: Device, error: DriverError) -> LaunchError:
    """The error to raise for the kernel or variable `name`, whose load failed with `error`."""
    if error.status == "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED":
        return LaunchError(
            f"{name} cannot be loaded ({error.status}): this driver cannot load it while a graph is captured",
            "launch the kernel once before capturing, or install a driver for CUDA 12.3 or later",
        )
    if isinstance(device.capability, str):
        if program.arch.partition(":")[0] == device.capability:
            return error
        cause, hint = _wrong_target(program, device)
        return LaunchError(f"{name} cannot be loaded ({error.status}): {cause}", hint)
    if error.status not in _BAD_BINARY:
        return error
    trial_status, log = cuda_driver().trial_load(program.binary)
    status = trial_status or error.status
    cause, hint = _cause(program, device, device.capability, status)
    return LaunchError(f"{name} cannot be loaded ({status}): {cause}", hint, log.splitlines())


def _wrong_target(program: "Program", device: Device) -> tuple[str, str]:
    return (
        f"it was compiled for {program.arch}, and is to run on {device}",
        "leave out arch= and CUDASNAP_ARCH, to compile for the device in use"
        if program.source
        else "load a binary for that GPU, or a fatbin that has one",
    )


def _cause(program: "Program", device: Device, capability: tuple[int, int], status: str) -> tuple[str, str]:
    """What is wrong, and the next step."""
    major, minor = cuda_driver().cuda_release()
    supports = f"the driver supports CUDA {major}.{minor}"
    made_by = _compiler_release(program.binary)
    is_ptx = program.output == "ptx"
    if not runs_on(program.arch, is_ptx, capability):
        return _wrong_target(program, device)
    if not is_ptx and made_by and made_by.major > major:
        return (
            f"it is from CUDA {made_by} and {supports}",
            f'upgrade the driver, or compile with cuda="{major}"',
        )
    if status == "CUDA_ERROR_UNSUPPORTED_PTX_VERSION":
        return (
            f"its PTX is from {f'CUDA {made_by}' if made_by else 'a newer CUDA'} and {supports}",
            f'upgrade the driver, compile with output="binary", or install NVRTC {major}.{minor}',
        )
    if status.startswith("CUDA_ERROR_JIT_"):
        return (
            "the driver's PTX compiler is missing or disabled",
            'compile with output="binary", or reinstall the driver and unset CUDA_DISABLE_PTX_JIT',
        )
    if is_ptx:
        return (
            "the driver could not compile its PTX",
            "fix the inline assembly or the undefined function at fault",
        )
    return f"{supports} and does not accept this binary", "upgrade the driver"


def _compiler_release(binary: bytes) -> Release | None:
    """The CUDA release that made a binary. PTX and newer cubins spell it, and older ones number it."""
    if spelt := re.search(rb"compilation tools, release ([\d.]+)", binary):
        return Release.parse(spelt[1].decode())
    if binary.startswith(b"\x7fELF") and (version := _ELF_HEADER.unpack_from(binary)[0]) > 1:
        return Release(divmod(version, 10))
    return None
