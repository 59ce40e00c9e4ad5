"""Discovery, loading and their fixes on NVIDIA's own wheels."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from support import wheels
from support.wheels import CU13, CU124, CU129, CU130

NO_DEPS = {"pip_options": ("--no-deps",)}
COMPILE = """
    source = '#include <cuda_fp8.h>\\n#include <cuda/std/type_traits>\\n'
    source += "__global__ void k(__nv_fp8_e4m3* x) {{}}"
    result = cudasnap.compile(source, "k", arch={arch!r}, cuda={cuda!r}).binary[:4].hex()
"""
ELF = b"\x7fELF".hex()


def compiles(machine, arch="sm_90", cuda=None):
    return machine.run(COMPILE.format(arch=arch, cuda=cuda)) == ELF


def use_alone(machine, *requirements):
    machine.sites += [wheels.site(requirement, **NO_DEPS) for requirement in requirements]


def repair_in(check):
    """The repair that `snapshot check` printed, without the interpreter that it is aimed at."""
    return re.search(r"(?m)^repair: .* -m (pip install .*)", check.stderr)[1]


def apply(machine, fix):
    """Run a fix for real, in an environment that holds what the machine's site directory does."""
    command = shlex.split(fix)
    assert command[:2] == ["pip", "install"]
    venv = machine.base / "fixed"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    site = next(venv.glob("lib/*/site-packages"))
    site.rmdir()
    machine.site.rename(site)
    machine.site.symlink_to(site)
    requirements = [word for word in command[2:] if not word.startswith("-")]
    options = ["--quiet", *wheels.offline_pip_options(machine.base / "index", *requirements)]
    subprocess.run([sys.executable, "-m", "pip", "--python", venv, *command[1:], *options], check=True)


def test_wheels_in_a_target_directory_are_found_with_their_exact_version(machine):
    site = machine.use(*CU130)
    nvrtc = machine.lookup().snapshot.find("library", "nvrtc")
    assert (nvrtc.path, nvrtc.version, nvrtc.source) == (
        f"{site}/nvidia/cu13/lib/libnvrtc.so.13",
        "13.0.88",
        "wheel",
    )


def test_the_13_0_wheel_compiles_although_it_has_no_run_path(machine):
    machine.use(*CU130)
    assert compiles(machine)


def test_discovery_loads_no_cuda_library(machine):
    machine.use(*CU130)
    assert "nvidia" not in machine.run("cudasnap.refresh(); result = open('/proc/self/maps').read()")


def test_wheels_in_separate_entries_are_one_set_and_load_without_run_paths(machine):
    use_alone(machine, "nvidia-cusparse-cu12==12.3.1.170", *CU124)
    code = """
        cudasnap.load_library("cusparse").cusparseGetProperty
        loaded = open("/proc/self/maps").read()
        result = cudasnap.get_snapshot().cuda, cudasnap.find_library("nvjitlink") in loaded
    """
    assert machine.run(code) == ["12.4", True]
    assert compiles(machine)


def test_a_library_that_cannot_load_names_what_it_lacks(machine):
    use_alone(machine, "nvidia-cusparse-cu12==12.3.1.170")
    stderr = machine.python("-c", "import cudasnap; cudasnap.load_library('cusparse')").stderr
    assert "LoadError: cannot load" in stderr and "libnvJitLink.so.12" in stderr


def test_installing_nvcc_13_beside_cuda_12_changes_nothing_unless_asked(machine):
    machine.install(*CU129)
    machine.install("nvidia-cuda-nvcc")
    snapshot = machine.lookup().snapshot
    assert {c.cuda for c in snapshot.components} == {"12.9"}
    assert compiles(machine)
    assert 'cuda="13" selects it' in machine.command("find", "tool", "nvcc").stderr
    assert (
        machine.command("find", "tool", "nvcc", "--cuda", "13").stdout
        == f"{machine.site}/nvidia/cu13/bin/nvcc\n"
    )


