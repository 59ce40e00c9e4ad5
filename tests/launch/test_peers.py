"""Arguments that CuPy's and cuda.core's launches take, strided arrays, and the launch attributes."""

import ctypes
import importlib.util
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from launch import rig
from launch.rig import Exported, cu

import cudasnap

ONE = {"grid": 1, "block": 1}
SOURCE = """
struct alignas(64) TensorMap { unsigned long long opaque[16]; };
struct Floats { float x[32]; };
extern "C" __global__ void texture(unsigned long long handle, unsigned long long* out) { *out = handle; }
extern "C" __global__ void graph(struct Graph* handle, unsigned long long* out) { *out = (long long)handle; }
extern "C" __global__ void map(const __grid_constant__ TensorMap map, unsigned long long* out) {
  for (int i = 0; i < 16; i++) out[i] = map.opaque[i];
}
extern "C" __global__ void floats(Floats) {}
extern "C" __global__ void second(const float* x, int stride, float* out) { *out = x[stride]; }
"""


def compiled(gpu):
    return gpu.compile(SOURCE, ["texture", "graph", "map", "floats", "second"])


def test_handles_of_cuda_bindings(gpu):
    from cuda.bindings import driver, runtime

    program, out = compiled(gpu), gpu.array([0], "u8")
    numbers = driver.CUtexObject, driver.CUsurfObject, runtime.cudaTextureObject_t, driver.cuuint64_t
    for name, kinds in (("texture", numbers), ("graph", (driver.CUgraphExec, runtime.cudaStream_t))):
        for value, kind in enumerate(2 * kinds, 1 << 40):
            program[name](kind(value), out, **ONE)
            assert out.get() == [value]
    with pytest.raises(TypeError, match=r"argument 2 \(int stride\): expected an integer, got a CUtexObject"):
        program["second"](None, driver.CUtexObject(1), None, **ONE)
    with pytest.raises(TypeError, match=r"argument 1 \(const float\* x\): .*got a handle"):
        program["second"](driver.CUtexObject(1), 0, None, **ONE)


def test_tensor_maps_of_cuda_bindings_and_cuda_core(gpu):
    from cuda.bindings import driver

    program, out, plain = compiled(gpu), gpu.array([0] * 16, "u8"), driver.CUtensorMap()
    ctypes.memmove(plain.getPtr(), np.arange(16, dtype="u8").tobytes(), 128)
    for _ in range(2):
        program["map"](plain, out, **ONE)
        assert out.get().tolist() == list(range(16))
    with pytest.raises(TypeError, match=r"argument 1 \(Floats\): got a tensor map"):
        program["floats"](plain, **ONE)
    utils = pytest.importorskip("cuda.core.utils")
    has_maps = gpu.attribute("COMPUTE_CAPABILITY_MAJOR") >= 9 and hasattr(
        utils.StridedMemoryView, "as_tensor_map"
    )
    if not gpu.kernels or not has_maps:
        return  # on hardware, test_hardware.py loads through one
    memory = gpu.array([0] * 64)
    descriptor = utils.StridedMemoryView.from_dlpack(Exported(memory), -1).as_tensor_map(box_dim=(16,))
    program["map"](descriptor, out, **ONE)
    assert out.get().tolist() == [memory.address, *range(1, 16)]


@pytest.mark.engines
def test_cupys_memory_pointer_texture_and_surface(gpu):
    if not gpu.kernels or not importlib.util.find_spec("cupy"):
        pytest.skip("needs CuPy on the stand-in")
    cupy, _ = rig.cupy_on_stand_in()
    program, x, out, seen = compiled(gpu), gpu.array([1, 2, 3]), gpu.array([0]), gpu.array([0], "u8")
    for skip in (0, 1):
        program["second"](rig.cupy_at(x.host, x.address).data + 4 * skip, 1, out, **ONE)
        assert out.get() == [2 + skip]
    for kind in (cupy.cuda.texture.TextureObject, cupy.cuda.texture.SurfaceObject):
        # Making a real one needs the CUDA runtime, which does not start on the stand-in.
        made = type("Made", (kind,), {"ptr": 77, "__init__": lambda self: None})()
        program["texture"](made, seen, **ONE)
        assert seen.get() == [77]


def as_tensor(memory):
    rig.torch_on_stand_in()
    return rig.tensor_at(memory.host, memory.address)


