"""Kernels that nobody named, and templates that are compiled on demand."""

import pytest
from compiler.samples import run, write

from cudasnap._signature.demangle import spell

releases = pytest.mark.parametrize("each", ["12.9", "13"], indirect=True)

VARIED = """
#include "more.h"
struct Pair { float x, y; };
extern "C" __global__ void __launch_bounds__(64) plain(Pair p, const float* x) {}
namespace outer::inner { __global__ void nested(Pair* all, unsigned n) {} }
static __global__ void hidden(short s) {}
namespace { __global__ void unnamed(Pair* a, Pair* b) {} }
#if 0
__global__ void left_out(int a) {}
namespace outer { __global__ void left_out(int a) {} }
#endif
__global__ void fill(int* out) {}
__global__ void fill(Pair* out) {}
#define MAKE(T) extern "C" __global__ void made_##T(T* x) {}
MAKE(double)
#define ALIAS renamed
__global__ void ALIAS(char c) {}
template <class T, int N> __global__ void scale(T* x, T by) {}
template __global__ void scale<Pair, 2>(Pair*, Pair);
"""
SIGNATURES = {
    "(void(*)(Pair*))fill": "void fill(Pair*)",
    "(void(*)(int*))fill": "void fill(int*)",
    "hidden": "void hidden(short s)",
    "in_header": "void in_header(float4* v)",
    "made_double": "void made_double(double*)",
    "outer::inner::nested": "void outer::inner::nested(Pair* all, unsigned int n)",
    "plain": "void plain(Pair p, const float* x)",
    "renamed": "void renamed(char)",
    "scale<Pair, 2>": "void scale<Pair, 2>(Pair* x, Pair by)",
    "unnamed": "void unnamed(Pair* a, Pair* b)",
}
SCALE = """
template <class T, int N = 1, bool B = false> __global__ void scale(T* x, T by) { x[N] = by; }
"""
# Counts the runs of the compiler.
RUNS = """
        from cudasnap._compiler.workers.worker import Worker
        runs, real_run = [], Worker.run
        Worker.run = lambda *arguments: runs.append(1) or real_run(*arguments)
"""


@releases
@pytest.mark.parametrize("output", ["binary", "ltoir"])
def test_every_kernel_is_listed_with_its_signature(each, output):
    script = f"""
        headers = {{"more.h": "__global__ void in_header(float4* v) {{}}"}}
        program = cudasnap.compile({VARIED!r}, arch=90, headers=headers, output={output!r})
        fields = [program[name].signature.parameters[0].fields for name in ("plain", "scale<Pair,2>")]
        result = {{name: str(program[name].signature) for name in program}}, fields, program.from_cache
    """
    for was_cached in (False, True):
        assert run(each, script) == [SIGNATURES, [["float32"] * 2] * 2, was_cached]


@releases
@pytest.mark.parametrize("year", [11, 14, 20])
def test_kernels_under_an_if_or_made_by_a_macro_need_only_one_run(each, year):
    source = """
        struct S { int n; };
        #ifdef OTHER
        namespace ns { extern "C" __global__ void absent(S s) {} }
        #endif
        namespace ns { extern "C" __global__ void present(S s) {} }
        #define MAKE(T) __global__ void made_##T(const T* x, int n) {}
        MAKE(float)
    """
    script = f"""{RUNS}
        program = cudasnap.compile({source!r}, arch=90, options=["-std=c++{year}"])
        result = [str(program[name].signature) for name in program], len(runs), program.log
    """
    assert run(each, script) == [["void made_float(const float*, int)", "void present(S s)"], 1, ""]


@releases
def test_kernels_that_their_names_describe_get_no_probe(each):
    source = """
        static __global__ void hidden(const float* __restrict__ x, size_t n) {}
        namespace { __global__ void unnamed(unsigned char** rows) {} }
        __global__ void none() {}
    """
    script = f"""{RUNS}
        program = cudasnap.compile({source!r}, arch=90)
        result = [str(program[name].signature) for name in program], len(runs), b"cudasnap_" in program.binary
    """
    signatures = [
        "void hidden(const float* x, unsigned long n)",
        "void none()",
        "void unnamed(unsigned char** rows)",
    ]
    assert run(each, script) == [signatures, 1, False]