def test_with_two_whole_sets_cuda_12_compiles_for_volta(machine):
    machine.install(*CU129)
    machine.install(*CU130)
    assert {c.cuda for c in machine.lookup().snapshot.components} == {"13.0"}
    assert compiles(machine, "sm_70", cuda="12")


def test_nvrtc_alone_rejects_another_majors_headers_and_the_fix_works(machine):
    machine.install("nvidia-cuda-nvrtc-cu12==12.9.86")
    toolkit = machine.add_toolkit("13.0")
    error = machine.command("find", "headers", "cudart").stderr
    assert f"rejected {toolkit}/include: it is CUDA 13.0" in error
    assert '"nvidia-cuda-runtime-cu12==12.9.*"' in error
    apply(machine, error.rpartition("hint: ")[2])
    assert machine.command("check").returncode == 0


@pytest.mark.parametrize(
    ("installed", "fault"),
    [
        (("nvidia-cuda-nvcc==13.0.88", "nvidia-cuda-nvrtc==13.0.88"), "nvcc 13.0 (.*) cannot build"),
        (("nvidia-cuda-nvrtc==13.5.*", "nvidia-nvjitlink==13.0.88"), "nvJitLink 13.0 .* NVRTC 13.5"),
    ],
)
def test_mismatched_minors_fail_the_check_and_the_fix_works(machine, installed, fault):
    machine.install(*installed)
    check = machine.command("check")
    assert check.returncode == 1
    assert re.search(f"error: {fault}", check.stderr)
    apply(machine, repair_in(check))
    assert machine.command("check").returncode == 0


def test_the_fix_for_a_missing_nvcc_gives_a_set_that_builds(machine):
    machine.install("cuda-toolkit[nvrtc,cudart]==13.0.2")
    apply(machine, machine.command("env").stderr.rpartition("hint: ")[2])
    assert {c.cuda for c in machine.lookup().snapshot.build} == {"13.0"}


def test_the_fix_for_cuda_12_1_skips_its_incomplete_cccl(machine):
    machine.install("nvidia-cuda-nvrtc-cu12==12.1.105", "nvidia-cuda-runtime-cu12==12.1.105")
    apply(machine, repair_in(machine.command("check")))
    assert machine.command("check").returncode == 0


def test_cuda_11_passes_the_check(machine):
    machine.use("cuda-toolkit[nvrtc,cudart,nvcc,cccl]==11.8.0")
    assert machine.command("check").returncode == 0


def test_installing_what_a_compile_lacked_works_without_a_restart(machine):
    machine.install("cuda-toolkit[nvrtc,cudart]==12.9.1")
    cccl = wheels.site("nvidia-cuda-cccl-cu12==12.9.27")
    code = f"""
        import shutil
        try:
            cudasnap.compile("#include <cuda/std/array>", arch=90)
        except cudasnap.CompileError:
            shutil.copytree({str(cccl)!r}, {str(machine.site)!r}, dirs_exist_ok=True)
            result = cudasnap.compile("#include <cuda/std/array>", arch=90).arch
    """
    assert machine.run(code) == "sm_90"


def test_an_upgrade_under_a_live_process_is_followed(machine):
    machine.install("nvidia-cuda-nvrtc==13.0.88")
    code = f"""
        import os
        cudasnap.find_library("nvrtc")
        os.rename({str(machine.site)!r}, "old")
        os.symlink({str(wheels.site(*CU13))!r}, {str(machine.site)!r})
        result = bool(cudasnap.load_library("nvrtc").nvrtcVersion), cudasnap.get_snapshot().cuda != "13.0"
    """
    assert machine.run(code) == [True, True]


@pytest.mark.parametrize("order", [("12", "13"), ("13", "12")])
def test_each_major_loads_its_own_nvvm(machine, order):
    machine.use(*CU129)
    machine.use(*wheels.NVCC130)
    code = f"result = [cudasnap.load_library('nvvm', cuda=cuda)._name for cuda in {order}]"
    assert ["cu13" in path for path in machine.run(code)] == [cuda == "13" for cuda in order]


