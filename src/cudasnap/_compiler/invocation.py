"""One run of the compiler: its options, the signature probes and the header trace."""

import os

from cudasnap._binary.contents import Contents, name_kernels
from cudasnap._binary.ptx import read_ptx
from cudasnap._compiler.backends.interface import Backend, Target
from cudasnap._compiler.cancellation import Cancellation
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.naming import Guess
from cudasnap._compiler.options import code_bytes, encode_options, working_dir
from cudasnap._compiler.paths import Spellings
from cudasnap._compiler.standard_headers.supplements import Supplements
from cudasnap._compiler.workers.pool import PooledCompiler
from cudasnap._compiler.workers.protocol import CompileReply, CompileTask
from cudasnap._compiler.workers.worker import Worker
from cudasnap._entry import is_lasting
from cudasnap._signature.probe import ABSENT, PREFIX, KernelProbe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cudasnap._compiler.pch import Precompiler


class RunResult:
    """What a run gave.

    Attributes:
        reply: The compiler's own answer, with the log cleaned.
        symbols: By C++ name, each kernel's lowered name and its probe's.
        entries: By lowered name, the parameter sizes of each kernel. Empty if the output does not show them.
        variables: By lowered name, the variables that each named kernel uses, if any.
        trace: The headers that it read, or None if it did not list them all.
        implicit_dirs: Where it looked for headers after the include directories.
    """

    def __init__(self, reply: CompileReply, trace: Trace | None, implicit_dirs: list[str]) -> None:
        self.reply = reply
        self.symbols: dict[str, tuple[str, str]] = {}
        self.entries = read_ptx(reply.ptx).entries if reply.ptx else {}
        self.variables: dict[str, tuple[str, ...]] = {}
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
        self._users_headers = users_headers
        self.texts = backend.prepare_texts(users_headers)
        directory, name = os.path.split(os.fsdecode(self.texts.source_name))
        if os.path.isabs(directory):
            self.texts.source_name = os.path.join(self._spellings.for_compiler(directory), os.fsencode(name))
        self.supplements = Supplements(backend.request.supplement_dirs)
        self.supplements.add_for_source(self.texts.source, users_headers.resolver)

    def options_for(self, target: Target) -> list[bytes]:
        """All but those for the trace and for precompiled headers."""
        backend, spell = self._backend, self._spellings.for_compiler
        library = self._compiler.info
        for_speed = [] if self.supplements.has_headers else backend.options_without_headers(library)
        return [
            *map(code_bytes, backend.target_options(library, target) + for_speed),
            *(b"-I" + spell(directory) for directory in self.supplements.searched(self._include_dirs)),
            *encode_options([*self.supplements.options(), *backend.users_options()], spell),
        ]

    def run(self, cancellation: Cancellation, precompiler: "Precompiler | None") -> RunResult:
        self._cancellation, self._precompiler = cancellation, precompiler
        return self._run_named() if self._backend.request.job.kernels else self._run_unnamed()

    def _run_named(self) -> RunResult:
        job = self._backend.request.job
        probes = [KernelProbe(name, job.source) for name in job.kernels]
        result = self._run(probes, self._target)
        if self._may_be_probes_fault(result.reply):
            # Without the probes, the log of a failure shows the user's code alone.
            result = self._run(probes, self._target, with_signatures=False)
            for lowered, _ in result.symbols.values():
                result.entries.pop(lowered, None)  # so that using the kernel tells why it has no probe
        ptx = result.reply.ptx
        if result.reply.ok and not ptx and self._backend.request.checks_lto_ir:
            ptx = self._run(probes, Target(self._target.arch, "ptx"), with_signatures=False).reply.ptx
        if _declares_variables(ptx):
            from cudasnap._compiler.variables import shared_variables

            kernels = [lowered for lowered, _ in result.symbols.values()]
            result.variables = shared_variables(ptx, kernels, self._users_texts(result.trace))
        return result

    def _run_unnamed(self) -> RunResult:
        binary_lists_kernels = self._backend.gives_ptx(self._target)
        texts = self._users_texts(None)
        guess = Guess(texts, binary_lists_kernels=binary_lists_kernels)
        result, guess_held = self._run_guess(guess)
        if result.reply.ok and (texts_read := self._users_texts(result.trace)) != texts:
            # The cache does not watch a header that an `#if` left out, so no probe may come from one.
            first_guess, guess = guess, Guess(texts_read, binary_lists_kernels=binary_lists_kernels)
            if [each.probe for each in guess.probes] != [each.probe for each in first_guess.probes]:
                result, guess_held = self._run_guess(guess)
        if not result.reply.ok:
            return result
        if not (guess.is_complete and guess_held) and not result.reply.ptx:
            result.entries = self._list_entries(result.reply).entries
        result.symbols = _list_kernels(result)
        if probes := guess.corrected(result.symbols):
            second = self._run(probes, self._target)
            if second.reply.ok:
                second.entries = second.entries or result.entries
                second.symbols = _list_kernels(second)
                return second
        return result

    def _run_guess(self, guess: Guess) -> tuple[RunResult, bool]:
        """The result, and whether the guess's probes are in it."""
        result = self._run(guess.probes, self._target)
        if guess.probes and self._may_be_probes_fault(result.reply):
            return self._run([], self._target), False
        return result, True

    def _may_be_probes_fault(self, reply: CompileReply) -> bool:
        """Whether a run failed and must be repeated without probes. If it need not, they leave its log."""
        if reply.ok:
            return False
        log = self._backend.without_probe_errors(reply.log)
        reply.log = log or reply.log
        return log is None

    def _list_entries(self, reply: CompileReply) -> Contents:
        """The kernels of an output that does not come with PTX."""
        if self._target.output == "ltoir":
            return read_ptx(self._run([], Target(self._target.arch, "ptx")).reply.ptx)
        from cudasnap._binary.elf import ElfFile

        return ElfFile(reply.binary).contents()

    def _users_texts(self, trace: Trace | None) -> list[str]:
        """The source and the user's headers. With a trace, of those on disk only the ones that were read."""
        job, resolver = self._backend.request.job, self._users_headers.resolver
        paths = resolver.headers
        if trace is not None and paths:
            read = {resolver.file_id(path) for path in trace.files if resolver.files.is_file(path)}
            paths = [path for path in paths if resolver.file_id(path) in read]
        on_disk = (resolver.files.read(path).decode(errors="surrogateescape") for path in paths)
        return [job.source, *(text for _, text in job.headers), *on_disk]

    def _run(self, probes: list[KernelProbe], target: Target, *, with_signatures: bool = True) -> RunResult:
        backend = self._backend
        code, expressions = backend.ask_about(probes, with_signatures=with_signatures) if probes else ("", [])
        reply, trace = self._compile(self.texts.source + code_bytes(code), expressions, target)
        result = RunResult(reply, trace, self._implicit_dirs)
        if reply.ok and probes:
            names = (each.label.expression for each in probes)
            result.symbols = dict(zip(names, backend.read_symbols(probes, reply), strict=True))
        return result

    def _compile(
        self, source: bytes, expressions: list[str], target: Target
    ) -> tuple[CompileReply, Trace | None]:
        backend = self._backend
        # The list goes to stderr, and the caller's own is not ours to redirect.
        listing_options = backend.search_list_options if not self._compiler.is_in_process else ()
        task = CompileTask(
            source,
            self.texts.source_name,
            self.texts.headers,
            [code_bytes(expression) for expression in expressions],
            self.options_for(target),
            [*backend.trace_options, *listing_options],
            backend.output_call(target),
            os.fsencode(working_dir()),
            logs_stderr=bool(listing_options),
            wants_ptx=backend.gives_ptx(target) and target.output != "ptx",
        )
        reply, precompiled = self._send_with_pch(task)
        if not reply.ok and any(word in reply.log for word in backend.trace_option_words):
            task.trace_options = []
            reply, precompiled = self._send_with_pch(task)
        while not reply.ok and self.supplements.add_for_errors(reply.log):
            task.options = self.options_for(target)
            reply, precompiled = self._send_with_pch(task)
        log = self._spellings.restore(reply.log)
        self._implicit_dirs = [each for each in backend.implicit_dirs(log) if each not in self._include_dirs]
        reply.log = backend.clean_log(log)
        if target.output == "ptx":
            reply.binary = reply.ptx = reply.binary.rstrip(b"\0")
        trace = self.parse_trace(reply)
        return reply, trace and precompiled and trace.with_precompiled(precompiled)

    def _send_with_pch(self, task: CompileTask) -> tuple[CompileReply, Trace | None]:
        """The reply, and the headers that its trace omits because they were precompiled."""
        return (self._precompiler and self._precompiler.run(task)) or (self.send(task), Trace([], {}))

    def send(self, task: CompileTask, meanwhile: "Callable[[], None] | None" = None) -> CompileReply:
        """Raises OSError if the compiler failed to read a file, whatever it made of that.

        `meanwhile` is work that saves time later. It is done only if a worker leaves this thread free.
        """
        runner = self._compiler.runner
        if meanwhile is not None and isinstance(runner, Worker):
            reply = runner.run(task, self._cancellation, meanwhile)
        else:
            reply = runner.run(task, self._cancellation)
        assert isinstance(reply, CompileReply)
        for number, path in reply.read_failures or ():
            if not is_lasting(error := OSError(number, os.strerror(number), os.fsdecode(path))):
                raise error
        return reply

    def parse_trace(self, reply: CompileReply) -> Trace | None:
        if not reply.ok:
            return None
        text = self._spellings.restore(os.fsdecode(reply.trace))
        # The trace has one path a line, so a newline in a directory's name is hidden while it is split.
        for directory in self._include_dirs:
            if "\n" in directory:
                text = text.replace(directory, directory.replace("\n", "\0"))
        lines = [line.removesuffix("\r").replace("\0", "\n") for line in text.removesuffix("\n").split("\n")]
        return self._backend.parse_trace(lines, self.texts)


def _declares_variables(ptx: bytes) -> bool:
    """A quick test, which spares most compiles a closer look."""
    lines = (line for line in ptx.split(b"\n.")[1:] if PREFIX.encode() not in line.partition(b"\n")[0])
    return any(b"global" in line[:24] or b"const" in line[:24] for line in lines)


def _list_kernels(result: RunResult) -> dict[str, tuple[str, str]]:
    """Every kernel of a run that was given guesses, by the name that the binary has for it."""
    probed = {
        lowered: probe for lowered, probe in result.symbols.values() if lowered and ABSENT not in lowered
    }
    return name_kernels({lowered: probed.get(lowered, "") for lowered in result.entries or probed})
