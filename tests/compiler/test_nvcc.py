"""Compiling whole files with the build set's nvcc."""

import os
import shutil

import pytest
from compiler.samples import STORE_VALUE, failure, run, write

from support import wheels

NVCC = {"compiler": "nvcc"}
APP = """
#include <iostream>
#include <vector>
#include "pair.h"
namespace ns { __global__ void k(Pair* all, unsigned n) {} }
extern "C" __global__ void plain(Pair p) {}
static __global__ void hidden(float* x) {}
#ifdef OTHER
__global__ void absent() {}
#endif
template <class T> __global__ void scale(T* x, T by) { *x *= by; }
int main() {
  std::vector<float> host(4);
  hidden<<<1, 1>>>(nullptr);
  scale<<<1, 1>>>(host.data(), 2.f);
  std::cout << cudaGetErrorString(cudaDeviceSynchronize());
}
"""
SIGNATURES = {
    "hidden": "void hidden(float* x)",
    "ns::k": "void ns::k(Pair* all, unsigned int n)",
    "plain": "void plain(Pair p)",
    "scale<float>": "void scale<float>(float* x, float by)",
}


def status(machine, start, env=None, **options):
    """The VALUE that a kernel with these first lines stores, and the program's `cache_status`."""
    script = f"""
        program = cudasnap.compile({start!r} + "\\n" + STORE_VALUE, arch=90, output="ptx", **{NVCC | options})
        result = int(re.search(r", (\\d{{3,}});", program.binary.decode())[1]), program.cache_status
    """
    return tuple(run(machine, script, env=env))


def test_a_whole_file_has_its_kernels_and_templates_and_is_cached(nvcc):
    write(
        nvcc.cwd,
        {
            "src/app.cu": APP.replace("\n", "\r\n").encode("utf-8-sig"),
            "src/pair.h": "struct Pair { float x, y; };",
        },
    )
    script = """
        program = cudasnap.compile(pathlib.Path("src/app.cu"), compiler="nvcc", arch=90)
        assert program["plain"].signature.parameters[0].fields == ("float32",) * 2
        assert cudasnap.load(program.binary)["ns::k"].signature == program["ns::k"].signature
        instance = program["scale", "int16"]
        signatures = {name: str(program[name].signature) for name in program}
        hits = program.from_cache, instance.program.from_cache
        result = signatures, str(instance.signature), program.log, *hits
    """
    for was_cached in (False, True):
        assert run(nvcc, script) == [
            SIGNATURES,
            "void scale<short>(short* x, short by)",
            "",
            *[was_cached] * 2,
        ]


def test_the_oldest_nvcc_of_the_wheels_works_too(machine):
    machine.use(*wheels.NVCC130)
    machine.env["PATH"] += os.pathsep + os.path.dirname(shutil.which("gcc"))
    assert [status(machine, "#define VALUE 101")[1] for _ in "12"] == ["miss: there is no entry", "hit"]


@pytest.mark.conda
def test_cuda_12s_nvcc_from_conda_works_too(machine):
    prefix = wheels.conda_prefix("cuda-version=12.9", "cuda-nvcc")
    machine.env.update(CONDA_PREFIX=prefix, PATH=os.path.dirname(shutil.which("gcc")))
    machine.use(*wheels.CU129)  # for nvJitLink
    test_a_whole_file_has_its_kernels_and_templates_and_is_cached(machine)
    test_a_batch_gives_objects_that_link(machine)
    test_two_compiles_give_the_same_bytes(machine)


def test_a_batch_gives_objects_that_link(nvcc):
    script = """
        caller = "__device__ int f(); namespace { __global__ void k(int* x, float2) { *x = f(); } }"
        jobs = [
            cudasnap.Job(caller, "k", compiler="nvcc", arch=90, options=["-dc", "-std=c++11"]),
            cudasnap.Job("__device__ int f() { return 1; }", compiler="nvcc", arch=90, output="ltoir"),
        ]
        program = cudasnap.link([each.binary for each in cudasnap.compile_many(jobs)])
        result = str(program["k"].signature)
    """
    assert run(nvcc, script) == "void k(int* x, float2)"


def test_a_given_snapshot_is_used_and_a_second_gpu_gets_the_headers_as_they_were(nvcc):
    write(nvcc.cwd, {"k.cu": f'#include "v.h"\n{STORE_VALUE}', "v.h": "#define VALUE 101"})
    script = """
        from cudasnap._runtime import default_arch
        default_arch.current_capability = lambda: (8, 0)
        options = dict(compiler="nvcc", output="ptx", snapshot=cudasnap.get_snapshot())
        program = cudasnap.compile(pathlib.Path("k.cu"), **options)
        pathlib.Path("v.h").write_text("#define VALUE 202")
        result = [(each.arch, b", 101;" in each.binary) for each in (program, program.for_device((9, 0)))]
    """
    assert run(nvcc, script) == [["sm_80", True], ["sm_90", True]]


