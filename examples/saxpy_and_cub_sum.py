"""y += a * x, then a templated cub sum of y, with cuda-python alone."""

from array import array

from cuda.bindings import driver

import cudasnap

SOURCE = """
#include <cub/block/block_reduce.cuh>

template <class T> __global__ void saxpy(T a, const T* x, T* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

template <class T, int threads> __global__ void sum(const T* values, T* total, int n) {
  using Reduce = cub::BlockReduce<T, threads>;
  __shared__ typename Reduce::TempStorage storage;
  int i = blockIdx.x * threads + threadIdx.x;
  T part = Reduce(storage).Sum(i < n ? values[i] : T(0));
  if (threadIdx.x == 0) atomicAdd(total, part);
}
"""
KERNELS = ["saxpy<float>", "sum<float, 256>"]


def cu(result):
    status, *outputs = result
    if status:
        raise RuntimeError(status)
    return outputs[0] if outputs else None


def upload(values):
    memory = cu(driver.cuMemAlloc(values.itemsize * len(values)))
    cu(driver.cuMemcpyHtoD(memory, values, values.itemsize * len(values)))
    return memory


cu(driver.cuInit(0))
cu(driver.cuCtxSetCurrent(cu(driver.cuDevicePrimaryCtxRetain(0))))

program = cudasnap.compile(SOURCE, KERNELS)
n = 1000
ones, result = array("f", [1] * n), array("f", [0])
x, y, total = upload(ones), upload(ones), upload(result)
program["saxpy<float>"](2.0, x, y, n, grid=(n + 255) // 256, block=256)
program["sum<float, 256>"](y, total, n, grid=(n + 255) // 256, block=256)
cu(driver.cuMemcpyDtoH(result, total, result.itemsize))
print(result[0])  # 3000.0
