"""`compile`: answer from the kernel cache, or hand the job to `cudasnap._compiler`.

This module runs on every hit, so it imports nothing heavy.
"""

import cudasnap
from cudasnap._compiler_facts import HIPRTC, NVRTC, kind_of_file
from cudasnap._entry import read_variable
from cudasnap._job import Job, parse_arch
from cudasnap._program import HIT, Program
from cudasnap._request import KernelRecord, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._compiler.cancellation import Cancellation
    from cudasnap._compiler.finish import MakeProgram, Miss
    from cudasnap._origin import Origin
    from cudasnap._repeat import Repeat

# By job and target, the latest programs. Each has a `Repeat` once it has been asked for twice.
_recent: "dict[tuple[Job, str, bool], tuple[Program, KernelRecord, Repeat | None]]" = {}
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


def start(job: Job) -> "Program | Miss":
    """The quick half of a compile: choose the compiler and the target, and read the cache."""
    arch, follows_device = choose_arch(job)
    key = job, arch, follows_device
    earlier, earlier_record, repeat = _recent.get(key, (None, None, None))
    if earlier is not None and earlier.is_unloaded:
        earlier = None
    if earlier is not None and repeat is not None and repeat.is_current():
        return earlier
    request = _request_class(job)(job, arch, follows_device=follows_device, may_defer_header_check=True)

    def make_and_remember(record: KernelRecord, cache_status: str) -> Program:
        def make_origin() -> "Origin":
            from cudasnap._recompile import SourceOrigin

            return SourceOrigin(request, record, look_up)

        program = request.make_program(record, cache_status, make_origin)
        repeat = None
        if earlier is not None and earlier_record is not None:
            from cudasnap._repeat import carry_over

            repeat = carry_over(earlier, earlier_record, program, request, record)
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
        _recent[key] = program, record, repeat
        return program

    return look_up(request, make_and_remember)


def look_up(request: Request, make_program: "MakeProgram") -> "Program | Miss":
    found = request.find_cached()
    if found.current is None:
        from cudasnap._compiler.finish import Miss

        return Miss(request, found, make_program)
    request.report(HIT)
    return make_program(found.current, HIT)


def finish(
    started: "Program | Miss", cancellation: "Cancellation | None" = None, workers: "int | None" = None
) -> Program:
    """The slow half, if there is one. The arguments are those of `Miss.finish`."""
    return started if isinstance(started, Program) else started.finish(cancellation, workers)


def _request_class(job: Job) -> "type[Request]":
    if job.compiler != "nvcc":
        return Request
    from cudasnap._nvcc_request import NvccRequest

    return NvccRequest


def choose_arch(job: Job) -> "tuple[str, bool]":
    """The target, and whether a GPU chose it."""
    if job.arch:
        return job.arch, False
    if chosen := read_variable("CUDASNAP_ARCH"):
        return parse_arch(chosen, "CUDASNAP_ARCH"), False
    from cudasnap._runtime.default_arch import capability_to_compile_for

    kind = HIPRTC if kind_of_file(job.rtc_path) is HIPRTC else NVRTC
    return parse_arch(capability_to_compile_for(kind.example_target, is_amd_only=kind is HIPRTC)), True
