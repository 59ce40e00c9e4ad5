"""The launch that `snapshot check` makes."""

import ctypes

from cudasnap._runtime.contexts import CurrentContext, context_for, devices, ready_driver
from cudasnap._runtime.kernel import Kernel
from cudasnap.errors import LaunchError

NAME = "cudasnap_check"
SOURCE = """
extern "C" __global__ void cudasnap_check(float scale, float* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = scale * values[i] + i;
}
"""
_COUNT = 1000


def run(kernel: Kernel) -> str:
    """Launch the kernel, verify what it computed, and return the device's name."""
    driver = ready_driver()
    device = devices()[driver.current_device() or 0]
    values = (ctypes.c_float * _COUNT)(*range(_COUNT))
    host, size = ctypes.addressof(values), ctypes.sizeof(values)
    with CurrentContext(context_for(device)):
        memory = driver.allocate(size)
        try:
            driver.copy_to_device(memory, host, size)
            kernel(2.0, memory, _COUNT, grid=4, block=256, stream=0)
            driver.synchronise()
            driver.copy_to_host(host, memory, size)
        finally:
            driver.free(memory)
    for index, value in enumerate(values):
        if value != 3 * index:
            raise LaunchError(
                f"the test kernel on {device} gave {value} for element {index}, not {3 * index}",
                "check the GPU's health with nvidia-smi -q",
            )
    return device.name
