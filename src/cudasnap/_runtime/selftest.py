"""The launch that `snapshot check` makes."""

import ctypes
from typing import TYPE_CHECKING

from cudasnap._runtime.contexts import CurrentContext, context_for, devices
from cudasnap._runtime.driver import LEGACY_STREAM
from cudasnap._runtime.vendors import cuda_driver
from cudasnap.errors import LaunchError

if TYPE_CHECKING:
    from cudasnap import Kernel

NAME = "cudasnap_check"
SOURCE = """
extern "C" __global__ void cudasnap_check(float scale, float* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = scale * values[i] + i;
}
"""
_COUNT = 1000


def run(kernel: "Kernel") -> str:
    """Launch the kernel, verify what it computed, and return the device's name."""
    driver = cuda_driver()
    driver.prepare_to_launch()
    device = devices(driver)[driver.current_device() or 0]
    values = (ctypes.c_float * _COUNT)(*range(_COUNT))
    host, size = ctypes.addressof(values), ctypes.sizeof(values)
    with CurrentContext(driver, context_for(device)):
        memory = driver.allocate(size)
        try:
            driver.copy(memory, host, size, LEGACY_STREAM)
            kernel(2.0, memory, _COUNT, grid=4, block=256, stream=0)
            driver.copy(host, memory, size, LEGACY_STREAM)
            driver.synchronise_stream(LEGACY_STREAM)
        finally:
            driver.free(memory)
    for index, value in enumerate(values):
        if value != 3 * index:
            raise LaunchError(
                f"the test kernel on {device} gave {value} for element {index}, not {3 * index}",
                "check the GPU's health with nvidia-smi -q",
            )
    return device.name
