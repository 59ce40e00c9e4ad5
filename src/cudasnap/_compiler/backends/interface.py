"""What a back end provides. The rest of `cudasnap._compiler` is the same for every compiler."""

from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.resolver import SearchPath
from cudasnap._compiler.includes.trace import Trace
from cudasnap._compiler.workers.protocol import LibraryInfo
from cudasnap._request import Request

SOURCE_NAME = "kernel.cu"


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


class Backend:
    """One compiler, bound to one request.

    Attributes:
        trace_options: The options that make it list the headers it reads in `protocol.TRACE_FILE`.
        trace_option_words: Words in a failed compile's log which show that it refused those options.
        search_list_options: Those that make it print where it looks for headers, if that is not known.
        reports_read_failures: Whether a compile fails when a header cannot be read, and does not go on.
        crash_hint: The next step if it crashes.
    """

    trace_options: tuple[bytes, ...]
    trace_option_words: tuple[str, ...]
    search_list_options: tuple[bytes, ...]
    reports_read_failures: bool
    crash_hint: str

    def __init__(self, request: Request) -> None:
        self.request = request

    def search_path(self, include_dirs: list[str], implicit_dirs: list[str] | None = None) -> SearchPath:
        """`implicit_dirs` are those of a run. The default is what is known without one."""
        if implicit_dirs is None:
            implicit_dirs = self.implicit_dirs("")
        users_dirs = self.request.job.include_dirs
        toolkit_dirs = [directory for directory in include_dirs if directory not in users_dirs]
        return SearchPath(include_dirs + implicit_dirs, toolkit_dirs)

    def implicit_dirs(self, log: str) -> list[str]:
        """Where the compiler looks for headers without being told, by its log if that has the list."""
        raise NotImplementedError

    def implicit_options(self) -> list[str]:
        """The options that it takes from the environment."""
        raise NotImplementedError

    def choose_target(self, library: LibraryInfo) -> Target:
        """Raises CompileError if the compiler does not have the request's target."""
        raise NotImplementedError

    def target_options(self, library: LibraryInfo, target: Target) -> list[str]:
        """The options that go before the include directories and the user's own."""
        raise NotImplementedError

    def output_call(self, target: Target) -> str:
        """The library's function that gives the output, without its prefix."""
        raise NotImplementedError

    def prepare_texts(self, users_headers: IncludeGraph) -> Texts:
        raise NotImplementedError

    def parse_trace(self, lines: list[str], texts: Texts) -> Trace | None:
        """None if the compiler did not list its headers to the end."""
        raise NotImplementedError

    def clean_log(self, log: str) -> str:
        """The log without the directories that stand for text in memory."""
        raise NotImplementedError

    def wrong_kernel_names(self, log: str) -> list[str]:
        """The kernel names that the compiler could not find, if that is why it failed."""
        raise NotImplementedError

    def check_target_was_accepted(self, library: LibraryInfo, log: str) -> None:
        """Raise the CompileError for the target, if that is why the compile failed."""
        raise NotImplementedError
