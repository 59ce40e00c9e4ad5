"""`compile`: answer from the kernel cache, or hand the job to `cudasnap._compiler`.

This module runs on every hit, so it imports nothing heavy.
"""

import cudasnap
from cudasnap._entry import debug, is_debugging, read_variable
from cudasnap._job import Job, parse_arch
from cudasnap._lookup import passing_fault
from cudasnap._program import HIT, Program, Symbol
from cudasnap._request import HIPRTC, NVRTC, CacheLookup, HeaderCopies, KernelRecord, Request, kind_of_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._compiler.cancellation import Cancellation


def compile(
    source: str,
    kernels: "str | cudasnap._hints.Iterable[str]" = (),
    *,
    arch: "cudasnap._hints.Arch | None" = None,
    output: "cudasnap._hints.Output" = "binary",
    options: "cudasnap._hints.Iterable[str]" = (),
    include_dirs: "cudasnap._hints.StrPaths" = (),
    headers: "cudasnap._hints.Mapping[str, str] | None" = None,
    rtc_path: "cudasnap._hints.StrPath | None" = None,
    auto_pch: bool = False,
    cuda: str | None = None,
    snapshot: "cudasnap.Snapshot | None" = None,
) -> Program:
    """Compile CUDA or HIP code, or return the cached result.

    Args:
        source: The code.
        kernels: The name of each kernel to launch, such as "saxpy" or "ns::scale<float>".
        arch: The target, such as "sm_90", (9, 0) or "gfx90a". The default is CUDASNAP_ARCH, else the GPU.
        output: "binary", "ptx" or "ltoir".
        options: Compiler options, such as ["--use_fast_math", "-DN=4"].
        include_dirs: Directories to search for headers, ahead of the toolkit's.
        headers: Headers in memory, from name to text. These are searched first.
        rtc_path: The NVRTC or HIPRTC library to use, in place of the snapshot's.
        auto_pch: Whether to reuse parsed headers among this process's compiles.
        cuda: The CUDA release to compile with, such as "12" or "12.9".
        snapshot: The snapshot whose compiler and headers to use, in place of this process's.

    Raises:
        CompileError: The compiler refused the code, or crashed. The error's details hold its log.
    """
    return finish(start(Job(**locals())))


def compile_uncached(job: Job) -> Program:
    """Run the compiler whatever the cache holds, and store nothing."""
    from cudasnap._compiler.miss import compile_only

    request = _make_request(job)
    return _make_program(request, compile_only(request), "miss: the cache was not used")


class Miss:
    """A request that the cache's fingerprints could not answer, and what the cache held for it."""

    __slots__ = ("found", "request")

    def __init__(self, request: Request, found: CacheLookup) -> None:
        self.request = request
        self.found = found


def start(job: Job, capability: tuple[int, int] | None = None) -> Program | Miss:
    """The quick half of a compile: choose the compiler and the target, and read the cache."""
    request = _make_request(job, capability)
    found = request.find_cached()
    return Miss(request, found) if found.current is None else _make_program(request, found.current, HIT)


def finish(
    started: Program | Miss, cancellation: "Cancellation | None" = None, workers: int | None = None
) -> Program:
    """The slow half. `workers` is how many this call may ask the pool for, if not the default."""
    if isinstance(started, Program):
        return started
    from cudasnap._compiler.cancellation import runs_signal_handlers

    if not runs_signal_handlers():
        return _finish_here(started, cancellation, workers)
    from cudasnap._compiler.batch import run_in_threads

    # A handler's error, such as an alarm's TimeoutError, must reach the caller. In the middle of the work
    # it would pass for a failure to read or write a file, so this thread only waits.
    [(_, result)] = run_in_threads(
        lambda miss, own: _finish_here(miss, own, workers), [started], 1, cancellation
    )
    if isinstance(result, Exception):
        raise result
    return result


def _finish_here(started: Miss, cancellation: "Cancellation | None", workers: int | None) -> Program:
    request = started.request
    try:
        if not started.found.outdated:
            from cudasnap._compiler.workers.pool import start_worker_early

            start_worker_early(request)  # it gets ready while this process does the next import
        from cudasnap._compiler.miss import resolve

        outcome = resolve(request, started.found, cancellation, workers)
    except (OSError, ImportError) as error:
        raise passing_fault(error, cudasnap.CompileError, "cannot compile") from error
    return _make_program(request, outcome.record, outcome.cache_status)


def _make_request(job: Job, capability: tuple[int, int] | None = None) -> Request:
    if capability is None and (chosen := job.arch or _arch_from_variable()):
        return Request(job, chosen, follows_device=False)
    return Request(job, parse_arch(capability or _current_capability(job)), follows_device=True)


def _arch_from_variable() -> str | None:
    arch = read_variable("CUDASNAP_ARCH")
    return parse_arch(arch, "CUDASNAP_ARCH") if arch else None


def _current_capability(job: Job) -> tuple[int, int]:
    if kind_of_file(job.rtc_path) is HIPRTC:
        raise _needs_arch("HIPRTC needs a target", HIPRTC.example_target)
    from cudasnap._runtime.default_arch import current_capability

    try:
        return current_capability()
    except cudasnap.LaunchError as error:
        message = f"no arch was given, and there is no GPU to take it from: {error.message}"
        raise _needs_arch(message, NVRTC.example_target) from None


def _needs_arch(message: str, example: str) -> Exception:
    from cudasnap.errors import ArgumentHint, CompileError

    return CompileError(message, ArgumentHint("pass one such as ", "arch", example, ", or set CUDASNAP_ARCH"))


def _make_program(request: Request, record: KernelRecord, cache_status: str) -> Program:
    if is_debugging():
        debug(str(request), cache_status)
    retarget = None
    if request.follows_device and record.copies is not None:
        retarget = _Retarget(request.job, request.arch, record.copies)
    return Program(
        binary=record.binary,
        output=record.output,
        arch=record.arch,
        source=request.job.source,
        log=record.log,
        cache_status=cache_status,
        symbols={name: Symbol(names) for name, names in record.symbols.items()},
        identity=record.identity,
        retarget=retarget,
    )


class _Retarget:
    """Compiles a program's code for another kind of GPU, with the headers as they were the first time."""

    def __init__(self, job: Job, arch: str, copies: HeaderCopies) -> None:
        self.job = job
        self.arch = arch
        self.copies = copies

    def __call__(self, capability: tuple[int, int]) -> Program | None:
        """None for the kind of GPU that the program was compiled for."""
        if parse_arch(capability) == self.arch:
            return None
        from cudasnap._compiler.miss import are_copies_current, compile_from_copies

        request = _make_request(self.job, capability)
        if are_copies_current(request, self.copies):
            program = finish(start(self.job, capability))
            if are_copies_current(request, self.copies):  # or one was edited during that compile
                return program
        record = compile_from_copies(request, self.copies)
        return _make_program(request, record, "miss: the headers changed, so their copies were compiled")
