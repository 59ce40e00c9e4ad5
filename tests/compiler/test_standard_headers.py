"""The standard headers, the names that need no include, and the sources that must not notice either."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from compiler import standard_facts as facts
from compiler.samples import NVRTC_ALONE, RELEASES, run, value, write

import cudasnap
from cudasnap._compiler.standard_headers.supplements import Supplements
from support import wheels

WITHOUT_CCCL = ("cuda-toolkit[nvrtc,cudart]==13.0.2",)
KERNEL = '\nextern "C" __global__ void k(float* x, double* y, int* n) { %s; }'


def compile_each(machine, sources, **options):
    """For each source its PTX and log, or else None and the error."""
    write(machine.cwd, {"sources.txt": repr(list(sources))})
    return run(
        machine,
        f"""
        result = []
        for source in eval(open("sources.txt").read()):
            try:
                program = cudasnap.compile(source, arch="sm_90", output="ptx", **{options!r})
                result.append([program.binary.decode(), program.log])
            except cudasnap.CompileError as error:
                result.append([None, str(error)])
        """,
    )


def to_ptx(machine, source, **options):
    """The PTX of a source that must compile without a warning."""
    [(ptx, log)] = compile_each(machine, [source], **options)
    assert log == ""
    return ptx


def assert_all_compile(machine, sources, **options):
    results = zip(sources, compile_each(machine, sources, **options), strict=True)
    assert {source: log for source, (_, log) in results if log} == {}


def nvcc_ptx(directory, source):
    nvcc = wheels.site(*wheels.NVCC130) / "nvidia/cu13/bin/nvcc"
    (directory / "k.cu").write_text(source)
    options = ["-ptx", "-arch=sm_90", "--expt-relaxed-constexpr", "-w"]
    subprocess.run([nvcc, *options, "k.cu"], cwd=directory, check=True)
    return (directory / "k.ptx").read_text()


def instructions(ptx):
    """The operations of a program, without the registers and labels that the compilers number apart."""
    return sorted(
        re.sub(r"%\w+|\$\w+|[_a-z]+depot\d+", "_", line) for line in re.findall(r"\n\t[a-z].*;", ptx)
    )


@pytest.fixture(scope="module")
def nvcc_facts(tmp_path_factory):
    source = facts.source(facts.FACTS, facts.PUBLIC_HEADERS)
    return facts.read(nvcc_ptx(tmp_path_factory.mktemp("nvcc"), source), facts.FACTS)


@pytest.mark.parametrize("release", ["12.9", "13.0", "13"])
def test_each_constant_type_and_trait_is_as_under_nvcc(machine, release, nvcc_facts):
    machine.use(*RELEASES[release])
    ptx = to_ptx(machine, facts.source(facts.FACTS, facts.PUBLIC_HEADERS), options=["-w"])
    assert facts.read(ptx, facts.FACTS) == nvcc_facts
    assert len(nvcc_facts) > 3000
    assert (nvcc_facts["INFINITY"], nvcc_facts["number<int64_t>"]) == ("0f7F800000", "810")


@pytest.mark.parametrize("requirements", [WITHOUT_CCCL, wheels.CU124], ids=["no-cccl", "12.4"])
def test_the_c_headers_need_no_libcudacxx(machine, requirements, nvcc_facts):
    machine.use(*requirements)
    ptx = to_ptx(machine, facts.source(facts.C_FACTS, facts.C_HEADERS))
    assert facts.read(ptx, facts.C_FACTS) == {fact: nvcc_facts[fact] for fact in facts.C_FACTS}


def test_without_cccl_a_cxx_header_names_the_package(machine):
    machine.use(*WITHOUT_CCCL)
    to_ptx(machine, "#include <algorithm>\n#include <cmath>" + KERNEL % "*x = std::min(std::sqrt(*x), 1.f)")
    for ptx, error in compile_each(machine, ["#include <type_traits>", "std::true_type yes;"]):
        assert ptx is None and "cccl" in error.partition("hint:")[2]


def test_calls_become_the_instructions_that_nvcc_gives(machine, tmp_path):
    machine.use(*wheels.CU130)
    source = facts.includes(["algorithm", "cmath", "cstdlib", "cstring"]) + KERNEL % (
        """
        y[0] = std::sqrt(n[0]), y[1] = sqrt(n[1]), y[2] = std::fmax(x[0], 0), y[3] = fmin(x[1], y[3]);
        y[4] = std::fma(x[2], x[3], n[2]), y[5] = std::copysign(n[3], x[4]), y[6] = std::floor(x[5]);
        n[4] = std::isnan(x[6]), n[5] = std::isinf(y[7]), n[6] = std::signbit(x[7]), n[7] = std::abs(n[7]);
        x[8] = std::min(x[8], x[9]), x[10] = std::max(x[10], x[11]), x[12] = std::clamp(x[12], 0.f, 6.f);
        x[13] = std::abs(x[13]) * M_PI, std::memcpy(x + 14, n + 8, 4)
        """
    )
    ours = instructions(to_ptx(machine, source))
    assert ours == instructions(nvcc_ptx(tmp_path, source))
    assert any("sqrt.rn.f64" in line for line in ours)


@pytest.mark.parametrize(
    ("header", "claim"),
    [
        ("assert.h", "sizeof(fmax(1.f, 0)) == 8 && sizeof(atan2(1, 1.f)) == 8"),
        ("vector", "sizeof(pow(1.f, 2)) == 8 && sizeof(pow(1.f, 2.f)) == 4"),
        ("stdio.h", "IS_LITTLE_ENDIAN"),
        ("stdint.h", "HAS_WIDE_INT"),
    ],
)
def test_any_standard_header_gives_a_source_the_meaning_that_it_has_under_nvcc(cu13, header, claim):
    start = f"""
        #include <{header}>
        #if __BYTE_ORDER__ != __ORDER_BIG_ENDIAN__ && BYTE_ORDER != BIG_ENDIAN
        #define IS_LITTLE_ENDIAN true
        #endif
        #if INT_MAX > 32767
        #define HAS_WIDE_INT true
        #endif
        #define VALUE 110 + ({claim})"""
    assert value(cu13, start) == (111, False)


