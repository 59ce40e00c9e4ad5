"""The build that `snapshot check` runs."""

import os
import shutil
import subprocess
import sys
import tempfile

from cudasnap._diagnosis.child.tools import Absent
from cudasnap._home import build_env
from cudasnap.errors import CompileError

SOURCE = """\
#include <cuda.h>
#include <cuda_fp16.h>

__global__ void halve(__half *x) { x[threadIdx.x] = __float2half(__half2float(x[threadIdx.x]) / 2); }

int main() {
    cuInit(0);
    halve<<<1, 1>>>(nullptr);
    return cudaDeviceSynchronize();
}
"""
LOG_LINES = 40


def build_program(cuda: str | None) -> str:
    """Build and link a program and say what was done."""
    env = {**os.environ, **build_env(cuda=cuda)}
    compiler = "cl" if sys.platform == "win32" else "g++"
    is_chosen_by_user = env.get("NVCC_CCBIN") or any(
        option in env.get(flags, "")
        for flags in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
        for option in ("-ccbin", "--compiler-bindir")
    )
    if not is_chosen_by_user and shutil.which(compiler, path=env["PATH"]) is None:
        raise Absent("there is no host compiler")
    nvcc = env["CUDACXX"]
    with tempfile.TemporaryDirectory(prefix="cudasnap-") as directory:
        with open(os.path.join(directory, "check.cu"), "w", encoding="ascii") as file:
            file.write(SOURCE)
        try:
            done = subprocess.run(
                [nvcc, "check.cu", "-o", "check", "-cudart", "shared", "-lcuda"],
                cwd=directory,
                env={**env, "TMPDIR": "."},  # nvcc pastes this path into shell commands
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise CompileError(f"nvcc did not run: {error}", f"reinstall the package of {nvcc}") from None
    if done.returncode:
        raise CompileError(
            f"{nvcc} could not build a small program (exit status {done.returncode})",
            hint=_next_step(done.stdout),
            details=[f"  {line}" for line in done.stdout.strip().splitlines()[:LOG_LINES]],
        )
    return "compiled and linked a program"


def _next_step(log: str) -> str:
    if "exception specification" in log and "math_functions" in log:
        return (
            "this glibc is too new for this CUDA, whose headers declare its math functions differently: "
            "install a newer nvcc, or set NVCC_CCBIN to a compiler with an older glibc, as conda's gxx is"
        )
    if "host_config.h" in log:
        return "this nvcc refuses the host compiler: set NVCC_CCBIN to one that it supports"
    return (
        "if the host compiler is at fault, set NVCC_CCBIN to one that this nvcc supports; "
        "otherwise reinstall nvcc, nvvm, crt and cudart"
    )
