"""Directories that last as long as this process needs them."""

import os
import shutil
import tempfile
import weakref


class Scratch:
    """A private directory, removed when the object goes or the interpreter exits."""

    def __init__(self, purpose: str) -> None:
        self.path = tempfile.mkdtemp(prefix=f"cudasnap-{purpose}-")
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's files
        shutil.rmtree(path, ignore_errors=True)
