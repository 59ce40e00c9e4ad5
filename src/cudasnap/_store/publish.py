"""Publishing an entry by rename.

Nothing here raises for a cache that is full, read-only or missing. That costs time and nothing else.
"""

import os
from collections.abc import Callable
from contextlib import suppress

from cudasnap._entry import Entry, bucket_dir, entry_name, is_trusted, read_variable
from cudasnap._store.lock import make_once
from cudasnap._store.prune import after_write
from cudasnap._store.temporary import temporary_name

_CREATE_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudasnap._store.lock import Result


def writable_bucket(bucket: str) -> str | None:
    """A bucket's directory, created if need be, or None if it cannot hold trusted files."""
    directory = bucket_dir(bucket)
    if directory is None:
        return None
    # The default cache is private at each level, since something else may have created its root.
    # A chosen one may be filled by root for another user to read.
    mode = 0o755 if read_variable("CUDASNAP_CACHE_DIR") else 0o700
    try:
        _make_dirs(directory, mode)
        return directory if is_trusted(os.stat(directory)) and os.access(directory, os.W_OK) else None
    except OSError:
        return None


def _make_dirs(path: str, mode: int) -> None:
    # os.makedirs leaves the parents' mode to the umask, which may let the group write.
    if not os.path.isdir(path):
        if (parent := os.path.dirname(path)) != path:
            _make_dirs(parent, mode)
        with suppress(FileExistsError):
            os.mkdir(path, mode)


def publish(bucket: str, entry: Entry) -> str | None:
    """Store an entry, or say why it could not be stored.

    There is no fsync: a file torn by a power cut fails its checksum.
    """
    directory = writable_bucket(bucket)
    if directory is None:
        return "the cache cannot be written, or another user can write to it"
    path, data = os.path.join(directory, entry_name(entry.key)), entry.to_bytes()
    temporary, failure = temporary_name(path), None
    try:
        with open(os.open(temporary, _CREATE_NEW, 0o644), "wb") as file:
            file.write(data)
        with suppress(OSError):
            os.rmdir(path)  # a directory in the entry's place would fail every rename
        os.replace(temporary, path)
    except OSError as error:
        failure = f"{path} cannot be written ({error.strerror})"
        with suppress(OSError):
            os.unlink(temporary)
    after_write(path, len(data))
    return failure


def find_or_make(
    bucket: str,
    key: bytes,
    find_cached: "Callable[[], Result | str]",
    make: "Callable[[], Result]",
    *,
    wait: float,
) -> "Result":
    """The entry for a key, made by only one of the processes that miss it at once.

    `make` publishes the entry. The others wait up to `wait` seconds for `find_cached` to find it.
    """
    directory = writable_bucket(bucket)
    if directory is None:
        return make()
    return make_once(os.path.join(directory, entry_name(key) + ".lock"), find_cached, make, wait=wait)
