"""A struct takes only data with its own fields, or plain bytes."""

import array
import ctypes

import numpy as np
import pytest

from support import wheels

ONE = {"grid": 1, "block": 1}
SOURCE = """
struct Pair { float x, y; };
struct Nested { Pair pairs[2]; const int* counts; char tag[3]; bool on; };
class Sealed { float x, y; public: __device__ float last() const { return y; } };
namespace cutlass { struct alignas(2) half_t { unsigned short storage; }; }
extern "C" __global__ void pairs(const Pair* all, float* out) { *out = all[1].y; }
extern "C" __global__ void pair(Pair one, float* out) { *out = one.y; }
extern "C" __global__ void nested(Nested one, float* out) { *out = one.pairs[1].x + one.on; }
extern "C" __global__ void sealed(const Sealed* all, Sealed one, float* out) {
  *out = all->last() + one.last();
}
extern "C" __global__ void halves(const cutlass::half_t* all, float* out) { *out = all->storage; }
"""
PAIR = np.dtype([("x", "f4"), ("y", "f4")])
NESTED = np.dtype([("pairs", PAIR, 2), ("counts", "u8"), ("tag", "S3"), ("on", "?")], align=True)


class Pair(ctypes.Structure):
    _fields_ = (("x", ctypes.c_float), ("y", ctypes.c_float))


class Integers(ctypes.Structure):
    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class Nested(ctypes.Structure):
    _fields_ = (
        ("pairs", Pair * 2),
        ("counts", ctypes.POINTER(ctypes.c_int)),
        ("tag", ctypes.c_char * 3),
        ("on", ctypes.c_bool),
    )


def kernel(gpu, name):
    return gpu.compile(SOURCE, ["pairs", "pair", "nested", "sealed", "halves"])[name]


def test_a_pointer_to_a_struct_takes_only_its_fields_or_bytes(gpu):
    pairs, numbers = kernel(gpu, "pairs"), np.arange(4, dtype="f4")
    for good in 2 * [numbers, numbers.view(PAIR), numbers.view("c8"), numbers.view("u1"), numbers.view("V8")]:
        out = gpu.array([0])
        pairs(gpu.array(good), out, **ONE)
        assert out.get() == [3]
    for dtype in ("f8", "i8", "f2", "i4", "i4,i4", "f4,i4", [("x", "f8")], ">f4,>f4"):
        with pytest.raises(TypeError, match=r"\(const Pair\* all\): .* 8 bytes with \(2 x float32\), got"):
            pairs(gpu.array(np.zeros(4, dtype)), out, **ONE)


def test_a_struct_by_value_takes_only_its_fields_or_bytes(gpu):
    pair, numbers = kernel(gpu, "pair"), np.array([1, 2], "f4")
    floats = array.array("f", [1, 2])
    for good in 2 * [
        Pair(1, 2),
        numbers,
        numbers.view(PAIR)[0],
        numbers.tobytes(),
        numbers.view("u1"),
        floats,
    ]:
        out = gpu.array([0])
        pair(good, out, **ONE)
        assert out.get() == [2]
    numpy_values = np.float64(1), np.int64(1), np.ones(4, "f2"), np.ones((), "i4,i4")
    for wrong in (*numpy_values, Integers(1, 2), ctypes.c_double(1), array.array("i", [1, 2])):
        with pytest.raises(TypeError, match=r"\(Pair one\): expected a value with \(2 x float32\), got"):
            pair(wrong, out, **ONE)


def test_nested_structs_arrays_and_pointers_are_compared_field_by_field(gpu):
    nested, value = kernel(gpu, "nested"), np.array(([(0, 0), (4, 0)], 0, b"ab", True), NESTED)
    padded = np.dtype([("floats", "f4", 4), ("counts", "i8"), ("tag", "u1", 3), ("on", "?"), ("pad", "V4")])
    for good in (value, value.view(padded), Nested.from_buffer_copy(value)):
        out = gpu.array([0])
        nested(good, out, **ONE)
        assert out.get() == [5]
    wrong = np.dtype([("pairs", PAIR, 2), ("counts", "f8"), ("tag", "S3"), ("on", "?")], align=True)
    with pytest.raises(
        TypeError, match=r"with \(4 x float32, pointer, 3 x char, bool\), got \(4 x float32, float64"
    ):
        nested(np.zeros((), wrong), out, **ONE)