@pytest.mark.parametrize("release", ["12.9", "13"])
def test_the_standard_pow_works_beside_libcudacxxs(machine, release):
    machine.use(*RELEASES[release])
    body = "*y = pow(*x, 2) + cuda::std::pow(*x, 3) + std::pow(std::complex<float>(*x, 1), *x).real()"
    to_ptx(machine, facts.includes(["cuda/std/cmath", "complex", "cuda_fp16.h"]) + KERNEL % body)


def test_c_headers_can_be_included_with_c_linkage(cu13):
    to_ptx(cu13, 'extern "C" {\n' + facts.includes(facts.C_HEADERS) + "}" + KERNEL % "*y = pow(sqrt(*n), *n)")


def test_the_functions_that_are_our_own_give_the_standards_results(cu13):
    claims = [
        *("fpclassify(NAN) == FP_NAN", "fpclassify(-HUGE_VAL) == FP_INFINITE", "fpclassify(0) == FP_ZERO"),
        *("fpclassify(1e-40f) == FP_SUBNORMAL", "fpclassify(1e-40) == FP_NORMAL", "!isnormal(-1e-310)"),
        *("isnormal(FLT_MIN)", "isunordered(1, NAN)", "!isunordered(1, 2)", "!islessgreater(NAN, 1)"),
        *("isgreater(2, 1.5f)", "isgreaterequal(1, 1)", "isless(-1, 1U)", "!islessequal(NAN, NAN)"),
        *("std::min({3, 1, 2}) == 1", "std::max({3, 5, 2}) == 5", "std::clamp(7, 1, 4) == 4"),
        "std::max(1, -2, [](int a, int b) { return a * a < b * b; }) == -2",
        "std::to_integer<int>(~std::byte(0xf0) << 5 | std::byte(3)) == 0xe3",
        "((std::byte(6) & std::byte(12)) ^ std::byte(1)) == std::byte(5)",
    ]
    # The optimiser works each one out, and keeps the line of assembly only if it is false.
    checks = [f'if (!({claim})) asm volatile("// false: {claim}")' for claim in [*claims, "isless(2, 1)"]]
    ptx = to_ptx(cu13, KERNEL % ";\n".join(checks))
    assert re.findall(r"// false: (.*)", ptx) == ["isless(2, 1)"]


def test_assert_follows_ndebug_at_each_inclusion(cu13):
    off, on = "#define NDEBUG\n#include <assert.h>\n", "#undef NDEBUG\n#include <cassert>\n"
    results = compile_each(cu13, [start + KERNEL % "assert(*n)" for start in (off, off + on)])
    assert ["__assertfail" in ptx for ptx, _ in results] == [False, True]


@pytest.mark.parametrize("dialect", ["c++03", "c++11", "c++14", "c++20"])
def test_the_c_headers_work_in_each_dialect(cu13, dialect):
    source = facts.includes(facts.C_HEADERS) + KERNEL % "*x = INFINITY, *n = offsetof(float2, y) + INT8_MAX"
    assert ", 131;" in to_ptx(cu13, source, options=[f"-std={dialect}"])


