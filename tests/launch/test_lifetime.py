"""A kernel's attributes, occupancy and handle, and unloading its program."""

import ctypes
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from launch.rig import SAXPY, cu

import cudasnap

ONE = {"grid": 1, "block": 1}
TILED = """
extern "C" __global__ void __launch_bounds__(128) tiled(float* x) {
  __shared__ volatile float tile[256];
  tile[threadIdx.x] = *x;
  *x = tile[0] + 1;
}
"""


def test_attributes_are_the_drivers(gpu):
    from cuda.bindings.driver import CUfunction_attribute

    kernel = gpu.kernel(TILED, "tiled")
    for device in range(len(gpu.contexts)):
        found, most = (
            kernel.attributes(device=device),
            gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", device),
        )
        assert (found.max_threads_per_block, found.static_shared_mem) == (128, 1024)
        assert found.max_dynamic_shared_mem == most - 1024
    names = ("NUM_REGS", "LOCAL_SIZE_BYTES", "CONST_SIZE_BYTES")
    asked = (getattr(CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}") for name in names)
    found = kernel.attributes()
    assert [found.registers, found.local_mem, found.constant_mem] == [
        cu("cuFuncGetAttribute", each, kernel.handle()) for each in asked
    ]


def test_occupancy_counts_large_shared_memory_and_gives_the_best_block(gpu):
    kernel = gpu.kernel(TILED, "tiled")
    assert kernel.occupancy() in (64, 96, 128)
    assert kernel.occupancy(128) == kernel.occupancy(block=(16, 8)) > 4
    assert 1 <= kernel.occupancy(128, shared_mem=60 << 10) <= 3
    with pytest.raises(cudasnap.LaunchError, match=r"tiled cannot run .* this kernel's limit is 128"):
        kernel.occupancy(256)
    with pytest.raises(ValueError, match="block must be at least 1"):
        kernel.occupancy(0)


def test_the_handle_launches_through_cuda_bindings(gpu):
    x = gpu.array([1])
    arguments = (x.address,), (ctypes.c_void_p,)
    cu("cuLaunchKernel", gpu.kernel(TILED, "tiled").handle(), 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0)
    assert x.get() == [2]


def test_unload_waits_for_queued_work_and_every_later_use_is_an_error(gpu):
    source = f"{SAXPY} __device__ int count; template <class T> __global__ void zero(T* x) {{ *x = 0; }}"
    program, stream = gpu.with_variables(source, ["saxpy", "zero<int>"], ["count"]), gpu.stream()
    saxpy, zero, count = program["saxpy"], program["zero<int>"], program.variable("count")
    x, y = gpu.array([1]), gpu.array([0])
    count.write(3)
    uses = [
        lambda: saxpy(1.0, x.address, y.address, 1, **ONE, stream=stream),
        lambda: zero(count, **ONE),
        *(saxpy.attributes, saxpy.occupancy, saxpy.handle, count.read, count.address),
    ]
    for use in 3 * uses:
        use()
    program.unload()
    program.unload()
    assert program.is_unloaded and y.get(stream) == [3]
    for use in uses:
        with pytest.raises(cudasnap.LaunchError, match=r"(saxpy|zero<int>|count) .* was unloaded\nhint:"):
            use()
    for _ in range(2):
        again = cudasnap.compile(source)
        again["saxpy"](1.0, x, y, 1, **ONE)
    assert (y.get(), again.variable("count").read().tolist()) == ([5], 0)


def test_unload_frees_the_module_of_each_device_and_the_program(gpu):
    loads, unloads = gpu.counter("loads"), gpu.counter("unloads")
    alive = loads.value - unloads.value
    program = gpu.compile(SAXPY + "// freed", "saxpy")
    for device in range(len(gpu.contexts)):
        program["saxpy"](1.0, None, None, 0, **ONE, device=device)
    assert loads.value - unloads.value == alive + len(gpu.contexts)
    program.unload()
    assert loads.value - unloads.value == alive
    loaded = cudasnap.load(program.binary)
    loaded["saxpy"](1.0, None, None, 0, **ONE)
    loaded.unload()
    loaded = weakref.ref(loaded)
    gc.collect()
    assert loaded() is None


def test_unloading_under_other_threads_launches_never_crashes(gpu):
    source = SAXPY + "// raced"
    gpu.compile(source, "saxpy")

    def launch_until_refused(kernel, started):
        with gpu.on(0), pytest.raises(cudasnap.LaunchError, match="was unloaded"):
            for _ in range(20_000):  # bounded, since the stand-in keeps each launch in memory
                for _ in range(3):
                    kernel(1.0, 0, 0, 0, **ONE)
                started.set()

    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            program, started = cudasnap.compile(source, "saxpy"), threading.Event()
            running = [pool.submit(launch_until_refused, program["saxpy"], started) for _ in range(4)]
            assert started.wait(20)
            program.unload()
            for each in running:
                each.result()