def test_padding_may_be_spelt_as_fields(gpu):
    source = """
        struct alignas(8) Point { float x, y; };
        struct Body { int id; Point at; };
        extern "C" __global__ void body(Body one, float* out) { *out = one.id + one.at.y; }
    """

    def padded(kind):
        fields = ("id", kind), ("padding", ctypes.c_byte * 4), ("at", Pair)
        return type("Body", (ctypes.Structure,), {"_fields_": fields})(id=1, at=Pair(2, 4))

    body, out = gpu.kernel(source, "body"), gpu.array([0])
    body(padded(ctypes.c_int), out, **ONE)
    assert out.get() == [5]
    with pytest.raises(TypeError, match=r"with \(int32, 2 x float32\), got \(float32, 4 x int8"):
        body(padded(ctypes.c_float), out, **ONE)


def test_a_pointer_to_pointers_takes_addresses_of_either_sign(gpu):
    source = 'extern "C" __global__ void first(const float* const* rows, float* out) { *out = rows != 0; }'
    first, out = gpu.kernel(source, "first"), gpu.array([0])
    for dtype in ("u8", "i8"):
        first(gpu.array([out.address], dtype), out, **ONE)
    assert out.get() == [1]
    with pytest.raises(TypeError, match="got float64"):
        first(gpu.array([0], "f8"), out, **ONE)


def test_containers_of_numbers_have_those_numbers_as_fields(machine):
    source = """
        #include <cuda_fp16.h>
        #include <cuda/atomic>
        #include <cuda/std/complex>
        namespace cutlass {
          class half_t { short bits; };
          template <class T, int N, bool = true> class Array { T storage[N]; };
        }
        __global__ void k(cuda::atomic<int>*, cuda::std::complex<__half>*,
                          cutlass::Array<cutlass::half_t, 4>*, cuda::atomic<short>*,
                          cutlass::Array<dim3*, 2>*) {}
    """
    machine.use(*wheels.CU129)
    fields = machine.run(f"""
        kernel = cudasnap.compile({source!r}, "k", arch=80)["k"]
        result = [parameter.fields for parameter in kernel.signature.parameters]
    """)
    assert fields == [["int32"], ["float16"] * 2, ["float16"] * 4, None, None]


def test_a_class_whose_fields_cannot_be_read_takes_only_bytes_or_records(gpu):
    sealed, numbers, out = kernel(gpu, "sealed"), np.array([1, 2], "f4"), gpu.array([0])
    for good in (numbers.view("u1"), numbers.view(PAIR)):
        sealed(gpu.array(good), good, out, **ONE)
        assert out.get() == [4]
    with pytest.raises(TypeError, match=r"argument 1 .* fields that cannot be read, got float32"):
        sealed(gpu.array(numbers), bytes(8), out, **ONE)
    with pytest.raises(TypeError, match=r"argument 2 .* fields that cannot be read, got float32"):
        sealed(None, numbers, out, **ONE)


def test_a_class_that_wraps_a_number_takes_that_number(gpu):
    halves, out = kernel(gpu, "halves"), gpu.array([0])
    halves(gpu.array([1], "f2"), out, **ONE)
    assert out.get() == [0x3C00]
    for dtype in ("f4", "u2"):
        with pytest.raises(TypeError, match=r"half_t\* all\): .* with \(float16\), got"):
            halves(gpu.array([1], dtype), out, **ONE)


