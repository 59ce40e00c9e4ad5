"""Launching what the real HIPRTC compiles, on a stand-in that is built against AMD's headers."""

import os
import re
import textwrap
from pathlib import Path

import pytest
from launch import standin

from cudasnap._runtime import default_arch, hip_driver
from support import wheels

TESTS = Path(__file__).parents[1]
PRELUDE = f"""
import sys, types, pytest
sys.path.insert(0, {str(TESTS)!r})
from launch.amd_rig import *
"""


@pytest.fixture(scope="module")
def hip_library(tmp_path_factory):
    return standin.build_hip(tmp_path_factory.mktemp("hip"))


@pytest.fixture
def rocm(machine):
    machine.env["ROCM_PATH"] = wheels.conda_prefix("hip-runtime-amd=6.3.3")
    return machine


@pytest.fixture
def run(rocm, hip_library):
    """Runs a script on a machine with a gfx90a and a gfx1100."""
    (rocm.base / "kernels").mkdir()
    rocm.env.update(
        PATH=os.environ["PATH"],
        STANDIN_HIP=hip_library,
        STANDIN_GPUS="90,90",
        STANDIN_TARGETS="gfx90a,gfx1100",
        STANDIN_KERNELS=rocm.base / "kernels",
    )
    return lambda code, **env: rocm.run(PRELUDE + textwrap.dedent(code), env=env)


@pytest.mark.hip
def test_each_device_runs_its_own_target_with_its_own_variables(run):
    code = """
        program, result = compile_saxpy(), []
        saxpy, bias = program["saxpy"], program.variable("tuning::bias")
        for device in (0, 1):
            x, y = Number(1, device), Number(0, device)
            bias.write([0, 10 * (device + 1)], device=device)
            for _ in range(3):
                saxpy(2.0, x, y, **ONE)
                saxpy(2.0, x.address, y.address, **ONE, device=device, cooperative=True, shared_mem=60000)
            result.append([y.get(), bias.read(device=device).tolist(), x.streams[:], current_device()])
        assert (program.arch, bias.type, saxpy.attributes().registers) == ("gfx90a", "float[2]", 24)
        assert (saxpy.occupancy(), saxpy.occupancy(256)) == (1024, 8)
        assert saxpy.handle() != saxpy.handle(device=1)
        saxpy(2.0, x, y, **ONE)
        program.unload()
        assert (y.get(), ctypes.c_int.in_dll(hip, "standin_unloads").value) == (154, 2)
        with pytest.raises(cudasnap.LaunchError, match="was unloaded"):
            saxpy(2.0, x, y, **ONE)
    """
    assert run(code) == [[72, [0, 10], [0] * 3, 0], [132, [0, 20], [0] * 3, 0]]


@pytest.mark.hip
@pytest.mark.parametrize("gpus", ["90", "90,90"])
def test_streams_are_used_and_awaited(run, gpus):
    code = """
        saxpy, x, y, z, stream = compile_saxpy()["saxpy"], Number(1), Number(0), Number(0), new_stream()
        interface = dict(shape=(1,), typestr="<f4", data=(y.address, False), stream=stream)
        for _ in range(3):
            saxpy(1.0, x, y.address, **ONE, stream=stream)
        result = [y.get(), x.streams == [stream] * 3]
        for default in (0, 1, 1):
            saxpy(1.0, types.SimpleNamespace(__cuda_array_interface__=interface), z, **ONE, stream=default)
        result.append(z.get())
    """
    assert run(code, STANDIN_GPUS=gpus) == [0, True, 9]


