"""Reading files so that a later change to any of them is noticed.

Discovery, the compiler and the toolkit all read through `FileReads`, and store its fingerprint.
"""

import os
import stat
import sys
import time

from cudasnap._content import read_content, read_file, read_names
from cudasnap._entry import ABSENT, Fingerprint, digest, is_lasting, stamp, stamp_of

# A file system's clock moves in ticks, and a second write within one tick leaves the stamp as it was.
# Most tick every 1 to 16 ms.
FINE_TICK_SECONDS = 0.02
# That clock may be a server's, so "written within the last tick" cannot be told by ours. A file counts as
# recent if its time is this close to ours. A coarse clock's may also be in another time zone, as on FAT.
FINE_SKEW_SECONDS = 300
COARSE_SKEW_SECONDS = 86_400
# A disk's times come from our own clock, or on a cluster's shared disk from one that is kept close to it.
DISK_SKEW_SECONDS = 5


def has_coarse_times(status: os.stat_result) -> bool:
    """Whether its times are whole seconds (Lustre, sshfs, squashfs) or hundredths of one (exFAT)."""
    return status.st_ctime_ns % 10_000_000 == 0


def is_recent(status: os.stat_result) -> bool:
    """Whether the path may have been written within the present tick of its file system's clock."""
    skew = COARSE_SKEW_SECONDS if has_coarse_times(status) else FINE_SKEW_SECONDS
    now = time.time()
    return abs(now - status.st_mtime) < skew or abs(now - status.st_ctime) < skew


def _is_settled_on_disk(status: os.stat_result) -> bool:
    """Whether a recent path's tick is surely over. This spares the wait for it just after an install."""
    # Linux gives the major number 0 to a file system with no device of its own, such as NFS or FUSE.
    if sys.platform != "linux" or not os.major(status.st_dev) or has_coarse_times(status):
        return False
    return time.time() - max(status.st_mtime, status.st_ctime) > DISK_SKEW_SECONDS


class FileReads:
    """Files as they were when each was first looked at. Threads may share one.

    Each path is stamped before it is read. A path that is absent or denied reads as nothing. Any other
    failure, such as EIO or EMFILE, raises OSError: it says nothing of the file, so no answer may rest on it.

    Attributes:
        fingerprint: What has been seen so far. Call `confirm` before storing it.
        denied: The paths that exist, or may, and that this user cannot read.
    """

    def __init__(self) -> None:
        self.fingerprint = Fingerprint()
        self.denied: dict[str, OSError] = {}
        self._statuses: dict[str, os.stat_result | None] = {}
        self._contents: dict[tuple[str, int], bytes] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._recent_reads: list[tuple[str, int]] = []
        self._settled_at = 0.0  # when the tick of the last recent file is sure to be over

    def stat(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            status = None
            try:
                status = os.stat(path)
            except ValueError:
                pass  # no file can have this name
            except OSError as error:
                self._note_or_raise(path, error)
            status = self._statuses.setdefault(path, status)  # another thread's, if that one was first
            # Absence is recorded too: creating the path later must invalidate the entry.
            self.fingerprint.stamps[path] = ABSENT if status is None else stamp_of(status)
        return self._statuses[path]

    def is_dir(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def is_file(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def listdir(self, path: str) -> frozenset[str]:
        """The names in a directory. Empty for anything else."""
        if path not in self._listings:
            self._listings.setdefault(path, frozenset(self._names(path) if self.is_dir(path) else ()))
        return self._listings[path]

    def read(self, path: str, limit: int = -1) -> bytes:
        """The first `limit` bytes of a regular file, or all of it. Empty for anything else."""
        return self._content(path, limit) if self.is_file(path) else b""

    def watch_content(self, path: str, limit: int = -1) -> None:
        """Make each hit read this path again, because its stamp could miss a change."""
        if not (self.is_file(path) or self.is_dir(path)):
            return  # its stamp says all that there is to say
        watched = self.fingerprint.contents.get(path)
        if watched is None or limit == -1 or -1 < watched[0] < limit:
            content = self._content(path, limit)
            if path not in self.denied:
                self.fingerprint.contents[path] = limit, digest(content)

    def confirm(self) -> str | None:
        """A path that changed while it was being used, or None if the fingerprint can be stored.

        Recent files are read again once their tick is over. Any write after that changes the stamp.
        """
        if (wait := self._settled_at - time.monotonic()) > 0:
            time.sleep(wait)
        for path, limit in self._recent_reads.copy():
            try:
                if read_content(path, limit) != self._contents[path, limit]:
                    return path
            except OSError:
                return path
        return next((p for p, seen in self.fingerprint.stamps.copy().items() if stamp(p) != seen), None)

    def _names(self, directory: str) -> list[str]:
        if self._is_unsettled(directory):
            names = os.fsdecode(self._content(directory, -1))
            return names.split("\0") if names else []
        # No later reading is compared with this one, so the thousands of names in /usr/lib need no sorting.
        try:
            return os.listdir(directory)
        except OSError as error:
            self._note_or_raise(directory, error)
            return []

    def _is_unsettled(self, path: str) -> bool:
        """Whether a write at this moment could leave the path's stamp as it is."""
        status = self.stat(path)
        return status is not None and is_recent(status) and not _is_settled_on_disk(status)

    def _content(self, path: str, limit: int) -> bytes:
        if (path, limit) in self._contents:
            return self._contents[path, limit]
        status, is_unsettled = self.stat(path), self._is_unsettled(path)
        try:
            content = read_names(path) if self.is_dir(path) else read_file(path, limit)
        except OSError as error:
            self._note_or_raise(path, error)
            return self._contents.setdefault((path, limit), b"")
        content = self._contents.setdefault((path, limit), content)
        if status is not None and is_unsettled:
            self._recent_reads.append((path, limit))
            if has_coarse_times(status):
                self.watch_content(path, limit)  # quicker than waiting seconds for the tick to end
            else:
                self._settled_at = time.monotonic() + FINE_TICK_SECONDS
        return content

    def _note_or_raise(self, path: str, error: OSError) -> None:
        if not is_lasting(error):
            error.filename = path  # a failed read() does not name its file
            raise error
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.denied[path] = error