def test_8_and_4_bit_floats_take_no_other_numbers(gpu_machine):
    source = """
        #include <cuda_fp8.h>
        #include <cuda_fp4.h>
        __global__ void k(__nv_fp8x4_e4m3* a, __nv_fp4x2_e2m1* b, __nv_fp8_e4m3 c) {}
    """
    code = f"""
        import numpy as np, types
        from cuda.bindings import driver
        kernel = cudasnap.compile({source!r}, "k")["k"]
        driver.cuInit(0)
        driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
        def on_gpu(typestr):
            data = int(driver.cuMemAlloc(16)[1]), False
            interface = dict(shape=(4,), typestr=typestr, data=data)
            return types.SimpleNamespace(__cuda_array_interface__=interface)
        def refusal(*arguments):
            try:
                kernel(*arguments, grid=1, block=1)
            except TypeError as error:
                return str(error)
        result = [
            refusal(on_gpu("|u1"), on_gpu("|u1"), b"8"),
            refusal(on_gpu("<f4"), None, b"8"),
            refusal(None, on_gpu("<f4"), b"8"),
            refusal(None, None, np.int8(1)),
            refusal(None, None, np.uint8(1)),
        ]
    """
    good, *refusals = gpu_machine.run(code, env={"STANDIN_NOOP": 1})
    assert good is None
    expected = [
        "(4 x float8_e4m3fn), got float32",
        "(float4_e2m1fn_x2), got float32",
        "got int8",
        "got uint8",
    ]
    assert [text in (refusal or "") for text, refusal in zip(expected, refusals, strict=True)] == [True] * 4


AWKWARD = """
#include <cuda_fp16.h>
enum class Mode : short { fast };
struct Mixed { float2 v; Mode mode; __half2 h; const double* p; unsigned char rgb[3]; long long n; };
struct Long { float values[200]; };
struct TooLong { float values[5000]; };
struct Bits { unsigned low : 4, high : 4; };
struct Variant { int kind; union { int i; float f; }; };
struct Anything { Anything() = default; template <class T> __device__ Anything(const T&) {} int i; };
struct HoldsAnything { float x; Anything any; };
struct Boxed { Boxed() = default; __device__ Boxed(float) {} double d; };
struct HoldsBoxed { Boxed boxed; };
struct Reference { int i; const int& r; };
struct Stride { __device__ Stride(int) {} int n; };
struct Preset { float x; Stride stride{1}; };
__global__ void k(Mixed, Long*, TooLong*, Bits*, Variant*, HoldsAnything*, HoldsBoxed*, Reference*,
                  Preset*) {}
"""
MIXED = ["float32", "float32", "int16", "float16", "float16", "pointer", "uint8", "uint8", "uint8", "int64"]
NVRTC_11 = ("cuda-toolkit[nvrtc,cudart,nvcc,cccl]==11.8.0",)


@pytest.mark.parametrize("toolkit", [NVRTC_11, wheels.CU124, wheels.CU13], ids=["11.8", "12.4", "13"])
def test_fields_are_read_in_every_standard_and_no_struct_breaks_the_probe(machine, toolkit):
    machine.use(*toolkit)
    results = machine.run(f"""
        standards = "-std=c++11", "-std=c++14", "-std=c++17"
        programs = [cudasnap.compile({AWKWARD!r}, "k", arch=80, options=[each]) for each in standards]
        result = [(each.log, [p.fields for p in each["k"].signature.parameters]) for each in programs]
    """)
    assert results == 3 * [["", [MIXED, ["float32"] * 200, *[None] * 7]]]


@pytest.mark.hip
def test_hiprtc_reports_fields(machine):
    machine.env["ROCM_PATH"] = wheels.conda_prefix("hip-runtime-amd=6.3.3")
    source = (
        AWKWARD.replace("#include <cuda_fp16.h>", "")
        .replace("float2 v;", "float v[2];")
        .replace("__half2 h;", "")
    )
    fields = machine.run(f"""
        program = cudasnap.compile({source!r}, "k", arch="gfx90a")
        result = [parameter.fields for parameter in program["k"].signature.parameters]
    """)
    assert fields.pop(4) == ["int32", "int32"]  # clang descends into a union's first member
    assert fields == [[field for field in MIXED if field != "float16"], ["float32"] * 200, *[None] * 6]
