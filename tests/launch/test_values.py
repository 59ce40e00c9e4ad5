"""Arguments passed by value arrive as they were meant, or not at all."""

import ctypes
import enum
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

REALS = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
extern "C" __global__ void reals(float f, double d, __half h, __nv_bfloat16 b, double* out) {
  out[0] = f; out[1] = d; out[2] = float(h); out[3] = float(b);
}
"""
INTEGERS = """
extern "C" __global__ void integers(int count, unsigned mask, bool flag, long long* out) {
  out[0] = count; out[1] = mask; out[2] = flag;
}
"""
STRUCTS = """
enum class Mode : short { slow = -1, fast = 7 };
struct Point { char tag; double weight; };
extern "C" __global__ void structs(Mode mode, Point point, float4 v, int3 w, float2 z, double* out) {
  out[0] = short(mode); out[1] = point.tag; out[2] = point.weight;
  out[3] = v.x; out[4] = v.w; out[5] = w.z; out[6] = z.y;
}
"""
POINT = np.dtype([("tag", "i1"), ("weight", "f8")], align=True)
ONE = {"grid": 1, "block": 1}


class Mode(enum.Enum):
    slow = -1


class Point(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_byte), ("weight", ctypes.c_double))


def test_two_arrives_as_two_in_every_floating_type(gpu):
    kernel = gpu.kernel(REALS, "reals")
    for two in (2.0, 2, np.float64(2), np.float16(2), np.int8(2), np.array(2.0), ctypes.c_float(2)):
        for _ in range(2):  # the second launch takes the unrolled code
            out = gpu.array([0] * 4, np.float64)
            kernel(two, two, two, two, out.address, **ONE)
            assert out.get().tolist() == [2, 2, 2, 2]


@pytest.mark.parametrize(
    ("value", "rounded"),
    [
        (1 + 2**-8, 1),  # a tie goes to even
        (1 + 2**-8 + 2**-40, 1 + 2**-7),  # by way of float32 this would be a tie
        (2 - 2**-10, 2),
        (3 * 2.0**-133, 3 * 2.0**-133),
        (-math.inf, -math.inf),
    ],
)
def test_bfloat16_is_rounded_once(gpu, value, rounded):
    out = gpu.array([0] * 4, np.float64)
    gpu.kernel(REALS, "reals")(0, 0, 0, value, out, **ONE)
    assert out.get()[3] == rounded


def test_reals_that_do_not_fit_are_refused(gpu):
    kernel = gpu.kernel(REALS, "reals")
    out = gpu.array([0] * 4, np.float64).address
    kernel(0.0, 0.0, 0.0, 0.0, out, **ONE)
    for index, (value, label) in enumerate([(1e39, "float f"), (10**400, "double d"), (7e4, "__half h")]):
        arguments = [value if at == index else 0.0 for at in range(4)]
        with pytest.raises(ValueError, match=rf"argument {index + 1} \({label}\): .* too large"):
            kernel(*arguments, out, **ONE)
    with pytest.raises(ValueError, match="too large for bfloat16"):
        kernel(0.0, 0.0, 0.0, 1e39, out, **ONE)
    for value in (1j, np.complex64(1), "2", None):
        with pytest.raises(TypeError, match=r"\(float f\): expected a real number"):
            kernel(value, 0.0, 0.0, 0.0, out, **ONE)


def test_wrong_integers_name_the_parameter(gpu):
    kernel = gpu.kernel(INTEGERS, "integers")
    out = gpu.array([0] * 3, np.int64)
    for _ in range(2):
        kernel(-(2**31), 2**32 - 1, True, out.address, **ONE)
    for arguments, error, message in [
        ((2**32 + 5, 0, True), ValueError, r"integers, argument 1 \(int count\): 4294967301 is outside"),
        ((np.int64(2**31), 0, True), ValueError, r"\(int count\): 2147483648 is outside"),
        ((0, -1, True), ValueError, r"argument 2 \(unsigned int mask\): -1 is outside the range 0 to"),
        ((1.5, 0, True), TypeError, r"\(int count\): expected an integer, got 1.5"),
        ((0, 0, 2), ValueError, r"\(bool flag\): 2 is outside the range 0 to 1"),
        ((0, 0), TypeError, r"takes 4 arguments and got 3: argument 4 \(long long\* out\) is missing"),
        ((0, 0, True, 0, 0), TypeError, "takes 4 arguments and got 6"),
    ]:
        with pytest.raises(error, match=message):
            kernel(*arguments, out.address, **ONE)
    assert out.get().tolist() == [-(2**31), 2**32 - 1, 1]


def test_enums_structs_and_vectors(gpu):
    kernel = gpu.kernel(STRUCTS, "structs")
    for arguments in 2 * [
        (Mode.slow, np.array((3, 0.5), POINT), np.arange(1, 5, dtype="f4"), (0, 0, 9), 1 + 6j),
        (-1, Point(3, 0.5), (1, 2, 3, 4.0), (ctypes.c_int * 3)(0, 0, 9), np.complex64(6j)),
        (np.int8(-1), np.array([(3, 0.5)], POINT)[0], np.arange(1, 5, dtype="i4"), [0, 0, 9], (0, 6)),
    ]:
        out = gpu.array([0] * 7, np.float64)
        kernel(*arguments, out.address, **ONE)
        assert out.get().tolist() == [-1, 3, 0.5, 1, 4, 9, 6]


def test_wrong_structs_and_vectors_are_refused(gpu):
    kernel = gpu.kernel(STRUCTS, "structs")
    for index, value, error, message in [
        (0, 2**15, ValueError, r"\(Mode mode\): 32768 is outside"),
        (1, np.zeros((), "i1,f8"), ValueError, r"\(Point point\): expected 16 bytes, got 9"),
        (1, np.zeros((), POINT.newbyteorder()), TypeError, "byte order"),
        (1, (3, 0.5), TypeError, "expected a numpy or ctypes value of 16 bytes"),
        (2, (1, 2, 3), ValueError, r"\(float4 v\): expected 4 numbers, got 3"),
        (3, np.zeros(3, "f4"), TypeError, r"\(int3 w\): expected an integer"),
        (4, 1.0, TypeError, "expected 2 numbers"),
    ]:
        arguments = [7, Point(), (0, 0, 0, 0), (0, 0, 0), (0, 0), None]
        arguments[index] = value
        with pytest.raises(error, match=message):
            kernel(*arguments, **ONE)


def _integer(bits, signed):
    low = -(1 << bits - 1) if signed else 0
    values = st.integers(low, low + (1 << bits) - 1)
    return values.map(lambda value: (value, value.to_bytes(bits // 8, "little", signed=signed)))


def _real(bits):
    values = st.floats(width=bits, allow_nan=False)
    return values.map(lambda value: (value, np.array(value, f"f{bits // 8}").tobytes()))


def _struct(size):
    return st.binary(min_size=size, max_size=size).map(lambda data: (np.frombuffer(data, "u1"), data))


# A C++ type, and values for it with the bytes that they should be.
TYPES = {
    "bool": st.booleans().map(lambda value: (value, bytes([value]))),
    "char": _integer(8, False).filter(lambda pair: pair[0] < 128),
    "signed char": _integer(8, True),
    "unsigned char": _integer(8, False),
    "short": _integer(16, True),
    "unsigned short": _integer(16, False),
    "char16_t": _integer(16, False),
    "int": _integer(32, True),
    "unsigned": _integer(32, False),
    "long": _integer(64, True),
    "unsigned long long": _integer(64, False),
    "__int128": _integer(128, True),
    "const void*": _integer(64, False).filter(lambda pair: not 1 << 32 < pair[0] < 1 << 48),
    "__half": _real(16),
    "float": _real(32),
    "double": _real(64),
    "Odd": _struct(3),
    "Wide": _struct(32),
    "float4": st.lists(_real(32), min_size=4, max_size=4).map(
        lambda lanes: ([value for value, _ in lanes], b"".join(data for _, data in lanes))
    ),
}
ECHO = """
#include <cuda_fp16.h>
struct Odd { char bytes[3]; };
struct alignas(16) Wide { char bytes[32]; };
template <class T> __device__ void put(unsigned char*& out, T value) {
  for (unsigned i = 0; i < sizeof value; i++) *out++ = reinterpret_cast<unsigned char*>(&value)[i];
}
template <class... T> __global__ void echo(unsigned char* out, T... values) { (put(out, values), ...); }
"""


@settings(max_examples=20)
@given(types=st.lists(st.sampled_from(sorted(TYPES)), min_size=3, max_size=14), data=st.data())
def test_a_kernel_receives_exactly_the_values_passed(gpu, types, data):
    kernel = gpu.kernel(ECHO, f"echo<{', '.join(types)}>", options=["--device-int128"])
    for _ in range(4):
        values, parts = zip(*(data.draw(TYPES[name]) for name in types), strict=True)
        out = gpu.array(np.zeros(sum(map(len, parts)), "u1"))
        kernel(out.address, *values, **ONE)
        assert out.get().tobytes() == b"".join(parts)
