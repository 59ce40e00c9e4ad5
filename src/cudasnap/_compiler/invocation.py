"""One run of the compiler: its options, the signature probe and the header trace."""

import os

from cudasnap._compiler.backends.interface import Backend, Target
from cudasnap._compiler.cancellation import Cancellation
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.options import code_bytes, encode_options, working_dir
from cudasnap._compiler.paths import Spellings
from cudasnap._compiler.standard_headers.supplements import Supplements
from cudasnap._compiler.workers.pool import PooledCompiler
from cudasnap._compiler.workers.protocol import CompileReply, CompileTask
from cudasnap._entry import digest, is_lasting
from cudasnap._signature.probe import PROBE_SOURCE, probe_expression


class RunResult:
    """What a run gave.

    Attributes:
        reply: The compiler's own answer, with the log cleaned.
        symbols: By C++ name, each kernel's lowered name and its probe's.
        trace: The headers that it read, or None if it did not list them all.
        implicit_dirs: Where it looked for headers after the include directories.
    """

    def __init__(
        self,
        reply: CompileReply,
        symbols: dict[str, tuple[str, str]],
        trace: Trace | None,
        implicit_dirs: list[str],
    ) -> None:
        self.reply = reply
        self.symbols = symbols
        self.trace = trace
        self.implicit_dirs = implicit_dirs


class Invocation:
    """A job, made ready for one compiler.

    Attributes:
        texts: The source and the headers in memory.
        supplements: What the compiler gets beyond the job. A run that fails may add to them.
    """

    def __init__(
        self,
        backend: Backend,
        compiler: PooledCompiler,
        target: Target,
        include_dirs: list[str],
        users_headers: IncludeGraph,
    ) -> None:
        self._backend, self._compiler, self._target, self._include_dirs = (
            backend,
            compiler,
            target,
            include_dirs,
        )
        self._spellings = Spellings()
        self._implicit_dirs: list[str] = []
        self.texts = backend.prepare_texts(users_headers)
        self.supplements = Supplements(backend.request.supplement_dirs)
        self.supplements.add_for_source(self.texts.source, users_headers.resolver)

    @property
    def options(self) -> list[bytes]:
        """All but those for the trace and for precompiled headers."""
        backend, spell = self._backend, self._spellings.for_compiler
        return [
            *map(code_bytes, backend.target_options(self._compiler.info, self._target)),
            *(b"-I" + spell(directory) for directory in self.supplements.searched(self._include_dirs)),
            *encode_options([*self.supplements.options(), *backend.request.job.options], spell),
        ]

    def run(self, cancellation: Cancellation, pch_dir: str | None) -> RunResult:
        kernels = self._backend.request.job.kernels
        if kernels:
            expressions = [*kernels, *map(probe_expression, kernels)]
            reply = self._run(
                self.texts.source + code_bytes(PROBE_SOURCE), expressions, pch_dir, cancellation
            )
            if reply.ok:
                names = zip(reply.lowered[: len(kernels)], reply.lowered[len(kernels) :], strict=True)
                symbols = dict(zip(kernels, names, strict=True))
                return RunResult(reply, symbols, self._parse_trace(reply), self._implicit_dirs)
        # Without the probe, the log of a failure shows the user's code alone.
        reply = self._run(self.texts.source, list(kernels), pch_dir, cancellation)
        symbols = {kernel: (lowered, "") for kernel, lowered in zip(kernels, reply.lowered, strict=False)}
        # The run that failed may have precompiled headers, which this run's trace then omits.
        trace = None if kernels and pch_dir else self._parse_trace(reply)
        return RunResult(reply, symbols, trace, self._implicit_dirs)

    def _run(
        self, source: bytes, expressions: list[str], pch_dir: str | None, cancellation: Cancellation
    ) -> CompileReply:
        directory = self._spellings.for_compiler(pch_dir) if pch_dir else b""
        # The list goes to stderr, and the caller's own is not ours to redirect.
        listing_options = self._backend.search_list_options if self._compiler.is_worker else ()
        task = CompileTask(
            source,
            self.texts.source_name,
            self.texts.headers,
            [code_bytes(expression) for expression in expressions],
            [*self.options, *self._pch_options(pch_dir)],
            [*self._backend.trace_options, *listing_options],
            self._backend.output_call(self._target),
            os.fsencode(working_dir()),
            directory,
            logs_stderr=bool(listing_options),
        )
        reply = self._send(task, cancellation)
        if not reply.ok and any(word in reply.log for word in self._backend.trace_option_words):
            task.trace_options = []
            reply = self._send(task, cancellation)
        while not reply.ok and self.supplements.add_for_errors(reply.log):
            task.options = [*self.options, *self._pch_options(pch_dir)]
            reply = self._send(task, cancellation)
        log = self._spellings.restore(reply.log)
        self._implicit_dirs = [
            each for each in self._backend.implicit_dirs(log) if each not in self._include_dirs
        ]
        reply.log = self._backend.clean_log(log)
        if self._target.output == "ptx":
            reply.binary = reply.binary.rstrip(b"\0")
        return reply

    def _pch_options(self, pch_dir: str | None) -> list[bytes]:
        if pch_dir is None:
            return []
        # NVRTC 12 keeps one file in a directory, so a run with more supplements would overwrite it.
        directory = os.path.join(pch_dir, digest(" ".join(self.supplements.options()).encode()))
        os.makedirs(directory, exist_ok=True)
        return [b"--pch", b"--pch-dir=" + self._spellings.for_compiler(directory), b"--pch-verbose=false"]

    def _send(self, task: CompileTask, cancellation: Cancellation) -> CompileReply:
        """Raises OSError if the compiler failed to read a file, whatever it made of that."""
        reply = self._compiler.runner.run(task, cancellation)
        assert isinstance(reply, CompileReply)
        for number, path in reply.read_failures or ():
            if not is_lasting(error := OSError(number, os.strerror(number), os.fsdecode(path))):
                raise error
        return reply

    def _parse_trace(self, reply: CompileReply) -> Trace | None:
        if not reply.ok:
            return None
        text = self._spellings.restore(os.fsdecode(reply.trace))
        # The trace has one path a line, so a newline in a directory's name is hidden while it is split.
        for directory in self._include_dirs:
            if "\n" in directory:
                text = text.replace(directory, directory.replace("\n", "\0"))
        lines = [line.removesuffix("\r").replace("\0", "\n") for line in text.removesuffix("\n").split("\n")]
        return self._backend.parse_trace(lines, self.texts)
