"""NVIDIA's real wheels, installed once with pip into `.wheels/` (or $CUDASNAP_TEST_WHEELS)."""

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
    arguments = (*requirements, *pip_options)
    target = STORE / hashlib.sha256(" ".join(arguments).encode()).hexdigest()[:12]
    if not target.exists():
        STORE.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not target.exists():
                partial = target.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", partial]
                subprocess.run([*pip, *arguments], check=True)
                partial.rename(target)
    return target
