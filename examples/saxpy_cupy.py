"""y += a * x on cupy arrays, on the current stream."""

import cupy

import cudasnap

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
"""
saxpy = cudasnap.compile(SOURCE)["saxpy"]
n = 1000
x = cupy.ones(n, dtype=cupy.float32)
y = cupy.ones(n, dtype=cupy.float32)
saxpy(2.0, x, y, n, grid=(n + 255) // 256, block=256)
print(y.sum().item())  # 3000.0
