"""Runs each test that takes `gpu` on one stand-in GPU, on two unlike ones, and on real hardware.

A process can hold only one driver, so each of the three has a second pytest process, which runs the tests
that it is sent and answers with their outcomes.
"""

import os
import subprocess
import sys
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from support import wheels
from support.machine import Machine

CHANNEL = os.environ.get("LAUNCH_TEST_CHANNEL")
STAND_INS = {"one-gpu": "90", "two-gpus": "80,90"}
_reports = []


def _equip(machine, driver_dir, gpus):
    machine.use(*wheels.CU129)
    (machine.base / "kernels").mkdir()
    machine.env.update(
        LD_LIBRARY_PATH=driver_dir, STANDIN_GPUS=gpus, STANDIN_KERNELS=machine.base / "kernels"
    )
    return machine


@pytest.fixture
def gpu_machine(machine, driver_dir):
    """A machine with NVRTC and a stand-in GPU, for tests that need a fresh process."""
    return _equip(machine, driver_dir, "90")


def _has_gpu():
    ask = "import ctypes; raise SystemExit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
    return subprocess.run([sys.executable, "-c", ask], capture_output=True).returncode == 0


@pytest.fixture(scope="session", params=[*STAND_INS, pytest.param("real", marks=pytest.mark.gpu)])
def backend(request, tmp_path_factory):
    if CHANNEL:
        yield None
        return
    machine = Machine(tmp_path_factory.mktemp(request.param))
    if request.param in STAND_INS:
        _equip(machine, request.getfixturevalue("driver_dir"), STAND_INS[request.param])
        env = machine.environ(PATH=os.environ["PATH"], CUDASNAP_TEST_WHEELS=wheels.STORE)
        # An installed torch or CuPy would choose its own CUDA, whose wheels lack cub.
        env.update(CUDASNAP_CUDA="12")
    elif _has_gpu():
        # The environment as it is, with its own NVRTC, torch and CuPy. Nothing is fetched.
        env = {**os.environ, "CUDASNAP_CACHE_DIR": str(machine.cache)}
    else:
        pytest.skip("there is no NVIDIA GPU")
    env.update(CUDASNAP_ARCH="")
    ours, theirs = Pipe()
    env["LAUNCH_TEST_CHANNEL"] = str(theirs.fileno())
    options = ["-q", "-m", "", "-p", "no:cacheprovider", "--basetemp", machine.base / "tmp"]
    command = [sys.executable, "-m", "pytest", Path(__file__).parent, *options]
    with subprocess.Popen(command, env=env, pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL), ours:
        theirs.close()
        yield ours


@pytest.fixture
def gpu(backend):
    if not CHANNEL:
        yield backend
        return
    from launch.rig import Rig, reset_streams

    yield Rig()
    reset_streams()


def pytest_pyfunc_call(pyfuncitem):
    if CHANNEL or "gpu" not in pyfuncitem.funcargs:
        return None
    channel = pyfuncitem.funcargs["gpu"]
    channel.send((pyfuncitem.path.name, pyfuncitem.name))
    for outcome, text in channel.recv():
        if outcome == "failed":
            pytest.fail(text, pytrace=False)
        if outcome == "skipped":
            pytest.skip(text)
    return True


def pytest_runtest_logreport(report):
    if CHANNEL:
        _reports.append((report.outcome, report.longrepr[2] if report.skipped else report.longreprtext))


def pytest_runtestloop(session):
    if not CHANNEL:
        return None
    items = {(item.path.name, item.name): item for item in session.items}
    with Connection(int(CHANNEL)) as channel:
        while True:
            try:
                item = items[channel.recv()]
            except EOFError:
                return True
            _reports.clear()
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            channel.send(_reports)
