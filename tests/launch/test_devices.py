"""Devices, contexts, threads and the limits of a launch."""

import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from launch.rig import SAXPY, Exported, cu

import cudasnap

ONE = {"grid": 1, "block": 1}
SHAPES = """
extern "C" __global__ void shape(unsigned* out) {
  out[0] = gridDim.x; out[1] = gridDim.y; out[2] = gridDim.z;
  out[3] = blockDim.x; out[4] = blockDim.y; out[5] = blockDim.z;
}
extern "C" __global__ void clustered(unsigned* out) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
  *out = __clusterDim().x;
#endif
}
extern __shared__ unsigned char dynamic[];
extern "C" __global__ void shared(int last, unsigned* out) {
  __shared__ volatile unsigned char one;
  one = 3; dynamic[last] = 4;
  *out = one + static_cast<volatile unsigned char*>(dynamic)[last];
}
extern "C" __global__ void nothing() {}
"""


def shapes(gpu):
    return gpu.compile(SHAPES, ["shape", "clustered", "shared", "nothing"])


def current():
    return int(cu("cuCtxGetCurrent"))


def test_a_second_gpu_is_used_and_the_context_is_left_alone(gpu):
    gpu.need_two()
    saxpy, before = gpu.kernel(), current()
    x, y, stream = gpu.array([1], device=1), gpu.array([0], device=1), gpu.stream(1)
    near = gpu.array([1])
    for _ in range(2):
        saxpy(1.0, near.address, near.address, 1, **ONE)
        saxpy(1.0, x, y, 1, **ONE)
        saxpy(1.0, x.address, y.address, 1, **ONE, device=1)
        with gpu.on(1):
            saxpy(1.0, x.address, y.address, 1, **ONE)
        y.get()
        saxpy(1.0, x.address, y.address, 1, **ONE, stream=stream)
        y.get(stream)
    assert (y.get(), near.get(), current()) == ([8], [4], before)


def test_two_devices_in_one_launch_are_refused(gpu):
    gpu.need_two()
    saxpy, near, far = gpu.kernel(), gpu.array([1]), gpu.array([1], device=1)
    with pytest.raises(ValueError, match=r"x\) is on device 0 and argument 3 \(float\* y\) is on device 1"):
        saxpy(1.0, near, far, 1, **ONE)
    with pytest.raises(ValueError, match="on device 0 and device= is on device 1"):
        saxpy(1.0, near, near, 1, **ONE, device=1)
    saxpy(1.0, 0, 0, 0, **ONE, device=0, stream=gpu.stream(0))
    with pytest.raises(ValueError, match="device= is on device 0 and the stream is on device 1"):
        saxpy(1.0, 0, 0, 0, **ONE, device=0, stream=gpu.stream(1))


@pytest.mark.parametrize("wrap", [lambda memory: memory, Exported], ids=["interface", "dlpack"])
def test_repeated_launches_follow_their_arrays_device(gpu, wrap):
    gpu.need_two()
    saxpy, near, far = gpu.kernel(), gpu.array([1]), gpu.array([1], device=1)
    for memory in 3 * [near, far]:
        saxpy(1.0, wrap(memory), wrap(memory), 1, **ONE)
    assert (near.get(), far.get()) == ([8], [8])
    with pytest.raises(ValueError, match="is on device 1"):
        saxpy(1.0, wrap(near), wrap(far), 1, **ONE)


def test_parameters_that_differ_between_devices_are_refused(gpu):
    if [gpu.attribute("COMPUTE_CAPABILITY_MAJOR", index) for index in range(len(gpu.contexts))] != [8, 9]:
        pytest.skip("needs an sm_8x GPU and then an sm_90")
    source = """
    #if __CUDA_ARCH__ >= 900
    typedef int real;
    #else
    typedef float real;
    #endif
    extern "C" __global__ void varies(real value) {}
    """
    kernel = gpu.kernel(source, "varies")
    kernel(1.5, **ONE)
    with pytest.raises(cudasnap.LaunchError, match=r"device 1 .*\(int value\), not void varies\(float value"):
        kernel(1.5, **ONE, device=1)


