import pytest
from compiler.samples import (
    LIBRARY_IN_MEMORY,
    NVRTC_ALONE,
    RELEASES,
    entries,
    failure,
    nvrtc_in,
    run,
    value,
    write,
)

from support import wheels

LIBRARY_KERNEL = """
#include <cuda_fp8.h>
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
__global__ void k(int* x, __nv_fp8_e4m3* small) {
  using Reduce = cub::BlockReduce<int, 128>;
  using Scan = cub::WarpScan<int>;
  __shared__ Reduce::TempStorage block;
  __shared__ Scan::TempStorage warp;
  int running;
  Scan(warp).InclusiveSum(x[threadIdx.x], running);
  cooperative_groups::this_thread_block().sync();
  cuda::atomic_ref<int, cuda::thread_scope_device>(*x).fetch_add(Reduce(block).Sum(running));
  *small = __nv_fp8_e4m3(1.5f);
}
"""


@pytest.mark.parametrize("each", ["12.9", "13.0", "13"], indirect=True)
def test_a_kernel_on_nvidias_libraries_compiles_and_is_cached(each):
    script = f"""
        program = cudasnap.compile({LIBRARY_KERNEL!r}, "k", arch="sm_90")
        result = program.binary[1:4].decode(), program.from_cache
    """
    assert run(each, script) == ["ELF", False]
    assert run(each, script) == ["ELF", True]


def test_nvidias_libraries_compile_on_12_4(machine):
    machine.use(*wheels.CU124)
    start = """
        #include <cuda_fp8.h>
        #include <mma.h>
        #include <cooperative_groups.h>
        #include <cuda/atomic>
        __device__ void count(int& x) { cuda::atomic_ref<int, cuda::thread_scope_device>(x).fetch_add(1); }
        #define VALUE __CUDACC_VER_MINOR__ * 100"""
    assert [value(machine, start), value(machine, start)] == [(400, False), (400, True)]
    assert failure(machine, "BLOCK_SUM, arch=90") is None  # its cub includes <cstdio>


def test_nvrtc_alone_compiles_on_its_bundled_headers(machine):
    machine.use(*NVRTC_ALONE)
    script = f"os.umask(0); result = cudasnap.compile({LIBRARY_KERNEL!r}, 'k', arch='sm_90').from_cache"
    assert [run(machine, script), run(machine, script)] == [False, True]
    assert list(machine.cache.glob("v*/headers/*/cuda_fp8.h"))
    assert [path for path in machine.cache.rglob("*") if path.stat().st_mode & 0o022] == []


def test_curand_kernel_compiles(cu13):
    cu13.use("nvidia-curand>=10.4,<11")
    source = """
        #include <curand_kernel.h>
        __global__ void k(float* x) { curandState s; curand_init(1, 0, 0, &s); *x = curand_uniform(&s); }
    """
    assert run(cu13, f"result = cudasnap.compile({source!r}, 'k', arch=90).binary[1:4].decode()") == "ELF"


def test_several_kernels_have_their_symbols_and_signatures_on_a_hit_too(each):
    script = """
        source = SAXPY + '''
            template <class T> __global__ void scale(T* x, T by) { *x *= by; }
            namespace ns { __global__ void fill(unsigned* out) { int unused; } }'''
        program = cudasnap.compile(source, ["saxpy", "scale<double>", "ns::fill"], arch="sm_90")
        assert all(program.symbols(name)[0].encode() in program.binary for name in program)
        assert program["saxpy"] is program["saxpy"]
        assert "saxpy" in failure(program.__getitem__, "axpy")
        result = program.from_cache, program.log, {name: str(program[name].signature) for name in program}
    """
    cold, warm = run(each, script), run(each, script)
    assert [cold[0], warm[0]] == [False, True]
    assert cold[1:] == warm[1:]
    assert cold[1].startswith('kernel.cu(8): warning #177-D: variable "unused"')
    assert "const float" in cold[2]["saxpy"]
    assert "double" in cold[2]["scale<double>"].partition("(")[2]
    assert "unsigned" in cold[2]["ns::fill"]


def test_a_source_that_breaks_the_probe_still_compiles(cu13):
    script = "result = cudasnap.compile(SAXPY + '#define template !', 'saxpy', arch=90).symbols('saxpy')"
    assert run(cu13, script) == ["saxpy", ""]


