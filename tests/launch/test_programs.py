"""Launching kernels that were not named, that were compiled on demand, or that were linked or loaded."""

import numpy as np
import pytest
from launch import standin

import cudasnap

ONE = {"grid": 1, "block": 1}
COUNTER = """
__device__ int count;
__global__ void bump() { count++; }
extern "C" __global__ void report(int* out) { *out = count; }
template <class T, int N> __global__ void scale(T* x) { *x *= N; }
"""


def runnable(gpu, source, program, *names):
    """Let the stand-in run these kernels of a program."""
    if gpu.kernels:
        standin.build_kernels(gpu.kernels, source, {name: program.symbols(name).lowered for name in names})
    return program


def test_an_instance_runs_on_each_device(gpu):
    program = runnable(gpu, COUNTER, cudasnap.compile(COUNTER), "scale<double, 3>")
    for device in range(len(gpu.contexts)):
        x = gpu.array([2], "f8", device)
        program["scale", np.float64, 3](x, **ONE)
        assert x.get() == [6]


def test_a_kernel_that_was_not_named_shares_the_programs_variables(gpu):
    source = COUNTER + "// named"
    program = runnable(gpu, source, cudasnap.compile(source, "bump"), "bump", "report")
    for device in range(len(gpu.contexts))[-1:]:
        out = gpu.array([0], "i4", device)
        program["bump"](device=device, **ONE)
        program["report"](out, **ONE)
        assert out.get() == [1]


def test_a_device_can_be_named_as_torch_names_it(gpu):
    saxpy, y = gpu.kernel(), gpu.array([1])
    for device in ("cuda:0", "cuda:0", "cuda"):
        saxpy(1.0, gpu.array([1]), y, 1, device=device, **ONE)
    assert y.get() == [4]
    for device, words in (("cpu", "must be a CUDA device"), ("cuda:9", "device 9")):
        with pytest.raises(ValueError, match=words):
            saxpy(1.0, y, y, 1, device=device, **ONE)


def test_cupys_call_form_is_explained(gpu):
    y = gpu.array([1])
    with pytest.raises(TypeError, match=r"kernel\(\*args, grid=grid, block=block\)"):
        gpu.kernel()((1,), (1,), (1.0, y, y, 1))
