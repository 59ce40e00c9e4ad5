"""Following `#include` lines from a job's own text through the headers that they lead to."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from cudasnap._compiler.includes import scan
from cudasnap._compiler.includes.resolver import (
    BESIDE_SOURCE,
    IN_INCLUDE_DIRS,
    IN_WORKING_DIR,
    IncludeResolver,
    SearchPath,
)
from cudasnap._compiler.options import as_directives, code_bytes
from cudasnap._job import Job
from cudasnap._store.reads import FileReads


class Match:
    """What a search finds.

    Attributes:
        start, name, skip: As in a `HeaderSearch`.
        path: The header, or None.
    """

    __slots__ = ("name", "path", "skip", "start")

    def __init__(self, start: int, name: str, skip: int, path: str | None) -> None:
        self.start = start
        self.name = name
        self.skip = skip
        self.path = path


class IncludeGraph:
    """The headers that a job's text names, and those that they name, whatever `#if` they are under.

    It goes on into each header for which `follows` holds, and records the searches that led there.

    Attributes:
        resolver: Holds the recorded searches.
        texts: By where its searches start, each text that was scanned.
        not_followed: The includes that found nothing, or found a header that was not followed.
        macro_includers: The starts of the texts that have an `#include MACRO`.
        paths_by_name: The files that each name was found to mean.
    """

    def __init__(self, job: Job, files: FileReads, path: SearchPath, follows: Callable[[str], bool]) -> None:
        self.resolver = IncludeResolver(files, path)
        self.texts: dict[int, bytes] = {}
        self.not_followed: list[Match] = []
        self.macro_includers: list[int] = []
        self.paths_by_name: dict[str, set[str]] = {}
        self._follows = follows
        self._in_memory = {os.fsdecode(code_bytes(name)) for name, _ in job.headers}
        self._included: set[tuple[tuple[str, ...], str, bool]] = set()
        self._scanned_count = 0
        self._scan(IN_WORKING_DIR, as_directives(job.options))
        self._scan(IN_INCLUDE_DIRS, code_bytes("\n".join(text for _, text in job.headers)))
        self._scan(BESIDE_SOURCE, code_bytes(job.source))
        self.scan_new_headers()

    def scan_new_headers(self) -> None:
        headers = self.resolver.headers
        while self._scanned_count < len(headers):
            self._scan(self._scanned_count, self.resolver.files.read(headers[self._scanned_count]))
            self._scanned_count += 1

    def include(self, start: int, name: str, *, is_next: bool = False) -> None:
        # Headers in one directory get the same answer, so each name is searched once for all of them.
        search = tuple(self.resolver.first_dirs(start)), name, is_next
        if search in self._included:
            return
        self._included.add(search)
        for match in self._matches(start, name, is_next):
            if match.path is not None:
                self.paths_by_name.setdefault(name, set()).add(match.path)
            if match.path is not None and self._follows(match.path):
                self.resolver.add_search(start, name, match.skip, read=True)
            elif name in self._in_memory:  # the absence of a neighbour has let the one in memory win
                self.resolver.add_search(start, name, match.skip, read=False)
            else:
                self.not_followed.append(match)

    def include_by_path(self, start: int, paths: Iterable[str]) -> None:
        """Include every name that could have led from `start` to one of these files."""
        directories = self.resolver.first_dirs(start) + self.resolver.path.dirs
        prefixes = [os.path.join(directory, "").replace(os.sep, "/") for directory in directories]
        for path in paths:
            for prefix in filter(path.replace(os.sep, "/").startswith, prefixes):
                self.include(start, path[len(prefix) :])
                self.include(IN_INCLUDE_DIRS, path[len(prefix) :])
        self.scan_new_headers()

    def record_not_followed(self) -> None:
        for match in self.not_followed:
            self.resolver.add_search(match.start, match.name, match.skip, read=False)

    def header_tests(self) -> Iterator[tuple[int, Match]]:
        """What each `__has_include` finds, with the start of its text. Raises UntrackableError."""
        seen = set()
        for text_start, test in scan.find_header_tests(self.texts):
            start = text_start if test.is_quoted else IN_INCLUDE_DIRS
            if test.name is not None and (text_start, start, test.name, test.is_next) not in seen:
                seen.add((text_start, start, test.name, test.is_next))
                yield from ((text_start, match) for match in self._matches(start, test.name, test.is_next))

    def is_users_text(self, start: int) -> bool:
        return start < 0 or self.resolver.path.is_users(self.resolver.headers[start])

    def _scan(self, start: int, text: bytes) -> None:
        text = self.texts[start] = scan.normalize(text)
        has_macro_include = False
        for include in scan.find_includes(text):
            if include.name is None:
                has_macro_include = True
            else:
                self.include(
                    start if include.is_quoted else IN_INCLUDE_DIRS, include.name, is_next=include.is_next
                )
        if has_macro_include:
            self.macro_includers.append(start)

    def _matches(self, start: int, name: str, is_next: bool) -> Iterator[Match]:
        """The first match. Where `_next` resumes is not known, so for it every match and the final miss."""
        may_be_shadowed = start >= 0 and self.resolver.path.neighbours_come_first
        if name in self._in_memory and not (is_next or may_be_shadowed):
            return
        for skip in count():
            path = self.resolver.find(start, name, skip)
            yield Match(start, name, skip, path)
            if path is None or not is_next:
                return