def test_a_header_that_an_if_leaves_out_has_no_effect_on_the_binary(cu13):
    script = """
        source = '#include "used.h"\\n#if 0\\n#include "unused.h"\\n#endif'
        program = cudasnap.compile(source, name="k.cu", arch=90)
        result = [str(program[name].signature) for name in program], program.binary.hex()
    """
    write(cu13.cwd, {"used.h": 'extern "C" __global__ void k(int n) {}', "unused.h": ""})
    signatures, binary = run(cu13, script)
    write(cu13.cwd, {"unused.h": 'extern "C" __global__ void other(int n) {}'})
    assert run(cu13, script, env={"CUDASNAP_CACHE_DIR": cu13.base / "other"}) == [signatures, binary]
    assert signatures == ["void k(int n)"]


@releases
def test_a_template_is_compiled_on_demand_and_cached(each):
    script = f"""
        import numpy, pickle
        program = pickle.loads(pickle.dumps(cudasnap.compile({SCALE!r}, arch=90)))
        kernels = [
            program["scale<unsigned>"],
            program["scale", numpy.dtype("f4"), 128],
            program["scale", numpy.float16, numpy.int64(2), True],
            program["scale", "float2"],
        ]
        assert program["scale<float, 128>"] is kernels[1] and list(program) == []
        assert all(program.symbols(each.name).lowered.encode() in each.program.binary for each in kernels)
        result = [str(each.signature) for each in kernels], [each.program.from_cache for each in kernels]
    """
    signatures = [
        "void scale<unsigned>(unsigned int* x, unsigned int by)",
        "void scale<float, 128>(float* x, float by)",
        "void scale<__half, 2, true>(__half* x, __half by)",
        "void scale<float2>(float2* x, float2 by)",
    ]
    assert [run(each, script), run(each, script)] == [[signatures, [False] * 4], [signatures, [True] * 4]]


@pytest.mark.torch
def test_torchs_dtypes_are_template_arguments():
    import torch

    from cudasnap._signature.template_arguments import spell_instance

    key = ("k", torch.int64, torch.bfloat16, torch.bool, torch.complex64, -1)
    assert spell_instance(key) == "k<long long, __nv_bfloat16, bool, cuda::std::complex<float>, -1>"


def test_a_kernel_that_cannot_be_had_is_explained(cu13):
    script = f"""
        program = cudasnap.compile({SCALE!r} + SAXPY, arch=90)
        keys = ["saxpi", "scale", ("scale", float), "scale<const int>"]
        result = [failure(program.__getitem__, key) for key in keys]
        try:
            program["saxpi"]
        except KeyError:
            result.append("caught")
    """
    typo, bare, python_type, body, caught = run(cu13, script)
    assert "no kernel named 'saxpi'" in typo and "saxpy" in typo and caught
    assert '"scale<float>"' in bare and "template" in bare
    assert "cannot be a template argument" in python_type
    assert body.startswith("CompileError") and "modifiable lvalue" in body


@releases
@pytest.mark.parametrize(
    ("declarations", "use", "shared"),
    [
        ("__device__ int count;", "count++", "count"),
        ("__managed__ int count;", "count++", "count"),
        ("__constant__ int table[4];", "table[*x]", "table"),
        ("namespace ns { static __device__ int n; }", "ns::n++", "ns::n"),
        ("__device__ __noinline__ int next() { static int n; return n++; }", "next()", "next::n"),
        ("__device__ int a; __device__ int* const at[] = {&a, 0};", "*at[*x]", "a, at"),
        ("namespace cuda { __device__ int count; }", "cuda::count++", "cuda::count"),
        ("__device__ __align__(16) int n; namespace ns { static const int n = 1; }", "n++", "n"),
        ("__managed__ int a = 1, n; struct S { static const int n = 3; };", "n++", "n"),
        ("__device__ int count; __global__ void other() { count++; }", "1", None),
        ("__constant__ const int table[] = {1, 2, 3};", "table[*x]", None),
        ("", 'printf("%d", *x)', None),
    ],
)
def test_an_instance_never_gets_a_second_copy_of_a_variable(each, declarations, use, shared):
    source = f"{declarations}\ntemplate <class T> __global__ void k(T* x) {{ *x = {use}; }}"
    script = f"""
        result = failure(cudasnap.compile({source!r}, arch=90).__getitem__, "k<int>")
        named = cudasnap.compile({source!r}, "k<int>", arch=90)
        assert named["k<signed int>"].program is named
    """
    message = run(each, script)
    if shared:
        assert message.startswith(f"CompileError: k<int> uses {shared}, and")
        assert message.endswith("kernels=['k<int>']")
    else:
        assert message is None


