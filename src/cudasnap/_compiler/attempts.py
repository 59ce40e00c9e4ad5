"""Running the compiler until its result is sure to belong to the headers as we have read them."""

import time
from contextlib import suppress

from cudasnap._compiler.backends.interface import Backend, Compiled, Target
from cudasnap._compiler.cancellation import Cancellation
from cudasnap._compiler.includes import scan
from cudasnap._compiler.includes.copies import take_copies
from cudasnap._compiler.includes.dependencies import Dependencies
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.resolver import SearchPath, pack_searches
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.invocation import Invocation
from cudasnap._compiler.options import code_bytes, find_untrackable_option, parse_options
from cudasnap._compiler.other_files import identify, with_other_files
from cudasnap._compiler.workers.pool import PooledCompiler
from cudasnap._compiler.workers.protocol import CompileReply, CompileTask
from cudasnap._entry import Fingerprint, digest
from cudasnap._job import Job, option_name
from cudasnap._request import HeaderCopies, KernelRecord
from cudasnap._store.reads import FINE_TICK_SECONDS, FileReads, has_coarse_times, is_recent
from cudasnap.errors import CompileError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._compiler.pch import Precompiler

MAX_ATTEMPTS = 4


def compile_until_sure(
    backend: Backend, compiler: PooledCompiler, cancellation: Cancellation, *, use_pch: bool
) -> Compiled:
    """Compile once, or again if a header changed meanwhile or the compiler may have failed to read one."""
    target = backend.choose_target(compiler.info)
    previous: _Attempt | None = None
    attempts_left = MAX_ATTEMPTS
    while True:
        attempts_left -= 1
        try:
            attempt = _Attempt(backend, compiler, target, cancellation, use_pch, previous)
        except OSError as error:
            if not attempts_left or error.filename is None:
                raise
            continue  # we or the compiler could not read a header just now
        if attempt.changed is None and (not attempt.doubts or attempt.agrees_with(previous)):
            return attempt.conclude(None)
        if not attempts_left:
            reason = f"{attempt.changed} kept changing" if attempt.changed else min(attempt.doubts)
            return attempt.conclude(reason)
        previous = attempt


