"""What only a real GPU can show. These need torch and CuPy, and fail without them.

Without a GPU, the kernels here are still compiled, and their signatures are read.
"""

import numpy as np
import pytest
from launch.rig import cu

import cudasnap
from support import wheels

hardware = pytest.mark.parametrize("backend", [pytest.param("real", marks=pytest.mark.gpu)], indirect=True)
ONE = {"grid": 1, "block": 1}
SOURCE = """
#include <cooperative_groups.h>

__constant__ float gain;
extern "C" __global__ void slow_add(float* x) {
  for (long long start = clock64(); clock64() - start < 20000000;) {}
  *x += gain;
}
extern "C" __global__ void fetch(cudaTextureObject_t texture, float* out) {
  out[threadIdx.x] = tex2D<float>(texture, threadIdx.x, 1);
}
extern "C" __global__ void paint(cudaSurfaceObject_t surface) {
  surf2Dwrite(100.f + threadIdx.x, surface, 4 * threadIdx.x, 1);
}
extern "C" __global__ void across_blocks(int* slots) {
  if (threadIdx.x == 0) slots[blockIdx.x] = blockIdx.x + 1;
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) slots[gridDim.x + blockIdx.x] = slots[(blockIdx.x + 1) % gridDim.x];
}
"""
SM_90 = r"""
struct alignas(64) TensorMap { unsigned long long opaque[16]; };
extern "C" __global__ void load_tile(const __grid_constant__ TensorMap map, int start, float* out) {
  __shared__ alignas(128) float tile[32];
  __shared__ alignas(8) unsigned long long barrier;
  unsigned to = __cvta_generic_to_shared(tile), arrived = __cvta_generic_to_shared(&barrier), done = 0;
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(arrived) : "memory");
  asm volatile("fence.proxy.async;" ::: "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 128;" ::"r"(arrived) : "memory");
  asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2}], [%3];" ::"r"(to), "l"(&map), "r"(start), "r"(arrived) : "memory");
  for (int turn = 0; !done && turn < 1000000; turn++)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                 " selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(arrived) : "memory");
  for (int i = 0; i < 32; i++) out[i] = tile[i];
}
extern "C" __global__ void double_after(float* x) {
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
  *x *= 2;
}
"""


def test_the_kernels_for_hardware_compile(machine):
    machine.use(*wheels.CU129)
    code = f"""
        program = cudasnap.compile({SOURCE + SM_90!r}, arch=90)
        result = [str(program[name].signature) for name in ("fetch", "load_tile")]
    """
    assert machine.run(code) == [
        "void fetch(unsigned long long texture, float* out)",
        "void load_tile(TensorMap map, int start, float* out)",
    ]


def start():
    program = cudasnap.compile(SOURCE)
    program.variable("gain").write(1.0)
    return program


def need_sm_90(gpu):
    if gpu.attribute("COMPUTE_CAPABILITY_MAJOR") < 9:
        pytest.skip("needs sm_90 or later")
    return cudasnap.compile(SM_90)


@hardware
def test_torchs_stream_orders_the_launch_and_its_graph_captures_it(gpu):
    import torch

    program, graph = start(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        x, gain = torch.ones(1, device="cuda"), torch.full((1,), 5.0, device="cuda")
        for _ in range(4):
            program["slow_add"](x, **ONE)
            x *= 2
        assert x.item() == 46
    with torch.cuda.graph(graph):
        program.variable("gain").write(gain)
        program["slow_add"](x, **ONE)
    assert x.item() == 46
    for _ in range(2):
        graph.replay()
    assert x.item() == 56


@hardware
def test_cupys_stream_orders_the_launch_and_its_graph_captures_it(gpu):
    import cupy

    slow_add = start()["slow_add"]
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones(1, "f4")
        for _ in range(3):
            slow_add(x, **ONE)
            x *= 2
        assert x.item() == 22
        stream.begin_capture()
        slow_add(x, **ONE)
        slow_add(x.data, **ONE, stream=stream)
        graph = stream.end_capture()
        assert x.item() == 22
        graph.launch(stream)
        assert x.item() == 24


@hardware
def test_cupys_texture_and_surface(gpu):
    import cupy
    from cupy.cuda import runtime, texture

    program, out = start(), cupy.zeros(4, "f4")
    channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    image = texture.CUDAarray(channel, 4, 2, flags=runtime.cudaArraySurfaceLoadStore)
    image.copy_from(np.arange(8, dtype="f4").reshape(2, 4))
    resource = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=image)
    modes = (runtime.cudaAddressModeClamp,) * 2, runtime.cudaFilterModePoint, runtime.cudaReadModeElementType
    reader = texture.TextureObject(resource, texture.TextureDescriptor(*modes))
    writer = texture.SurfaceObject(resource)
    program["fetch"](reader, out, grid=1, block=4)
    assert out.tolist() == [4, 5, 6, 7]
    program["paint"](writer, grid=1, block=4)
    program["fetch"](reader, out, grid=1, block=4)
    assert out.tolist() == [100, 101, 102, 103]


@hardware
def test_a_strided_tensor_and_a_grid_that_synchronises(gpu):
    import torch

    program, x = start(), torch.zeros(2, 3, device="cuda")
    program["slow_add"](cudasnap.strided(x[:, 1]), **ONE)
    assert x.tolist() == [[0, 1, 0], [0, 0, 0]]
    slots = torch.zeros(6, dtype=torch.int32, device="cuda")
    program["across_blocks"](slots, grid=3, block=32, cooperative=True)
    assert slots.tolist() == [1, 2, 3, 2, 3, 1]


@hardware
def test_a_tile_is_loaded_through_a_tensor_map(gpu):
    from cuda.bindings import driver

    program, source, out = need_sm_90(gpu), gpu.array(range(256)), gpu.array([0] * 32)
    tensor_map = cu(
        "cuTensorMapEncodeTiled",
        *(driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 1, source.address),
        *([driver.cuuint64_t(256)], [driver.cuuint64_t(0)], [driver.cuuint32_t(32)], [driver.cuuint32_t(1)]),
        *(driver.CUtensorMapInterleave(0), driver.CUtensorMapSwizzle(0)),
        *(driver.CUtensorMapL2promotion(0), driver.CUtensorMapFloatOOBfill(0)),
    )
    program["load_tile"](tensor_map, 64, out, **ONE)
    assert out.get().tolist() == list(range(64, 96))


@hardware
def test_a_dependent_launch_sees_what_it_waited_for(gpu):
    double_after, slow_add = need_sm_90(gpu)["double_after"], start()["slow_add"]
    x, stream = gpu.array([1]), gpu.stream()
    for _ in range(3):
        slow_add(x, **ONE, stream=stream)
        double_after(x, **ONE, stream=stream, dependent_launch=True)
    assert x.get(stream) == [22]