@pytest.mark.parametrize("form", [{"output": "ltoir"}, {"options": ["-G"]}, {"options": ["-dc"]}])
def test_variables_are_seen_in_every_form_of_code(cu13, form):
    source = """
        __device__ int count;
        template <class T> __global__ void apart(T* x) { *x = 1; }
        template <class T> __global__ void sharing(T* x) { asm("{\\n\\n}"); *x = count++; }
        __global__ void last() { count++; }
    """
    script = f"""
        cudasnap.compile({source!r}, "sharing<int>", arch=90, **{form})
        program = cudasnap.compile({source!r}, arch=90, **{form})
        result = [failure(program.__getitem__, name) for name in ("apart<int>", "sharing<int>")]
    """
    apart, sharing = run(cu13, script)
    assert apart is None and "uses count" in sharing


def test_an_instance_is_never_compiled_with_edited_headers(cu13):
    write(cu13.cwd, {"v.h": "#define VALUE 101"})
    script = """
        from cudasnap._runtime import default_arch
        default_arch.current_capability = lambda: (8, 0)
        source = '#include "v.h"\\ntemplate <class T> __global__ void k(T* out) { *out = VALUE; }'
        chosen, follows = (cudasnap.compile(source, name="k.cu", output="ptx", arch=a) for a in (90, None))
        os.utime("v.h")
        chosen["k<short>"]
        pathlib.Path("v.h").write_text("#define VALUE 202")
        instance = follows["k<int>"].program
        programs = instance, instance.for_device((9, 0))
        result = failure(chosen.__getitem__, "k<int>"), [(p.arch, b", 101;" in p.binary) for p in programs]
    """
    message, from_copies = run(cu13, script)
    assert "v.h changed since this program was compiled" in message
    assert from_copies == [["sm_80", True], ["sm_90", True]]


@pytest.mark.parametrize(
    ("lowered", "spelling"),
    [
        ("saxpy", "saxpy"),
        ("_Z1kv", "k()"),
        ("_ZN2ns1kEP1AP1BS1_", "ns::k(A*, B*, A*)"),
        ("_ZN2ns1tI1ALi3EEEvPT_S2_S1_", "ns::t<A, 3>(A*, A, A)"),
        ("_Z1kIJifEEvDpPT_", "k<int, float>(int*, float*)"),
        ("_Z1kI1GL4Mode1EEvNT_6ParamsE", "k<G, (Mode)1>(G::Params)"),
        ("_Z1kIXadL_Z3dotPKvEEEvS1_", "k<&dot>(const void*)"),
        ("_ZN3VecC1Ef", "Vec::Vec(float)"),
        ("_ZNK3VecplERKS_", "Vec::operator+(const Vec&)"),
        ("_ZZ1uPiE3loc", "u::loc"),
        ("__nv_static_18__ff074848_4_k_cu_c__ZN29_GLOBAL__N__ff074848_4_k_cu_c2anEP1BS1_", "an(B*, B*)"),
        ("_Z1kIiEvPAstT__c", "k<int>"),
        ("_Z!", "_Z!"),
    ],
)
def test_lowered_names_are_spelt_as_cxx(lowered, spelling):
    assert spell(lowered) == spelling