@pytest.mark.hip
def test_wrong_use_is_refused_by_name_and_leaves_no_error_for_torch_to_find(run):
    code = r"""
        saxpy, x = compile_saxpy()["saxpy"], Number(1)
        on_nvidia = type("Other", (Number,), {"__dlpack_device__": lambda self: (2, 0)})(1)
        for y, options, words in [
            (np.zeros(1, "f4"), {}, "in host memory, not on an AMD GPU"),
            (on_nvidia, {}, "DLPack device type 2"),
            (Number(1, device=1), {}, r"float\* y\) is on device 1"),
            (x, {"cluster": 1}, r"gfx90a\): clusters need sm_90"),
            (x, {"priority": -1}, "HIP has no priority"),
            (x, {"dependent_launch": True}, "needs sm_90"),
            (x, {"shared_mem": 65537}, "limit of 65536"),
            (x, {"grid": (1, 1, 65535)}, r"\(2147483647, 65535, 65534\)"),
            (x, {"block": (1, 1024)}, r"\(1024, 1023, 64\)"),
            (x, {"grid": 2**30, "block": 8}, "hipErrorInvalidConfiguration.hint: keep grid times block"),
            (x, {"grid": 999, "cooperative": True}, "999 blocks is over the limit of 128"),
        ]:
            saxpy(1.0, x, x, **ONE)
            with pytest.raises((ValueError, cudasnap.LaunchError), match="(?s)" + words):
                saxpy(1.0, x, y, **{**ONE, **options})
            assert hip.hipGetLastError() == 0
        with pytest.raises(cudasnap.LaunchError) as refused:
            compile_saxpy(arch="gfx90a")["saxpy"](1.0, 0, 0, **ONE, device=1)
        result = refused.value.message
    """
    assert "compiled for gfx90a, and is to run on device 1 (Stand-in 90, gfx1100)" in run(code)


@pytest.mark.hip
@pytest.mark.torch
def test_a_rocm_build_of_torch_gives_its_tensors_and_its_stream(run):
    code = """
        from launch import rig
        torch, streams = rig.torch_on_stand_in()
        saxpy, x, y = compile_saxpy()["saxpy"], Number(1), Number(0)
        tensors = [rig.tensor_at(each.host, each.address) for each in (x, y)]
        with pytest.raises(ValueError, match="this torch uses NVIDIA GPUs, and the program AMD's"):
            saxpy(1.0, *tensors, **ONE)
        torch.version.hip, streams[0] = "6.3", new_stream()  # all that sets such a build's tensors apart
        for _ in range(3):
            saxpy(1.0, *tensors, **ONE)
            saxpy(1.0, x.address, y.address, **ONE)
        result = y.get(), y.get(streams[0])
    """
    assert run(code) == [0, 6]


@pytest.mark.hip
def test_each_call_resolves_in_the_real_runtime(rocm):
    called = set(re.findall(r'"(hip[A-Z]\w+)"', Path(hip_driver.__file__).read_text()))
    code = f"""
        library = cudasnap.load_library("amdhip64")
        result = [name for name in {called} if not hasattr(library, name)]
    """
    assert "hipModuleLaunchKernel" in called and rocm.run(code) == []


@pytest.mark.hip
@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="needs a machine with no AMD GPU")
def test_the_real_runtime_reports_that_there_is_no_device(rocm):
    code = """
        result = []
        for arch in ("gfx90a", None):
            try:
                cudasnap.compile("__global__ void k() {}", arch=arch)["k"](grid=1, block=1)
            except cudasnap.CudaSnapError as error:
                result.append(str(error))
    """
    at_launch, at_compile = rocm.run(code)
    assert "hipErrorNoDevice\nhint: no AMD GPU is visible; check rocminfo" in at_launch
    assert "no arch was given" in at_compile and "hipErrorNoDevice" in at_compile


def test_the_kernel_drivers_list_gives_the_target_without_starting_hip(tmp_path, monkeypatch):
    monkeypatch.setattr(default_arch, "_AMD_NODES", str(tmp_path))
    for node, version, target in ((0, 0, None), (10, 110000, "gfx1100"), (2, 90010, "gfx90a")):
        (tmp_path / str(node)).mkdir()
        (tmp_path / f"{node}/properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
        assert default_arch._first_amd_target() == target