def test_lto_ir_links_with_cuda_cores_linker(cu13):
    script = """
        from cuda.core import Linker, LinkerOptions, ObjectCode
        cudasnap.load_library("nvJitLink")
        caller = 'extern __device__ int twice(int); extern "C" __global__ void k(int* x) { *x = twice(*x); }'
        parts = [
            cudasnap.compile(caller, "k", arch="sm_90", output="ltoir"),
            cudasnap.compile("__device__ int twice(int x) { return 2 * x; }", arch="sm_90", output="ltoir"),
        ]
        options = LinkerOptions(arch="sm_90", link_time_optimization=True)
        objects = [ObjectCode.from_ltoir(part.binary) for part in parts]
        linked = Linker(*objects, options=options).link("cubin")
        result = bytes(linked.code)[1:4].decode(), b".text.k" in bytes(linked.code)
    """
    assert run(cu13, script) == ["ELF", True]


def test_headers_then_include_dirs_then_the_toolkit(cu13, tmp_path):
    mine = write(tmp_path / "mine", {"cuda_fp16.h": "#define VALUE 101"})
    start = "#include <cuda_fp16.h>"
    assert value(cu13, start, include_dirs=[mine]) == (101, False)
    assert value(cu13, start, options=["-I", mine]) == (101, True)
    assert value(cu13, start, include_dirs=mine, headers={"cuda_fp16.h": "#define VALUE 202"}) == (202, False)
    assert value(cu13, start, options=["-DVALUE=303"]) == (303, False)


def test_headers_in_memory_find_their_neighbours_as_they_would_on_disk(each, tmp_path):
    start = '#include "./lib/api.h"'
    assert value(each, start, include_dirs=write(tmp_path / "mine", LIBRARY_IN_MEMORY)) == (101, False)
    assert value(each, start, headers=LIBRARY_IN_MEMORY) == (101, False)
    assert "\nlib/a.h(2): error" in failure(
        each, """'#include "lib/a.h"', arch=90, headers={"lib/a.h": "\\n?"}"""
    )


def test_the_working_directory_is_not_searched(cu13):
    write(cu13.cwd, {"cuda_fp16.h": "#error from the working directory"})
    headers = {"mine.h": '#include "cuda_fp16.h"\n#define VALUE 101'}
    assert value(cu13, '#include "cuda_fp16.h"\n#include "mine.h"', headers=headers) == (101, False)


def test_headers_with_a_byte_order_mark_compile_and_their_edits_are_noticed(cu13, tmp_path):
    files = {
        "sub/a.h": b'\xef\xbb\xbf#pragma once\r\n// caf\xe9\r\n#include "b.h"\r\nstruct Once {};\r\n',
        "sub/b.h": b'\xef\xbb\xbf#pragma once\r\n#include "a.h"\r\n#define VALUE \\\r\n 101\r\n',
    }
    start, mine = '\ufeff#include "sub/a.h"', write(tmp_path / "mine", files)
    assert [value(cu13, start, include_dirs=mine) for _ in "12"] == [(101, False), (101, True)]
    write(tmp_path / "mine", {"sub/b.h": files["sub/b.h"].replace(b"101", b"202")})
    assert value(cu13, start, include_dirs=mine) == (202, False)


def test_rtc_path_runs_beside_the_default_with_its_own_headers(cu13):
    paths = [nvrtc_in(wheels.site(*RELEASES[release])) for release in ("12.9", "13.0")]
    script = f"""
        start = '''
            #include <cuda_fp8.h>
            #include <cub/version.cuh>
            #define VALUE (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__) * 1000000 + CUB_VERSION'''
        result = [divmod(value(start, rtc_path=path)[0], 1000000) for path in {[None, *paths, None]}]
    """
    newest, *older, again = run(cu13, script)
    assert older == [[1209, 200802], [1300, 300001]]
    assert newest == again
    assert newest[0] > 1300 and newest[1] > 300001


@pytest.mark.parametrize("content", [None, b"not a library", "libcudart"])
def test_a_wrong_rtc_path_is_an_error_that_names_it(cu13, tmp_path, content):
    path = tmp_path / "libnvrtc.so.13"
    if content == "libcudart":
        path = next(cu13.sites[-1].glob("nvidia/*/lib/libcudart.so.*"))
    elif content:
        path.write_bytes(content)
    message = failure(cu13, f"SAXPY, 'saxpy', arch=90, rtc_path={str(path)!r}")
    assert message.startswith(("NotFoundError", "LoadError"))
    assert str(path) in message


def test_a_snapshot_that_is_passed_chooses_the_compiler(cu13):
    cu13.use(*wheels.CU129)
    script = """
        start = "#define VALUE __CUDACC_VER_MAJOR__ * 100"
        older = cudasnap.get_snapshot(cuda="12")
        result = value(start), value(start, snapshot=older), value(start, cuda="12")
    """
    assert run(cu13, script) == [[1300, False], [1200, False], [1200, True]]


