"""The only way that discovery sees the machine. What it records is the snapshot's fingerprint."""

import errno
import os
import stat

from cudasnap._entry import ABSENT
from cudasnap._host import Host
from cudasnap._model.snapshot import Problem
from cudasnap._selection.findings import Candidate
from cudasnap._store.stamps import settled_stat

_MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL)
# These last as long as the stamps do. Any other error may be gone on the next try.
_LASTING = (errno.EACCES, errno.EPERM, errno.ELOOP, errno.EISDIR)


class Probe:
    """Shared by the strategies' threads. Each path is stamped once, before it is first read."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.windows = host.platform.startswith("windows")
        self.arch = host.platform.partition("-")[2]
        self.facts: dict[str, bytes] = {}
        self.problems: set[Problem] = set()
        self.repeatable = True
        self.scanned: dict[object, list[Candidate]] = {}
        self._stats: dict[str, os.stat_result | None] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._contents: dict[tuple[str, int], bytes] = {}
        self._real: dict[str, str] = {}

    def getenv(self, name: str) -> str:
        """A variable from the host's key. One that is not listed in `cudasnap._host` reads as unset."""
        return self.host.variables.get(name, "")

    def search_path(self, name: str) -> list[str]:
        """The directories in PATH or its like, less those that depend on the working directory."""
        entries = (entry.strip('"') for entry in self.getenv(name).split(os.pathsep))
        return list(dict.fromkeys(os.path.normpath(entry) for entry in entries if os.path.isabs(entry)))

    def system(self, path: str) -> str:
        """One of the fixed system paths, such as /usr/local."""
        return self.getenv("CUDASNAP_SYSROOT") + path

    def stat(self, path: str) -> os.stat_result | None:
        if path not in self._stats:
            try:
                status, stamp = settled_stat(path)
            except OSError as error:
                # Absence is recorded too: creating the path later must invalidate the snapshot.
                status, stamp = None, ABSENT
                self._failed(path, error)
            self.facts.setdefault(path, stamp)
            self._stats.setdefault(path, status)
        return self._stats[path]

    def is_dir(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def is_file(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def listdir(self, path: str) -> frozenset[str]:
        """Empty for what is not a readable directory."""
        if path not in self._listings:
            names: frozenset[str] = frozenset()
            if self.is_dir(path):
                try:
                    names = frozenset(os.listdir(path))
                except OSError as error:
                    self._failed(path, error)
            self._listings.setdefault(path, names)
        return self._listings[path]

    def below(self, root: str, relative: str) -> str | None:
        """A path under `root`, if the listings on the way have it. Its absence then costs a hit nothing."""
        path = root
        for name in filter(None, relative.split("/")):
            names = self.listdir(path)
            if name not in names:
                name = next((n for n in names if n.lower() == name.lower()), "") if self.windows else ""
                if not name:
                    return None
            path = os.path.join(path, name)
        return path

    def holds(self, directory: str, name: str) -> bool:
        """Whether a directory that is too big to list has a name. The directory's stamp covers absence."""
        return self.is_dir(directory) and os.path.lexists(os.path.join(directory, name))

    def read(self, path: str, limit: int) -> bytes:
        """The start of a regular file. Empty for anything else."""
        if (path, limit) not in self._contents:
            data = b""
            if self.is_file(path):
                try:
                    with open(path, "rb", buffering=0) as file:
                        data = file.read(limit)
                except OSError as error:
                    self._failed(path, error)
            self._contents.setdefault((path, limit), data)
        return self._contents[path, limit]

    def resolve(self, path: str) -> str:
        """The path without links. Repointing one changes the stamp taken here."""
        if path not in self._real:
            self._real[path] = os.path.realpath(path) if self.stat(path) else path
        return self._real[path]

    def follow(self, file: str) -> str:
        """A file's own link, and no more, resolved. That spares a look at each directory above it."""
        return self.resolve(file) if self.stat(file) and os.path.islink(file) else file

    def report(self, message: str, fix: str, blocks: tuple[str, ...] = ()) -> None:
        self.problems.add(Problem(message, fix, "error" if blocks else "note", blocks))

    def _failed(self, path: str, error: OSError) -> None:
        if error.errno not in _MISSING:
            self.report(f"skipped {path}: {error.strerror}", "make it readable if it holds CUDA files")
            if error.errno not in _LASTING:
                self.repeatable = False