def test_the_cxx_headers_work_beside_libcudacxx_and_under_using_namespace_std(machine):
    machine.use(*wheels.CU129)
    body = """
        array<int, 3> a{3, 1, *n};
        auto [low, high] = make_pair(*std::min_element(begin(a), end(a)), get<0>(make_tuple(max(*n, 2))));
        swap(low, high);
        complex<float> z(sqrt(*x), abs(low));
        *x = abs(z) + std::abs(std::exp(z)) + std::pow(z, 2.f).real();
        *y = pow(*x, 2) + accumulate(begin(a), end(a), 0);
        *n = popcount(bit_cast<uint32_t>(*x)) + span(a).size() + optional(high).value_or(0) + plus<>()(1, 2);
        static_assert(tuple_size_v<tuple<int>> == 1 && integral<remove_cvref_t<int&>>)
    """
    headers = facts.includes(["cuda/std/cmath", *facts.PUBLIC_HEADERS, "cooperative_groups.h"])
    to_ptx(machine, headers + "using namespace std;" + KERNEL % body, options=["-std=c++20"])


def test_names_need_no_include(machine):
    machine.use(*wheels.CU129)
    uses = [
        *("int64_t(1)", "::uint8_t(1)", "uint(1)", "INFINITY", "M_PI", "FLT_MAX", "__FLT_MAX__", "INT_MAX"),
        *("RAND_MAX", "offsetof(float2, y)", "sqrt(*n)", "pow(*x, *y)", "std::expf(1)", "std::abs(*n)"),
        *("std::size_t(1)", "std::uint32_t(1)", "std::min(1, 2)", "std::numeric_limits<float>::max()"),
        "std::is_same<int, int>::value",
    ]
    assert_all_compile(machine, [KERNEL % f"*y = {use}" for use in uses])


def test_the_headers_that_nvrtc_carries_serve_for_a_name_with_no_include(machine):
    machine.use(*NVRTC_ALONE)
    assert value(machine, "#define VALUE std::numeric_limits<signed char>::max()") == (127, False)


def test_what_a_kernel_cannot_have_is_left_out(cu13):
    headers = facts.includes(["stdio.h", "stdlib.h", "string.h", "time.h", "float.h", "vector", "iostream"])
    names = [
        "rand",
        "exit",
        "fopen",
        "strlen",
        "CLOCKS_PER_SEC",
        "LDBL_MAX",
        "std::cout",
        "std::vector<int>()",
    ]
    [(ptx, error)] = compile_each(cu13, [headers + KERNEL % "; ".join(f"(void){name}" for name in names)])
    assert ptx is None
    assert [
        name for name in names if '"{}"'.format(re.findall(r"(?:std::)?(\w+)", name)[0]) not in error
    ] == []


@pytest.mark.parametrize("release", ["12.9", "13"])
def test_toolkit_headers_that_need_the_hosts_compile(machine, release):
    machine.use(*RELEASES[release])
    reduce = "using R = cub::BlockReduce<int, 64>; __shared__ R::TempStorage s; *n = R(s).Sum(*n)"
    sources = [
        "#include <cuda.h>\n#include <cuComplex.h>" + KERNEL % "*x = sizeof(CUtensorMap) + cuCabsf({*x, 1})",
        "#include <thrust/complex.h>"
        + KERNEL % "*x = thrust::abs(thrust::exp(thrust::complex<float>(*x, 1)))",
        '#if 1\n#include "cub/cub.cuh"\n#endif' + KERNEL % reduce,
    ]
    assert_all_compile(machine, sources)


def test_cufftdx_and_the_cutlass_that_it_brings_compile_unaided(machine):
    machine.use(*wheels.CU129)
    machine.use("nvidia-mathdx==25.6.0", "--no-deps")
    fft = """
        using namespace cufftdx;
        using Problem = decltype(Size<128>() + Type<fft_type::c2c>() + Direction<fft_direction::forward>());
        using FFT = decltype(Problem() + Precision<float>() + SM<900>() + Block());
        extern __shared__ FFT::value_type shared[];
        FFT().execute(shared)
    """
    sources = [
        "#include <cufftdx.hpp>" + KERNEL % fft,
        "#include <cutlass/numeric_types.h>" + KERNEL % "*x = cutlass::half_t(*x)",
    ]
    assert_all_compile(machine, sources)


def test_a_function_for_the_host_alone_or_for_neither_is_a_device_function(cu13):
    for mark in ("", "__host__"):
        start = f"{mark} inline int twice(int n) {{ return 2 * n; }}\n#define VALUE twice(111)"
        assert value(cu13, start) == (222, False)


