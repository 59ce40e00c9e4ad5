"""Signatures, read from real compilers."""

import pytest

from cudasnap._signature.names import parameter_names, plain_name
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


TOOLKITS = {
    "11.8": ("cuda-toolkit[nvrtc,cudart,nvcc,cccl]==11.8.0",),
    "12.4": wheels.CU124,
    "12.9": wheels.CU129,
    "13.0": wheels.CU130,
    "13": wheels.CU13,
}
toolkits = pytest.mark.parametrize("toolkit", TOOLKITS.values(), ids=TOOLKITS)


@toolkits
def test_signatures_are_what_the_compiler_saw(machine, toolkit):
    machine.use(*toolkit)
    years = (11, 17) if toolkit is TOOLKITS["11.8"] else (11, 20)
    names = list({**SPELLINGS, **LAYOUTS})
    log, texts, layouts, standards = machine.run(f"""
        program = cudasnap.compile({SOURCE!r}, {names}, arch="sm_80")
        signatures = {{name: program[name].signature for name in program}}
        layout = lambda s: " ".join(f"{{p.dtype}}*{{p.lanes}}:{{p.size}}" for p in s.parameters)
        small = "struct S {{}}; __global__ void k(S* s, bool b) {{}}"
        programs = [cudasnap.compile(small, "k", arch="sm_80", options=[f"-std=c++{{n}}"]) for n in {years}]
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


@toolkits
def test_a_signature_that_cannot_be_read_gives_the_cause(machine, toolkit):
    machine.use(*toolkit)
    old, macro = machine.run("""
        def cause(ending, *options):
            source = "__global__ void k(int n) {}" + ending
            try:
                cudasnap.compile(source, "k", arch="sm_80", options=options)["k"].signature
            except cudasnap.LaunchError as error:
                return str(error)
        result = cause("", "-std=c++03"), cause("\\n#define typedef 1")
    """)
    assert "-std=c++11" in old and "macro" not in old
    assert "macro" in macro and "c++11" not in macro


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("(void(*)(int*))k", "k"),
        ("(void (*)(int*, void (*)(int))) &ns::k<int, (2 > 1)>", "ns::k<int, (2 > 1)>"),
        ("(void(*)(int*))(k)", "k"),
        ("static_cast<void (*)(Rows<int>*)>(&k<float>)", "k<float>"),
        ("&k", "k"),
        ("k<void (*)(int)>", "k<void (*)(int)>"),
    ],
)
def test_a_cast_is_not_part_of_the_name(expression, name):
    assert plain_name(expression) == name


def test_an_overload_is_launched_and_shown_by_its_name(gpu):
    source = "__global__ void k(int* out) { *out = 1; } __global__ void k(int* out, int n) { *out = n; }"
    kernel, out = gpu.kernel(source, "(void(*)(int*))k"), gpu.array([0], "i4")
    kernel(out, grid=1, block=1)
    assert (str(kernel.signature), out.get()) == ("void k(int* out)", [1])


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
    assert parameter_names(f"namespace ns {{\n{source}", "ns::k", len(names)) == names
