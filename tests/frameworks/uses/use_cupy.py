"""Use CuPy as far as that goes without a GPU: compile a kernel as it does for every array operation."""

import importlib.metadata
import warnings

warnings.filterwarnings("error", r"(?s).*multiple CuPy packages")

import cupy  # noqa: E402
from cupy._core import core  # noqa: E402
from cupy.cuda import compiler  # noqa: E402

options = core.add_cupy_include_dirs(core.add_runtime_include_dirs(core.assemble_cupy_compiler_options(())))
source = (
    "#include <cupy/carray.cuh>\n#include <cupy/float16.cuh>\n__global__ void f(float16 *x) { x[0] = x[1]; }"
)
program = compiler._NVRTCProgram(source, "f.cu", method="cubin")
cubin, _ = program.compile((*options, "-arch=sm_80", "--device-as-default-execution-space"))
assert cubin

# CuPy loads these only on use. One that is absent is no fault, but one that is there must load.
for name in ("cublas", "curand", "cusolver", "cusparse"):
    if any(importlib.metadata.distributions(name=f"nvidia-{name}")):
        assert getattr(cupy.cuda, name)
