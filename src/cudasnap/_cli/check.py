"""`snapshot check`: prove the set by using it."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec

from cudasnap import _compile, _lookup
from cudasnap._cli.output import GREEN, RED, YELLOW, print_json, print_problems, print_styled
from cudasnap._entry import printable
from cudasnap._load import load_library
from cudasnap._model.snapshot import Snapshot
from cudasnap.errors import CudaSnapError, LaunchError, NotFoundError

# cuda_fp16.h compiles even on a broken mix. Each of these needs another part of the set to match.
KERNELS = {
    "cuda_fp8.h": "*out = float(__nv_fp8_e4m3(*out));",
    "cuda/std/type_traits": "*out = cuda::std::is_same<int, float>::value;",
    "cooperative_groups.h": "*out = cooperative_groups::this_thread_block().thread_rank();",
    "mma.h": "nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> f; *out = f.num_elements;",
}
ARCH = "sm_80"  # every NVRTC from 11.0 on has it
HIP_ARCH = "gfx90a"


class Step(msgspec.Struct, frozen=True):
    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str


def add_arguments(command: str, parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> int:
    snapshot = _lookup.snapshot_of(_lookup.current_entry(options.cuda))  # even where a choice cannot be met
    steps: list[Step] = []
    for step in _steps(snapshot, options.cuda):
        if not options.json:
            style = {"ok": GREEN, "failed": RED, "skipped": YELLOW}[step.status]
            # Several compiles may fail for one reason, which is worth reading once.
            detail = (
                "as above"
                if any(step.detail == earlier.detail for earlier in steps) and step.status == "failed"
                else step.detail
            )
            print(f"{step.name:<29}", end="")
            print_styled(f"{step.status:<8}", " " + "\n    ".join(map(printable, detail.split("\n"))), style)
        steps.append(step)
    passed = all(s.status != "failed" for s in steps) and all(
        p.severity != "error" for p in snapshot.problems
    )
    if options.json:
        print_json({"ok": passed, "id": snapshot.id, "steps": steps, "problems": snapshot.problems})
    else:
        print_problems(snapshot.problems)
    return 0 if passed else 1


def _steps(snapshot: Snapshot, cuda: str | None) -> Iterator[Step]:
    names = {c.name for c in snapshot.components if c.kind == "library"}
    if "hiprtc" in names:
        yield _attempt(f"compile for {HIP_ARCH}", lambda: _compile_uncached("", "*out = 1;", HIP_ARCH, cuda))
    if "hiprtc" not in names or snapshot.cuda:
        nvrtc = _attempt("load NVRTC", lambda: _load(snapshot, cuda))
        yield nvrtc
        if nvrtc.status == "ok":
            for header, body in KERNELS.items():
                if header == "cuda_fp8.h" and "11." < (snapshot.cuda or "") < "11.8":
                    continue  # it came with 11.8
                source = f"#include <{header}>\n"
                yield _attempt(f"compile {header}", partial(_compile_uncached, source, body, ARCH, cuda))
            yield _launch(cuda)
    if snapshot.build:
        from cudasnap._toolkit import selftest

        yield _attempt("build with nvcc", lambda: selftest.run(cuda), "there is no host compiler")


def _attempt(name: str, work: Callable[[], str | None], why_skipped: str = "") -> Step:
    try:
        detail = work()
    except CudaSnapError as error:
        lines = str(error).split("\n")  # a bad mix can give a hundred errors, and the hint is at the end
        return Step(name, "failed", "\n".join(lines if len(lines) < 16 else [*lines[:8], "...", *lines[-4:]]))
    return Step(name, "skipped", why_skipped) if detail is None else Step(name, "ok", detail)


def _load(snapshot: Snapshot, cuda: str | None) -> str:
    load_library("nvrtc", cuda=cuda)
    nvrtc = snapshot.find("library", "nvrtc")
    return f"{nvrtc.version or 'unknown version'} ({nvrtc.source})"


def _compile_uncached(includes: str, body: str, arch: str, cuda: str | None) -> str:
    source = f'{includes}extern "C" __global__ void check(float* out) {{ {body} }}\n'
    # A cached kernel would prove only that the set once worked.
    with _empty_cache():
        return f"{len(_compile.compile(source, 'check', arch=arch, cuda=cuda).binary)} bytes for {arch}"


@contextmanager
def _empty_cache() -> Iterator[None]:
    usual = os.environ.get("CUDASNAP_CACHE_DIR", "")
    with TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["CUDASNAP_CACHE_DIR"]:
        try:
            yield
        finally:
            os.environ["CUDASNAP_CACHE_DIR"] = usual


def _launch(cuda: str | None) -> Step:
    import cudasnap._runtime.selftest as launch_test
    from cudasnap._runtime.device import current_capability

    try:
        current_capability()
    except LaunchError as error:
        # With no driver there is nothing to prove. With one that fails, launches would fail too.
        try:
            _lookup.find_library("cuda")
        except NotFoundError:
            return Step("launch", "skipped", "there is no NVIDIA driver")
        return Step("launch", "skipped" if "NO_DEVICE" in str(error) else "failed", str(error))
    return _attempt(
        "launch",
        lambda: launch_test.run(
            _compile.compile(launch_test.SOURCE, launch_test.NAME, cuda=cuda)[launch_test.NAME]
        ),
    )