def test_torchs_wheels_beside_a_newer_nvcc_compile_but_cannot_build(machine):
    machine.install("cuda-toolkit[nvrtc,cudart,nvjitlink]==13.0.2", "nvidia-cuda-nvcc==13.5.*")
    assert machine.run('result = len(cudasnap.compile("__global__ void k() {}", "k", arch=90).binary)')
    snapshot = machine.lookup().snapshot
    [problem] = [problem for problem in snapshot.problems if problem.severity == "error"]
    assert not snapshot.build and "cudart headers of CUDA 13.0" in problem.message
    assert '"nvidia-cuda-nvcc==13.0.*"' in problem.fix


LOAD_LINKER = """
    import ctypes
    {first}
    try:
        result = cudasnap.load_library("nvJitLink")._name
    except cudasnap.LoadError as error:
        result = str(error)
"""


def linker(requirements):
    return wheels.site(*requirements) / "nvidia/nvjitlink/lib/libnvJitLink.so.12"


def test_an_older_nvjitlink_on_the_loaders_path_is_not_the_one_loaded(machine):
    machine.use(*CU129)
    env = {"LD_LIBRARY_PATH": linker(CU124).parent}
    assert machine.run(LOAD_LINKER.format(first=""), env=env) == str(linker(CU129))


def test_an_older_nvjitlink_that_is_loaded_already_is_an_error_naming_both(machine):
    machine.use(*CU129)
    message = machine.run(LOAD_LINKER.format(first=f"ctypes.CDLL({str(linker(CU124))!r})"))
    assert message.startswith(f"{linker(CU124)} is loaded already, but {linker(CU129)}")


def test_a_compatible_copy_that_is_loaded_already_is_returned_unless_one_was_chosen(machine):
    machine.use(*CU124)
    code = LOAD_LINKER.format(first=f"ctypes.CDLL({str(linker(CU129))!r})")
    assert machine.run(code) == str(linker(CU129))
    assert "chosen explicitly" in machine.run(code, env={"CUDASNAP_LIBRARY_NVJITLINK": linker(CU124)})


def test_cuda_bindings_adopts_the_library_that_we_loaded(machine):
    machine.use(*CU13)
    machine.use(*CU129)
    code = """
        cudasnap.load_library("nvrtc", cuda="12")
        from cuda.bindings import nvrtc
        result = nvrtc.nvrtcVersion()[1:]
    """
    assert machine.run(code) == [12, 9]


PATHFINDER = """
    from cuda import pathfinder as p
    from cuda.pathfinder._headers.header_descriptor import HEADER_DESCRIPTORS
    result = []
    for ours, theirs, names in [
        (cudasnap.find_library, lambda name: p.load_nvidia_dynamic_lib(name).abs_path, {libraries!r}),
        (cudasnap.find_header_dir, p.find_nvidia_header_directory, HEADER_DESCRIPTORS),
        (cudasnap.find_tool, p.find_nvidia_binary_utility, p.SUPPORTED_BINARY_UTILITIES),
        (cudasnap.find_static_library, p.find_static_lib, p.SUPPORTED_STATIC_LIBS),
        (cudasnap.find_bitcode, p.find_bitcode_lib, p.SUPPORTED_BITCODE_LIBS),
    ]:
        for name in names:
            try:
                path = theirs(name)
            except RuntimeError:
                continue
            # It also sees the host's own toolkit, which this machine hides from us.
            if path and path.startswith({site!r}):
                result.append((name, path, ours(name)))
"""


@pytest.mark.parametrize("requirements", [CU129, wheels.NVCC13])
def test_on_a_clean_install_cuda_pathfinder_finds_the_same_files(machine, requirements):
    site = machine.use(*requirements)
    setup = f"    import site; site.getsitepackages = lambda: [{str(site)!r}]"
    libraries = ["nvrtc", "cudart", "nvvm", *(["nvJitLink"] if requirements is CU129 else [])]
    compared = machine.run(setup + PATHFINDER.format(libraries=libraries, site=str(site)))
    assert len(compared) >= 12
    assert [name for name, theirs, ours in compared if not os.path.samefile(theirs, ours)] == []
