"""Compiling CUDA and HIP source, through a cache that is keyed by content.

A hit runs this module, `job` and `request` alone. A miss goes on to `build`.
"""

from cudasnap._job import Job
from cudasnap._request import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Literal, overload

    from cudasnap._entry import Entry
    from cudasnap._job import Arch, Output, StrPath
    from cudasnap._model.snapshot import Snapshot
    from cudasnap._runtime.kernel import Kernel

__all__ = ["Job", "Program", "compile", "compile_many"]


class Program:
    """What one source compiled to. `program[name]` is a kernel to launch."""

    def __init__(self, job: Job, entry: "Entry", device: tuple[int, int] | None, from_cache: bool) -> None:
        self.source = job.source
        self.binary = entry.body
        self.from_cache = from_cache
        self.arch, self.output, self.log, *lowered = entry.get("program") or []
        self._symbols = dict(zip(job.kernels, zip(lowered[::2], lowered[1::2], strict=True), strict=True))
        self._job = job
        self._device = device
        self._kernels: dict[str, Kernel] = {}
        self._siblings: dict[tuple[int, int], Program] = {}

    def __getitem__(self, name: str) -> "Kernel":
        if name not in self._kernels:
            from cudasnap._runtime.kernel import Kernel

            self.symbols(name)
            self._kernels[name] = Kernel(self, name)
        return self._kernels[name]

    def __iter__(self) -> "Iterator[str]":
        return iter(self._symbols)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_kernels": {}, "_siblings": {}}

    def __repr__(self) -> str:
        return f"<Program {list(self)} for {self.arch}: {self.output}, {len(self.binary)} bytes>"

    def symbols(self, name: str) -> tuple[str, str]:
        """A kernel's name in the binary, and the name that spells its signature ("" if there is none)."""
        if name not in self._symbols:
            raise KeyError(f"{name!r} is not among the kernels named to compile(): {list(self)}")
        return self._symbols[name]

    def for_device(self, capability: tuple[int, int]) -> "Program":
        """The same job compiled for a GPU of this compute capability, unless its `arch` was chosen."""
        if self._device is None or self._device == capability:
            return self
        if capability not in self._siblings:
            self._siblings[capability] = _run(Request(self._job, capability))
        return self._siblings[capability]


def compile(
    source: str,
    kernels: "str | Iterable[str]" = (),
    *,
    arch: "Arch | None" = None,
    output: "Output" = "binary",
    options: "Iterable[str]" = (),
    include_dirs: "StrPath | Iterable[StrPath]" = (),
    headers: "Mapping[str, str] | None" = None,
    rtc_path: "StrPath | None" = None,
    auto_pch: bool = False,
    cuda: str | None = None,
    snapshot: "Snapshot | None" = None,
) -> Program:
    """Compile source for the named kernels, such as "saxpy" or "scale<float>", or return the cached result.

    `arch` defaults to CUDASNAP_ARCH, else to the current GPU. `headers` (name to text) and `include_dirs`
    come ahead of the toolkit's headers. Raises CompileError with the compiler's log.
    """
    return _run(Request(Job(**locals())))


def _run(request: Request) -> Program:
    if entry := request.look():
        return Program(request.job, entry, request.device, from_cache=True)
    from cudasnap._compiler.build import build

    entry, from_cache = build(request.sealed())
    return Program(request.job, entry, request.device, from_cache)


if TYPE_CHECKING:

    @overload
    def compile_many(
        jobs: Iterable[Job], *, workers: int | None = None, return_exceptions: Literal[False] = False
    ) -> list[Program]: ...
    @overload
    def compile_many(
        jobs: Iterable[Job], *, workers: int | None = None, return_exceptions: bool
    ) -> list[Program | Exception]: ...


def compile_many(
    jobs: "Iterable[Job]", *, workers: int | None = None, return_exceptions: bool = False
) -> "list[Program] | list[Program | Exception]":
    """Compile jobs in worker processes, and return their programs in order.

    Every job runs even if one fails. The first failure is then raised, or with `return_exceptions` each
    takes its program's place.
    """
    results = dict(compile_each(jobs, workers))
    ordered = [results[index] for index in range(len(results))]
    failures = [(index, result) for index, result in enumerate(ordered) if isinstance(result, Exception)]
    if failures and not return_exceptions:
        index, error = failures[0]
        error.add_note(f"in jobs[{index}]; {len(failures)} of {len(ordered)} jobs failed")
        raise error
    return ordered


def compile_each(jobs: "Iterable[Job]", workers: int | None) -> "Iterator[tuple[int, Program | Exception]]":
    """Each job's index and result, as it finishes."""
    from cudasnap.errors import CudaSnapError

    if workers is not None and (type(workers) is not int or workers < 1):
        raise ValueError(f"workers must be a whole number of at least 1, not {workers!r}")
    if not hasattr(jobs, "__iter__"):
        raise TypeError(f"compile_many takes a list of cudasnap.Job, not {type(jobs).__name__}")
    misses = {}
    for index, job in enumerate(list(jobs)):
        if not isinstance(job, Job):
            raise TypeError(f"jobs[{index}] must be a cudasnap.Job, not {type(job).__name__}")
        try:
            request = Request(job)
        except (CudaSnapError, ValueError) as error:
            yield index, error
            continue
        if entry := request.look():
            yield index, Program(job, entry, request.device, from_cache=True)
        else:
            misses[index] = request.sealed()
    if misses:
        from cudasnap._compiler import batch, diagnose

        for index, result in batch.build_all(misses, workers):
            request = misses[index]
            if isinstance(result, Exception):
                yield index, diagnose.with_install_hint(result, request)
            else:
                yield index, Program(request.job, result[0], request.device, from_cache=result[1])
