"""What a back end provides. The rest of `cudasnap._compiler` is the same for every compiler."""

import os
import re

from cudasnap._compiler.cancellation import Cancellation
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.resolver import BESIDE_SOURCE, IncludeResolver, SearchPath
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.source_files import HEADERS_DIR, SOURCE_NAME, publish_sources
from cudasnap._compiler.workers.pool import PooledCompiler
from cudasnap._compiler.workers.protocol import CompileReply, LibraryInfo
from cudasnap._entry import Fingerprint
from cudasnap._request import KernelRecord, Request
from cudasnap._signature.probe import PROBE_SOURCE, KernelProbe

QUOTED_NAME = r'(?m)(^[ \t]*+#[ \t]*+include|__has_include[ \t]*+\()[ \t]*+"([^"\n]+)"'


class Target:
    """What to compile for.

    Attributes:
        arch: Such as "sm_90".
        output: "binary", "ptx" or "ltoir".
    """

    __slots__ = ("arch", "output")

    def __init__(self, arch: str, output: str) -> None:
        self.arch = arch
        self.output = output


class Texts:
    """What the compiler is given in memory.

    Attributes:
        source: The code.
        source_name: Its name.
        headers: From name to text.
        standing_for_files: The names among `headers` that are paths of headers on disk too.
    """

    def __init__(self, source: bytes, source_name: bytes, headers: dict[bytes, bytes]) -> None:
        self.source = source
        self.source_name = source_name
        self.headers = headers
        self.standing_for_files: set[bytes] = set()


class Compiled:
    """A result.

    Attributes:
        record: What the cache would hold.
        reason_not_to_store: Why it must not hold it, or None.
        pch_status: What became of the precompiled headers, or None if none were asked for.
    """

    def __init__(
        self, record: KernelRecord, reason_not_to_store: str | None, pch_status: str | None = None
    ) -> None:
        self.record = record
        self.reason_not_to_store = reason_not_to_store
        self.pch_status = pch_status


class Tool:
    """A compiler or the linker, bound to one request. This is all that the cache needs of it.

    Attributes:
        crash_hint: The next step if it crashes.
    """

    crash_hint: str

    def __init__(self, request: Request) -> None:
        self.request = request

    def run_once(self, compiler: PooledCompiler, cancellation: Cancellation) -> Compiled:
        """The result of a tool that reads no headers. A `Backend` is run by `attempts` instead."""
        raise NotImplementedError

    def search_path(self, include_dirs: list[str], implicit_dirs: list[str] | None = None) -> SearchPath:
        """`implicit_dirs` are those of a run. The default is what is known without one."""
        if implicit_dirs is None:
            implicit_dirs = self.implicit_dirs("")
        users_dirs = self.request.job.include_dirs
        toolkit_dirs = [directory for directory in include_dirs if directory not in users_dirs]
        path = self.request.job.path
        return SearchPath(include_dirs + implicit_dirs, toolkit_dirs, path and os.path.dirname(path))

    def fingerprint(self, resolver: IncludeResolver) -> Fingerprint:
        """What a hit must check for the recorded searches. Ask before the resolver's reads are confirmed."""
        return resolver.fingerprint()

    def implicit_dirs(self, log: str) -> list[str]:
        """Where the compiler looks for headers without being told, by its log if that has the list."""
        return []


