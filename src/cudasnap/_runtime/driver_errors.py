"""The error for a driver call that failed, with the next step for each status that has one."""

import os

from cudasnap.errors import LaunchError

NO_DEVICE_HINT = "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES"
_AFTER_A_FAULT = "the fault may be an earlier kernel's; run under compute-sanitizer, in a new process"
_FREE_MEMORY = "free some device memory, such as your framework's cached blocks"
_HINTS = {
    "CUDA_ERROR_NOT_INITIALIZED": (
        "CUDA cannot be used in a fork of a process that used it; start workers with the spawn method"
    ),
    "CUDA_ERROR_NO_DEVICE": NO_DEVICE_HINT,
    "CUDA_ERROR_OUT_OF_MEMORY": _FREE_MEMORY,
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": "use a smaller block, or add __launch_bounds__ to the kernel",
    "CUDA_ERROR_INVALID_CLUSTER_SIZE": (
        "match any __cluster_dims__ of the kernel; every GPU with clusters takes 8 blocks, and some take 16"
    ),
    "CUDA_ERROR_INVALID_HANDLE": "check that the stream still exists",
    "CUDA_ERROR_ILLEGAL_ADDRESS": _AFTER_A_FAULT,
    "CUDA_ERROR_MISALIGNED_ADDRESS": _AFTER_A_FAULT,
    "CUDA_ERROR_LAUNCH_FAILED": _AFTER_A_FAULT,
    "CUDA_ERROR_ASSERT": _AFTER_A_FAULT,
    "hipErrorNoDevice": "no AMD GPU is visible; check rocminfo, access to /dev/kfd, and HIP_VISIBLE_DEVICES",
    "hipErrorOutOfMemory": _FREE_MEMORY,
    "hipErrorInvalidConfiguration": "keep grid times block under 2**32 in each dimension",
    "hipErrorIllegalAddress": "the fault may be an earlier kernel's; run with AMD_SERIALIZE_KERNEL=3",
}
# Errors 802, 803 and 804, which say that this libcuda and this machine do not go together.
_SYSTEM_HINTS = {
    "CUDA_ERROR_SYSTEM_NOT_READY": "start nvidia-fabricmanager, of the same version as that libcuda",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": (
        "that libcuda and the kernel module differ: reboot after an upgrade, or use the module's own libcuda"
    ),
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE": (
        "this GPU has no forward compatibility: use the libcuda that came with the kernel module"
    ),
}


class DriverError(LaunchError):
    """A driver call failed. `status` is the driver's name for the cause, such as "CUDA_ERROR_NO_DEVICE"."""

    status = ""


def driver_error(function: str, status: str, library_path: str) -> DriverError:
    """The error for a call to `function` in the library at `library_path`."""
    message, hint = f"{function} failed with {status}", _HINTS.get(status)
    if status in _SYSTEM_HINTS:
        real_path = os.path.realpath(library_path)
        message += f" in {library_path}" + (f" ({real_path})" if real_path != library_path else "")
        hint = _SYSTEM_HINTS[status]
        if status != "CUDA_ERROR_SYSTEM_NOT_READY" and "compat" in os.path.dirname(real_path):
            hint = (
                "that is a forward-compatibility libcuda, which this machine refuses: take "
                f"{os.path.dirname(library_path)} off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d"
            )
    error = DriverError(message, hint)
    error.status = status
    return error
