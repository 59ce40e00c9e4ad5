"""Reading the cache: where it is, file stamps, and the entry format.

This module runs on every hit, so it imports only what a bare interpreter has loaded.

An entry is one file::

    cudasnap <digest of the rest> <key size> <facts size> <head size>\\n
    key     everything that the entry was made for; compared in full, so a name collision is only a miss
    facts   path NUL stamp NUL ...: what the file system must still look like
    head    NUL NUL name (NUL "=" value)* ...: the records that a hit reads
    body    a snapshot's JSON, or a kernel's binary
"""

import os
import sys
from _imp import source_hash

LAYOUT = "v1"
MAGIC = b"cudasnap"
ABSENT = b"-"
PRESENT = b"+"
STAMP = PRESENT + b"%d %d %d %d;"

# Without O_NONBLOCK, a FIFO in an entry's place would hang the reader.
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)


def cache_root() -> str | None:
    """The cache directory, or None for a user who has no home."""
    env = os.environ
    if chosen := env.get("CUDASNAP_CACHE_DIR", "").strip():
        return os.path.abspath(os.path.expanduser(chosen))
    if sys.platform == "linux":
        xdg, home = env.get("XDG_CACHE_HOME", ""), env.get("HOME", "")
        base = xdg or (home and home.rstrip("/") + "/.cache")
        if base.startswith("/") and base == os.path.normpath(base.strip()):
            return base + "/cudasnap"
    elif sys.platform == "win32" and os.path.isabs(base := env.get("LOCALAPPDATA", "")):
        return os.path.join(base, "cudasnap", "Cache")
    import platformdirs

    try:
        root = platformdirs.user_cache_dir("cudasnap", appauthor=False)
    except (RuntimeError, KeyError, OSError):
        return None
    return root if os.path.isabs(root) else None


def bucket_dir(bucket: str) -> str | None:
    """The directory for one kind of cached thing, such as "snapshots" or "kernels"."""
    root = cache_root()
    return root and f"{root}{os.sep}{LAYOUT}{os.sep}{bucket}"


def digest(data: bytes | memoryview) -> str:
    """The SipHash behind `importlib.util.source_hash`. Loading even zlib would be a sixth of a hit."""
    return source_hash(0, data).hex()


def entry_name(key: bytes) -> str:
    return digest(key) + ".entry"


def encode(text: str) -> bytes:
    """Any str as bytes and back, the lone surrogates of a non-UTF-8 path included."""
    return text.encode("utf-8", "surrogatepass")


def stamp_of(status: os.stat_result) -> bytes:
    return STAMP % (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


def stamp(path: str | bytes) -> bytes:
    """What identifies the present state of a file or directory, following links."""
    try:
        return stamp_of(os.stat(path))
    except (OSError, ValueError):
        return ABSENT


def is_trusted(status: os.stat_result) -> bool:
    """Whether only this user or root can have written it. An entry names code to load."""
    if sys.platform == "win32":
        return True
    return not status.st_mode & 0o022 and status.st_uid in (0, os.geteuid())


class Entry:
    """One cached answer. `cudasnap.cache.store` makes and publishes them."""

    __slots__ = ("body", "facts", "head", "key")

    def __init__(self, key: bytes, facts: bytes, head: bytes, body: bytes) -> None:
        self.key = key
        self.facts = facts
        self.head = head
        self.body = body

    def get(self, name: str) -> list[str] | None:
        """The values of one head record."""
        start = self.head.find(b"\0\0" + encode(name) + b"\0")
        if start < 0:
            return None
        record = self.head[start : self.head.find(b"\0\0", start + 2)]
        return record.decode("utf-8", "surrogatepass").split("\0=")[1:]

    def fact(self, path: str) -> bytes:
        """The stamp that was recorded for one path. Empty if there is none."""
        return (b"\0" + self.facts).partition(b"\0" + os.fsencode(path) + b"\0")[2].partition(b"\0")[0]

    def is_current(self) -> bool:
        """Whether every fact holds. A fact may be the start of a stamp: a size alone, or mere presence."""
        fields = iter(self.facts.split(b"\0"))
        return all(stamp(path).startswith(expected) for path, expected in zip(fields, fields, strict=False))


def parse(data: bytes) -> Entry | None:
    """The entry in a file's bytes, or None if they are damaged."""
    try:
        start = data.index(b"\n", 0, 80) + 1
        magic, checksum, *sizes = data[: start - 1].split(b" ")
        key_size, facts_size, head_size = map(int, sizes)
    except ValueError:
        return None
    if magic != MAGIC or checksum != digest(memoryview(data)[len(MAGIC) + 18 :]).encode():
        return None
    facts = start + key_size
    head = facts + facts_size
    body = head + head_size
    return Entry(data[start:facts], data[facts:head], data[head:body], data[body:])


def read(bucket: str, key: bytes) -> Entry | None:
    """The stored entry for a key, if it is whole and trusted. Takes no lock and checks no facts."""
    directory = bucket_dir(bucket)
    if directory is None:
        return None
    try:
        descriptor = os.open(directory + os.sep + entry_name(key), _READ)
        try:
            status = os.fstat(descriptor)
            if not (is_trusted(status) and is_trusted(os.stat(directory))):
                return None
            entry = parse(os.read(descriptor, status.st_size))
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return entry if entry is not None and entry.key == key else None


def read_current(bucket: str, key: bytes) -> Entry | None:
    """The stored entry for a key, if its facts still hold."""
    entry = read(bucket, key)
    return entry if entry is not None and entry.is_current() else None
