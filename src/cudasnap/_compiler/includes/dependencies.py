"""What a finished compile depends on."""

from cudasnap._compiler.includes import scan
from cudasnap._compiler.includes.graph import IncludeGraph, Match
from cudasnap._compiler.includes.resolver import IN_INCLUDE_DIRS, IN_WORKING_DIR, SearchPath
from cudasnap._compiler.includes.scan import UntrackableError
from cudasnap._compiler.includes.trace import Trace
from cudasnap._job import Job
from cudasnap._store.reads import FileReads


class Dependencies:
    """The searches that decided a compile: the names in its text, narrowed by the compiler's trace.

    Attributes:
        graph: Its resolver holds the searches.
        header_tests: What each `__has_include` finds, with the start of the text that has it.
        has_unexplained_headers: Whether the compiler read a header that none of our searches leads to.
        reason_not_to_store: Why the searches may be incomplete, or None.
    """

    def __init__(self, job: Job, files: FileReads, path: SearchPath, trace: Trace | None) -> None:
        self.header_tests: list[tuple[int, Match]] = []
        self.has_unexplained_headers = False
        self.reason_not_to_store: str | None = None
        self._files = files
        # Headers are compared by stamp, since the compiler may spell a path differently.
        self._stamps = files.fingerprint.stamps
        self._traced_stamps: set[bytes] = set()
        if trace is None:
            # Every header that any branch could include counts as read.
            self.graph = IncludeGraph(job, files, path, lambda header: True)
            if self.graph.macro_includers:
                self.reason_not_to_store = "the compiler did not list its headers, and a macro names one"
        else:
            self._follow_trace(job, path, trace)
        # If every header was found where we expected it, the other includes were in branches not taken.
        if trace is None or self.has_unexplained_headers:
            self.graph.record_not_followed()
        try:
            self.header_tests += self.graph.header_tests()
            self._check_texts()
        except UntrackableError as error:
            self.reason_not_to_store = str(error)
        for _, match in self.header_tests:
            self.graph.resolver.add_search(match.start, match.name, match.skip, read=False)

    def was_traced(self, header: str) -> bool:
        return self._stamps[header] in self._traced_stamps

    def _follow_trace(self, job: Job, path: SearchPath, trace: Trace) -> None:
        traced = [header for header in trace.files if self._files.is_file(header)]
        if gone := set(trace.files).difference(traced):
            self.reason_not_to_store = f"the compiler read {min(gone)}, which is not there"
        self._traced_stamps = {self._stamps[header] for header in traced}
        self.graph = IncludeGraph(job, self._files, path, self.was_traced)
        self._reach_remaining_headers(trace, traced)

    def _reach_remaining_headers(self, trace: Trace, traced: list[str]) -> None:
        """Add the traced headers that no plain include names."""
        graph, stamps = self.graph, self._stamps
        included_by: dict[bytes | None, set[str]] = {}
        for includer, headers in (trace.included_by or {}).items():
            included_by.setdefault(stamps[includer] if includer else None, set()).update(headers)
        unexplained: set[bytes] = set()
        macro_includers_done = 0
        while True:
            while macro_includers_done < len(graph.macro_includers):
                start = graph.macro_includers[macro_includers_done]
                macro_includers_done += 1
                includer_stamp = stamps[graph.resolver.headers[start]] if start >= 0 else None
                named = traced if trace.included_by is None else sorted(included_by.get(includer_stamp, ()))
                graph.include_by_path(start, named)
            reached = {stamps[header] for header in graph.resolver.headers} | unexplained
            remaining = [header for header in traced if stamps[header] not in reached]
            if not remaining:
                return
            self.has_unexplained_headers = True
            unexplained.update(stamps[header] for header in remaining)
            graph.include_by_path(IN_INCLUDE_DIRS, remaining)
            for header in remaining:
                graph.resolver.add_search(IN_WORKING_DIR, header, 0, read=True)
            graph.scan_new_headers()

    def _check_texts(self) -> None:
        for start, text in self.graph.texts.items():
            if self.graph.is_users_text(start):
                if scan.reads_the_clock(text):
                    raise UntrackableError("the code uses __DATE__, __TIME__ or __TIMESTAMP__")
                if scan.embeds_a_file(text):
                    raise UntrackableError("the code embeds a file")
