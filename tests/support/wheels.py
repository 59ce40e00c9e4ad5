"""NVIDIA's real wheels and conda packages, installed once into `.wheels/` (or $CUDASNAP_TEST_WHEELS)."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

STORE = Path(os.environ.get("CUDASNAP_TEST_WHEELS") or Path(__file__).parents[2] / ".wheels")

CU124 = (
    *("nvidia-cuda-nvrtc-cu12==12.4.127", "nvidia-cuda-runtime-cu12==12.4.127"),
    *("nvidia-cuda-cccl-cu12==12.4.127.post1", "nvidia-cuda-nvcc-cu12==12.4.131"),
    "nvidia-nvjitlink-cu12==12.4.127",
)
CU129 = ("cuda-toolkit[nvrtc,cudart,nvcc,cccl,nvjitlink]==12.9.1",)
CU130 = ("cuda-toolkit[nvrtc,cudart,crt,cccl,nvjitlink]==13.0.2",)
CU13 = ("cuda-toolkit[nvrtc,cudart,crt,cccl,nvjitlink]==13.*",)
NVCC130 = ("cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvrtc]==13.0.2",)
NVCC13 = ("cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvrtc]==13.*",)


def site(*requirements, pip_options=()):
    """A `pip install --target` directory. Tests share it, so they must not change it."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target"]
    return _once(pip, (*requirements, *pip_options))


def conda_prefix(*specs):
    """A conda-forge environment, shared likewise. It needs micromamba."""
    return _once(["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"], specs)


def _once(command, arguments):
    target = STORE / hashlib.sha256(" ".join(arguments).encode()).hexdigest()[:12]
    # Marked, not renamed into place: conda writes the prefix into its files.
    complete = target.with_suffix(".complete")
    STORE.mkdir(parents=True, exist_ok=True)
    if not complete.exists():
        with FileLock(f"{target}.lock"):
            if not complete.exists():
                shutil.rmtree(target, ignore_errors=True)
                subprocess.run([*command, target, *arguments], check=True)
                complete.touch()
    return target
