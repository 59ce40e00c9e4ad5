"""With no `arch`, a compile finds its GPU and leaves the driver uninitialised."""

import pytest
from launch import standin
from launch.rig import SAXPY

ARCH_AND_DRIVER = f"""
import ctypes, sys
try:
    arch = cudasnap.compile({SAXPY!r}, "saxpy").arch
except cudasnap.CompileError as error:
    arch = str(error)
initialised = ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0
result = arch, initialised
"""


@pytest.fixture
def nvml_machine(gpu_machine, tmp_path):
    directory = standin.build_nvml(tmp_path / "nvml")
    gpu_machine.env["LD_LIBRARY_PATH"] = f"{gpu_machine.env['LD_LIBRARY_PATH']}:{directory}"
    gpu_machine.env["STANDIN_NVML"] = "90"
    return gpu_machine


def test_a_worker_forked_after_a_compile_can_launch(nvml_machine):
    standin.build_kernels(nvml_machine.env["STANDIN_KERNELS"], SAXPY, {"saxpy": "saxpy"})
    status = nvml_machine.run(f"""
        import multiprocessing
        saxpy = cudasnap.compile({SAXPY!r}, "saxpy")["saxpy"]
        launch = lambda: saxpy(1.0, 0, 0, 0, grid=1, block=1)
        worker = multiprocessing.get_context("fork").Process(target=launch)
        worker.start()
        worker.join()
        result = worker.exitcode
    """)
    assert status == 0


@pytest.mark.parametrize(
    ("gpus", "visible", "order", "arch"),
    [
        ("80,90,86", None, None, "sm_90"),
        ("80,90,86", None, "PCI_BUS_ID", "sm_80"),
        ("80,90,86", "1,0", None, "sm_80"),
        ("80,90,86", "1,0", "PCI_BUS_ID", "sm_90"),
        ("80,90,86", "GPU-2222-a", None, "sm_86"),
        ("80,90,86", "GPU-2,GPU-1", None, "sm_86"),
        ("75x,80", "0", "PCI_BUS_ID", "sm_80"),
        ("90,80m", None, None, "sm_80"),
        ("90,80m", "MIG-1111-b", None, "sm_80"),
        ("90,80m", "MIG-GPU-1111-a/1/0", None, "sm_80"),
    ],
)
def test_the_first_visible_gpu_is_the_target(nvml_machine, gpus, visible, order, arch):
    env = {"STANDIN_NVML": gpus, "CUDA_VISIBLE_DEVICES": visible, "CUDA_DEVICE_ORDER": order}
    assert nvml_machine.run(ARCH_AND_DRIVER, env=env) == [arch, False]


@pytest.mark.parametrize("visible", ["", "-1", "1"])
def test_hiding_every_gpu_asks_for_an_arch(nvml_machine, visible):
    error, initialised = nvml_machine.run(ARCH_AND_DRIVER, env={"CUDA_VISIBLE_DEVICES": visible})
    assert f"CUDA_VISIBLE_DEVICES={visible!r} names no GPU" in error
    assert not initialised


def test_the_driver_is_asked_where_nvml_cannot_tell(nvml_machine):
    for env in ({"STANDIN_NVML": None}, {"CUDA_VISIBLE_DEVICES": "GPU-unknown"}):
        assert nvml_machine.run(ARCH_AND_DRIVER, env={"STANDIN_GPUS": "86", **env}) == ["sm_86", True]


def test_once_the_driver_is_initialised_the_current_device_is_the_target(nvml_machine):
    start = """
from cuda.bindings import driver
driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(1)[1])
"""
    env = {"STANDIN_GPUS": "90,80", "STANDIN_NVML": "90,80"}
    assert nvml_machine.run(start + ARCH_AND_DRIVER, env=env) == ["sm_80", True]


def test_a_cached_compile_imports_nothing_heavy_and_ends_its_nvml_session(nvml_machine):
    code = f"""
        import sys
        before = set(sys.modules)
        cudasnap.compile({SAXPY!r}, "saxpy")["saxpy"]
        heavy = {{"cuda.bindings", "typing", "re", "collections"}} & (set(sys.modules) - before)
        import ctypes
        sessions = ctypes.c_int.in_dll(ctypes.CDLL("libnvidia-ml.so.1"), "standin_sessions")
        result = sorted(heavy), sessions.value
    """
    nvml_machine.run(code)
    assert nvml_machine.run(code) == [[], 0]