class _Attempt:
    """One run of the compiler, and our own reading of the headers around it.

    Attributes:
        changed: A path that may have changed while the compiler ran, or None.
        doubts: The signs that the compiler did not see a header as we do. See `includes.doubts`.
    """

    def __init__(
        self,
        backend: Backend,
        compiler: PooledCompiler,
        target: Target,
        cancellation: Cancellation,
        use_pch: bool,
        previous: "_Attempt | None",
    ) -> None:
        self._backend, self._compiler, self._target = backend, compiler, target
        self._files = FileReads()
        self._dependencies: Dependencies | None = None
        # The inputs and the result of the last `_find_dependencies`, which may have run during the compile.
        self._last_found: tuple[object, Dependencies] | None = None
        self._copies: HeaderCopies | None = None
        self._pch_status: str | None = None
        job = backend.request.job
        self._include_dirs = self._prepare_include_dirs(cancellation)
        backend.prepare_files()
        self._other_files = {each: identify(each, self._files) for each in backend.other_files}
        path = backend.search_path(self._include_dirs)

        # What is read before the run needs no clock to show that it has not changed since.
        users_headers = self._users_headers = IncludeGraph(job, self._files, path, path.is_users)
        if users_headers.macro_includers:
            take_copies(job, self._files, path, ())  # this also reads each header that a macro may name
        if previous is not None:
            previous._repeat_reads_in(self._files)
        self._seen_before, self._started = set(self._files.fingerprint.stamps), time.time()

        invocation = Invocation(backend, compiler, target, self._include_dirs, users_headers)
        precompiler = self._make_precompiler(invocation, path, cancellation) if use_pch else None
        self._result = invocation.run(cancellation, precompiler)
        if precompiler is not None:
            self._pch_status = precompiler.status
        path = backend.search_path(self._include_dirs, self._result.implicit_dirs)
        if self._result.reply.ok:
            self._dependencies = self._find_dependencies(job, invocation, path, self._result.trace)
            self._fingerprint = backend.fingerprint(self._dependencies.graph.resolver)
            if backend.request.follows_device or not users_headers.resolver.headers:
                self._copies = take_copies(job, self._files, path, self._dependencies.graph.resolver.headers)
        self.doubts = self._find_doubts(self._result.reply, self._dependencies)
        self.changed = self._find_change(path)

    def agrees_with(self, other: "_Attempt | None") -> bool:
        if other is None or other.changed is not None:
            return False
        return (self.doubts, self._result.reply.binary) == (other.doubts, other._result.reply.binary)

    def conclude(self, reason_not_to_store: str | None) -> Compiled:
        """The result, or else the CompileError."""
        request, reply = self._backend.request, self._result.reply
        if self._dependencies is None:
            from cudasnap._compiler.diagnose import explain_failure

            raise explain_failure(self._backend, self._compiler.info, reply.log)
        if not reply.binary:
            raise CompileError(
                f"the compiler gave no {self._target.output} output",
                f"check the options {' '.join(request.job.options)}",
            )
        resolver = self._dependencies.graph.resolver
        headers_read = " ".join(search.outcome for search in resolver.searches if search.was_read)
        needs_copies = request.follows_device or (self._copies is not None and not self._copies.texts)
        record = KernelRecord(
            binary=reply.binary,
            arch=self._target.arch,
            output=self._target.output,
            log=reply.log,
            symbols=self._result.symbols,
            entries=self._result.entries,
            variables=self._result.variables,
            source_path=request.job.path,
            other_files=self._other_files,
            identity=digest(request.key + headers_read.encode() + reply.binary),
            include_dirs=self._include_dirs,
            implicit_dirs=self._result.implicit_dirs,
            searches=pack_searches(resolver.searches),
            fingerprint=with_other_files(self._fingerprint, self._other_files, self._files),
            copies=self._copies if needs_copies else None,
        )
        reason_not_to_store = reason_not_to_store or self._reason_not_to_store(
            self._dependencies, self.doubts
        )
        return Compiled(record, reason_not_to_store, self._pch_status)

    def _reason_not_to_store(self, dependencies: Dependencies, doubts: set[str]) -> str | None:
        request = self._backend.request
        if self._compiler.info.identity != request.compiler.identity:
            return f"{request.compiler.path} was replaced by another build"
        if option := find_untrackable_option(self._backend.options_to_track()):
            return f"the option {option} names a file or a directory"
        if doubts and dependencies.has_unexplained_headers:
            return min(doubts)
        return dependencies.reason_not_to_store

    def _prepare_include_dirs(self, cancellation: Cancellation) -> list[str]:
        request = self._backend.request
        if request.compiler.has_own_headers or not self._compiler.info.has_bundled_headers:
            return request.include_dirs
        from cudasnap._compiler.bundled import unpack_if_needed

        return unpack_if_needed(request, self._compiler, self._files, cancellation)

    def _find_dependencies(
        self, job: Job, invocation: Invocation, path: SearchPath, trace: Trace | None
    ) -> Dependencies:
        unlisted = (f"--pre-include={name}" for name in self._backend.unlisted_includes)
        supplemented = job._replace(options=(*unlisted, *invocation.supplements.options(), *job.options))
        inputs = supplemented, path.dirs, trace and (trace.files, trace.included_by)
        if self._last_found is None or self._last_found[0] != inputs:
            self._last_found = inputs, Dependencies(supplemented, self._files, path, trace)
        return self._last_found[1]

    def _make_precompiler(
        self, invocation: Invocation, path: SearchPath, cancellation: Cancellation
    ) -> "Precompiler | None":
        """None if the source starts with no header."""
        from cudasnap._compiler.pch import NotPrecompiledError, Precompiler

        job = self._backend.request.job
        preamble = scan.preamble(invocation.texts.source)
        if not (preamble or any(option.role == "pre-include" for option in parse_options(job.options))):
            self._pch_status = "not used, since no #include comes ahead of the code"
            return None

        if "pch-messages" in map(option_name, job.options):  # only those show that a PCH was taken
            self._pch_status = "not used, since the options have --pch-messages"
            return None

        def track(reply: CompileReply) -> tuple[Trace | None, Fingerprint]:
            """The preamble must pass every test that a kernel must pass in order to be stored."""
            trace, source = invocation.parse_trace(reply), scan.preamble(code_bytes(job.source))
            preamble_job = job._replace(source=source.decode(errors="surrogateescape"))
            dependencies = self._find_dependencies(preamble_job, invocation, path, trace)
            fingerprint = self._backend.fingerprint(dependencies.graph.resolver)
            if changed := self._find_change(path):
                raise NotPrecompiledError(f"{changed} may have changed meanwhile")
            # With debug information, text gets a name from its digest. One PCH serves all such names.
            if self._backend.source_dir and any(
                b"__BASE_FILE__" in each for each in dependencies.graph.texts.values()
            ):
                raise NotPrecompiledError("a header uses __BASE_FILE__")
            doubts = self._find_doubts(reply, dependencies)
            if reason := min(doubts, default=None) or self._reason_not_to_store(dependencies, doubts):
                raise NotPrecompiledError(reason)
            return trace, fingerprint

        def send(task: CompileTask, precompiled: Trace | None) -> CompileReply:
            def follow_headers() -> None:
                """Most sources include nothing after their preamble, and so read only these."""
                with suppress(OSError):  # if the fault lasts, it is met again after the compile
                    self._find_dependencies(job, invocation, path, precompiled)

            return invocation.send(task, follow_headers if precompiled else None)

        return Precompiler(self._compiler, cancellation, preamble, job.path, send, track)

    def _repeat_reads_in(self, files: FileReads) -> None:
        for path in self._files.fingerprint.stamps:
            files.stat(path)
        for path in self._dependencies.graph.resolver.headers if self._dependencies else ():
            files.read(path)

    def _find_doubts(self, reply: CompileReply, dependencies: Dependencies | None) -> set[str]:
        if reply.read_failures is not None or self._backend.reports_read_failures:
            return set()
        from cudasnap._compiler.diagnose import find_missing_header
        from cudasnap._compiler.includes.doubts import doubt_failure, doubt_success

        if dependencies is None:
            return set(doubt_failure(find_missing_header(reply.log), self._users_headers))
        return set(doubt_success(dependencies))

    def _find_change(self, path: SearchPath) -> str | None:
        return self._files.confirm() or self._changed_since_start(path)

    def _changed_since_start(self, path: SearchPath) -> str | None:
        """A file that was first seen after the run, and whose time does not show it to be older."""
        for header in self._files.fingerprint.stamps.keys() - self._seen_before:
            status = self._files.stat(header)
            if status is None or not self._files.is_file(header):
                continue
            if path.is_users(header) and is_recent(status):
                return header  # its clock may be a server's, so its time cannot be compared with ours
            tick = 2 if has_coarse_times(status) else FINE_TICK_SECONDS
            if max(status.st_mtime, status.st_ctime) + tick > self._started and is_recent(status):
                return header
        return None
