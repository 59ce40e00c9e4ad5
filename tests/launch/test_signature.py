"""Signatures, read from real compilers."""

import pytest

from cudasnap.launch.names import parameter_names
from support import wheels

SOURCE = """
#include <cuda_fp16.h>
#include <cuda/std/complex>
#define T float
#define N 3
#define type 1
struct Opaque;
enum class Mode : short { fast };
template <class A, int n, bool b> struct Rows { A rows[n]; };
namespace geo { struct Point { double x; char tag; }; }
extern "C" __global__ void __launch_bounds__(64) plain(T a, T b, const T* __restrict__ x, /* out, */ T* y,
                                                       volatile int*, size_t n, void* any) {}
namespace geo {
__global__ void rich(Point p, const Point* all, Opaque* o, Mode m, Rows<Point, N, true> r, float** table,
                     const float (*tiles)[4], void (*f)(int), void (*g)(int), int Point::* member) {}
}
template <class V> __global__ void numbers(V v, __half2* h, cuda::std::complex<double> z, long double d,
                                           uchar3 rgb, char32_t c) {}
__global__ void none() {}
__device__ int variable;
template <int* at> struct Exotic { int a, b; };
__global__ void exotic(Exotic<&variable> e, const short* s) {}
#define int long long
"""
SPELLINGS = {
    "plain": "float a, float b, const float* x, float* y, int*, unsigned long n, void* any",
    "geo::rich": "geo::Point p, const geo::Point* all, Opaque* o, Mode m, Rows<geo::Point, 3, true> r, "
    "float** table, const float (*)[4], void (*)(int), void (*)(int), int geo::Point::* member",
    "none": "",
    "exotic": "struct e, const short* s",
}
LAYOUTS = {
    "numbers<__half>": "float16*1:2 float16*2:4 float64*2:16 float64*1:8 uint8*3:3 uint32*1:4",
    "geo::rich": "None*1:16 None*1:16 None*1:0 int16*1:2 None*1:48 uint64*1:8 float32*1:4 None*1:0 "
    "None*1:0 None*1:8",
    "exotic": "None*1:8 int16*1:2",
}


@pytest.mark.parametrize("toolkit", ["CU124", "CU129", "CU130", "CU13"])
def test_signatures_are_what_the_compiler_saw(machine, toolkit):
    machine.use(*getattr(wheels, toolkit))
    names = list({**SPELLINGS, **LAYOUTS})
    log, texts, layouts, standards = machine.run(f"""
        program = cudasnap.compile({SOURCE!r}, {names}, arch="sm_80")
        signatures = {{name: program[name].signature for name in program}}
        layout = lambda s: " ".join(f"{{p.dtype}}*{{p.lanes}}:{{p.size}}" for p in s.parameters)
        small = "struct S {{}}; __global__ void k(S* s, bool b) {{}}"
        programs = [cudasnap.compile(small, "k", arch="sm_80", options=[f"-std=c++{{n}}"]) for n in (11, 20)]
        result = (
            program.log,
            {{name: str(s) for name, s in signatures.items()}},
            {{name: layout(s) for name, s in signatures.items()}},
            [str(each["k"].signature) for each in programs],
        )
    """)
    assert log == ""
    assert {name: texts[name] for name in SPELLINGS} == {n: f"void {n}({p})" for n, p in SPELLINGS.items()}
    assert {name: layouts[name] for name in LAYOUTS} == LAYOUTS
    assert standards == ["void k(S* s, bool b)"] * 2


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("__global__ void k(unsigned int, const Foo, ns::Bar)", [None, None, None]),
        ("__global__ void k(Map<int, 2> m, float a[3], int n = f(1, 2)) {", ["m", "a", "n"]),
        ("__global__ void k(int, int b);\n__global__ void k(int a, int b) {", ["a", "b"]),
        ("// __global__ void k(int old) {\n__global__ void k(int now) {", ["now"]),
        ("__global__ void k(int a, int n) {} __global__ void k(float b, int n) {}", [None, "n"]),
        ("__global__ void k(int a\n#if X\n, int b\n#endif\n) {", [None, None]),
        ("template <class... A> __global__ void k(int n, A... rest) {", [None, None]),
        ("__global__ void other(int a) { k(b); }", [None]),
    ],
)
def test_only_a_certain_name_is_given(source, names):
    assert parameter_names(source, "ns::k<int>", len(names)) == names
