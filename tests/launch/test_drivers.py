"""Drivers of other versions, and binaries that they refuse. Each needs a fresh process."""

import re
import shutil

import pytest
from launch import standin
from launch.rig import SAXPY

from support import wheels

PRELUDE = f"""
from cuda.bindings import driver
SAXPY = {SAXPY!r}
def attempt(source=SAXPY, stream=None, **options):
    try:
        cudasnap.compile(source, "saxpy", **options)["saxpy"](1.0, 0, 0, 0, grid=1, block=1, stream=stream)
    except cudasnap.LaunchError as error:
        return str(error)
def start():
    driver.cuInit(0)
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
"""


@pytest.fixture
def run(gpu_machine):
    standin.build_kernels(gpu_machine.env["STANDIN_KERNELS"], SAXPY, {"saxpy": "saxpy"})
    return lambda code, **env: gpu_machine.run(PRELUDE + code, env=env)


@pytest.mark.parametrize("version", [12080, 13000])
def test_a_green_contexts_stream_launches_and_can_be_awaited(run, version):
    code = """
import types
start()
green = driver.cuGreenCtxCreate(driver.CUdevResourceDesc(1), 0, 1)[1]
stream = int(driver.cuGreenCtxStreamCreate(green, 1, 0)[1])
memory = int(driver.cuMemAlloc(4)[1])
interface = dict(shape=(1,), typestr="<f4", data=(memory, False), stream=stream)
x = types.SimpleNamespace(__cuda_array_interface__=interface)
driver.cuMemcpyHtoD(memory, bytes.fromhex("0000803f"), 4)
saxpy = cudasnap.compile(SAXPY, "saxpy")["saxpy"]
for chosen in (stream, stream, stream, 0):
    saxpy(1.0, x, memory, 1, grid=1, block=1, stream=chosen)
content = bytearray(4)
driver.cuMemcpyDtoH(content, memory, 4)
result = memoryview(content).cast("f")[0]
"""
    assert run(code, STANDIN_VERSION=version) == 16


def test_a_first_launch_in_a_capture_says_to_launch_before_on_an_old_driver(run):
    code = """
start()
stream = driver.cuStreamCreate(1)[1]
def captured():
    driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    error = attempt(stream=stream)
    driver.cuStreamEndCapture(stream)
    return error
result = captured(), attempt(), captured()
"""
    first, outside, later = run(code, STANDIN_VERSION=12020)
    assert "hint: launch the kernel once before capturing" in first
    assert (outside, later) == (None, None)
    assert run(code, STANDIN_VERSION=12030) == [None] * 3


def test_bad_ptx_gives_the_drivers_log_and_does_not_blame_the_arch(run):
    error = run(
        """result = attempt(SAXPY.replace("if (", 'asm volatile("nonsense;"); if ('), output="ptx")"""
    )
    assert (
        "INVALID_PTX): the driver could not compile its PTX\nptxas: unknown instruction 'nonsense'" in error
    )
    assert "arch" not in error


def test_a_binary_of_a_newer_major_names_both_releases(run, gpu_machine):
    gpu_machine.use(*wheels.CU130)
    error = run('result = attempt(cuda="13")', STANDIN_VERSION=12080)
    assert "from CUDA 13.0 and the driver supports CUDA 12.8\nhint: upgrade the driver" in error
    assert run('result = attempt(cuda="12")', STANDIN_VERSION=12000) is None


def test_a_relocatable_object_is_linked_before_the_driver_gets_it(run):
    assert run('result = attempt(options=["-rdc=true"])') is None


def test_a_binary_for_one_gpu_or_family_is_refused_by_others(run):
    code = "result = [attempt(arch=arch) for arch in ('sm_100', 'sm_100f', 'sm_100a')]"
    blamed = "compiled for sm_100a, and is to run on device 0 (Stand-in 103, sm_103)"
    plain, family, specific = run(code, STANDIN_GPUS=103)
    assert (plain, family, blamed in specific) == (None, None, True)
    assert [error is None for error in run(code, STANDIN_GPUS=101)] == [True, False, False]


@pytest.mark.parametrize("status", [802, 803, 804])
def test_a_driver_that_does_not_suit_the_machine_is_named(run, gpu_machine, driver_dir, status):
    code = "result = attempt(arch=90)"
    assert re.search(rf"in {driver_dir}/libcuda.so.1\nhint: ", run(code, STANDIN_INIT=status))
    forward = shutil.copytree(driver_dir, gpu_machine.root / "usr/local/cuda/compat")
    error = run(code, STANDIN_INIT=status, LD_LIBRARY_PATH=forward)
    assert f"{forward}/libcuda.so.1" in error
    assert (f"take {forward} off LD_LIBRARY_PATH" in error) == (status != 802)


def test_no_exception_from_a_timer_is_lost(run):
    code = """
import signal, types
start()
saxpy = cudasnap.compile(SAXPY, "saxpy")["saxpy"]
address = int(driver.cuMemAlloc(4)[1])
array = types.SimpleNamespace(__cuda_array_interface__=dict(shape=(1,), typestr="<f4", data=(address, False)))
class Timeout(Exception):
    pass
def handler(*_):
    fired.append(True)
    raise Timeout
signal.signal(signal.SIGALRM, handler)
# In a function, because in Python 3.13.0 an exception at the end of a loop escapes the `try` around it.
def launch_until_fired(x, cluster):
    while not fired:
        saxpy(1.0, x, x, 1, grid=1, block=1, cluster=cluster)
result = 0
for x, cluster in ((address, None), (array, None), (array, 1)):
    saxpy(1.0, x, x, 1, grid=1, block=1, cluster=cluster)
    for _ in range(200):
        fired = []
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.0003)
            launch_until_fired(x, cluster)
            result += 1
        except Timeout:
            pass
"""
    assert run(code, STANDIN_NOOP=1) == 0
