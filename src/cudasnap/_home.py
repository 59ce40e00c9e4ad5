"""A toolkit root and an environment for build tools.

This module is the warm path. It reads one entry, whose facts are the stamps of the tree and of the
directories that it was assembled from. `cudasnap._toolkit.home` writes that entry.
"""

import os
import sys

from cudasnap import __version__, _lookup
from cudasnap._entry import Entry, encode, is_trusted, read_current

BUCKET = "homes"


def cuda_home(*, cuda: str | None = None) -> str:
    """A toolkit root that nvcc, CMake and torch accept. It is assembled if the packages do not form one."""
    return _values(_home_entry(cuda), "home")[0]


def build_env(*, cuda: str | None = None) -> dict[str, str]:
    """The variables that build tools read, to be laid over `os.environ`, which is not changed."""
    from cudasnap._toolkit.variables import make_variables

    entry = _home_entry(cuda)
    records = (_values(entry, name) for name in ("programs", "link", "run", "options"))
    return make_variables(_values(entry, "home")[0], cuda, *records)


def home_key(snapshot_entry: Entry) -> bytes:
    # A snapshot's paths may be relative to the prefix, so two environments can have the same body.
    return encode(f"{__version__}\0{sys.prefix}\0") + snapshot_entry.body


def read_home(key: bytes) -> Entry | str:
    entry = read_current(BUCKET, key)
    # The directory that holds a tree has no stamp among the facts: every new tree would change it.
    if isinstance(entry, Entry) and not all(map(is_safe_parent, _values(entry, "parents"))):
        return "another user can write to the directory that holds the tree"
    return entry


def is_safe_parent(directory: str) -> bool:
    try:
        return is_trusted(os.stat(directory))
    except OSError:
        return False


def _home_entry(cuda: str | None) -> Entry:
    _lookup.ask("build", cuda)
    entry = read_home(home_key(_lookup.current_entry(cuda)))
    if isinstance(entry, Entry):
        return entry
    from cudasnap._toolkit.home import prepare

    return prepare(cuda)


def _values(entry: Entry, name: str) -> list[str]:
    return entry.get(name) or []
