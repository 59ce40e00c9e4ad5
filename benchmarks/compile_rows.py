"""The compile rows of the speed table."""

import itertools
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Row, fresh, fresh_rows, interleaved, one_core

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
ONE_WITH_PCH = "import cudasnap; cudasnap.compile(*sources, 'total', arch=90, auto_pch=True)"
BATCH_WITH_PCH = """
import cudasnap
cudasnap.compile_many([cudasnap.Job(s, "total", arch=90, auto_pch=True) for s in sources])
"""
NVRTC_LIBRARIES = ("libnvrtc-builtins", "libnvrtc")
# cuda.core adopts a library that is loaded already, so both sides have the same compiler and headers.
CUDA_CORE_WITH_CUB = """
import ctypes
libraries = [ctypes.CDLL(path) for path in {libraries}]
from cuda.core import Program, ProgramOptions
for source in sources:
    Program(source, "c++", ProgramOptions(arch="sm_90", include_path={include_dirs})).compile("cubin")
"""
# A caller and its callee as LTO IR, in the files that LINK_INPUTS names.
MAKE_LINK_INPUTS = """
import cudasnap, pathlib
caller = "__device__ int twice(int); __global__ void k(int* x) { *x = twice(*x); }"
for path, source in zip(LINK_INPUTS, (caller, "__device__ int twice(int x) { return 2 * x; }")):
    pathlib.Path(path).write_bytes(cudasnap.compile(source, arch="sm_90", output="ltoir").binary)
"""
OUR_LINK = """
import cudasnap
assert cudasnap.link(LINK_INPUTS, arch="sm_90").binary
"""
CUDA_CORES_LINK = """
from cuda.core import Linker, LinkerOptions, ObjectCode
objects = [ObjectCode.from_ltoir(open(path, "rb").read()) for path in LINK_INPUTS]
Linker(*objects, options=LinkerOptions(arch="sm_90", link_time_optimization=True)).link("cubin")
"""
WHOLE_FILE = f"""
#include <cstdio>
#include <vector>
{SAXPY}
int main() {{
  std::vector<float> host(256);
  saxpy<<<1, 256>>>(2, nullptr, nullptr, host.size());
  std::puts(cudaGetErrorString(cudaDeviceSynchronize()));
}}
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
            (100, 65),
            env,
        )
        work = "Import and an uncached small kernel"
        ours, theirs = OURS.format(source=UNSEEN), CUDA_CORE.format(source=UNSEEN, imports="", cache="")
        yield from fresh_rows(work, "cuda.core", ours, theirs, (2, 2), env)
        # Not held to one core, so the worker starts while the caller is still importing.
        times = interleaved(partial(fresh, ours, env), partial(fresh, theirs, env), 21)
        yield Row(f"{work}, two cores", "cuda.core", *times, 3.5)
        yield from _cub_rows({**env, "PYTHONPATH": wheels.site(*wheels.CU13)})
        yield from _pch_rows(directory, {**env, "PYTHONPATH": wheels.site(*wheels.CU13)})
        yield _link_row(directory, env)
        yield _nvcc_row(directory, {**env, "PYTHONPATH": wheels.site(*wheels.NVCC13)})


def _pch_rows(directory: str, env: dict[str, object]) -> Iterator[Row]:
    site, serial = wheels.site(*wheels.CU13), itertools.count()
    theirs = CUDA_CORE_WITH_CUB.format(
        libraries=[str(next(site.glob(f"nvidia/*/lib/{name}.so.*"))) for name in NVRTC_LIBRARIES],
        include_dirs=[str(next(site.glob(f"nvidia/*/{name}"))) for name in ("include", "include/cccl")],
    )

    def timed(code: str, count: int, env: dict[str, object]) -> float:
        body = BLOCK_SUM.replace("x[0]", f"x[{next(serial)}]")
        return fresh(code, env, f"sources = {[body % (32 * warps) for warps in range(1, count + 1)]}")

    def on_an_empty_cache() -> float:
        with tempfile.TemporaryDirectory(dir=directory) as cache:
            return timed(BATCH_WITH_PCH, 8, {**env, "CUDASNAP_CACHE_DIR": cache})

    times = interleaved(partial(timed, ONE_WITH_PCH, 1, env), partial(timed, theirs, 1, env), 7)
    yield Row("Import and a cub kernel whose body was edited, `auto_pch`", "cuda.core", *times, 2.5)
    times = interleaved(on_an_empty_cache, partial(timed, theirs, 8, env), 3)
    work = "Eight variants of a cub kernel, `compile_many` with `auto_pch`, empty cache"
    yield Row(work, "a cuda.core loop", *times, 3)


def _link_row(directory: str, env: dict[str, object]) -> Row:
    setup = f"LINK_INPUTS = {[f'{directory}/{name}.ltoir' for name in ('caller', 'callee')]}"
    fresh(MAKE_LINK_INPUTS, env, setup)
    with one_core():
        times = interleaved(
            partial(fresh, OUR_LINK, env, setup), partial(fresh, CUDA_CORES_LINK, env, setup), 21
        )
    return Row("Import and a cached `link`", "cuda.core's `Linker`", *times, 50)


def _nvcc_row(directory: str, env: dict[str, object]) -> Row:
    source = Path(directory, "app.cu")
    source.write_text(WHOLE_FILE)
    nvcc = next(wheels.site(*wheels.NVCC13).glob("nvidia/*/bin/nvcc"))
    command = [str(nvcc), "-cubin", "-arch=sm_90", str(source), "-o", f"{directory}/app.cubin"]
    setup = f"import pathlib, subprocess; source = pathlib.Path({str(source)!r})"
    ours = "import cudasnap; cudasnap.compile(source, compiler='nvcc', arch='sm_90')['saxpy']"
    theirs = f"subprocess.run({command}, check=True)"
    with one_core():
        times = interleaved(partial(fresh, ours, env, setup), partial(fresh, theirs, env, setup), 9)
    return Row("Import and a cached nvcc compile", "nvcc", *times, 100)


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
