"""Proving a snapshot's set by using it: loading, compiling, launching and building."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import msgspec

from cudasnap import _compile, _inventory, _lookup
from cudasnap._diagnosis import nvcc
from cudasnap._job import Job
from cudasnap._load import load_library
from cudasnap._model.snapshot import Snapshot
from cudasnap._release import Release
from cudasnap.errors import CudaSnapError, LaunchError, NotFoundError

Status = Literal["ok", "failed", "skipped"]

# By header, a statement that uses it. Each needs another part of the set to match, unlike cuda_fp16.h.
KERNEL_BODIES = {
    "cuda_fp8.h": "*out = float(__nv_fp8_e4m3(*out));",
    "cuda/std/type_traits": "*out = cuda::std::is_same<int, float>::value;",
    "cooperative_groups.h": "*out = cooperative_groups::this_thread_block().thread_rank();",
    "mma.h": "nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> f; *out = f.num_elements;",
}
FP8_SINCE = Release((11, 8))
ARCH = "sm_80"  # every NVRTC from 11.0 on has it
HIP_ARCH = "gfx90a"


class Step(msgspec.Struct, frozen=True):
    """One thing that was tried. `outcome` says what it gave or why it was skipped, or is the error."""

    name: str
    status: Status
    outcome: str | CudaSnapError


class Report(msgspec.Struct, frozen=True):
    snapshot: Snapshot
    steps: tuple[Step, ...]

    @property
    def ok(self) -> bool:
        has_error = any(problem.severity == "error" for problem in self.snapshot.problems)
        return not has_error and all(step.status != "failed" for step in self.steps)


def check(cuda: str | None = None, on_step: Callable[[Step], None] | None = None) -> Report:
    """Try this process's set, even where an explicit choice cannot be met.

    Args:
        cuda: The CUDA release to check, as for `get_snapshot`.
        on_step: Called with each step as it finishes.
    """
    snapshot = _inventory.current_snapshot(cuda)
    steps = []
    for step in _run_steps(snapshot, cuda):
        steps.append(step)
        if on_step:
            on_step(step)
    return Report(snapshot, tuple(steps))


def _run_steps(snapshot: Snapshot, cuda: str | None) -> Iterator[Step]:
    has_hiprtc = any(component.id == "library hiprtc" for component in snapshot.components)
    if has_hiprtc:
        yield _attempt(f"compile for {HIP_ARCH}", partial(_compile_kernel, "", "*out = 1;", HIP_ARCH, cuda))
    if snapshot.cuda or not has_hiprtc:
        yield from _run_nvrtc_steps(snapshot, cuda)
    if snapshot.build:
        yield _attempt("build with nvcc", partial(nvcc.build_program, cuda), "there is no host compiler")


def _run_nvrtc_steps(snapshot: Snapshot, cuda: str | None) -> Iterator[Step]:
    loaded = _attempt("load NVRTC", partial(_load_nvrtc, snapshot, cuda))
    yield loaded
    if loaded.status != "ok":
        return
    release = Release.parse(snapshot.cuda)
    lacks_fp8 = release is not None and release.minor is not None and release < FP8_SINCE
    for header, body in KERNEL_BODIES.items():
        if not (header == "cuda_fp8.h" and lacks_fp8):
            include = f"#include <{header}>\n"
            yield _attempt(f"compile {header}", partial(_compile_kernel, include, body, ARCH, cuda))
    yield _launch(cuda)


def _attempt(name: str, work: Callable[[], str | None], why_skipped: str = "") -> Step:
    """`work` says what it did, or returns None if it could not be tried."""
    try:
        summary = work()
    except CudaSnapError as error:
        return Step(name, "failed", error)
    return Step(name, "skipped", why_skipped) if summary is None else Step(name, "ok", summary)


def _load_nvrtc(snapshot: Snapshot, cuda: str | None) -> str:
    load_library("nvrtc", cuda=cuda)
    nvrtc = snapshot.find("library", "nvrtc")
    return f"{nvrtc.version or 'unknown version'} ({nvrtc.source})"


def _compile_kernel(includes: str, body: str, arch: str, cuda: str | None) -> str:
    source = f'{includes}extern "C" __global__ void check(float* out) {{ {body} }}\n'
    # A cached kernel would prove only that the set once worked.
    program = _compile.compile_uncached(Job(source, "check", arch=arch, cuda=cuda))
    return f"{len(program.binary)} bytes for {arch}"


def _launch(cuda: str | None) -> Step:
    from cudasnap._runtime import selftest
    from cudasnap._runtime.contexts import devices
    from cudasnap._runtime.driver_errors import DriverError

    try:
        devices()
    except LaunchError as error:
        # With no driver or no GPU there is nothing to prove. With a driver that fails, launches would too.
        try:
            _lookup.find_library("cuda")
        except NotFoundError:
            return Step("launch", "skipped", "there is no NVIDIA driver")
        has_no_gpu = isinstance(error, DriverError) and error.status == "CUDA_ERROR_NO_DEVICE"
        return Step("launch", "skipped" if has_no_gpu else "failed", error)

    def launch() -> str:
        return selftest.run(_compile.compile(selftest.SOURCE, selftest.NAME, cuda=cuda)[selftest.NAME])

    return _attempt("launch", launch)
