"""`compile`: answer from the kernel cache, or hand the job to `cudasnap._compiler`.

This module runs on every hit, so it imports nothing heavy.
"""

import cudasnap
from cudasnap._entry import debug, is_debugging, read_variable
from cudasnap._job import Job, check_lines, parse_arch
from cudasnap._lookup import passing_fault
from cudasnap._program import HIT, Origin, Program, Symbol
from cudasnap._request import HIPRTC, NVRTC, CacheLookup, KernelRecord, Request, kind_of_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cudasnap._compiler.cancellation import Cancellation
    from cudasnap._repeat import Repeat

    # Makes the program, given a result and its `cache_status`.
    MakeProgram = Callable[[KernelRecord, str], Program]

# By job and target, the latest programs. Each has a `Repeat` once it has been asked for twice.
_recent: "dict[tuple[Job, str, bool], tuple[Program, Repeat | None]]" = {}
_MOST_RECENT = 256


def compile(
    source: "cudasnap._hints.StrPath",
    kernels: "str | cudasnap._hints.Iterable[str]" = (),
    *,
    name: "cudasnap._hints.StrPath | None" = None,
    compiler: "cudasnap._hints.Compiler | None" = None,
    arch: "cudasnap._hints.Arch | None" = None,
    output: "cudasnap._hints.Output" = "binary",
    options: "cudasnap._hints.Iterable[str]" = (),
    include_dirs: "cudasnap._hints.StrPaths" = (),
    headers: "cudasnap._hints.Mapping[str, str] | None" = None,
    rtc_path: "cudasnap._hints.StrPath | None" = None,
    auto_pch: bool = False,
    cuda: "str | None" = None,
    snapshot: "cudasnap.Snapshot | None" = None,
) -> Program:
    """Compile CUDA or HIP code, or return the cached result.

    Args:
        source: The code as a str, or its file as a `pathlib.Path`.
        kernels: The kernels to list, such as "saxpy" or "ns::scale<float>". The default is every kernel that
            the source defines. A template's instance that is not named here is compiled on demand.
        name: The file that the code stands for. Quoted includes are looked for beside it.
        compiler: "nvcc" for a file with host code. The default is NVRTC, or HIPRTC for an AMD target.
        arch: The target, such as "sm_90", (9, 0) or "gfx90a". The default is CUDASNAP_ARCH, else the GPU.
        output: "binary" (or "cubin"), "ptx" or "ltoir".
        options: Compiler options, such as ["--use_fast_math", "-DN=4"].
        include_dirs: Directories to search for headers, ahead of the toolkit's.
        headers: Headers in memory, from name to text. These are searched first.
        rtc_path: The NVRTC or HIPRTC library to use, in place of the snapshot's.
        auto_pch: Whether to keep the parsed headers in the cache, for sources that start with the same lines.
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

    __slots__ = ("found", "make_program", "request")

    def __init__(self, request: Request, found: CacheLookup, make_program: "MakeProgram") -> None:
        self.make_program = make_program
        self.request = request
        self.found = found


def start(job: Job) -> "Program | Miss":
    """The quick half of a compile: choose the compiler and the target, and read the cache."""
    arch, follows_device = choose_arch(job)
    key = job, arch, follows_device
    earlier, repeat = _recent.get(key, (None, None))
    if earlier is not None and earlier.is_unloaded:
        earlier = None
    if earlier is not None and repeat is not None and repeat.is_current():
        return earlier
    request = _request_class(job)(job, arch, follows_device=follows_device, is_for_lookup=True)

    def make_and_remember(record: KernelRecord, cache_status: str) -> Program:
        program, repeat = _make_program(request, record, cache_status), None
        if earlier is not None and _is_same_code(earlier, program):
            program._kernels, program._on_gpu = earlier._kernels, earlier._on_gpu
            # On another GPU, too, its variables must be those of the binary that the shared kernels run.
            program._by_capability = earlier._by_capability
            # With CUDASNAP_DEBUG, each call reads the cache and says what it found.
            if cache_status == HIT and not is_debugging():
                from cudasnap._repeat import Repeat

                repeat = Repeat(request, record)
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
        _recent[key] = program, repeat
        return program

    return look_up(request, make_and_remember)


def _is_same_code(one: Program, other: Program) -> bool:
    """Whether two compiles of one job are equal, also in the headers that another GPU would get."""
    first, second = (each._origin for each in (one, other))
    assert isinstance(first, _Source) and isinstance(second, _Source)
    copies = [each.record.copies and each.record.copies.texts for each in (first, second)]
    return one.identity == other.identity and copies[0] == copies[1]


def _look_up(request: Request) -> "Program | Miss":
    return look_up(request, lambda record, cache_status: _make_program(request, record, cache_status))


def look_up(request: Request, make_program: "MakeProgram") -> "Program | Miss":
    found = request.find_cached()
    if found.current is None:
        return Miss(request, found, make_program)
    _report(request, HIT)
    return make_program(found.current, HIT)


def _report(request: Request, cache_status: str) -> None:
    if is_debugging():
        debug(str(request), cache_status)


def finish(
    started: "Program | Miss", cancellation: "Cancellation | None" = None, workers: "int | None" = None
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


def _finish_here(started: Miss, cancellation: "Cancellation | None", workers: "int | None") -> Program:
    request = started.request
    try:
        if not started.found.outdated:
            from cudasnap._compiler.workers.pool import start_worker_early

            start_worker_early(request)  # it gets ready while this process does the next import
        from cudasnap._compiler.miss import resolve

        outcome = resolve(request, started.found, cancellation, workers)
    except (OSError, ImportError) as error:
        raise passing_fault(error, cudasnap.CompileError, "cannot compile") from error
    _report(request, outcome.cache_status)
    return started.make_program(outcome.record, outcome.cache_status)


def _make_request(job: Job) -> Request:
    arch, follows_device = choose_arch(job)
    return _request_class(job)(job, arch, follows_device=follows_device)


def _request_class(job: Job) -> "type[Request]":
    if job.compiler != "nvcc":
        return Request
    from cudasnap._nvcc_request import NvccRequest

    return NvccRequest


def choose_arch(job: Job) -> "tuple[str, bool]":
    """The target, and whether a GPU chose it."""
    chosen = job.arch or _arch_from_variable()
    return (chosen, False) if chosen else (parse_arch(_current_capability(job)), True)


def _arch_from_variable() -> "str | None":
    arch = read_variable("CUDASNAP_ARCH")
    return parse_arch(arch, "CUDASNAP_ARCH") if arch else None


def _current_capability(job: Job) -> "tuple[int, int] | str":
    from cudasnap._runtime import default_arch

    kind = HIPRTC if kind_of_file(job.rtc_path) is HIPRTC else NVRTC
    try:
        return default_arch.amd_target() if kind is HIPRTC else default_arch.current_capability()
    except cudasnap.LaunchError as error:
        message = f"no arch was given, and there is no GPU to take it from: {error.message}"
        raise _needs_arch(message, kind.example_target) from None


def _needs_arch(message: str, example: str) -> Exception:
    from cudasnap._kernel_errors import ArgumentHint
    from cudasnap.errors import CompileError

    return CompileError(message, ArgumentHint("pass one such as ", "arch", example, ", or set CUDASNAP_ARCH"))


def _make_program(request: Request, record: KernelRecord, cache_status: str) -> Program:
    job = request.job
    return Program(
        binary=record.binary,
        output=record.output,
        arch=record.arch,
        source=job.source,
        log=job._as_given(record.log),
        cache_status=cache_status,
        symbols={name: Symbol(names) for name, names in record.symbols.items()},
        entries=record.entries,
        variables=record.variables,
        identity=f"{record.identity} {job.path}" if job.path else record.identity,
        origin=_Source(job, request.arch, request.follows_device, record),
    )


class _Source(Origin):
    """Compiles a program's code again, with the headers as they were the first time."""

    job: Job

    def __init__(self, job: Job, arch: str, follows_device: bool, record: KernelRecord) -> None:
        self.job = job
        self.arch = arch
        self.follows_device = follows_device
        self.record = record

    def for_device(self, capability: "tuple[int, int] | str") -> "Program | None":
        if not self.follows_device or (arch := parse_arch(capability)) == self.arch:
            return None
        return self._compile_again(_request_class(self.job)(self.job, arch, follows_device=True))

    def with_kernel(self, name: str, definition: str = "") -> Program:
        from cudasnap._signature.template_arguments import missing_includes

        source = self.job.source + missing_includes(name, self.job.source) + definition
        job = self.job._replace(source=source, kernels=tuple(check_lines("a kernel's name", [name])))
        return self._compile_again(
            _request_class(job)(job, self.arch, follows_device=self.follows_device, is_on_demand=True)
        )

    def _compile_again(self, request: Request) -> Program:
        change = self._find_change(request)
        if change is None:
            program = finish(_look_up(request))
            change = self._find_change(request)  # a header may have been edited during that compile
            if change is None:
                return program
        from cudasnap._compiler.miss import compile_from_copies, outdated_program

        if self.record.copies is None:
            raise outdated_program(request, change)
        record = compile_from_copies(request, self.record.copies)
        return _make_program(request, record, "miss: the headers changed, so their copies were compiled")

    def _find_change(self, request: Request) -> "str | None":
        copies = self.record.copies
        if (copies or self.record).fingerprint.first_change() is None and not (copies and copies.working_dir):
            return None
        from cudasnap._compiler.miss import find_header_change

        return find_header_change(request, self.record)
