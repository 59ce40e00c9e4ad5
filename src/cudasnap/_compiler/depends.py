"""What a compile depends on: the names in its text, resolved, and narrowed by the compiler's trace."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import count

from cudasnap._compiler import scan
from cudasnap._compiler.scan import UnknowableError
from cudasnap._compiler.search import CWD, DIRS, Disk, Search
from cudasnap._job import Job, option_name
from cudasnap._request import Request

# Options of clang, or of NVRTC's front end, that change where headers are looked for.
_OTHER_SEARCH = re.compile(
    r"(?:-X\w+[= ]\s*)?(?:@|-I|--?(?:i(?:system|quote|dirafter|withprefix|sysroot)|sysroot|nostdinc"
    r"|cxx-isystem|include[-_]directory|sys_include))"
)


class Walk:
    """Follows includes from a job's own text through every header for which `is_read` holds."""

    def __init__(self, request: Request, disk: Disk, dirs: list[str], is_read: Callable[[str], bool]) -> None:
        self.search = Search(disk, dirs, request.compiler)
        self.texts: dict[str, bytes] = {}
        self.computed: list[str] = []  # the starts of includes whose name a macro makes
        self.paths: dict[str, set[str]] = {}  # what each name resolved to
        self.unread: list[tuple[str, str, int]] = []
        self._is_read = is_read
        self._in_memory = dict(request.job.headers)
        self._seen: set[tuple[str, str, bool]] = set()
        self._scanned = 0
        self._scan(CWD, os.fsencode("\n".join(_options_as_text(request.job))))
        self._scan(DIRS, to_bytes("\n".join([request.job.source, *self._in_memory.values()])))
        self.scan_new_headers()

    def scan_new_headers(self) -> None:
        headers = self.search.headers
        while self._scanned < len(headers):
            self._scan(str(self._scanned), self.search.disk.text(headers[self._scanned]))
            self._scanned += 1

    def _scan(self, start: str, text: bytes) -> None:
        text = self.texts[start] = scan.joined(text)
        for name, quoted, is_next in scan.includes(text):
            if name is not None:
                self.include(start if quoted else DIRS, name, is_next)
            elif start not in self.computed:
                self.computed.append(start)

    def include(self, start: str, name: str, is_next: bool = False) -> None:
        for skip, path in self._matches(start, name, is_next, self._seen):
            if path is not None:
                self.paths.setdefault(name, set()).add(path)
            if path is not None and self._is_read(path):
                self.search.record(start, name, skip, read=True)
            else:
                self.unread.append((start, name, skip))

    def record_probes(self) -> None:
        seen: set[tuple[str, str, bool]] = set()
        for start, name, is_next in scan.probes(self.texts):
            for skip, _ in self._matches(start, name, is_next, seen):
                self.search.record(start, name, skip, read=False)

    def _matches(
        self, start: str, name: str, is_next: bool, seen: set[tuple[str, str, bool]]
    ) -> Iterator[tuple[int, str | None]]:
        """The first match. Where `_next` resumes is not known, so for it every match and the final miss."""
        if (start, name, is_next) in seen or (name in self._in_memory and not is_next):
            return
        seen.add((start, name, is_next))
        for skip in count():
            path = self.search.find(start, name, skip)[0]
            yield skip, path
            if path is None or not is_next:
                return

    def include_by_path(self, start: str, paths: list[str]) -> None:
        """Look up every name that could have led from `start` to one of these files."""
        for base in self.search.base(start) + self.search.dirs:
            prefix = os.path.join(base, "").replace(os.sep, "/")
            for path in paths:
                if path.replace(os.sep, "/").startswith(prefix):
                    self.include(start, path[len(prefix) :])
                    self.include(DIRS, path[len(prefix) :])
        self.scan_new_headers()


def to_bytes(text: str) -> bytes:
    """Source as the compiler gets it. Bytes that were not UTF-8, as in Latin-1 comments, go back as read."""
    return text.encode("utf-8", "surrogateescape")


def _options_as_text(job: Job) -> Iterator[str]:
    """The directives that the options stand for."""
    for option, following in zip(job.options, (*job.options[1:], ""), strict=False):
        name = option_name(option)
        if name in ("include", "pre-include", "imacros"):
            yield '#include "{}"'.format(option.partition(name)[2].lstrip("= ") or following)
        elif name == "define-macro" or option.startswith("-D"):
            macro = option.removeprefix("--define-macro").removeprefix("-D").lstrip("= ") or following
            yield "#define " + macro.replace("=", " ", 1)


def is_users(job: Job, dirs: list[str], path: str) -> bool:
    """Whether a header is outside the toolkit, and so one that people edit."""
    toolkit = dirs[len(set(job.include_dirs)) :]
    return not path.startswith(tuple(directory + os.sep for directory in toolkit))


def dependencies(request: Request, disk: Disk, dirs: list[str], traced: list[str] | None) -> Search:
    """The lookups that decided a finished compile. Raises UnknowableError where they cannot be told.

    Without a trace, every header that any branch could include counts as read.
    """
    if any(map(_OTHER_SEARCH.match, request.job.options)):
        raise UnknowableError  # a new header in such a place would go unseen
    if traced is None:
        walk = Walk(request, disk, dirs, lambda path: True)
        if walk.computed:
            raise UnknowableError
    else:
        if not all(map(disk.look, traced)):
            raise UnknowableError
        # Compared by stamp, since the compiler may spell a path differently.
        stamps = {disk.stamps[path] for path in traced}
        walk = Walk(request, disk, dirs, lambda path: disk.stamps[path] in stamps)
        if _reach_the_rest(walk, traced):
            # Every header was found where expected, so the other includes were in branches not taken.
            walk.unread.clear()
    for start, name, skip in walk.unread:
        walk.search.record(start, name, skip, read=False)
    walk.record_probes()
    for start, text in walk.texts.items():
        is_own = start in (DIRS, CWD) or is_users(request.job, dirs, walk.search.headers[int(start)])
        if is_own and scan.reads_the_clock(text):
            raise UnknowableError
    return walk.search


def _reach_the_rest(walk: Walk, traced: list[str]) -> bool:
    """Add the traced headers that no plain include names. True if the known directories explain them all."""
    disk, done, explained = walk.search.disk, 0, True
    while True:
        while done < len(walk.computed):
            walk.include_by_path(walk.computed[done], traced)
            done += 1
        reached = {disk.stamps[path] for path in walk.search.headers}
        rest = [path for path in traced if disk.stamps[path] not in reached]
        if not rest:
            return explained
        explained = False
        walk.include_by_path(DIRS, rest)
        for path in rest:
            walk.search.record(CWD, path, 0, read=True)
        walk.scan_new_headers()
