"""cudasnap as uv and pipx really install it, against real environments."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from environments.venvs import older_python, printed_json

from support import wheels

pytestmark = pytest.mark.tools

PROJECT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent
CUDA_12 = ("nvidia-cuda-nvrtc-cu12==12.9.86", "nvidia-cuda-runtime-cu12==12.9.79")
ONNX_RUNTIME = (
    *("onnxruntime-gpu==1.23.2", "nvidia-cublas-cu12==12.4.5.8", "nvidia-cudnn-cu12==9.1.0.70"),
    *("nvidia-cufft-cu12==11.2.1.3", "nvidia-curand-cu12==10.3.5.147", *CUDA_12),
)


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_venv(prefix, python, *requirements):
    succeed(PROGRAMS / "uv", "venv", "--python", python, prefix)
    succeed(PROGRAMS / "uv", "pip", "install", "--python", prefix, *requirements)
    return prefix


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Everything that the installers write goes here, apart from their caches of downloads."""
    directory = tmp_path_factory.mktemp("tools")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("UV_TOOL_DIR", "UV_TOOL_BIN_DIR", "PIPX_HOME", "PIPX_BIN_DIR", "PIPX_MAN_DIR"):
            patch.setenv(name, str(directory / name.lower()))
        patch.setenv("CUDASNAP_CACHE_DIR", str(directory / "cache"))
        patch.setenv("CUDASNAP_SYSROOT", str(directory))  # hides this machine's own toolkit
        patch.setenv("PATH", "/usr/bin:/bin")
        patch.delenv("VIRTUAL_ENV", raising=False)
        yield directory


@pytest.fixture(scope="module")
def wheel(base):
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", base, PROJECT)
    return next(base.glob("*.whl"))


@pytest.fixture(scope="module", params=["uvx", "uv tool", "pipx", "pipx run"])
def snapshot(request, base, wheel):
    """The words that start the command."""
    if request.param == "uvx":
        return [PROGRAMS / "uvx", "--python", sys.executable, "--from", wheel, "snapshot"]
    if request.param == "pipx run":
        return [PROGRAMS / "pipx", "run", "--spec", wheel, "snapshot"]
    if request.param == "uv tool":
        succeed(PROGRAMS / "uv", "tool", "install", "--python", sys.executable, wheel)
        return [base / "uv_tool_bin_dir/snapshot"]
    succeed(PROGRAMS / "pipx", "install", wheel)
    return [base / "pipx_bin_dir/snapshot"]


@pytest.fixture(scope="session")
def conda():
    return wheels.conda_prefix(
        "python=3.12", "cuda-nvrtc", "cuda-cudart-dev", "cuda-crt-dev_linux-64", "cuda-version=12.9"
    )


@pytest.fixture(scope="module")
def targets(conda, base, wheel):
    """By kind, its directory, and the directory from which it can import cudasnap if it is new enough."""
    old = older_python("3.9", "3.10") or wheels.conda_prefix("python=3.10") / "bin/python"
    found = {
        "venv": make_venv(base / "venv", sys.executable, *wheels.CU129),
        "old": make_venv(base / "old", old, *wheels.CU129),
        "conda": conda,
    }
    for kind in ("venv", "conda"):
        beside = ("--python", found[kind] / "bin/python", "--target", base / f"cudasnap-for-{kind}")
        succeed(PROGRAMS / "uv", "pip", "install", *beside, wheel)
    return found


@pytest.mark.parametrize("kind", ["venv", "conda", "old"])
def test_it_examines_the_users_environment(snapshot, targets, base, kind):
    prefix = targets[kind]
    named = printed_json(run(*snapshot, "refresh", "--json", "--python", prefix))
    nvrtc = next(each for each in named["components"] if each["name"] == "nvrtc")
    assert (named["cuda"], named["prefix"]) == ("12.9", str(prefix)) and nvrtc["path"].startswith(str(prefix))

    active = {"CONDA_PREFIX" if kind == "conda" else "VIRTUAL_ENV": str(prefix)}
    assert printed_json(run(*snapshot, "show", "--json", env=os.environ | active)) == named
    if kind != "old":
        inside = {"PYTHONPATH": str(base / f"cudasnap-for-{kind}")}
        command = (prefix / "bin/python", "-B", "-m", "cudasnap", "refresh", "--json")
        assert printed_json(run(*command, env=os.environ | inside)) == named

    report = printed_json(run(*snapshot, "check", "--json", env=os.environ | active))
    assert report["prefix"] == str(prefix) and report["ok"]


def test_it_repairs_the_projects_environment(snapshot, tmp_path):
    prefix = make_venv(tmp_path / ".venv", older_python("3.9", "3.10") or sys.executable, CUDA_12[1])
    env = os.environ | {"UV": str(PROGRAMS / "uv")}
    assert run(*snapshot, "find", "nvrtc", cwd=tmp_path).returncode == 1
    succeed(*snapshot, "check", "--fix", "--yes", cwd=tmp_path, env=env)
    assert succeed(*snapshot, "find", "nvrtc", cwd=tmp_path).startswith(str(prefix))
    shutil.rmtree(prefix)


# With no GPU the session falls back to the CPU, but only after it has loaded its CUDA provider, or failed to.
START_A_SESSION = """
import onnxruntime.datasets
model = onnxruntime.datasets.get_example("sigmoid.onnx")
onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
print(open("/proc/self/maps").read())
"""


def test_onnx_runtime_loads_the_wheels_libraries_only_under_libs(base):
    prefix = make_venv(base / "onnx", sys.executable, *ONNX_RUNTIME)
    nvidia = next(prefix.glob("lib/*/site-packages/nvidia"))
    libraries = [str(nvidia / path) for path in ("cublas/lib/libcublas.so.12", "cudnn/lib/libcudnn.so.9")]
    command = (prefix / "bin/python", "-c", START_A_SESSION)

    alone = run(*command)
    assert "cannot open shared object file" in alone.stderr
    assert not any(path in alone.stdout for path in libraries)
    helped = run(PROGRAMS / "snapshot", "run", "--python", prefix, "--libs", "--", *command)
    assert "cannot open shared object file" not in helped.stderr
    assert all(path in helped.stdout for path in libraries), helped.stderr
