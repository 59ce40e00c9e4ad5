"""A filter whose taps are in constant memory, and a counter that the host reads back."""

import torch

import cudasnap

SOURCE = """
namespace filter { __constant__ float taps[3]; }
__device__ int written;

extern "C" __global__ void smooth(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i + 2 >= n) return;
  y[i] = filter::taps[0] * x[i] + filter::taps[1] * x[i + 1] + filter::taps[2] * x[i + 2];
  atomicAdd(&written, 1);
}
"""
program = cudasnap.compile(SOURCE)
program.variable("filter::taps").write([0.5, 2.0, 0.5])
x, y = torch.ones(1002, device="cuda"), torch.zeros(1000, device="cuda")
program["smooth"](x, y, 1002, grid=4, block=256)
assert program.variable("written").read().tolist() == 1000
print(y.sum().item())  # 3000.0
