"""Temporary directories that last as long as this process needs them."""

import os
import shutil
import sys
import tempfile
import time
import weakref
from contextlib import suppress

PREFIX = "cudasnap-scratch-"
GRACE_SECONDS = 60  # a new directory is not locked yet


class Scratch:
    """A private directory, removed by `remove()`, or when the object goes or the interpreter exits."""

    def __init__(self, parent: str | None = None) -> None:
        self.path = tempfile.mkdtemp(prefix=PREFIX, dir=parent)
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid(), _lock(self.path))
        _sweep(os.path.dirname(self.path))


def _lock(path: str) -> tuple[int, os.stat_result] | None:
    """The descriptor that holds the directory's lock, and its status. None if it cannot be locked now."""
    if sys.platform == "win32":
        return None
    import fcntl

    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor, os.fstat(descriptor)
        os.close(descriptor)
    return None


def _remove(path: str, owner: int, lock: tuple[int, os.stat_result] | None) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's files
        shutil.rmtree(path, ignore_errors=True)
    if lock is not None:
        descriptor, status = lock
        with suppress(OSError):
            # A daemon closes every descriptor, and the number may be one of its own files by now.
            if os.path.samestat(os.fstat(descriptor), status):
                os.close(descriptor)


def _sweep(parent: str) -> None:
    """A killed process or a multiprocessing worker runs no exit handler, and leaves large files."""
    if sys.platform == "win32":
        return
    with suppress(OSError), os.scandir(parent) as entries:
        for entry in entries:
            if entry.name.startswith(PREFIX) and entry.is_dir(follow_symlinks=False):
                status = entry.stat()
                is_ours = status.st_uid == os.geteuid() and time.time() - status.st_mtime > GRACE_SECONDS
                if is_ours and (lock := _lock(entry.path)) is not None:
                    _remove(entry.path, os.getpid(), lock)