class Backend(Tool):
    """A compiler of source code.

    Attributes:
        trace_options: The options that make it list the headers it reads in `protocol.TRACE_FILE`.
        trace_option_words: Words in a failed compile's log which show that it refused those options.
        search_list_options: Those that make it print where it looks for headers, if that is not known.
        reports_read_failures: Whether a compile fails when a header cannot be read, and does not go on.
        unlisted_includes: The headers that it reads ahead of every source.
        source_dir: The directory that the binary gives for a source with no name, with a slash at its end.
        headers_dir: The same for the headers in memory.
        other_files: The files besides the headers that the result rests on.
    """

    trace_options: tuple[bytes, ...]
    trace_option_words: tuple[str, ...]
    search_list_options: tuple[bytes, ...]
    reports_read_failures: bool
    unlisted_includes: tuple[str, ...] = ()

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.source_dir, self.headers_dir = "", ""
        self.other_files: list[str] = []

    def prepare_files(self) -> None:
        """Before a run, write any file that it needs, and set `other_files`."""
        if self.request.has_debug_info and (published := publish_sources(self.request.job)):
            directory, self.other_files = published
            self.source_dir, self.headers_dir = (os.path.join(directory, *s, "") for s in ((), [HEADERS_DIR]))

    def users_options(self) -> list[str]:
        """The job's options, as the compiler is given them."""
        return list(self.request.job.options)

    def options_to_track(self) -> list[str]:
        """Those of the job's and the environment's options that may name a file which we do not watch."""
        return list(self.request.job.options)

    def choose_target(self, library: LibraryInfo) -> Target:
        """Raises CompileError if the compiler does not have the request's target."""
        raise NotImplementedError

    def target_options(self, library: LibraryInfo, target: Target) -> list[str]:
        """The options that go before the include directories and the user's own."""
        raise NotImplementedError

    def options_without_headers(self, library: LibraryInfo) -> list[str]:
        """Further options for speed alone, unless the source is given the standard headers."""
        return []

    def output_call(self, target: Target) -> str:
        """The library's function that gives the output, without its prefix."""
        raise NotImplementedError

    def prepare_texts(self, users_headers: IncludeGraph) -> Texts:
        raise NotImplementedError

    def as_copy(self, users_headers: IncludeGraph) -> str:
        """The source for a compiler that reads a temporary copy, made to behave as it would in its place."""
        job, resolver = self.request.job, users_headers.resolver
        in_memory = dict(job.headers)

        def in_full(match: re.Match[str]) -> str:
            beside = os.path.join(resolver.path.source_dir or "", match[2])
            is_beside = (
                match[2] not in in_memory
                and resolver.find(BESIDE_SOURCE, match[2])
                and os.path.isfile(beside)
            )
            return f'{match[1]} "{beside}"' if is_beside else match[0]

        source = re.sub(QUOTED_NAME, in_full, job.source) if job.path else job.source
        return line_directive(job.path or self.source_dir + SOURCE_NAME) + source

    def ask_about(self, probes: list[KernelProbe], *, with_signatures: bool) -> tuple[str, list[str]]:
        """The code to append to the source, and the expressions to lower, for `read_symbols`."""
        kernels = [each.kernel for each in probes]
        if not with_signatures:
            return "", kernels
        code = "\n".join([PROBE_SOURCE, *(each.definitions for each in probes), ""])
        return code, [*kernels, *(f"&{each.probe}" for each in probes), *(f"&{x.anchor}" for x in probes)]

    def read_symbols(self, probes: list[KernelProbe], reply: CompileReply) -> list[tuple[str, str]]:
        """For each kernel, its lowered name and its probe's. The second is "" if that was not asked for."""
        count = len(probes)
        return list(zip(reply.lowered[:count], reply.lowered[count : 2 * count] or [""] * count, strict=True))

    def gives_ptx(self, target: Target) -> bool:
        """Whether a run for this target can give PTX, besides its output or as its output."""
        raise NotImplementedError

    def parse_trace(self, lines: list[str], texts: Texts) -> Trace | None:
        """None if the compiler did not list its headers to the end."""
        raise NotImplementedError

    def clean_log(self, log: str) -> str:
        """The log without the directories that stand for text in memory."""
        raise NotImplementedError

    def without_probe_errors(self, log: str) -> str | None:
        """The clean log of a failed run, as it would be without the probes. None if only a run can tell."""
        return None

    def wrong_kernel_names(self, log: str) -> list[str]:
        """The kernel names that the compiler could not find, if that is why it failed."""
        raise NotImplementedError

    def check_target_was_accepted(self, library: LibraryInfo, log: str) -> None:
        """Raise the CompileError for the target, if that is why the compile failed."""
        raise NotImplementedError


def line_directive(path: str) -> str:
    """The line that makes the next one the first of this file, in the log and in the binary."""
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'#line 1 "{escaped}"\n'
