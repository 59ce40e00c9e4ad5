"""Real builds from wheels alone."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from toolchain.builds import (
    KERNEL,
    NESTED,
    ODD_NAMES,
    REPORT,
    build,
    build_report,
    copy_wheels,
    cuda_home,
    dynamic,
    report,
    runtime_version,
)

from support import wheels

BOTH = pytest.mark.parametrize("release", [wheels.NVCC130, wheels.NVCC13], ids=["13.0", "newest"])
LIBRARY = """
#include <cuda/std/type_traits>
#include <nvrtc.h>
extern "C" int runtime() { int version = 0; cudaRuntimeGetVersion(&version); return version; }
extern "C" int compiles() {
    nvrtcProgram program;
    nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, nullptr, nullptr);
    return nvrtcCompileProgram(program, 0, nullptr) == NVRTC_SUCCESS;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.24)
project(report CXX)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
find_package(CCCL CONFIG REQUIRED)
add_executable(report report.cu)
set_target_properties(report PROPERTIES CUDA_RUNTIME_LIBRARY Shared CUDA_SEPARABLE_COMPILATION ON)
target_link_libraries(report CUDA::cudart CUDA::cuda_driver CCCL::libcudacxx)
target_link_options(report PRIVATE $<HOST_LINK:LINKER:--as-needed>)
"""


@BOTH
def test_nvcc_builds_a_shared_library_that_loads_the_wheels_runtime_and_nvrtc(builder, release):
    root = builder.use(*release) / "nvidia/cu13"
    (builder.cwd / "k.cu").write_text(KERNEL + LIBRARY)
    flags = ("-shared", "-Xcompiler=-fPIC", "-cudart=none", "-lcudart", "-lnvrtc", "-Xlinker=--trace", "-MD")
    linked = build(builder, "nvcc", "k.cu", "-o", "libk.so", *flags)

    read = linked.split() + (builder.cwd / "libk.d").read_text().split()
    ours = [path for path in read if re.search(r"cuda_runtime|nvrtc|libcuda|/crt/|/cuda/std/", path)]
    assert {"cuda_runtime.h", "libcudart.so", "libnvrtc.so"} <= set(map(os.path.basename, ours))
    assert all(os.path.realpath(path).startswith(str(root)) for path in ours)
    assert dynamic(builder.cwd / "libk.so", "RPATH") == [str(root / "lib")]

    shutil.rmtree(builder.cache)
    code = "import ctypes; k = ctypes.CDLL('./libk.so'); print(k.runtime(), k.compiles())"
    assert builder.python("-c", code).stdout.split() == [str(runtime_version(root)), "1"]


@BOTH
def test_a_cmake_project_builds_and_its_program_loads_the_wheels_runtime(builder, release):
    root = builder.use(*release) / "nvidia/cu13"
    (builder.cwd / "CMakeLists.txt").write_text(PROJECT)
    (builder.cwd / "report.cu").write_text(KERNEL + REPORT)
    build(builder, "cmake", "-S", ".", "-B", "build", "-G", "Ninja")
    build(builder, "cmake", "--build", "build")

    home = cuda_home(builder)
    settings = (builder.cwd / "build/CMakeCache.txt").read_text()
    for name in ("CMAKE_CUDA_COMPILER", "CUDA_CUDART", "CUDA_cuda_driver_LIBRARY", "CCCL_DIR"):
        assert re.search(rf"^{name}:\w+=(.*)", settings, re.MULTILINE)[1].startswith(str(home))
    program = builder.cwd / "build/report"
    assert not any("stubs" in directory for directory in dynamic(program, "R(?:UN)?PATH"))
    assert report(program) == (runtime_version(root), root / "lib/libcudart.so.13")


def test_a_program_keeps_its_runtime_with_another_on_ld_library_path(builder):
    root = builder.use(*wheels.NVCC130) / "nvidia/cu13"
    other = wheels.site(*wheels.NVCC13) / "nvidia/cu13/lib"
    assert report(build_report(builder), LD_LIBRARY_PATH=str(other)) == (13000, root / "lib/libcudart.so.13")


def test_a_link_that_reads_no_flags_gets_the_run_path_too(builder):
    root = builder.use(*wheels.NVCC130) / "nvidia/cu13"
    (builder.cwd / "report.cpp").write_text(REPORT)
    build(builder, "sh", "-c", 'g++ -I"$CUDA_HOME/include" report.cpp -lcudart -o report')
    assert report(builder.cwd / "report") == (13000, root / "lib/libcudart.so.13")


def test_the_driver_links_without_a_driver_and_its_stub_is_on_no_run_path(builder):
    builder.use(*wheels.NVCC13)
    source = """
        #include <cuda.h>
        int main() {
            CUdeviceptr p;
            return cuInit(0) + cuMemAlloc(&p, 1) + cuMemcpyHtoD(p, "", 1) + cuStreamSynchronize(0)
                + cuGetProcAddress("", nullptr, 0, 0, nullptr);
        }
    """
    (builder.cwd / "d.cpp").write_text(source)
    for mode in ("legacy", "per-thread"):
        build(builder, "nvcc", "d.cpp", "-o", "d", "-lcuda", "--default-stream", mode)
        assert "libcuda.so.1" in dynamic(builder.cwd / "d", "NEEDED")
        run_path = dynamic(builder.cwd / "d", "R(?:UN)?PATH")
        assert run_path
        assert not [name for path in run_path for name in os.listdir(path) if name.startswith("libcuda.")]


def test_a_program_that_opens_the_stub_is_told_that_it_is_one(machine):
    machine.use(*wheels.NVCC130)
    code = "import ctypes; result = ctypes.CDLL(cudasnap.cuda_home() + '/lib/stubs/libcuda.so').cuInit(0)"
    assert machine.run(code) == 34  # CUDA_ERROR_STUB_LIBRARY


def test_wheels_in_a_directory_each_make_one_toolkit(builder):
    shared = wheels.site(*wheels.NVCC130)
    for record in shared.glob("nvidia_*.dist-info"):
        site = builder.base / record.name.split("-")[0]
        builder.sites.append(site)
        shutil.copytree(record, site / record.name)
        for line in (record / "RECORD").read_text().splitlines():
            if (name := line.split(",")[0]).startswith("nvidia/"):
                (site / name).parent.mkdir(parents=True, exist_ok=True)
                (site / name).symlink_to(shared / name)
    runtime = builder.base / "nvidia_cuda_runtime/nvidia/cu13/lib/libcudart.so.13"
    assert report(build_report(builder)) == (13000, runtime)
    (builder.cwd / "k.cu").write_text(KERNEL + LIBRARY)
    build(builder, "nvcc", "k.cu", "-shared", "-Xcompiler=-fPIC", "-lnvrtc")
    assert build(builder, *NESTED).strip() == str(cuda_home(builder))


@pytest.mark.parametrize("name", ODD_NAMES, ids=["spaces", "shell", "bytes"])
def test_wheels_and_a_cache_at_an_odd_path_build_and_run_nothing_in_it(builder, name):
    builder.sites = [builder.base / name / "site"]
    builder.env["CUDASNAP_CACHE_DIR"] = str(builder.base / name / "cache")
    expected = (13000, copy_wheels(builder.sites[0]) / "lib/libcudart.so.13")
    assert report(build_report(builder)) == expected
    (builder.cwd / "plain.cpp").write_text(REPORT)
    build(builder, "sh", "-c", "g++ -I$CUDA_HOME/include $LDFLAGS plain.cpp -lcudart -o plain")
    assert report(builder.cwd / "plain") == expected
    assert not list(builder.base.rglob("ran"))


def test_an_isolated_build_environment_is_on_no_run_path(builder):
    builder.sites = [builder.base / "pip-build-env-k3_x9q0z/overlay/site"]
    copy_wheels(builder.sites[0])
    assert not any(dynamic(build_report(builder), "R(?:UN)?PATH"))


def test_a_directory_that_no_run_path_can_name_is_reached_through_the_tree(builder):
    builder.sites = [builder.base / "$ORIGIN"]
    root = copy_wheels(builder.sites[0])
    _, loaded = report(build_report(builder))
    assert loaded.samefile(root / "lib/libcudart.so.13")


@pytest.mark.torch
def test_torch_builds_an_extension_with_the_trees_nvcc(builder):
    root = builder.use(*wheels.NVCC13) / "nvidia/cu13"
    source = "#include <cuda_runtime.h>\n" + KERNEL
    source += 'extern "C" int compiler() { int v; cudaRuntimeGetVersion(&v); return __CUDACC_VER_MINOR__; }'
    (builder.cwd / "k.cu").write_text(source)
    # A CPU torch lacks its two CUDA libraries, and looks for a toolkit only when told to.
    for name in ("c10_cuda", "torch_cuda"):
        (builder.cwd / f"lib{name}.a").write_bytes(b"!<arch>\n")
    script = """if True:
        import ctypes, os, torch
        from torch.utils import cpp_extension
        cpp_extension.CUDA_HOME = cpp_extension._find_cuda_home()
        torch.version.cuda = "13.0"
        flags = ["-L" + os.getcwd()]
        path = cpp_extension.load("k", ["k.cu"], extra_ldflags=flags, is_python_module=False)
        print(cpp_extension.CUDA_HOME, ctypes.CDLL(path).compiler(), path)
    """
    command = ("run", "--", sys.executable, "-c", script)
    done = builder.command(*command, env={"TORCH_CUDA_ARCH_LIST": "9.0", "USER": "builder"})
    assert done.returncode == 0, done.stderr
    home, minor, library = done.stdout.split()[-3:]
    assert (home, int(minor)) == (str(cuda_home(builder)), runtime_version(root) % 1000 // 10)
    assert f"{root}/lib/libcudart.so.13" in subprocess.check_output(["ldd", library], text=True, env={})
