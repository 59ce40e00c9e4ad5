"""Kernels that use the standard headers are checked against their signatures, and run."""

import numpy as np
import pytest

SOURCE = """
#include <math.h>
#include <stdint.h>
#include <algorithm>
#include <cfloat>
#include <limits>
#include <type_traits>

struct Pixel { uint8_t level; uint_fast32_t weight; };

template <class T> T saturate(double x) {
  static_assert(std::is_integral_v<T>);
  return T(std::clamp<double>(std::round(x), std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

extern "C" __global__ void degrees(const float* radians, int8_t* out, int64_t count) {
  if (threadIdx.x < count) out[threadIdx.x] = saturate<int8_t>(radians[threadIdx.x] * 180 / M_PI);
}

extern "C" __global__ void weigh(Pixel pixel, uint64_t* out, float* limits) {
  *out = pixel.level * pixel.weight;
  limits[0] = -INFINITY, limits[1] = FLT_MAX;
}
"""


def test_fixed_width_types_reach_the_kernel(gpu):
    kernel = gpu.kernel(SOURCE, "degrees")
    radians, out = gpu.array([0, np.pi / 2, -np.pi, 1]), gpu.array([7] * 4, np.int8)
    kernel(radians, out, 3, grid=1, block=4)
    assert out.get().tolist() == [0, 90, -128, 7]
    with pytest.raises(TypeError, match="uint8"):
        kernel(radians, gpu.array([0] * 4, np.uint8), 3, grid=1, block=4)


def test_a_struct_has_the_hosts_layout(gpu):
    """The stand-in runs a build against the host's own headers, and compares the sizes of the parameters."""
    pixel = np.array((3, 1 << 40), np.dtype([("level", np.uint8), ("weight", np.uint64)], align=True))[()]
    out, limits = gpu.array([0], np.uint64), gpu.array([0, 0])
    gpu.kernel(SOURCE, "weigh")(pixel, out, limits, grid=1, block=1)
    assert out.get().tolist() == [3 << 40]
    assert limits.get().tolist() == [-np.inf, np.finfo(np.float32).max]
