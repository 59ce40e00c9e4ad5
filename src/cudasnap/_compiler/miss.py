"""A miss: see whether an old entry still holds, or else take the lock, compile and publish."""

import os

from cudasnap._compiler.attempts import compile_until_sure
from cudasnap._compiler.backends.interface import Backend, Compiled, Tool
from cudasnap._compiler.cancellation import Cancellation
from cudasnap._compiler.includes import copies
from cudasnap._compiler.other_files import find_changed, with_other_files
from cudasnap._compiler.workers import pool
from cudasnap._compiler.workers.protocol import Failure
from cudasnap._compiler.workers.worker import WorkerDiedError
from cudasnap._compiler_facts import HIPRTC, NVCC, NVRTC
from cudasnap._entry import KERNELS, bucket_dir
from cudasnap._job import Job
from cudasnap._program import HIT
from cudasnap._release import Release
from cudasnap._request import CacheLookup, HeaderCopies, KernelRecord, Request
from cudasnap._store import publish as store
from cudasnap._store.reads import FileReads
from cudasnap.errors import CompileError, LoadError

LOCK_WAIT = 30.0
# How many workers one job may outlive before it fails.
MAX_DEATHS, MAX_VIOLENT_DEATHS = 3, 2
# A source of this size with no headers compiles in about the time that importing filelock takes.
QUICK_SOURCE_SIZE = 2000

# Each compiler and options whose precompiled headers have killed a worker, as they do on a full disk.
_crashed_with_pch: set[tuple[str, ...]] = set()


class Outcome:
    """A result, and the `cache_status` of its program."""

    def __init__(self, record: KernelRecord, cache_status: str) -> None:
        self.record = record
        self.cache_status = cache_status


def resolve(
    request: Request, found: CacheLookup, cancellation: Cancellation | None, workers: int | None
) -> Outcome:
    """The result for a request that `found` has no current one for."""
    backend, watched = _backend_for(request), Cancellation(cancellation)
    reason = _check_by_content(backend, found)
    if isinstance(reason, KernelRecord):
        return Outcome(reason, HIT)
    if found.outdated:
        pool.start_worker_early(request)

    def find_again() -> Outcome | str:
        """Another process may have compiled it while this one waited for the lock."""
        watched.raise_if_cancelled()
        record = _check_by_content(backend, request.find_cached())
        return record if isinstance(record, str) else Outcome(record, HIT)

    def make() -> Outcome:
        compiled = _compile(backend, watched, workers)
        entry = compiled.record.to_entry(request.find_cached().key)
        failure = compiled.reason_not_to_store or store.publish(KERNELS, entry)
        parts = {"miss": reason, "precompiled headers": compiled.pch_status, "not stored": failure}
        return Outcome(compiled.record, "; ".join(f"{name}: {text}" for name, text in parts.items() if text))

    if request.kind is not NVCC and _is_quick(request.job):
        return make()
    return store.find_or_make(KERNELS, request.key_with_dirs(), find_again, make, wait=LOCK_WAIT)


def compile_uncached(job: Job) -> KernelRecord:
    """Run NVRTC or HIPRTC on a job that names its target, whatever the cache holds, and store nothing."""
    assert job.arch is not None
    return _compile_only(Request(job, job.arch, follows_device=False))


def _compile_only(request: Request) -> KernelRecord:
    return _compile(_backend_for(request), Cancellation(), None).record


def find_header_change(request: Request, record: KernelRecord) -> str | None:
    """What has changed in the headers since a result was made, or None if they are as they were."""
    from cudasnap._compiler.includes.replay import replay_searches

    backend = _backend_for(request)
    if record.copies is not None:
        is_same = copies.are_current(record.copies, request.job, backend.search_path(request.include_dirs))
        return None if is_same else "a header changed"
    path = backend.search_path(request.include_dirs, record.implicit_dirs)
    replayed = replay_searches(record, FileReads(), path, request.job)
    return replayed if isinstance(replayed, str) else None


def outdated_program(request: Request, change: str) -> CompileError:
    wanted = f"given {request.job.kernels[0]}" if request.is_on_demand else f"compiled for {request.arch} too"
    return CompileError(
        f"{change} since this program was compiled, so it cannot be {wanted}", "call compile() again"
    )


