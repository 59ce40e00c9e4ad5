"""The GPU to compile for when no `arch` is given. A cached compile runs this module, so it imports little.

Once the driver is initialised, a forked worker can no longer use CUDA. A compile therefore asks NVML,
NVIDIA's management library, which GPU would be the first. Among unlike GPUs that can be a guess, which is
safe: the program is compiled again for whichever GPU it is launched on.
For AMD's GPUs, the kernel driver's own list serves in the same way.
"""

import os
import sys

from cudasnap._runtime import nvml
from cudasnap._runtime.driver import AMD, Capability
from cudasnap._runtime.driver_errors import NO_DEVICE_HINT, DriverError
from cudasnap._runtime.vendors import cuda_driver, loaded_driver
from cudasnap.errors import CompileError, LaunchError

_AMD_NODES = "/sys/class/kfd/kfd/topology/nodes"


def capability_to_compile_for(example_target: str, *, is_amd_only: bool) -> Capability:
    """CompileError if there is no GPU, with a hint to pass an `arch` such as `example_target`."""
    try:
        return amd_target() if is_amd_only else current_capability()
    except LaunchError as error:
        from cudasnap._argument_errors import ArgumentHint

        raise CompileError(
            f"no arch was given, and there is no GPU to take it from: {error.message}",
            ArgumentHint("pass one such as ", "arch", example_target, ", or set CUDASNAP_ARCH"),
        ) from None


def current_capability() -> Capability:
    """The capability of the current device, or else of the first. LaunchError if there is none.

    NVIDIA's GPUs come before AMD's, unless the process has imported a ROCm build of torch.
    """
    if getattr(sys.modules.get("torch.version"), "hip", None):
        return amd_target()
    try:
        return _nvidia_capability()
    except LaunchError as error:
        try:
            return amd_target()
        except DriverError as amd_error:  # HIP is installed, so its answer matters too
            raise LaunchError(f"{error.message}; {amd_error.message}", error.hint) from None
        except LaunchError:
            raise error from None


def amd_target() -> Capability:
    """The target of an AMD GPU, such as "gfx90a". LaunchError if there is none."""
    driver = loaded_driver(AMD)
    if target := _first_amd_target():
        return target
    driver.initialise()
    return driver.capability(driver.current_device() or 0)


def _first_amd_target() -> str | None:
    """Each node is a CPU or a GPU. A GPU's version is 90010 for gfx90a, and a CPU's is 0."""
    try:
        for node in sorted(os.listdir(_AMD_NODES), key=int):
            with open(f"{_AMD_NODES}/{node}/properties") as file:
                words = file.read().split()
            if version := int(words[words.index("gfx_target_version") + 1]):
                return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    except (OSError, ValueError):
        pass  # no such driver, an old one, or a container that hides the node
    return None


def _nvidia_capability() -> tuple[int, int]:
    driver = cuda_driver()
    if not driver.is_initialised():
        if capability := _first_capability():
            return capability
        driver.initialise()
    return driver.capability(driver.current_device() or 0)


def _first_capability() -> tuple[int, int] | None:
    """The capability of the GPU that CUDA will number 0, or None if only the driver can tell."""
    gpus = nvml.list_gpus()
    if not gpus:
        return None
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        # By default CUDA puts the GPU that it thinks fastest first, and keeps the rest in bus order.
        fastest = max(gpus, key=lambda gpu: gpu.capability)
        gpus = [fastest, *(gpu for gpu in gpus if gpu is not fastest)]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    partitioned = [gpu for gpu in gpus if gpu.mig_uuids]
    if visible is None:
        return (partitioned or gpus)[0].capability  # CUDA prefers a MIG instance to a whole GPU
    first = visible.partition(",")[0].strip()
    if first.isascii() and first.isdigit():
        if int(first) < len(gpus):
            return gpus[int(first)].capability
        if partitioned:
            return partitioned[0].capability  # the number may count MIG instances
    elif first and not first.startswith("-"):
        return _capability_by_uuid(first, gpus)
    # A failed initialisation would be remembered, even by a worker that sets the variable for itself.
    error = DriverError(f"CUDA_VISIBLE_DEVICES={visible!r} names no GPU", NO_DEVICE_HINT)
    error.status = "CUDA_ERROR_NO_DEVICE"
    raise error


def _capability_by_uuid(given: str, gpus: list[nvml.Gpu]) -> tuple[int, int] | None:
    """A UUID may be cut short. An older way to name a MIG instance is MIG-<its GPU's UUID>/1/0."""
    start = given.removeprefix("MIG-").partition("/")[0] if given.startswith("MIG-GPU-") else given
    named = [gpu for gpu in gpus if any(uuid.startswith(start) for uuid in (gpu.uuid, *gpu.mig_uuids))]
    return named[0].capability if len(named) == 1 else None
