"""The compile rows of the speed table."""

import itertools
import tempfile
from collections.abc import Iterator

from harness import Row, fresh, fresh_rows, interleaved

from support import wheels

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
"""
BLOCK_SUM = """
#include <cub/block/block_reduce.cuh>
__global__ void total(int* x) {
  using Reduce = cub::BlockReduce<int, %d>;
  __shared__ Reduce::TempStorage scratch;
  x[0] = Reduce(scratch).Sum(x[threadIdx.x]);
}
"""
# Both sides get this source, which no cache has seen.
UNSEEN = f"{SAXPY!r} + '// ' + __import__('os').urandom(8).hex()"

OURS = """
import cudasnap
program = cudasnap.compile({source}, "saxpy", arch="sm_90")
"""
CUDA_CORE = """
from cuda.core import Program, ProgramOptions
{imports}
Program({source}, "c++", ProgramOptions(arch="sm_90")).compile("cubin"{cache})
"""


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        # cuda.core does not look on PYTHONPATH, so the first two rows use this environment's own NVRTC.
        env = {"CUDASNAP_CACHE_DIR": f"{directory}/ours"}
        cached = CUDA_CORE.format(
            source=repr(SAXPY),
            imports="from cuda.core.utils import FileStreamProgramCache",
            cache=f", cache=FileStreamProgramCache({directory + '/theirs'!r})",
        )
        yield from fresh_rows(
            "Import and a cached kernel",
            "cuda.core with its disk cache",
            OURS.format(source=repr(SAXPY)),
            cached,
            (50, 50),
            env,
        )
        yield from fresh_rows(
            "Import and an uncached small kernel",
            "cuda.core",
            OURS.format(source=UNSEEN),
            CUDA_CORE.format(source=UNSEEN, imports="", cache=""),
            (2, 2),
            env,
        )
        yield from _cub_rows({**env, "PYTHONPATH": wheels.site(*wheels.CU13)})


def _cub_rows(env: dict[str, object]) -> Iterator[Row]:
    serial = itertools.count()

    def timed(code: str, setup: str = "") -> float:
        sources = [f"{BLOCK_SUM % (32 * warps)}// {next(serial)}" for warps in range(1, 9)]
        return fresh(code, env, f"import cudasnap; sources = {sources}; {setup}")

    many = "cudasnap.compile_many([cudasnap.Job(s, 'total', arch=90) for s in sources], workers=2)"
    loop = "[cudasnap.compile(s, 'total', arch=90) for s in sources]"
    times = interleaved(lambda: timed(many), lambda: timed(loop), 3)
    yield Row("Eight cub kernels through `compile_many`, 2 workers", "a loop", *times, 1.6)

    def second(auto_pch: bool) -> float:
        step = f"cudasnap.compile(sources.pop(), 'total', arch=90, auto_pch={auto_pch})"
        return timed(step, setup=step)

    times = interleaved(lambda: second(True), lambda: second(False), 5)
    yield Row("A second cub kernel with `auto_pch`", "the same without it", *times, 2)