def test_an_installed_cupys_headers_are_found_and_followed(cu13):
    header = cu13.site / "cupy/_core/include/cupy/complex.cuh"
    # A source for CuPy may declare a standard name in its own way.
    start = "#include <cupy/complex.cuh>\nconstexpr int M_PI = 3;\n#define VALUE from_cupy() + M_PI"
    write(header.parent, {header.name: "int from_cupy() { return 100; }"})
    assert [value(cu13, start), value(cu13, start)] == [(103, False), (103, True)]
    write(header.parent, {header.name: "int from_cupy() { return 200; }"})
    assert value(cu13, start) == (203, False)


@pytest.mark.parametrize(
    "start",
    [
        "#if __has_include(<stdint.h>)\n#define VALUE 222\n#else\n#define VALUE 111\n#endif",
        "#ifndef M_PI\n#define M_PI 111\n#endif\n#define VALUE M_PI",
        "typedef long int64_t; typedef long long uint;\n#define VALUE 103 + sizeof(uint)",
        "#ifndef __CUDACC_RTC__\n#include <math.h>\n#endif\n#define VALUE 107 + sizeof(fmax(1.f, 0))",
        # Nor does one header, or one name, bring the others.
        "#include <stdio.h>\nconstexpr int M_PI = 111;\n#define VALUE M_PI",
        "typedef long long int64_t;\n#include <stdint.h>\ntypedef long long int64_t;\n#define VALUE 111",
        "typedef long int64_t;\n#define VALUE int64_t(108 + M_PI)",
        "#define M_PI 111\n#include <math.h>\n#define VALUE M_PI",
    ],
)
def test_a_source_keeps_its_own_meaning(cu13, start):
    assert value(cu13, start) == (111, False)


def test_a_header_of_the_users_comes_first_and_a_new_one_is_noticed(cu13):
    start, options = (
        "#include <limits.h>\n#define VALUE SCHAR_MAX",
        {"include_dirs": write(cu13.base / "mine", {})},
    )
    assert [value(cu13, start, **options), value(cu13, start, **options)] == [(127, False), (127, True)]
    write(cu13.base / "mine", {"limits.h": "#define SCHAR_MAX 333"})
    assert value(cu13, start, **options) == (333, False)


def test_a_kernel_that_got_names_with_no_include_is_a_hit_after_the_package_moves(cu13):
    start, here, there = "#define VALUE INT8_MAX", cu13.base / "here", cu13.base / "there"
    shutil.copytree(Path(cudasnap.__file__).parent, here / "cudasnap")
    cu13.sites.insert(0, here)
    assert value(cu13, start) == (127, False)
    cu13.sites[0] = here.rename(there)
    assert value(cu13, start) == (127, True)


def test_a_copy_of_the_package_without_the_headers_still_reports_errors(cu13):
    copy = cu13.base / "frozen/cudasnap"
    shutil.copytree(Path(cudasnap.__file__).parent, copy, ignore=shutil.ignore_patterns("include"))
    cu13.sites.insert(0, copy.parent)
    [(ptx, error)] = compile_each(cu13, [KERNEL % "*x = M_PI"])
    assert ptx is None and 'identifier "M_PI" is undefined' in error


def test_glibc_beside_the_toolkits_headers_is_passed_over(machine):
    """Debian installs the toolkit's headers in /usr/include."""
    headers = machine.use(*wheels.CU130) / "nvidia/cu13/include"
    debian = machine.base / "usr/include"
    write(debian, {"stdint.h": "#include <bits/libc-header-start.h>"})
    for path in headers.iterdir():
        (debian / path.name).symlink_to(path)
    machine.env["CUDASNAP_HEADERS_CUDART"] = debian
    assert str(debian) in run(machine, "result = cudasnap.find_include_dirs()")
    for include in ("#include <stdint.h>", "#include <cuda.h>"):
        assert value(machine, include + "\n#define VALUE INT8_MAX") == (127, False)


def test_an_ordinary_mistake_is_not_compiled_twice():
    log = """
        kernel.cu(1): error: identifier "value" is undefined
        kernel.cu(2): error: namespace "std" has no member "vector"
        kernel.cu(3): catastrophic error: cannot open source file "mine.h"
    """
    supplements = Supplements([str(facts.INCLUDE)])
    assert not supplements.add_for_errors(log)
    log += 'kernel.cu(4): error: identifier "M_PI" is undefined'
    assert [supplements.add_for_errors(log), supplements.add_for_errors(log)] == [True, False]
