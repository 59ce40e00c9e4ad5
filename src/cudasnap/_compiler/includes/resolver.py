"""The compiler's search for a header, repeated here so that it can be recorded and replayed."""

import marshal
import os
import sys

from cudasnap._entry import ABSENT, MARSHAL_VERSION, Fingerprint, digest, field_values, stamp
from cudasnap._store.reads import FileReads, has_coarse_times

# Where a search starts: in the include directories, in the working directory, beside the source, or else
# beside the header with that number. Headers are numbered from 0 in the order in which they were first read.
IN_INCLUDE_DIRS = -1
IN_WORKING_DIR = -2
BESIDE_SOURCE = -3

# The outcomes of a search that led to no header being read.
MISSING = "-"
UNREAD = "+"


class HeaderSearch:
    """One search and what it found. It holds no path, so it can be replayed against moved directories.

    Attributes:
        start: Where it starts.
        name: The header's name as written.
        skip: How many matches to pass over, for `#include_next`.
        outcome: MISSING, UNREAD, or text that identifies the content that was read.
    """

    __slots__ = ("start", "name", "skip", "outcome")  # noqa: RUF023 (in the order of the arguments)

    def __init__(self, start: int, name: str, skip: int, outcome: str) -> None:
        self.start = start
        self.name = name
        self.skip = skip
        self.outcome = outcome

    @property
    def was_read(self) -> bool:
        return self.outcome not in (MISSING, UNREAD)


def pack_searches(searches: list[HeaderSearch]) -> bytes:
    """As a kernel's record holds them. They are opaque, so that a hit does not unpack hundreds of them."""
    return marshal.dumps(list(map(field_values, searches)), MARSHAL_VERSION) if searches else b""


def unpack_searches(packed: bytes) -> list[HeaderSearch]:
    return [HeaderSearch(*values) for values in marshal.loads(packed)] if packed else []


class SearchPath:
    """The directories of one compile.

    Attributes:
        dirs: All of them in order, those that the compiler searches without being told included.
        source_dir: The directory of the source, or None for text that has no name.
        neighbours_come_first: Whether a header's neighbour wins over a header in memory of the same name.
    """

    def __init__(
        self,
        dirs: list[str],
        toolkit_dirs: list[str],
        source_dir: str | None = None,
        *,
        neighbours_come_first: bool = False,
    ) -> None:
        self.dirs = dirs
        self.source_dir = source_dir
        self.neighbours_come_first = neighbours_come_first
        self._toolkit_prefixes = tuple(os.path.join(directory, "") for directory in toolkit_dirs)
        # Debian's toolkit is /usr/include, and a library of the user's may lie inside that.
        users_prefixes = (os.path.join(directory, "") for directory in dirs if directory not in toolkit_dirs)
        self._inner_prefixes = tuple(
            each for each in users_prefixes if each.startswith(self._toolkit_prefixes)
        )

    def is_users(self, path: str) -> bool:
        """Whether a header is outside the toolkit, and so one that people edit."""
        return not path.startswith(self._toolkit_prefixes) or path.startswith(self._inner_prefixes)


class IncludeResolver:
    """Finds headers, and keeps the searches that it is told to record.

    Attributes:
        searches: The recorded searches, in order.
        headers: The paths of the headers that they read, by number.
    """

    def __init__(self, files: FileReads, path: SearchPath) -> None:
        self.files = files
        self.path = path
        self.searches: list[HeaderSearch] = []
        self.headers: list[str] = []
        self._deciding_paths: dict[str, None] = {}
        self._numbers: dict[tuple[str, bytes], int] = {}  # by normalised path and stamp
        self._first_numbers: dict[bytes, int] = {}  # by stamp
        self._found: dict[tuple[str, str], tuple[str, bool]] = {}
        self._parents: dict[str, bool] = {}

    def first_dirs(self, start: int) -> list[str]:
        """The directory that is searched ahead of the include directories, if any."""
        if start == IN_INCLUDE_DIRS:
            return []
        if start == BESIDE_SOURCE:
            return [] if self.path.source_dir is None else [self.path.source_dir]
        return [""] if start == IN_WORKING_DIR else [os.path.dirname(self.headers[start])]

    def find(self, start: int, name: str, skip: int = 0, tried: list[str] | None = None) -> str | None:
        """The header after `skip` other matches. The paths that decided it are added to `tried`."""
        for directory in [""] if os.path.isabs(name) else self.first_dirs(start) + self.path.dirs:
            if (directory, name) not in self._found:
                candidate = self._deciding_path(directory, name)
                self._found[directory, name] = candidate, self.is_readable(candidate)
            path, is_there = self._found[directory, name]
            if tried is not None:
                tried.append(path)
            if is_there:
                if skip == 0:
                    return path
                skip -= 1
        return None

    def add_search(self, start: int, name: str, skip: int, *, read: bool) -> HeaderSearch:
        """Add a search. With `read`, the content of the header that it finds counts too."""
        tried: list[str] = []
        path = self.find(start, name, skip, tried)
        outcome = MISSING if path is None else self._identify(path) if read else UNREAD
        self._deciding_paths.update(dict.fromkeys(tried))
        self.searches.append(HeaderSearch(start, name, skip, outcome))
        return self.searches[-1]

    def fingerprint(self) -> Fingerprint:
        """The state of the paths that decided the recorded searches, and of no others."""
        seen = self.files.fingerprint
        contents = {path: seen.contents[path] for path in self.headers if path in seen.contents}
        return Fingerprint({path: seen.stamps[path] for path in self._deciding_paths}, contents)

    def is_readable(self, path: str) -> bool:
        if not self.files.is_file(path):
            return False
        if not os.access(path, os.R_OK):
            self.files.read(path)  # raises if the reason is a passing fault
        return path not in self.files.denied

    def file_id(self, path: str) -> bytes:
        """The same for every spelling of a path that has been looked at, and for links to it."""
        return self.files.fingerprint.stamps[path]

    def _deciding_path(self, directory: str, name: str) -> str:
        """The header's path, or its first missing parent: one absence then stands for a whole tree."""
        if ".." in name or os.path.isabs(name):
            return os.path.join(directory, name)
        path = directory
        for part in name.split("/"):
            if path not in self._parents:
                # A parent that exists is not recorded, since any new file in it would change its stamp.
                self._parents[path] = not path or stamp(path) != ABSENT or bool(self.files.stat(path))
            if not self._parents[path]:
                break
            path = path + os.sep + part if path else part
        return path

    def _identify(self, path: str) -> str:
        """A header's number if it was read before. Otherwise its digest, and the first number of its file."""
        # Two copies of a header are not one header: `#pragma once` and their neighbours tell them apart.
        header = os.path.normpath(path), self.file_id(path)
        if header in self._numbers:
            return str(self._numbers[header])
        number = self._numbers[header] = len(self.headers)
        self.headers.append(path)
        if self._can_change_unseen(path):
            self.files.watch_content(path)
        # A link has its own neighbours, but is the same file to `#pragma once`.
        return f"{digest(self.files.read(path))}:{self._first_numbers.setdefault(header[1], number)}"

    def _can_change_unseen(self, path: str) -> bool:
        """Whether an edit that keeps the size could keep the stamp too. Windows has no time of change."""
        status = self.files.stat(path)
        has_no_ctime = sys.platform == "win32" and self.path.is_users(path)
        return has_no_ctime or (status is not None and has_coarse_times(status))
