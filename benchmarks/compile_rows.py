"""The compile rows of the speed table."""

import itertools
import tempfile
from collections.abc import Iterator
from functools import partial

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
LOOP = "[cudasnap.compile(s, 'total', arch=90) for s in sources]"
# Each way to compile `sources` at once: the untimed setup, and the code.
AT_ONCE = {
    "through `compile_many`, 2 workers": (
        "",
        "cudasnap.compile_many([cudasnap.Job(s, 'total', arch=90) for s in sources], workers=2)",
    ),
    "from threads": (
        "from concurrent.futures import ThreadPoolExecutor",
        "list(ThreadPoolExecutor(8).map(lambda s: cudasnap.compile(s, 'total', arch=90), sources))",
    ),
    "through `aio`": (
        "import asyncio",
        """
        async def main():
            await asyncio.gather(*(cudasnap.aio.compile(s, 'total', arch=90) for s in sources))
        asyncio.run(main())
        """,
    ),
}


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        # cuda.core does not look on PYTHONPATH, so the rows beside it use this environment's own NVRTC.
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
        work = "Import and an uncached small kernel"
        ours, theirs = OURS.format(source=UNSEEN), CUDA_CORE.format(source=UNSEEN, imports="", cache="")
        yield from fresh_rows(work, "cuda.core", ours, theirs, (2, 2), env)
        # Not held to one core, so the worker starts while the caller is still importing.
        times = interleaved(partial(fresh, ours, env), partial(fresh, theirs, env), 21)
        yield Row(f"{work}, two cores", "cuda.core", *times, 3.5)
        yield from _cub_rows({**env, "PYTHONPATH": wheels.site(*wheels.CU13)})


def _cub_rows(env: dict[str, object]) -> Iterator[Row]:
    serial = itertools.count()

    def timed(code: str, setup: str = "") -> float:
        sources = [f"{BLOCK_SUM % (32 * warps)}// {next(serial)}" for warps in range(1, 9)]
        return fresh(code, env, f"import cudasnap; sources = {sources}; {setup}")

    for way, (setup, code) in AT_ONCE.items():
        times = interleaved(partial(timed, code, setup), partial(timed, LOOP), 3)
        yield Row(f"Eight cub kernels {way}", "a loop", *times, 1.6)

    def second(auto_pch: bool) -> float:
        step = f"cudasnap.compile(sources.pop(), 'total', arch=90, auto_pch={auto_pch})"
        return timed(step, setup=step)

    times = interleaved(lambda: second(True), lambda: second(False), 5)
    yield Row("A second cub kernel with `auto_pch`", "the same without it", *times, 2)
