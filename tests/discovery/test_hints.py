"""What `show` and a failed lookup say is true, and their hints can be followed."""

import pytest

from support.skeletons import write


def failed_lookup(machine, *arguments, **env):
    done = machine.command("find", *arguments, env=env)
    assert done.returncode == 1, done.stdout
    evidence, _, hint = done.stderr.rpartition("hint: ")
    return evidence, hint.strip()


def test_headers_of_another_minor_get_a_note_with_the_command(machine):
    machine.add_wheels("13.2", "nvrtc")
    machine.add_toolkit("13.0", nvrtc=False)
    shown = machine.command("show")
    assert "note: NVRTC is 13.2, but the set's headers are of another minor: cudart 13.0" in shown.stderr
    assert 'hint: pip install "nvidia-cuda-runtime==13.2.*" "nvidia-cuda-crt==13.2.*"' in shown.stderr
    assert "\nCUDA 13.2, because CUDA 13 is the only major installed" in shown.stdout


def test_the_nearest_headers_that_exist_get_no_note(machine):
    machine.add_wheels("12.1", "nvrtc", "runtime", "crt")
    machine.add_wheels("12.3", "cccl")
    assert machine.lookup().snapshot.problems == ()


def test_a_failed_lookup_names_a_cuda_home_that_is_a_list(machine):
    toolkit = machine.add_toolkit("12.9", at=machine.base / "cuda")
    evidence, hint = failed_lookup(machine, "library", "cublas", CUDA_HOME=f":{toolkit}")
    assert f"CUDA_HOME is :{toolkit}, which is not a directory" in evidence
    assert f"set it to {toolkit}" in evidence and "cublas" in hint


def test_a_failed_lookup_leaves_out_what_does_not_bear_on_it(machine):
    variables = {"CUDNN_PATH": machine.base / "gone", "ROCM_PATH": machine.base / "gone"}
    assert "_PATH" not in failed_lookup(machine, "library", "cublas", **variables)[0]
    assert "CUDNN_PATH" in failed_lookup(machine, "library", "cudnn", **variables)[0]


@pytest.mark.parametrize(
    ("cuda", "hint"),
    [
        ("12", "pip install nvidia-nccl-cu12"),
        ("12.9", 'pip install nvidia-nccl-cu12 "nvidia-cuda-nvrtc-cu12==12.9.*"'),
    ],
)
def test_where_the_release_is_absent_the_hint_installs_what_was_asked_for(machine, cuda, hint):
    machine.add_wheels("13.0")
    assert failed_lookup(machine, "library", "nccl", CUDASNAP_CUDA=cuda)[1] == hint
    machine.add_wheels("12.9", "nccl", *["nvrtc"] * ("nvrtc" in hint))
    assert machine.command("find", "library", "nccl", env={"CUDASNAP_CUDA": cuda}).returncode == 0


@pytest.mark.parametrize(
    ("release", "component", "hint"),
    [
        ("13.0", "tool cuobjdump", 'pip install "nvidia-cuda-cuobjdump==13.2.*"'),
        ("13.0", "tool nvdisasm", 'pip install "nvidia-cuda-nvdisasm==13.2.*"'),
        ("13.5", "tool nvdisasm", 'pip install "nvidia-cuda-nvdisasm==13.5.*"'),
        ("13.0", "tool nvprof", 'nvprof ended with CUDA 12; use cuda="12" after conda install'),
        ("13.0", "headers cufftdx", "pip install nvidia-mathdx"),
        ("11.7", "library cufft", 'pip install "cuda-toolkit[cufft]==11.8.*"'),
        ("11.7", "headers profiler", 'pip install "nvidia-cuda-profiler-api-cu11==11.8.*"'),
        ("11.2", "library cupti", "conda install -c conda-forge cudatoolkit cuda-version=11.2"),
        ("11.8", "library cutensorMp", "there is no package for CUDA 11.8"),
    ],
)
def test_a_hint_names_a_release_that_has_the_package(machine, release, component, hint):
    machine.add_wheels(release, "nvrtc")
    assert failed_lookup(machine, *component.split())[1].startswith(hint)


def test_mathdx_and_the_cutlass_that_it_brings_are_on_the_include_list(machine):
    machine.add_wheels("13.0")
    root = machine.site / "nvidia/mathdx"
    for header in (
        "include/cufftdx.hpp",
        "include/cublasdx.hpp",
        "external/cutlass/include/cutlass/cutlass.h",
    ):
        write(root / header)
    write(machine.site / "nvidia_mathdx-25.6.0.dist-info/RECORD")
    snapshot = machine.lookup().snapshot
    assert snapshot.find("headers", "cublasdx").version == "25.6.0"
    assert {str(root / "include"), str(root / "external/cutlass/include")} <= set(snapshot.include_dirs)
