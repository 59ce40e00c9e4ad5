"""Writing the cache: making entries, the lock that saves duplicate work, and publishing by rename.

Nothing here raises for a cache that is full, read-only or missing. That costs time and nothing else.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from zlib import crc32

from cudasnap.cache import MAGIC, Entry, bucket_dir, cache_root, encode, entry_name, is_trusted

_CREATE = os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)


def make_entry(
    key: bytes, facts: Mapping[str, bytes], head: Mapping[str, Iterable[str]], body: bytes
) -> Entry:
    """An entry from stamps by path and records by name. No name or value may hold a NUL."""
    fields = [field for path, stamp in facts.items() for field in (os.fsencode(path), stamp)]
    records = "".join("\0\0" + "\0=".join([name, *values]) for name, values in head.items())
    return Entry(key, b"\0".join(fields), encode(records + "\0\0"), body)


def serialize(entry: Entry) -> bytes:
    sizes = b"%d %d %d\n" % (len(entry.key), len(entry.facts), len(entry.head))
    rest = b"".join((sizes, entry.key, entry.facts, entry.head, entry.body))
    return b"%s %08x %s" % (MAGIC, crc32(rest), rest)


def writable_bucket(bucket: str) -> str | None:
    """A bucket's directory, created if need be, or None if it cannot hold trusted files."""
    root, directory = cache_root(), bucket_dir(bucket)
    if root is None or directory is None:
        return None
    # The default cache is private. A chosen one may be filled by root for another user to read.
    root_mode = 0o755 if os.environ.get("CUDASNAP_CACHE_DIR", "").strip() else 0o700
    try:
        _make_dirs(os.path.dirname(root), root_mode)
        _make_dirs(root, root_mode)
        _make_dirs(directory, 0o755)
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


def temporary_name(path: str) -> str:
    """Where to build a file or directory before renaming it to `path`. Pruning knows these names."""
    return f"{path}.{os.urandom(6).hex()}.tmp"


def publish(bucket: str, entry: Entry) -> None:
    """Store an entry. There is no fsync: a file torn by a power cut fails its checksum."""
    directory = writable_bucket(bucket)
    if directory is None:
        return
    path = os.path.join(directory, entry_name(entry.key))
    temporary = temporary_name(path)
    try:
        with open(os.open(temporary, _CREATE | os.O_EXCL, 0o644), "wb") as file:
            file.write(serialize(entry))
        with suppress(OSError):
            os.rmdir(path)  # a directory in the entry's place would fail every rename
        os.replace(temporary, path)
    except OSError:
        with suppress(OSError):
            os.unlink(temporary)


def produce(
    bucket: str, key: bytes, look: Callable[[], Entry | None], build: Callable[[], Entry], *, wait: float
) -> Entry:
    """Run `build`, which publishes, unless another process gets there first and `look` finds its entry.

    After `wait` seconds, or where locks do not work, build anyway: the lock only saves duplicate work.
    """
    directory = writable_bucket(bucket)
    if directory is None:
        return build()
    lock = os.path.join(directory, entry_name(key) + ".lock")
    deadline, pause = time.monotonic() + wait, 0.005
    while True:
        with try_lock(lock) as free:
            # A waiter looks without the lock, so that hundreds of them do not queue for it in turn.
            if (entry := look()) is not None:
                return entry
            if free or time.monotonic() > deadline:
                return build()
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


@contextmanager
def try_lock(path: str) -> Iterator[bool]:
    """Hold a lock file for the block, then remove it. Yields False if another holder has it.

    Where locking fails outright it yields True, since no holder could be waited for.
    """
    # FileLock would leave an audit hook in the caller's process for good. These functions do not.
    from filelock import lock_descriptor, unlock_descriptor

    descriptor, held, free = None, False, True
    try:
        with suppress(OSError):
            descriptor = os.open(path, _CREATE, 0o600)
            free = held = lock_descriptor(descriptor, blocking=False)
        if held and descriptor is not None and not _is_at(descriptor, path):
            free = False  # the last holder removed this file, and a newcomer may hold its successor
        yield free
    finally:
        if descriptor is not None:
            if held and free:
                with suppress(OSError):
                    os.unlink(path)
            if held:
                with suppress(OSError):
                    unlock_descriptor(descriptor)  # closing is not enough: a forked child shares the lock
            os.close(descriptor)


def _is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False