def test_a_signal_during_a_launch_is_raised_and_does_not_repeat_it(gpu):
    arrives, saxpy, x, y = gpu.counter("signal"), gpu.kernel(), gpu.array([1]), gpu.array([0])

    def time_out(*_):
        arrives.value = 0
        raise TimeoutError

    usual = signal.signal(signal.SIGUSR1, time_out)
    try:
        saxpy(1.0, x.address, y.address, 1, **ONE)
        arrives.value = signal.SIGUSR1
        with pytest.raises(TimeoutError):
            saxpy(1.0, x.address, y.address, 1, **ONE)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert y.get() == [2]


def test_a_thread_with_no_context_launches_and_still_has_none(gpu):
    saxpy, last = gpu.kernel(), len(gpu.contexts) - 1
    x, y = gpu.array([1], device=last), gpu.array([0], device=last)

    def work():
        for _ in range(2):
            saxpy(1.0, x, y, 1, **ONE)
            saxpy(1.0, x.address, y.address, 1, **ONE)
        return current()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == 0
    assert y.get() == [4]


def test_eight_threads_keep_their_own_arguments(gpu):
    saxpy, x = gpu.kernel(), gpu.array([1])
    outputs = [gpu.array([0]) for _ in range(8)]

    def work(index):
        with gpu.on(0):
            for turn in range(300):
                saxpy(float(index), x.address if turn % 10 else x, outputs[index].address, 1, **ONE)

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(usual)
    assert [output.get()[0] for output in outputs] == [300 * index for index in range(8)]


def test_a_program_is_loaded_once(gpu):
    loads = gpu.counter("loads")
    before = loads.value
    program = gpu.compile(SHAPES + "__device__ int unlike_any_other;", ["nothing", "shape"])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: cudasnap.Kernel(program, "nothing")(**ONE), range(8)))
    program["shape"](gpu.array([0] * 6, "u4"), **ONE)
    assert loads.value == before + 1


def test_a_kernel_pickles_after_launches(gpu):
    saxpy, x, y = gpu.kernel(), gpu.array([1]), gpu.array([0])
    for _ in range(2):
        saxpy(1.0, x.address, y.address, 1, **ONE)
    pickle.loads(pickle.dumps(saxpy))(1.0, x, y, 1, **ONE)
    assert y.get() == [3]


def test_grids_and_blocks_in_every_form(gpu):
    kernel, out = shapes(gpu)["shape"], gpu.array([0] * 6, "u4")
    for grid, block, expected in 2 * [
        (3, np.int64(2), [3, 1, 1, 2, 1, 1]),
        ((2, 3), [4], [2, 3, 1, 4, 1, 1]),
        ((1, 2, 3), [4, 5, 6], [1, 2, 3, 4, 5, 6]),
    ]:
        kernel(out.address, grid=grid, block=block)
        assert out.get().tolist() == expected


def test_wrong_options_and_limits(gpu):
    kernel = shapes(gpu)["nothing"]
    for options in 2 * [ONE, {"grid": (1, 1), "block": 1}, {**ONE, "shared_mem": 0}, {**ONE, "device": 0}]:
        kernel(**options)
    for options, error, message in [
        ({"grid": 0}, ValueError, "grid must be at least 1, not 0"),
        ({"grid": 2.0}, TypeError, "grid must be an int, not 2.0"),
        ({"block": (1, 1, 1, 1)}, ValueError, "one to three dimensions"),
        ({"shared_mem": -1}, ValueError, "shared_mem must be at least 0"),
        ({"device": 99}, ValueError, "there is no device 99"),
        ({"blocks": 1}, TypeError, "no option 'blocks'"),
        ({"grid": 3, "cluster": 2}, ValueError, "multiple of cluster"),
        ({"block": 2048}, cudasnap.LaunchError, r"nothing cannot run on device 0 .* limit is 1024\nhint:"),
        ({"grid": (1, 70000)}, cudasnap.LaunchError, r"over the limit of \(2147483647, 65535, 65535\)"),
        ({"grid": 2**32 + 1}, cudasnap.LaunchError, "over the limit"),
    ]:
        with pytest.raises(error, match=message):
            kernel(**{**ONE, **options})
    with pytest.raises(TypeError, match="needs both grid= and block="):
        kernel(grid=1)