def test_two_compiles_give_the_same_bytes(nvcc):
    script = """
        source = "#include <assert.h>\\nnamespace { __global__ void k(int* x) { assert(x); } }"
        program = cudasnap.compile(source, compiler="nvcc", arch=90, name="my k.cu", options=["-G"])
        result = program.binary.hex()
    """
    assert run(nvcc, script) == run(nvcc, script, env={"CUDASNAP_CACHE_DIR": nvcc.base / "other"})


def test_errors_give_the_users_file_and_line_and_the_wrong_name(nvcc):
    write(nvcc.cwd, {"bad.cu": "\n__global__ void k() { int x = ; }", "lacks.cu": '#include "mine.h"'})
    script = """
        jobs = [(pathlib.Path("bad.cu"), "k"), (SAXPY, "saxpi"), (pathlib.Path("lacks.cu"), ())]
        result = [failure(cudasnap.compile, *job, compiler="nvcc", arch=90) for job in jobs]
        result.append(failure(cudasnap.compile, SAXPY, compiler="nvcc", arch=70))
    """
    syntax, name, header, target = messages = run(nvcc, script)
    assert all(message.startswith("CompileError") for message in messages)
    assert not any(
        word in "".join(messages) for word in ("__cs_", "scratch", "search starts", "<kernel", "included")
    )
    assert "\nbad.cu(2): error: expected an expression" in syntax
    assert "no kernel named 'saxpi'" in name
    assert header.endswith("include_dirs=")
    assert "cannot compile for sm_70" in target


def test_macros_and_directories_reach_the_preprocessor_as_they_were_written(nvcc):
    odd = write(
        nvcc.cwd / "a b,$(touch ran)`touch ran`'é", {"v.h": "#define VALUE PICK(1, sizeof(TEXT) + 100)"}
    )
    options = {
        "include_dirs": odd,
        "options": ["-DPICK(a,b)=b", "-D", 'TEXT="$(touch ran), \\\\"', "-include", "first.h"],
        "name": os.path.join(odd, "$(touch ran).cu"),
        "headers": {"first.h": "#include <v.h>"},
    }
    assert [status(nvcc, "", **options) for _ in "12"] == [(116, "miss: there is no entry"), (116, "hit")]
    assert list(nvcc.base.rglob("ran")) == []


def test_the_host_compiler_and_its_headers_count(nvcc):
    def install_compiler(number):
        script = f'#!/bin/sh\nexec {shutil.which("gcc")} -DHOST={number} -isystem {nvcc.base}/system "$@"'
        write(nvcc.root / "usr/bin", {"gcc": script})
        (nvcc.root / "usr/bin/gcc").chmod(0o755)

    install_compiler(100)
    write(nvcc.base / "system", {"host.h": "#define VALUE HOST + 1"})
    start = "#include <host.h>"
    assert [status(nvcc, start) for _ in "12"] == [(101, "miss: there is no entry"), (101, "hit")]
    install_compiler(200)
    assert status(nvcc, start) == (201, f"miss: {nvcc.root}/usr/bin/gcc changed")
    write(nvcc.base / "system", {"host.h": "#define VALUE HOST + 2"})
    assert status(nvcc, start) == (202, f"miss: {nvcc.base}/system/host.h changed")
    assert status(nvcc, start, env={"NVCC_APPEND_FLAGS": "-Xcompiler -UHOST,-DHOST=300"})[0] == 302
    write(nvcc.base / "system", {"host.h": "#include <limits.h>\n#define VALUE HOST + CHAR_BIT"})
    assert status(nvcc, start)[0] == 208
    write(nvcc.base / "system", {"unused.h": ""})
    assert status(nvcc, start) == (208, "hit")
    write(nvcc.base / "system", {"limits.h": "#include_next <limits.h>\n#undef CHAR_BIT\n#define CHAR_BIT 2"})
    assert status(nvcc, start)[0] == 202
    macro, system = ["-Xcompiler", "-DHOST=400"], ["-isystem", f"{nvcc.base}/system"]
    named = {"options": ["-ccbin", shutil.which("g++"), *macro, *system, "-Xptxas -O2"]}
    assert [status(nvcc, start, **named) for _ in "12"] == [(402, "miss: there is no entry"), (402, "hit")]


def test_an_include_directory_that_is_a_system_one_too_is_watched_in_gccs_order(nvcc):
    both, plain = write(nvcc.cwd / "both", {"v.h": "#define VALUE 101"}), write(nvcc.cwd / "plain", {})
    options = {"include_dirs": [both, plain], "options": ["-isystem", both]}
    assert [status(nvcc, "#include <v.h>", **options)[1] for _ in "12"] == ["miss: there is no entry", "hit"]
    write(nvcc.cwd / "plain", {"v.h": "#define VALUE 202"})
    assert status(nvcc, "#include <v.h>", **options)[0] == 202


