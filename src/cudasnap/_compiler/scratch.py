"""Temporary directories that last as long as this process needs them."""

import os
import shutil
import sys
import tempfile
import time
import weakref
from contextlib import suppress

from filelock import lock_descriptor

PREFIX = "cudasnap-scratch-"
GRACE_SECONDS = 60  # a new directory is not locked yet


class Scratch:
    """A private directory, removed when the object goes or the interpreter exits."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix=PREFIX)
        weakref.finalize(self, _remove, self.path, os.getpid(), _lock(self.path))
        _sweep(os.path.dirname(self.path))


def _lock(path: str) -> int | None:
    """A descriptor that holds the directory's lock, or None if it is in use or cannot be locked."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        with suppress(OSError):
            if lock_descriptor(descriptor, blocking=False):
                return descriptor
        os.close(descriptor)
    return None


def _remove(path: str, owner: int, lock: int | None) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's files
        shutil.rmtree(path, ignore_errors=True)
    if lock is not None:
        os.close(lock)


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