def compile_from_copies(request: Request, header_copies: HeaderCopies) -> KernelRecord:
    """Compile with the user's headers as they were, and not as they are."""
    from cudasnap._compiler.scratch import Scratch

    scratch = Scratch()
    # No other compile could use headers that were precompiled from this directory.
    job = copies.write_copies(header_copies, request.job, scratch.path)._replace(auto_pch=False)
    record = _compile_only(
        type(request)(job, request.arch, follows_device=True, is_on_demand=request.is_on_demand)
    )
    for path, text in record.copies.texts.items() if record.copies else ():
        if not path.startswith(scratch.path) and header_copies.texts.get(path) != text:
            raise outdated_program(request, f"{path} has changed")
    record.copies = header_copies
    return record


def _is_quick(job: Job) -> bool:
    """Whether the lock, which only saves duplicate work, would cost as much as that work."""
    names_a_header = any("include" in text for text in (job.source, *job.options))
    return len(job.source) <= QUICK_SOURCE_SIZE and not names_a_header


def _backend_for(request: Request) -> Tool:
    if request.kind is NVRTC:
        from cudasnap._compiler.backends.nvrtc import Nvrtc

        return Nvrtc(request)
    if request.kind is HIPRTC:
        from cudasnap._compiler.backends.hiprtc import Hiprtc

        return Hiprtc(request)
    if request.kind is NVCC:
        from cudasnap._compiler.backends.nvcc import Nvcc

        return Nvcc(request)
    from cudasnap._compiler.backends.nvjitlink import Linker

    return Linker(request)


def _check_by_content(backend: Tool, found: CacheLookup) -> KernelRecord | str:
    """A cached result whose headers still have the same content, or else the reason for the miss."""
    if found.current is not None:
        return found.current
    reasons = []
    for record in found.outdated:
        try:
            reason = _renew(backend, record, found.key)
        except OSError as error:
            reason = f"{error.filename} could not be read ({error.strerror})"
        if reason is None:
            return record
        reasons.append(reason)
    return reasons[0] if reasons else found.reason


def _renew(backend: Tool, record: KernelRecord, key: bytes) -> str | None:
    """Give a record the present fingerprint and store it for the next hit, or say what has changed."""
    from cudasnap._compiler.includes.replay import replay_searches

    request, files = backend.request, FileReads()
    path = backend.search_path(request.include_dirs, record.implicit_dirs)
    if changed := find_changed(record, files):
        return f"{changed} changed"
    replayed = replay_searches(record, files, path, request.job)
    if isinstance(replayed, str):
        return replayed
    record.fingerprint = with_other_files(backend.fingerprint(replayed), record.other_files, files)
    record.include_dirs, record.source_path = request.include_dirs, request.job.path
    needs_copies = request.follows_device or (record.copies is not None and not record.copies.texts)
    record.copies = copies.take_copies(request.job, files, path, replayed.headers) if needs_copies else None
    if os.access(bucket_dir(KERNELS) or "", os.W_OK) and files.confirm() is None:
        store.publish(KERNELS, record.to_entry(key))
    return None


def _compile(backend: Tool, cancellation: Cancellation, workers: int | None) -> Compiled:
    """Compile in a worker, and in another if that one dies: it may have been killed, or have idled out."""
    request, deaths, violent_deaths = backend.request, 0, 0
    pch_user = (request.compiler.identity, *request.job.options)
    while True:
        use_pch = request.job.auto_pch and pch_user not in _crashed_with_pch
        try:
            compiled = _compile_in_one_worker(backend, cancellation, workers, use_pch)
        except WorkerDiedError as death:
            from cudasnap._compiler.diagnose import explain_crash, is_crash

            deaths += 1
            violent_deaths += death.status != 0  # a worker that has idled out ends with 0
            if violent_deaths == MAX_VIOLENT_DEATHS or deaths == MAX_DEATHS:
                raise explain_crash(backend, death.status) from None
            if use_pch and is_crash(death.status):
                _crashed_with_pch.add(pch_user)
        else:
            if request.job.auto_pch and not use_pch:
                compiled.pch_status = "not used, since the compiler crashed with them, as on a full disk"
            return compiled


def _compile_in_one_worker(
    backend: Tool, cancellation: Cancellation, workers: int | None, use_pch: bool
) -> Compiled:
    request = backend.request
    try:
        compiler = pool.borrow(request, cancellation, workers)
    except Failure as failure:
        raise LoadError(failure.message, failure.hint) from None
    try:
        if request.job.auto_pch:
            request.check_has_pch(Release(compiler.info.release))
        if not isinstance(backend, Backend):
            return backend.run_once(compiler, cancellation)
        return compile_until_sure(backend, compiler, cancellation, use_pch=use_pch)
    except Failure as failure:
        raise CompileError(failure.message, failure.hint) from None
    finally:
        pool.give_back(compiler)
