"""Writing the cache: making entries, the lock that saves duplicate work, and publishing by rename.

Nothing here raises for a cache that is full, read-only or missing. That costs time and nothing else.
"""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from cudasnap._entry import Entry, Fingerprint, bucket_dir, entry_name, is_trusted, read_variable
from cudasnap._store.files import CREATE, temporary_name, try_lock, was_parents_lock
from cudasnap._store.prune import after_write


def make_entry(
    key: bytes, facts: Mapping[str, bytes], head: Mapping[str, Iterable[str]], body: bytes
) -> Entry:
    """An entry from stamps by path and lists of strings by name."""
    return Entry(key, Fingerprint(dict(facts)), {name: list(values) for name, values in head.items()}, body)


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
        with open(os.open(temporary, CREATE | os.O_EXCL, 0o644), "wb") as file:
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


def produce(
    bucket: str, key: bytes, look: Callable[[], Entry | str], build: Callable[[], Entry], *, wait: float
) -> Entry:
    """Run `build`, which publishes, unless another process gets there first and `look` finds its entry.

    After `wait` seconds, or where locks do not work, build anyway: the lock only saves duplicate work.
    """
    directory = writable_bucket(bucket)
    if directory is None:
        return build()
    lock = os.path.join(directory, entry_name(key) + ".lock")
    deadline, pause, was_released = time.monotonic() + wait, 0.005, False
    while True:
        with try_lock(lock) as state:
            # A waiter looks without the lock, so that hundreds of them do not queue for it in turn.
            if isinstance(entry := look(), Entry):
                return entry
            if state == "held" and was_released:
                # The holder finished and stored nothing, as on a full disk. So would each waiter in turn.
                break
            # The parent of a forked child may be waiting for that child before it goes on.
            if state != "busy" or was_parents_lock(lock) or time.monotonic() > deadline:
                return build()
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
        was_released = not os.path.lexists(lock)  # a killed holder leaves the file
    return build()