@pytest.mark.parametrize(
    ("release", "arch", "has", "would_do"),
    [("12.4", "sm_120", "sm_90", "12.9"), ("13", "sm_70", "sm_75", "12")],
)
def test_an_unknown_target_names_the_known_ones_and_a_toolkit(machine, release, arch, has, would_do):
    machine.use(*RELEASES[release])
    message = failure(machine, f"SAXPY, 'saxpy', arch={arch!r}")
    assert message.startswith("CompileError: NVRTC")
    assert f"cannot compile for {arch}" in message
    assert has in message
    assert f'=={would_do}.*"' in message


def test_every_spelling_of_a_target_is_one_entry(cu13):
    script = """
        spellings = ["sm_90", "90", "9.0", 90, (9, 0), "SM_90", None]
        result = [cudasnap.compile(SAXPY, "saxpy", arch=arch).from_cache for arch in spellings]
    """
    assert run(cu13, script, env={"CUDASNAP_ARCH": " 9.0 "}) == [False, *[True] * 6]
    assert len(entries(cu13)) == 1


def test_errors_give_the_users_line_and_the_wrong_name(each):
    script = r"""
        jobs = [
            ("// one\n__global__ void k() {\n  int x = ;\n}", "k"),
            ("namespace open {\n__global__ void k() {}", "k"),
            (SAXPY, ["saxpy", "saxpi"]),
            ('#include "mine.h"', ()),
            ("#include <signal.h>", ()),
        ]
        result = [failure(cudasnap.compile, *job, arch=90) for job in jobs]
    """
    syntax, unclosed, name, header, standard = messages = run(each, script)
    assert all(message.startswith("CompileError") for message in messages)
    assert not any(word in message for message in messages for word in ("__cs_", "cudasnap_", "__nv_name"))
    assert "kernel.cu(3): error: expected an expression" in syntax
    assert 'expected a "}"' in unclosed
    assert "no kernel named 'saxpi'" in name
    assert "it declares saxpy" in name
    assert "include_dirs=" in header
    assert standard.endswith('compiler="nvcc"')


def test_an_overloaded_kernel_is_chosen_by_the_cast_that_the_error_gives(each):
    script = """
        source = "__global__ void fill(int*) {} __global__ void fill(float*) {}"
        message = failure(cudasnap.compile, source, "fill", arch=90)
        name = message.split('"')[-2]
        result = message, cudasnap.compile(source, name, arch=90).symbols(name)[0]
    """
    message, symbol = run(each, script)
    assert "several kernels named 'fill'" in message
    assert symbol == "_Z4fillPf"


def test_the_hint_for_a_missing_header_is_one_that_can_work(cu13):
    hints = {
        "<pthread.h>": 'leave it out, or pass compiler="nvcc"',
        "<filesystem>": 'leave it out, or pass compiler="nvcc"',
        '"cuda_utils.h"': "if it is yours, pass its directory with include_dirs=",
    }
    script = f"result = [failure(cudasnap.compile, '#include ' + name, arch=90) for name in {list(hints)}]"
    for message, hint in zip(run(cu13, script), hints.values(), strict=True):
        assert message.endswith(hint)


def test_a_missing_header_names_the_package(machine):
    machine.use("nvidia-cuda-nvrtc-cu12==12.9.86")
    message = failure(machine, "'#include <cuda_fp8.h>', arch=90")
    assert 'open source file "cuda_fp8.h"' in message
    assert "pip install" in message
    assert "12.9" in message.rpartition("hint:")[2]


def test_with_no_gpu_the_error_asks_for_arch(cu13):
    script = "result = failure(cudasnap.compile, SAXPY, 'saxpy')"
    assert 'hint: pass one such as arch="sm_90"' in run(cu13, script, env={"CUDA_VISIBLE_DEVICES": ""})


def test_a_program_follows_the_device_unless_its_arch_was_chosen(machine):
    machine.use(*wheels.CU124)
    script = """
        import pickle
        from cudasnap._runtime import default_arch as device
        device.current_capability = lambda: (8, 0)
        program = pickle.loads(pickle.dumps(cudasnap.compile(SAXPY, "saxpy")))
        chosen = cudasnap.compile(SAXPY, "saxpy", arch=80)
        assert program.for_device((8, 0)) is program and chosen.for_device((9, 0)) is chosen
        programs = [program, chosen, program.for_device((9, 0)), program.for_device((12, 0))]
        assert "cannot compile for sm_120" in failure(cudasnap.compile, SAXPY, "saxpy", arch=120)
        result = [f"{each.arch} {each.output} {each.from_cache}" for each in programs]
    """
    assert run(machine, script) == [
        *("sm_80 binary False", "sm_80 binary True", "sm_90 binary False", "sm_90 ptx False")
    ]
    assert run(machine, script)[3] == "sm_90 ptx True"
