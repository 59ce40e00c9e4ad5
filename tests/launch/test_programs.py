"""Launching kernels that were not named, that were compiled on demand, or that were linked or loaded."""

import numpy as np
import pytest
from launch import standin

import cudasnap
from cudasnap._binary.fatbin import Image, write_fatbin
from cudasnap._binary.formats import CUBIN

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


CALLER = """
extern __device__ int twice(int);
extern "C" __global__ void doubled(int* x) { *x = twice(*x); }
"""
CALLEE = "__device__ int twice(int x) { return 2 * x; }"
RELOCATABLE = {"cubin": {"options": ["-dc"]}, "ltoir": {"output": "ltoir"}}
relocatable = pytest.mark.parametrize("form", RELOCATABLE.values(), ids=RELOCATABLE)


@relocatable
def test_a_linked_program_runs_on_each_device(gpu, form):
    program = cudasnap.link([cudasnap.compile(source, **form) for source in (CALLER, CALLEE)])
    runnable(gpu, CALLER + CALLEE, program, "doubled")
    for device in range(len(gpu.contexts)):
        x = gpu.array([21], "i4", device)
        program["doubled"](x, **ONE)
        assert x.get() == [42]
    with pytest.raises(TypeError, match=r"int\* x"):
        program["doubled"](gpu.array([1]), **ONE)


@relocatable
def test_a_relocatable_program_is_linked_when_it_is_launched(gpu, form):
    program = runnable(gpu, COUNTER, cudasnap.compile(COUNTER, **form), "bump", "report")
    out = gpu.array([0], "i4")
    program["bump"](**ONE)
    program["report"](out, **ONE)
    assert out.get() == [1]
    with pytest.raises(cudasnap.LaunchError, match=r"no input defines twice\(int\)"):
        cudasnap.compile(CALLER, **form)["doubled"](out, **ONE)


@pytest.mark.parametrize("form", [*RELOCATABLE.values(), {"options": ["-dc"], "output": "ptx"}])
def test_dynamic_parallelism_is_linked_with_its_runtime(gpu, form):
    source = """
        __global__ void child(int* x) { *x = 7; }
        __global__ void parent(int* x) { child<<<1, 1>>>(x); }
    """
    program = cudasnap.compile(source, **form)
    runnable(gpu, source.replace("<<<1, 1>>>", ""), program, "parent")
    x = gpu.array([0], "i4")
    program["parent"](x, **ONE)
    assert x.get() == [7]


def test_a_fatbin_gives_each_device_its_own_image(gpu):
    capabilities = [
        [gpu.attribute(f"COMPUTE_CAPABILITY_{x}", at) for x in ("MAJOR", "MINOR")]
        for at in range(len(gpu.contexts))
    ]
    programs = [cudasnap.compile(CALLER + CALLEE, arch=tuple(each)) for each in capabilities]
    loaded = cudasnap.load(write_fatbin([Image(CUBIN, each.arch, each.binary) for each in programs]))
    runnable(gpu, CALLER + CALLEE, loaded, "doubled")
    for device in range(len(gpu.contexts)):
        x = gpu.array([21], "i4", device)
        loaded["doubled"](x, **ONE)
        assert x.get() == [42]


@pytest.mark.parametrize("output", ["binary", "ptx"])
def test_a_foreign_binary_takes_only_what_can_be_checked(gpu, output):
    source = """
        struct Pair { float x, y; };
        __global__ void mangled(const Pair* from, Pair by, float* to) { *to = from->x * by.y; }
        extern "C" __global__ void plain(float* to, double value) { *to = value; }
        __global__ void probed() {}
    """
    binary = cudasnap.compile(source, "probed", output=output).binary  # the other two have no probe
    program, out = runnable(gpu, source, cudasnap.load(binary), "mangled", "plain"), gpu.array([0])
    pair = np.array([2, 3], "f4")
    program["mangled"](gpu.array(pair.view("u1")), pair.tobytes(), out, **ONE)
    assert out.get() == [6]
    with pytest.raises(TypeError, match="float32 cannot be checked"):
        program["mangled"](gpu.array(pair), pair.tobytes(), out, **ONE)
    with pytest.raises(TypeError, match="fields that cannot be read"):
        program["mangled"](None, pair, out, **ONE)
    with pytest.raises(cudasnap.LaunchError, match=r"(?s)8, 8 bytes.*signatures="):
        program["plain"](out, 1.5, **ONE)
    cudasnap.load(binary, signatures={"plain": "(float*, double)"})["plain"](out, 1.5, **ONE)
    assert out.get() == [1.5]
