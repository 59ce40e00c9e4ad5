"""What the driver can tell of a kernel: its attributes, its occupancy and its handle."""

import math
from dataclasses import dataclass

from cudasnap._runtime.module import LoadedKernel
from cudasnap._runtime.shape import Shape, admit_shape, read_dims, whole_number


@dataclass(frozen=True, slots=True)
class KernelAttributes:
    """What a kernel needs on one device. The sizes are in bytes.

    Attributes:
        registers: The registers of each thread.
        max_threads_per_block: The largest block, given those registers and any `__launch_bounds__`.
        static_shared_mem: The shared memory that the kernel declares, for each block.
        max_dynamic_shared_mem: The most that `shared_mem=` can be.
        local_mem: The local memory of each thread, which includes spilled registers.
        constant_mem: The constant memory that the program declares.
    """

    registers: int
    max_threads_per_block: int
    static_shared_mem: int
    max_dynamic_shared_mem: int
    local_mem: int
    constant_mem: int


def read_attributes(kernel: LoadedKernel) -> KernelAttributes:
    return KernelAttributes(
        registers=kernel.get_attribute("NUM_REGS"),
        max_threads_per_block=kernel.max_threads,
        static_shared_mem=kernel.static_shared,
        max_dynamic_shared_mem=kernel.device.max_shared - kernel.static_shared,
        local_mem=kernel.get_attribute("LOCAL_SIZE_BYTES"),
        constant_mem=kernel.get_attribute("CONST_SIZE_BYTES"),
    )


def read_occupancy(kernel: LoadedKernel, name: str, block: object, shared_mem: object) -> int:
    """The resident blocks of this size for each multiprocessor, or with no `block` the best size."""
    dims = read_dims("block", 1 if block is None else block)
    size = whole_number("shared_mem", shared_mem, least=0)
    # Until the kernel has opted in to its shared memory, the driver would answer that no block fits.
    admit_shape(name, Shape((1, 1, 1), dims, size), kernel)
    driver = kernel.device.driver
    if block is None:
        return driver.best_block_size(kernel.handle, size)
    return driver.blocks_per_multiprocessor(kernel.handle, math.prod(dims), size)


def read_handle(kernel: LoadedKernel) -> int:
    return kernel.device.driver.function_of(kernel.handle)
