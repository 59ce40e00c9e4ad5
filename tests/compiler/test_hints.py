"""The next step for code and options that were written for nvcc or for another GPU."""

import pytest
from compiler.samples import failure, run, write

releases = pytest.mark.parametrize("each", ["12.9", "13"], indirect=True)
WGMMA = '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'


@releases
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_wgmma_asks_for_the_target_that_has_it(each, arch):
    assert failure(each, f"{WGMMA!r}, arch={arch!r}").endswith('pass arch="sm_90a"')
    assert failure(each, f"{WGMMA!r}, arch='sm_90a'") is None


@releases
@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (["-O3"], "hint: leave out -O3, which is nvcc's: NVRTC always optimises"),
        (["--expt-relaxed-constexpr"], "hint: leave out --expt-relaxed-constexpr"),
        (["-Xcompiler", "-fPIC"], "NVRTC makes no host code"),
        (["-gencode", "arch=compute_90,code=sm_90"], "hint: pass arch= instead"),
        (["-gencode=arch=compute_90,code=sm_90"], "hint: pass arch= instead"),
    ],
)
def test_an_option_of_nvccs_is_explained(each, options, hint):
    assert hint in failure(each, f"SAXPY, arch=90, options={options}")


@releases
def test_a_template_that_is_named_without_arguments_is_explained(each):
    message = failure(each, "'template <class T> __global__ void scale(T* x) {}', 'scale', arch=90")
    assert "'scale' is a template" in message and '"scale<float>"' in message


def test_cubin_is_another_word_for_binary(cu13):
    script = "result = [cudasnap.compile(SAXPY, arch=90, output=x).from_cache for x in ('binary', 'cubin')]"
    assert run(cu13, script) == [False, True]


def test_a_cutlass_that_is_too_old_for_cccl_is_named(cu13):
    """These few lines meet CCCL as CuTe 4.2 does."""
    files = {
        "cutlass/version.h": "#define CUTLASS_MAJOR 4\n#define CUTLASS_MINOR 2",
        "cute/a.hpp": "#include <cuda/std/tuple>\nnamespace std { template <class...> struct tuple_size; }",
    }
    message = failure(cu13, f"'#include <cute/a.hpp>', arch=90, include_dirs={write(cu13.cwd, files)!r}")
    assert "hint: CUTLASS 4.2 does not compile with CCCL 3." in message and "==13.0.*" in message


@releases
@pytest.mark.parametrize(
    "source",
    [
        "__global__ void k() {}\nint main() { k<<<1, 1>>>(); cudaDeviceSynchronize(); }",
        "#include <vector>\nvoid fill(std::vector<int>& all) {}",
        '#include <stdio.h>\nvoid fail() { fprintf(stderr, "no"); }',
    ],
)
def test_host_code_is_sent_to_nvcc(each, source):
    assert failure(each, f"{source!r}, arch=90").endswith('pass compiler="nvcc"')


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_code_that_needs_linking_asks_for_rdc(nvcc, compiler):
    calls = "__device__ int f(int); __global__ void k(int* x) { *x = f(1); }"
    launches = "__global__ void child() {} __global__ void k() { child<<<1, 1>>>(); }"
    options = f"arch=90, compiler={compiler!r}"
    assert "defines f(int), compile both with -rdc=true" in failure(nvcc, f"{calls!r}, {options}")
    assert "needs the option -rdc=true" in failure(nvcc, f"{launches!r}, {options}")