def test_the_toolkits_headers_win_over_another_cudas_among_the_systems(nvcc):
    nvcc.env["CPLUS_INCLUDE_PATH"] = write(nvcc.base / "system", {"cuda_fp16.h": "#error another CUDA's"})
    start = "#include <cuda_fp16.h>\n#define VALUE 101"
    assert status(nvcc, start)[0] == 101
    # An assembled root has an include directory of its own, and a system toolkit has not.
    root = run(nvcc, "result = cudasnap.cuda_home()")
    toolkit = nvcc.base / "toolkit"
    shutil.copytree(root, toolkit, symlinks=True, ignore=shutil.ignore_patterns("*cudasnap*"))
    for name in ("bin/nvcc", "include/cuda_runtime.h", "include/cuda_runtime_api.h"):
        (toolkit / name).unlink()
        shutil.copy(os.path.join(root, name), toolkit / name)
    nvcc.env["CUDA_HOME"], nvcc.sites[1:] = toolkit, []
    assert run(nvcc, "result = cudasnap.cuda_home()") == str(toolkit)
    assert status(nvcc, start)[0] == 101


def test_the_variables_that_nvcc_passes_to_its_steps_count(nvcc):
    write(nvcc.cwd, {"ptxas.txt": "-O1"})
    variables = [{}, {"NVVM_FLAGS": "-DUNUSED"}, {"PTXAS_FLAGS": "--options-file ptxas.txt"}]
    _, other, with_file = (status(nvcc, "#define VALUE 101", env)[1] for env in variables)
    assert other == "miss: there is no entry"
    assert "not stored" in with_file


def test_a_copy_that_pragma_once_hides_is_watched(nvcc):
    text = "#pragma once\n#undef VALUE\n#define VALUE 101"
    write(nvcc.cwd, {"a.h": text, "b.h": text})
    for name in ("a.h", "b.h"):
        os.utime(nvcc.cwd / name, (1e9, 1e9))
    start = '#include "a.h"\n#include "b.h"'
    assert status(nvcc, start, name="k.cu")[0] == 101
    write(nvcc.cwd, {"b.h": text.replace("101", "202")})
    assert status(nvcc, start, name="k.cu")[0] == 202


def test_a_file_that_is_edited_after_its_job_was_made_compiles_as_it_was(nvcc):
    write(nvcc.cwd, {"k.cu": f"#define VALUE 101\n{STORE_VALUE}"})
    script = """
        path = pathlib.Path("k.cu")
        job = cudasnap.Job(path, compiler="nvcc", arch=90, output="ptx")
        path.write_text(path.read_text().replace("101", "202"))
        result = b", 101;" in cudasnap.compile_many([job])[0].binary
    """
    assert run(nvcc, script)


def test_cancelling_ends_nvcc_and_leaves_no_file(nvcc):
    nvcc.env["TMPDIR"] = write(nvcc.base / "temporary", {})
    script = """
        import asyncio, glob, time
        def running():
            return [x for x in glob.glob("/proc/[0-9]*/cmdline") if os.environ["TMPDIR"] in (read(x) or "")]
        def read(path):
            try:
                return open(path).read()
            except OSError:
                return None
        async def main():
            task = asyncio.create_task(cudasnap.aio.compile(ENDLESS, compiler="nvcc", arch=90))
            while len(running()) < 3 and not task.done():
                await asyncio.sleep(0.05)
            assert task.cancel()
        asyncio.run(main())
        while running() or os.listdir(os.environ["TMPDIR"]):
            time.sleep(0.05)
        result = workers()
    """
    assert run(nvcc, script, timeout=60) == []


def test_what_nvcc_lacks_is_explained(nvcc):
    nvcc.env["PATH"] = nvcc.root / "usr/bin"
    assert "hint: install g++" in failure(nvcc, "SAXPY, compiler='nvcc', arch=90")
    nvcc.sites[1:] = [wheels.site(*wheels.CU13)]
    message = failure(nvcc, "SAXPY, compiler='nvcc', arch=90")
    assert message.startswith("NotFoundError") and "nvcc" in message.rpartition("hint:")[2]


@pytest.mark.parametrize("arguments", ["arch='gfx90a'", "arch=90, auto_pch=True", "arch=90, rtc_path='x'"])
def test_an_argument_that_nvcc_cannot_honour_is_refused(nvcc, arguments):
    assert failure(nvcc, f"SAXPY, compiler='nvcc', {arguments}").startswith("BadValueError")
