"""`runtime_env()` and `--libs`: another program loads the set's libraries by name."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from environments.venvs import printed_json

from support import skeletons, wheels

LOAD = """
import ctypes, os, sys
for name in sys.argv[1:]:
    try:
        ctypes.CDLL(name)
    except OSError:
        print("-")
        continue
    mapped = {line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")}
    print(*(path for path in mapped if os.path.basename(path).startswith(name.partition(".")[0] + ".")))
"""
COMPILE = """
import ctypes
nvrtc, program = ctypes.CDLL("libnvrtc.so.13"), ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", b"k.cu", 0, None, None)
print(nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"--no-cache")))
"""


def build_library(path, soname=None):
    """A real library with no code."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    command = ["gcc", "-shared", "-o", path, f"-Wl,-soname,{soname or path.name}", "-xc", os.devnull]
    subprocess.run(command, check=True)
    return str(path)


def loaded(machine, *names, **options):
    """The file that a program under `--libs` gets for each name, or "-"."""
    done = machine.command("run", "--libs", "--", sys.executable, "-c", LOAD, *names, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def on_the_path(machine, *arguments, **options):
    """By name, the real file that the added directories offer first."""
    variables = printed_json(machine.command("env", "--libs", "--json", *arguments, **options))
    directories = variables["LD_LIBRARY_PATH"].split(":")
    return {path.name: path.resolve() for each in reversed(directories) for path in Path(each).iterdir()}


def test_a_program_loads_the_real_nvrtc_by_name_and_compiles_with_no_nvcc_installed(machine):
    lib = machine.use(*wheels.CU130) / "nvidia/cu13/lib"
    assert loaded(machine, "libnvrtc.so.13", "libnvJitLink.so") == [
        str(lib / "libnvrtc.so.13"),
        str(lib / "libnvJitLink.so.13"),
    ]
    # This release has no run path to its builtins.
    assert machine.command("run", "--libs", "--", sys.executable, "-c", COMPILE).stdout == "0\n"


def test_a_second_major_in_the_same_directory_stays_off_the_path(machine):
    machine.add_wheels("11.8", "nvrtc", "cublas")
    machine.add_wheels("12.9", "nvrtc", "cublas")
    for major, other in (("11", "12"), ("12", "11")):
        names = on_the_path(machine, "--cuda", major)
        assert names["libcublas.so"].name == f"libcublas.so.{major}"
        assert not [name for name in names if f".so.{other}" in name]


def test_stubs_the_driver_and_other_libraries_stay_off_the_path(machine):
    toolkit = machine.add_toolkit("12.9")
    machine.add_driver("580.1")
    prefix = machine.base / "conda"
    skeletons.write(prefix / "conda-meta/cudnn-9.1.0.70-cuda12_0.json", "{}")
    for directory in (prefix / "lib", toolkit / "lib64"):
        for name in ("libstdc++.so.6", "libOpenCL.so.1", "libcurl.so.4", "libcuda.so.1"):
            skeletons.write(directory / name)
    cudnn = build_library(prefix / "lib/libcudnn.so.9")
    part = build_library(prefix / "lib/libcudnn_ops.so.9")
    machine.env["CONDA_PREFIX"] = prefix

    stems = {name.partition(".")[0] for name in on_the_path(machine)}
    assert stems == {
        *("libcudnn", "libcudnn_ops", "libcudart", "libnvJitLink", "libcublas", "libcublasLt"),
        *("libnvrtc", "libnvrtc-builtins", "libcurand", "libnvvm"),
    }
    assert loaded(machine, "libcudnn.so.9", "libcudnn_ops.so.9") == [cudnn, part]


def test_a_library_that_is_dropped_into_a_wheels_directory_is_noticed(machine):
    machine.add_wheels("12.9")
    on_the_path(machine)
    assert "toolkit: hit" in machine.command("env", "--libs", "-v").stderr
    skeletons.write(machine.site / "nvidia/cuda_nvrtc/lib/libz.so.1")
    names = on_the_path(machine)
    assert "libnvrtc.so.12" in names and "libz.so.1" not in names


def test_plugins_come_with_their_library(machine):
    directory = machine.base / "lib"
    for name in ("libnvshmem_host.so.3", "nvshmem_bootstrap_uid.so.3", "libmpi.so.40"):
        skeletons.write(directory / name)
    names = on_the_path(machine, env={"CUDA_HOME": machine.base})
    assert set(names) == {"libnvshmem_host.so.3", "libnvshmem_host.so", "nvshmem_bootstrap_uid.so.3"}


def test_an_override_is_loaded_under_its_soname_and_a_missing_one_fails(machine):
    machine.add_wheels("12.9", "nvrtc", "nccl")
    own = build_library(machine.base / "build/my-nccl.so", soname="libnccl.so.2")
    assert on_the_path(machine, env={"CUDASNAP_LIBRARY_NCCL": own})["libnccl.so.2"] == Path(own)
    done = machine.command("env", "--libs", env={"CUDASNAP_LIBRARY_NCCL": machine.base / "gone"})
    assert done.returncode == 1 and "CUDASNAP_LIBRARY_NCCL" in done.stderr


def test_a_directory_that_the_loader_would_split_is_reached_through_links(machine):
    cudnn = build_library(machine.base / "a;b/lib/libcudnn.so.9")
    assert loaded(machine, "libcudnn.so.9", env={"CUDNN_PATH": machine.base / "a;b"}) == [cudnn]


def test_the_users_own_path_is_kept_and_a_nested_call_replaces_ours(machine):
    machine.add_wheels("12.9")
    machine.add_wheels("13.0")
    machine.env["LD_LIBRARY_PATH"] = "/mine"
    outer = machine.run("result = cudasnap.runtime_env(cuda='12')")
    assert outer["LD_LIBRARY_PATH"].endswith(":/mine") and outer["CUDASNAP_CUDA"] == "12"
    assert machine.run("result = cudasnap.runtime_env()", env=outer) == outer
    inner = machine.run("result = cudasnap.runtime_env(cuda='13')", env=outer)
    assert inner == machine.run("result = cudasnap.runtime_env(cuda='13')")


def test_cudasnap_under_libs_picks_the_same_set(machine):
    toolkit = machine.add_toolkit("12.9")
    skeletons.write(toolkit / "lib64/libOpenCL.so.1")
    inside = machine.lookup(env=machine.run("result = cudasnap.runtime_env()")).snapshot
    assert [c.path for c in inside.components] == [c.path for c in machine.lookup().snapshot.components]


def test_deleted_links_are_made_again(machine):
    machine.add_wheels("12.9")
    before = on_the_path(machine)
    shutil.rmtree(machine.cache / "v1/toolkits")
    assert on_the_path(machine) == before


@pytest.mark.parametrize("arguments", [(), ("--cuda", "12")])
def test_with_no_library_it_says_what_to_install(machine, arguments):
    done = machine.command("run", "--libs", *arguments, "--", "true")
    assert done.returncode == 1 and "hint: pip install" in done.stderr


def test_the_variables_do_not_erase_a_builds(machine):
    machine.add_toolkit("12.9")
    build = machine.run("result = cudasnap.build_env()")
    both = build | machine.run("result = cudasnap.runtime_env()", env=build)
    assert json.loads(both["CUDASNAP_ADDED"]).keys() > json.loads(build["CUDASNAP_ADDED"]).keys()
    assert machine.run("result = cudasnap.build_env()", env=both)["PATH"] == build["PATH"]
