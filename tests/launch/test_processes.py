"""What needs a fresh process: a missing or unfit driver, a fork, the examples and `snapshot check`."""

import re
from pathlib import Path

import pytest
from launch import standin
from launch.rig import SAXPY

from cudasnap._runtime import selftest
from support import wheels

ROOT = Path(__file__).parents[2]
ATTEMPT = f"""
def attempt(**options):
    try:
        cudasnap.compile({SAXPY!r}, "saxpy", **options)["saxpy"](1.0, 0, 0, 0, grid=1, block=1)
    except cudasnap.LaunchError as error:
        return str(error)
"""


def test_no_driver_and_a_stub_are_told_apart(machine, tmp_path):
    machine.use(*wheels.CU129)
    code = ATTEMPT + "result = attempt(arch='sm_90')"
    assert re.search("no usable NVIDIA driver.*hint:", machine.run(code), re.DOTALL)
    (tmp_path / "stub.c").write_text("int cuInit(unsigned flags) { return 34; }")
    stub = standin.build_library(tmp_path / "lib", tmp_path / "stub.c")
    assert re.search("is a stub.*\nhint:", machine.run(code, env={"LD_LIBRARY_PATH": stub}))


def test_no_gpu_and_new_ptx_give_the_fix(gpu_machine):
    code = ATTEMPT + "result = attempt(arch='sm_90', output='ptx')"
    ptx = gpu_machine.run(code, env={"STANDIN_VERSION": 12040})
    assert "PTX is from CUDA 12.9 and the driver supports CUDA 12.4\nhint: upgrade" in ptx
    assert "no GPU is visible" in gpu_machine.run(code, env={"STANDIN_GPUS": "none"})


def test_a_fork_after_a_launch_fails_clearly(gpu_machine):
    standin.build_kernels(gpu_machine.env["STANDIN_KERNELS"], SAXPY, {"saxpy": "saxpy"})
    code = """
import multiprocessing
def forked():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(attempt, kwds={"arch": "sm_90"})
result = forked(), attempt(), forked()
"""
    before, parent, after = gpu_machine.run(ATTEMPT + code)
    assert (before, parent) == (None, None)
    assert "spawn" in after


def test_launches_go_on_after_the_current_context_is_destroyed(gpu_machine):
    standin.build_kernels(gpu_machine.env["STANDIN_KERNELS"], SAXPY, {"saxpy": "saxpy"})
    code = f"""
from cuda.bindings import driver
driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
saxpy = cudasnap.compile({SAXPY!r}, "saxpy")["saxpy"]
saxpy(1.0, 0, 0, 0, grid=1, block=1)
driver.cuDevicePrimaryCtxRelease(0)
saxpy(1.0, 0, 0, 0, grid=1, block=1)
result = driver.cuDevicePrimaryCtxGetState(0)[2]
"""
    assert gpu_machine.run(code) == 1


def test_check_launches_and_notices_a_wrong_result(gpu_machine):
    for source, status in ((selftest.SOURCE, 0), (selftest.SOURCE.replace("+ i;", "- i;"), 1)):
        standin.build_kernels(gpu_machine.env["STANDIN_KERNELS"], source, {selftest.NAME: selftest.NAME})
        done = gpu_machine.command("check")
        assert done.returncode == status, done.stdout + done.stderr
        assert re.search(r"^kernels.*launch.*Stand-in 90", done.stdout, re.MULTILINE)


@pytest.mark.parametrize("toolkit", [wheels.CU124, wheels.CU130], ids=["12", "13"])
def test_every_driver_call_is_in_nvidias_headers_since_12_0(toolkit, tmp_path):
    standin.build_driver(tmp_path, toolkit)  # gcc compares each prototype with cuda.h
    code = {path.name: path.read_text() for path in (ROOT / "src/cudasnap/_runtime").rglob("*.py")}
    calls = {name: set(re.findall(r'[."](cu[A-Z]\w+)', text)) for name, text in code.items()}
    called = calls.pop("cuda_driver.py")
    assert not any(calls.values())
    typedefs = (standin.include_dir(toolkit) / "cudaTypedefs.h").read_text()
    old = {name for name, since in re.findall(r"PFN_(cu\w+?)_v(\d{4,})", typedefs) if int(since) <= 12000}
    assert "cuLaunchKernelEx" in called
    assert called - old == {"cuStreamGetGreenCtx", "cuCtxFromGreenCtx"}  # only for streams of those


def test_a_gpu_newer_than_nvrtc_runs_ptx(gpu_machine):
    standin.build_kernels(gpu_machine.env["STANDIN_KERNELS"], selftest.SOURCE, {selftest.NAME: selftest.NAME})
    code = """
        from cudasnap._runtime import selftest
        program = cudasnap.compile(selftest.SOURCE, selftest.NAME)
        result = program.output, selftest.run(program[selftest.NAME])
    """
    assert gpu_machine.run(code, env={"STANDIN_GPUS": 150}) == ["ptx", "Stand-in 150"]
