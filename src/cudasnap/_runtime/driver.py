"""The driver, reached through cuda.bindings, and its one status check."""

import ctypes
import functools
import importlib
from typing import Any

from cudasnap._load import load_library
from cudasnap.errors import LaunchError, LoadError, NotFoundError

_FORKED = "CUDA cannot be used in a fork of a process that used it; start workers with the spawn method"
_RESTART = "the fault may be an earlier kernel's; run under compute-sanitizer, in a new process"
_HINTS = {
    "CUDA_ERROR_NOT_INITIALIZED": _FORKED,
    "CUDA_ERROR_NO_DEVICE": "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "libcuda and the kernel module differ; reboot after an upgrade",
    "CUDA_ERROR_OUT_OF_MEMORY": "free some device memory, such as your framework's cached blocks",
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": "use a smaller block, or add __launch_bounds__ to the kernel",
    "CUDA_ERROR_INVALID_CLUSTER_SIZE": "use at most 8 blocks, and match any __cluster_dims__ of the kernel",
    "CUDA_ERROR_INVALID_HANDLE": "check that the stream still exists",
    "CUDA_ERROR_ILLEGAL_ADDRESS": _RESTART,
    "CUDA_ERROR_MISALIGNED_ADDRESS": _RESTART,
    "CUDA_ERROR_LAUNCH_FAILED": _RESTART,
    "CUDA_ERROR_ASSERT": _RESTART,
}
_STUB_LIBRARY = 34


class DriverError(LaunchError):
    """A driver call failed."""

    status = ""  # such as "CUDA_ERROR_INVALID_PTX"


@functools.cache
def library() -> ctypes.CDLL:
    try:
        return load_library("cuda")
    except (NotFoundError, LoadError) as error:
        raise LaunchError(f"there is no usable NVIDIA driver: {error}") from None


@functools.cache
def api() -> Any:
    """`cuda.bindings.driver`, initialised."""
    # Loaded first, by path: cuda.bindings then adopts this file rather than a stub on the loader's path.
    loaded = library()
    # Asked directly: on a stub, cuda.bindings can only say that a function is missing.
    status = loaded.cuInit(0)
    if status == _STUB_LIBRARY:
        raise LaunchError(
            f"{loaded._name} is a stub for linking, not the NVIDIA driver\n"
            "hint: take its directory off LD_LIBRARY_PATH, and install the driver if there is none"
        )
    if not hasattr(loaded, "cuLibraryLoadData"):
        raise LaunchError(
            f"the driver {loaded._name} is older than CUDA 12.0\nhint: install driver 525 or later"
        )
    try:
        bindings = importlib.import_module("cuda.bindings.driver")
    except ImportError as error:
        raise LaunchError(f"launching needs cuda-python: {error}\nhint: pip install cuda-python") from None
    if status:
        raise failure("cuInit", status)
    return bindings


def call(function: str, *arguments: object) -> Any:
    """Call the driver, and return the call's output if it has one."""
    status, *outputs = getattr(api(), function)(*arguments)
    if status:
        raise failure(function, int(status))
    return outputs[0] if outputs else None


def failure(function: str, status: int) -> DriverError:
    # Not through the bindings' enum, which lacks the codes of a driver newer than itself.
    text = ctypes.c_char_p()
    library().cuGetErrorName(status, ctypes.byref(text))
    name = text.value.decode() if text.value else f"error {status}"
    hint = f"\nhint: {_HINTS[name]}" if name in _HINTS else ""
    error = DriverError(f"{function} failed with {name}{hint}")
    error.status = name
    return error
