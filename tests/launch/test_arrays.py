"""Pointer arguments, through each protocol."""

import ctypes
import sys

import numpy as np
import pytest
from launch.rig import Exported, cu

ONE = {"grid": 1, "block": 4}
IDIOMS = """
struct Particle { float position[3]; int id; };
extern "C" __global__ void idioms(const void* any, const float4* rows, const Particle* all, const char* text,
                                  const int* optional, float* out) {
  out[0] = *static_cast<const short*>(any); out[1] = rows[1].y; out[2] = all[1].id; out[3] = text[0];
  out[4] = optional ? *optional : -1;
}
"""
PARTICLE = np.dtype([("position", "f4", 3), ("id", "i4")])
protocols = pytest.mark.parametrize("wrap", [lambda memory: memory, Exported], ids=["interface", "dlpack"])


def read_only(host):
    host.flags.writeable = False
    return host


@protocols
def test_arrays_are_read_and_written(gpu, wrap):
    x = gpu.array(read_only(np.arange(4, dtype="f4").reshape(2, 2)))
    y = gpu.array(np.ones((4, 1), "f4").T)  # transposed, yet in order
    gpu.kernel()(2.0, wrap(x), wrap(y), 4, **ONE)
    assert y.get().tolist() == [[1, 3, 5, 7]]


@protocols
def test_wrong_arrays_name_the_parameter(gpu, wrap):
    saxpy, good = gpu.kernel(), gpu.array([1] * 4)
    saxpy(2.0, wrap(good), wrap(good), 4, **ONE)  # so that what follows meets the unrolled code
    for host, error, message in [
        (np.zeros(4), TypeError, "expected an array of float32, got float64"),
        (np.zeros(4, "i4"), TypeError, "expected an array of float32, got int32"),
        (np.zeros((2, 2), "f4").T, ValueError, "the array is not contiguous"),
        (np.zeros(8, "f4")[::2], ValueError, "the array is not contiguous"),
        (read_only(np.zeros(4, "f4")), ValueError, "the array is read-only"),
    ]:
        with pytest.raises(error, match=rf"saxpy, argument 3 \(float\* y\): {message}"):
            saxpy(2.0, wrap(good), wrap(gpu.array(host)), 4, **ONE)


def test_host_memory_and_other_objects_are_refused(gpu):
    saxpy, host = gpu.kernel(), np.zeros(4, "f4")
    saxpy(2.0, gpu.array(host), 0, 0, **ONE)
    for value, error, message in [
        (gpu.array(host, strides=(4, 4)), ValueError, "differ in length"),
        (host, ValueError, "in host memory"),
        (gpu.array(host, data=(host.ctypes.data, False)), ValueError, "in host or freed memory"),
        (gpu.array(host, mask=gpu.array(host)), ValueError, "has a mask"),
        (gpu.array(host.astype(">f4")), ValueError, "big-endian"),
        (gpu.array(host, data=None), ValueError, "malformed"),
        ([0.0] * 4, TypeError, "got a list"),
        (True, TypeError, "got True"),
        (-8, ValueError, "not an address"),
    ]:
        with pytest.raises(error, match=rf"argument 2 \(const float\* x\): .*{message}"):
            saxpy(2.0, value, 0, 0, **ONE)


@protocols
def test_a_repeated_launch_skips_the_general_path(gpu, wrap):
    saxpy, x, y = gpu.kernel(), gpu.array(np.array(1, "f4")), gpu.array([0])
    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        for _ in range(3):
            saxpy(2.0, wrap(x), wrap(y), 1, **ONE)
    finally:
        sys.setprofile(None)
    assert called.count("read_shape") == 1
    assert y.get() == [6]


def test_a_producer_from_before_dlpack_1(gpu):
    class Old(Exported):
        def __dlpack__(self, stream=None):
            return super().__dlpack__(stream=stream)

    saxpy, x, y = gpu.kernel(), gpu.array([1] * 4), Old(gpu.array([1] * 4))
    saxpy(2.0, x, y, 4, **ONE)
    assert y.get().tolist() == [3] * 4
    y.__cuda_array_interface__ = {"data": (y.memory.address, True)}
    with pytest.raises(ValueError, match="read-only"):
        saxpy(2.0, x, y, 4, **ONE)


def test_ordinary_idioms(gpu):
    kernel, out = gpu.kernel(IDIOMS, "idioms"), gpu.array([0] * 5)
    particles = np.array([((0, 0, 0), 1), ((0, 0, 0), 42)], PARTICLE)
    any_array, rows, text = gpu.array([9], "i2"), gpu.array(range(8)), gpu.array([65], "u1")
    for structs in (particles, particles.view("V16"), particles.view("u1")):
        kernel(any_array, rows, gpu.array(structs), text, None, out, **ONE)
        assert out.get().tolist() == [9, 5, 42, 65, -1]
    with pytest.raises(ValueError, match=r"\(const float4\* rows\): .* not a multiple of 16"):
        kernel(None, gpu.array(range(4), data=(rows.address + 4, False)), None, None, None, None, **ONE)
    for wrong in (np.zeros(2, "f4,f4"), np.zeros(3, "f4")):
        with pytest.raises(TypeError, match="whole structs of 16 bytes"):
            kernel(None, None, gpu.array(wrong), None, None, None, **ONE)


def test_addresses_buffers_and_empty_arrays(gpu):
    from cuda.bindings.driver import CUdeviceptr
    from cuda.core import Buffer

    saxpy, x, y = gpu.kernel(), gpu.array([1] * 4), gpu.array([0] * 4)
    forms = [int, np.uint64, ctypes.c_void_p, CUdeviceptr, lambda address: Buffer.from_handle(address, 16)]
    for form in 2 * forms:
        saxpy(1.0, form(x.address), form(y.address), 4, **ONE)
    saxpy(1.0, gpu.array([], data=(0, False)), Exported(gpu.array([])), 0, **ONE)
    assert y.get().tolist() == [10] * 4


def test_pinned_host_memory_is_reachable(gpu):
    pinned = cu("cuMemAllocHost", 16)
    (ctypes.c_float * 4).from_address(pinned)[:] = 1, 2, 3, 4
    y = gpu.array([0] * 4)
    gpu.kernel()(1.0, gpu.array([0] * 4, data=(pinned, False)), y, 4, **ONE)
    assert y.get().tolist() == [1, 2, 3, 4]