@pytest.mark.parametrize(
    "wrap",
    [lambda memory: memory, Exported, pytest.param(as_tensor, marks=pytest.mark.torch)],
    ids=["interface", "dlpack", "torch"],
)
def test_strided_lifts_only_the_check_of_strides(gpu, wrap):
    if wrap is as_tensor and not gpu.kernels:
        pytest.skip("replaces torch's current stream")
    second, out = compiled(gpu)["second"], gpu.array([0])
    columns = np.arange(6, dtype="f4").reshape(2, 3).T
    with pytest.raises(ValueError, match=r"not contiguous.*\nhint: .*cudasnap\.strided\("):
        second(wrap(gpu.array(columns)), 3, out, **ONE)
    for stride in (3, 4, 5):
        second(cudasnap.strided(wrap(gpu.array(columns))), stride, out, **ONE)
        assert out.get() == [stride]
    with pytest.raises(TypeError, match="got float64"):
        second(cudasnap.strided(wrap(gpu.array(columns.astype("f8")))), 3, out, **ONE)
    with pytest.raises(ValueError, match="host memory"):
        second(cudasnap.strided(columns), 3, out, **ONE)


def test_a_dlpack_array_is_checked_whatever_went_before(gpu):
    saxpy, good, square = gpu.kernel(), Exported(gpu.array([1] * 4)), np.zeros((2, 2), "f4")
    fixed, misaligned = np.zeros(4, "f4"), gpu.array([1] * 4)
    fixed.flags.writeable = False
    misaligned.address += 2
    wrong = [gpu.array(each) for each in (square.T, fixed, np.zeros(4, "i4"))]
    for memory, words in zip(
        [*wrong, misaligned], ("contiguous", "read-only", "int32", "multiple"), strict=True
    ):
        for y in (good, good, Exported(gpu.array(square))):
            saxpy(1.0, good, y, 0, **ONE)
        with pytest.raises((TypeError, ValueError), match=words):
            saxpy(1.0, good, Exported(memory), 0, **ONE)


def test_priority_and_dependent_launch_reach_the_driver(gpu):
    saxpy, x, y, last = gpu.kernel(), gpu.array([1]), gpu.array([0]), len(gpu.contexts) - 1
    for priority in (-1, -1, -2, 0, -1):
        saxpy(1.0, x, y, 1, **ONE, priority=priority)
        assert not gpu.kernels or gpu.counter("priority").value == priority
    assert y.get() == [5]
    for options in ({"priority": 1.5}, {"priority": True}, {"dependent_launch": 1}):
        with pytest.raises(TypeError, match=f"{next(iter(options))} must be"):
            saxpy(1.0, x, y, 1, **ONE, **options)
    if gpu.attribute("COMPUTE_CAPABILITY_MAJOR") < 9:
        with pytest.raises(cudasnap.LaunchError, match="a dependent launch needs sm_90"):
            saxpy(1.0, x, y, 1, **ONE, dependent_launch=True)
    if gpu.attribute("COMPUTE_CAPABILITY_MAJOR", last) >= 9:
        for is_dependent in (True, True, False, True):
            saxpy(1.0, 0, 0, 0, **ONE, device=last, dependent_launch=is_dependent)
            assert not gpu.kernels or gpu.counter("dependent").value == is_dependent


def test_clusters_other_devices_and_threads_with_no_context_skip_the_full_checks(gpu):
    from cudasnap._runtime.launcher import Launcher

    last = len(gpu.contexts) - 1
    saxpy, x, y = gpu.kernel(), gpu.array([1], device=last), gpu.array([0], device=last)
    cluster = {"cluster": 1} if gpu.attribute("CLUSTER_LAUNCH", last) else {}
    stream = gpu.stream(last)

    def work(**options):
        before = int(cu("cuCtxGetCurrent"))
        for _ in range(3):
            saxpy(1.0, x.address, y.address, 1, **ONE, **options)
        with mock.patch.object(Launcher, "_check_then", side_effect=AssertionError):
            saxpy(1.0, x.address, y.address, 1, **ONE, **options)
        assert int(cu("cuCtxGetCurrent")) == before
        return y.get(options.get("stream", 0))

    assert (work(device=last, **cluster), work(stream=stream)) == ([4], [8])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == [12]