def test_large_shared_memory_is_opted_in_to_even_during_capture(gpu):
    kernel, out, stream = shapes(gpu)["shared"], gpu.array([0], "u4"), gpu.stream()
    with gpu.capture(stream) as replay:
        for size in (16, 16, 48 << 10, 60 << 10):
            kernel(size - 1, out.address, **ONE, shared_mem=size, stream=stream)
    replay()
    assert out.get(stream) == [7]
    limit = gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    with pytest.raises(cudasnap.LaunchError, match=rf"shared cannot run .* the limit of {limit}\nhint:"):
        kernel(0, out.address, **ONE, shared_mem=limit, stream=stream)


def test_clusters(gpu):
    kernel, out = shapes(gpu)["clustered"], gpu.array([0], "u4")
    if not gpu.attribute("CLUSTER_LAUNCH"):
        with pytest.raises(cudasnap.LaunchError, match="clusters need sm_90"):
            kernel(out, grid=2, block=1, cluster=2)
        return
    # Over 8 is not portable. A whole H100 or B200 has 16, and a slice of one or a desktop GPU may not.
    is_large = (
        gpu.attribute("COMPUTE_CAPABILITY_MAJOR") in (9, 10) and gpu.attribute("MULTIPROCESSOR_COUNT") > 100
    )
    for size in (2, 4, 16) if gpu.kernels or is_large else (2, 4):
        kernel(out.address, grid=16, block=1, cluster=size)
        assert out.get() == [size]
    with pytest.raises(cudasnap.LaunchError, match=r"clustered was not launched: .*CLUSTER_SIZE\nhint:"):
        kernel(out.address, grid=64, block=1, cluster=64)


def test_cooperative_launches_give_their_limit(gpu):
    kernel = shapes(gpu)["nothing"]
    for cooperative in (False, False, True):
        kernel(grid=2, block=1024, cooperative=cooperative)
    with pytest.raises(cudasnap.LaunchError, match=r"grid of 9999 blocks is over the limit of \d+"):
        kernel(grid=9999, block=1024, cooperative=True)


def test_a_binary_for_another_gpu_says_so(gpu):
    arch = "sm_75" if gpu.attribute("COMPUTE_CAPABILITY_MAJOR") != 7 else "sm_80"
    with pytest.raises(cudasnap.LaunchError, match=rf"compiled for {arch}, and is to run on device 0"):
        gpu.kernel(SAXPY, arch=arch)(1.0, None, None, 0, **ONE)


def test_launch_bounds_lower_the_limit(gpu):
    for output in ("binary", "ptx"):
        kernel = gpu.kernel('extern "C" __global__ void __launch_bounds__(64) few() {}', "few", output=output)
        for _ in range(2):
            kernel(grid=1, block=64)
        with pytest.raises(cudasnap.LaunchError, match="65 threads, and this kernel's limit is 64"):
            kernel(grid=1, block=65)


def test_a_type_that_is_named_after_the_architecture_is_the_same_on_each_gpu(gpu):
    gpu.need_two()
    source = """
    #define JOIN(a, b) a##b
    #define VERSIONED(arch) JOIN(v, arch)
    inline namespace VERSIONED(__CUDA_ARCH__) { struct Pair { int key; float value; }; }
    extern "C" __global__ void value_of(Pair pair, float* out) { *out = pair.value; }
    """
    kernel = gpu.kernel(source, "value_of")
    for device in (0, 1):
        out = gpu.array([0], device=device)
        kernel(np.array((1, 2), "i4,f4"), out, **ONE)
        assert out.get() == [2]


def test_each_program_has_its_own_variables_and_a_repeated_compile_loads_nothing(gpu):
    source = '__device__ int count; extern "C" __global__ void bump(int* out) { *out = ++count; }'
    out, loads = gpu.array([0], "i4"), gpu.counter("loads")
    before, counts = loads.value, []
    for comment in ("// first", "// second", "// first", "// first"):
        gpu.kernel(source + comment, "bump")(out, **ONE)
        counts.append(out.get().item())
    assert counts == [1, 1, 2, 3]
    assert loads.value == before + 2


def test_programs_whose_headers_differ_in_a_comment_have_their_own_variables(gpu, tmp_path):
    source = '#include "note.h"\n__device__ int count; extern "C" __global__ void bump(int* out) {}'
    identities = []
    for comment in ("// first", "// second", "// first"):
        (tmp_path / "note.h").write_text(comment)
        identities.append(cudasnap.compile(source, "bump", include_dirs=tmp_path).identity)
    assert identities[0] == identities[2] != identities[1]  # a module is loaded once for each identity
