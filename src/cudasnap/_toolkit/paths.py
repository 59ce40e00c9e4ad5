"""Where a tree may lie, and which paths build tools can take."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from cudasnap._entry import TOOLKITS, bucket_dir
from cudasnap._store.publish import writable_bucket

_PUNCTUATION = frozenset("/._-+@~")


def is_shell_safe(path: str) -> bool:
    """Whether build tools can take a path without quoting.

    nvcc pastes its own directory into shell commands, where `$` and backticks would run. A space splits
    torch's and most Makefiles' commands, a colon splits PATH, and a comma splits `-Wl`.
    """
    return sys.platform == "win32" or all(
        character.isalnum() or character in _PUNCTUATION or (character > "\x7f" and character.isprintable())
        for character in path
    )


def tree_directories() -> Iterator[str]:
    """The directories to keep a tree in, best first. Each is created only when it is reached."""
    if (cached := bucket_dir(TOOLKITS)) and is_shell_safe(cached):
        writable_bucket(TOOLKITS)
        yield cached  # even if read-only, since it may have been filled before
    bases = [] if sys.platform == "win32" else ["/var/tmp"]
    with suppress(OSError):
        bases.insert(0, tempfile.gettempdir())
    for base in filter(is_shell_safe, bases):
        if private := _private_directory(base):
            yield private


def is_in_cache(tree: str) -> bool:
    return os.path.dirname(tree) == bucket_dir(TOOLKITS)


def _private_directory(base: str) -> str | None:
    """This user's directory in a shared one. Its name is fixed, so that a tree keeps its path."""
    user = 0  # what Windows reports for every owner
    if sys.platform != "win32":
        user = os.geteuid()
    directory = os.path.join(base, f"cudasnap-{user}")
    try:
        with suppress(FileExistsError):
            os.mkdir(directory, 0o700)
        status = os.lstat(directory)
    except OSError:
        return None
    return directory if stat.S_ISDIR(status.st_mode) and status.st_uid == user else None
