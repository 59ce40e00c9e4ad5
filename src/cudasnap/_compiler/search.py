"""The compiler's search for headers, repeated so that it can be recorded and replayed.

A lookup is four strings: where the search starts, the name, which match is wanted, and the outcome. It holds
no path, so it can be replayed against moved directories. A hit with a changed stamp runs this module.
"""

import os
import sys
from hashlib import sha256
from stat import S_ISREG

from cudasnap._entry import ABSENT, Entry, bucket_dir
from cudasnap._request import BUCKET, HIP_PATH_VARIABLES, Request
from cudasnap._store.stamps import UNSETTLED, settled_stat, tick_of

# A search starts in the include directories, the working directory, or beside the header with this number.
DIRS, CWD = "", "."
# The outcome is one of these, or a header's digest when it is first read and its number after that.
MISSING, UNREAD = "-", "+"


class Disk:
    """The files as they were when each was first looked at."""

    def __init__(self) -> None:
        self.stamps: dict[str, bytes] = {}
        self.newest_change = 0
        self._files: set[str] = set()
        self._parents: dict[str, bool] = {}
        self._texts: dict[str, bytes] = {}

    def look(self, path: str) -> bool:
        """Stamp a path, and say whether the compiler could read it."""
        if path not in self.stamps:
            try:
                status, self.stamps[path] = settled_stat(path)
            except (OSError, ValueError):
                self.stamps[path] = ABSENT
                return False
            if S_ISREG(status.st_mode) and os.access(path, os.R_OK):
                self._files.add(path)
                changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
                self.newest_change = max(self.newest_change, changed + tick_of(changed))
        return path in self._files

    def decisive_path(self, base: str, name: str) -> str:
        """The header's path, or its first missing parent: one absence then stands for a whole tree."""
        if ".." not in name and not os.path.isabs(name):
            parent = base
            for part in name.split("/"):
                if parent not in self._parents:
                    self._parents[parent] = not parent or os.access(parent, os.F_OK)
                if not self._parents[parent]:
                    self.stamps.setdefault(parent, ABSENT)
                    return parent
                parent = parent + os.sep + part if parent else part
            return parent
        return os.path.join(base, name)

    def text(self, path: str) -> bytes:
        if path not in self._texts:
            try:
                with open(path, "rb") as file:
                    self._texts[path] = file.read()
            except OSError:
                self._texts[path], self.stamps[path] = b"", UNSETTLED
        return self._texts[path]


class Search:
    """The lookups of one compile, the headers that they read, and the stamps that vouch for both."""

    def __init__(self, disk: Disk, dirs: list[str], compiler: str) -> None:
        self.disk = disk
        self.dirs = dirs + _implicit_dirs() if compiler == "hiprtc" else dirs
        self.lookups: list[str] = []
        self.facts: dict[str, bytes] = {}
        self.headers: list[str] = []
        self._numbers: dict[tuple[str, bytes], int] = {}
        self._first_numbers: dict[bytes, int] = {}

    def base(self, start: str) -> list[str]:
        """The directory that is searched ahead of the include directories, if any."""
        if start in (DIRS, CWD):
            return [] if start == DIRS else [""]
        return [os.path.dirname(self.headers[int(start)])]

    def find(self, start: str, name: str, skip: int = 0) -> tuple[str | None, list[str]]:
        """The header after `skip` other matches, and the paths that decided it."""
        tried = []
        for base in [""] if os.path.isabs(name) else self.base(start) + self.dirs:
            tried.append(path := self.disk.decisive_path(base, name))
            if self.disk.look(path):
                if skip == 0:
                    return path, tried
                skip -= 1
        return None, tried

    def record(self, start: str, name: str, skip: int, *, read: bool) -> str:
        """Add a lookup, and return its outcome."""
        path, tried = self.find(start, name, skip)
        outcome = MISSING
        if path is not None:
            outcome = self._read(path) if read else UNREAD
        for each in tried:
            self.facts[each] = self.disk.stamps[each]
        self.lookups += [start, name, str(skip), outcome]
        return outcome

    def _read(self, path: str) -> str:
        # Two copies of a header are not one header: `#pragma once` and their neighbours tell them apart.
        identity = os.path.normpath(path), self.disk.stamps[path]
        if identity in self._numbers:
            return str(self._numbers[identity])
        self._numbers[identity] = len(self.headers)
        self.headers.append(path)
        # A link has its own neighbours, but is the same file to `#pragma once`.
        first = self._first_numbers.setdefault(identity[1], self._numbers[identity])
        return f"{sha256(self.disk.text(path)).hexdigest()[:32]}:{first}"


def _implicit_dirs() -> list[str]:
    """Where clang looks without being told."""
    listed = [path for name in HIP_PATH_VARIABLES for path in os.environ.get(name, "").split(os.pathsep)]
    return [*filter(None, listed), "/usr/local/include", "/usr/include"]


def revalidate(entry: Entry, request: Request, key: bytes) -> bool:
    """Whether an entry's lookups come out the same now. If so, store the new stamps for the next hit."""
    search = Search(Disk(), request.dirs, request.compiler)
    fields = iter(entry.get("lookups") or ())
    for start, name, skip, outcome in zip(fields, fields, fields, fields, strict=True):
        if search.record(start, name, int(skip), read=outcome not in (MISSING, UNREAD)) != outcome:
            return False
    if os.access(bucket_dir(BUCKET) or "", os.W_OK):
        from cudasnap._store import publish as store

        head = {"program": entry.get("program") or (), "dirs": request.dirs, "lookups": search.lookups}
        store.publish(BUCKET, store.make_entry(key, search.facts, head, entry.body))
    return True
