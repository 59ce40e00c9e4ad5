"""Reading the cache: where it is, the entry format, and the check that an entry is still true.

This module runs on every hit, so it imports only what a bare interpreter has loaded.

An *entry* is one file that holds the answer for one *key*. A *bucket* is the directory for one kind of entry.
The file is MAGIC, a checksum, and a tuple written by `marshal`: the key, the two parts of the fingerprint,
the records and the body.
"""

import _imp
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LAYOUT = "v1"
MAGIC = b"cudasnap"
DIGEST_SIZE = 16

# A *stamp* is a path's size, inode, mtime and ctime. It starts with PRESENT, or is one of the other two.
PRESENT = b"+"
ABSENT = b"-"
UNKNOWN = b"?"  # the path could not be examined just now; no recorded stamp matches this

# A digest of the package's source, which hatch_build.py writes here when it builds a wheel.
BUILT_FROM = ""

# Without O_NONBLOCK, a FIFO in a file's place would hang the reader.
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)


def debug(subject: str, verdict: str) -> None:
    """Say on stderr what happened to an entry, if CUDASNAP_DEBUG asks for that."""
    if is_debugging() and sys.stderr is not None:
        print(printable(f"cudasnap: {subject}: {verdict}"), file=sys.stderr)


def is_debugging() -> bool:
    return os.environ.get("CUDASNAP_DEBUG", "").strip() not in ("", "0")


def printable(text: str) -> str:
    """A path may hold a newline or an escape code, which must not break a line or drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def clean_path(value: str) -> str:
    """A path as people type it, with quotes, spaces, `~` or a trailing slash, made absolute."""
    value = value.strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1].strip()
    try:
        return value and os.path.abspath(os.path.expanduser(value))
    except OSError:  # relative to a working directory that is gone
        return value


def cache_root() -> str | None:
    """The cache directory, or None for a user who has no home."""
    env = os.environ
    if chosen := clean_path(env.get("CUDASNAP_CACHE_DIR", "")):
        return chosen
    # The usual cases are answered here, since importing platformdirs takes longer than a whole hit.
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
    """Sixteen hexadecimal digits that tell contents apart.

    CPython's private SipHash is used where it exists, because importing hashlib takes longer than a hit.
    """
    if hasattr(_imp, "source_hash"):
        return _imp.source_hash(0, data).hex()
    import hashlib

    return hashlib.blake2b(data, digest_size=DIGEST_SIZE // 2).hexdigest()


def encode(text: str) -> bytes:
    """Any str as bytes, the lone surrogates of a non-UTF-8 path included."""
    return text.encode("utf-8", "surrogatepass")


def stamp_of(status: os.stat_result) -> bytes:
    return b"+%d %d %d %d;" % (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


def stamp(path: str) -> bytes:
    """What identifies the present state of a file or directory, following links."""
    try:
        return stamp_of(os.stat(path))
    except (FileNotFoundError, ValueError):
        return ABSENT
    except OSError as error:
        return ABSENT if is_lasting(error) else UNKNOWN


def is_lasting(error: OSError) -> bool:
    """Whether an error says what the file system holds. Others, such as EIO and EMFILE, say nothing of it."""
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError | PermissionError):
        return True
    import errno

    return error.errno in (errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)


def read_content(path: str, limit: int) -> bytes:
    """The first `limit` bytes of a file, or all for -1; or the names in a directory, separated by NUL."""
    if os.path.isdir(path):
        return b"\0".join(sorted(os.listdir(os.fsencode(path))))
    with open(os.open(path, _READ), "rb") as file:
        return file.read(limit)


class Fingerprint:
    """What the file system must still look like for an entry to be true.

    Attributes:
        stamps: By path, its stamp or the start of one, such as PRESENT alone.
        contents: For the paths whose stamp could miss a change, a `read_content` limit and its digest.
    """

    __slots__ = ("contents", "stamps")

    def __init__(
        self, stamps: dict[str, bytes] | None = None, contents: dict[str, tuple[int, str]] | None = None
    ) -> None:
        self.stamps = stamps or {}
        self.contents = contents or {}

    def first_change(self) -> str | None:
        """A path that is no longer as it was, or None if all are."""
        for path, recorded in self.stamps.items():
            if not stamp(path).startswith(recorded):
                return path
        for path, (limit, recorded_digest) in self.contents.items():
            try:
                if digest(read_content(path, limit)) != recorded_digest:
                    return path
            except OSError:
                return path
        return None


class Entry:
    """One cached answer. `cudasnap._store.publish` stores them.

    Attributes:
        key: Everything that the answer was made for. It is compared in full, so a file name that two keys
            share only causes a miss.
        fingerprint: The state of the files that the answer came from.
        records: By name, plain values that `marshal` can store. Each kind of record has a class that
            writes and reads them.
        body: The bulk of the answer: a snapshot's JSON, or a kernel's binary.
    """

    __slots__ = ("body", "fingerprint", "key", "records")

    def __init__(self, key: bytes, fingerprint: Fingerprint, records: "dict[str, Any]", body: bytes) -> None:
        self.key = key
        self.fingerprint = fingerprint
        self.records = records
        self.body = body

    def get(self, name: str) -> list[str] | None:
        return self.records.get(name)

    def is_current(self) -> bool:
        return self.fingerprint.first_change() is None

    def to_bytes(self) -> bytes:
        fields = (self.key, self.fingerprint.stamps, self.fingerprint.contents, self.records, self.body)
        data = marshal.dumps(fields, 4)  # every Python that we support reads version 4
        return MAGIC + digest(data).encode() + data

    @staticmethod
    def from_bytes(stored: bytes) -> "Entry | None":
        """None if the bytes are damaged."""
        start = len(MAGIC) + DIGEST_SIZE
        data = memoryview(stored)[start:]
        if stored[:start] != MAGIC + digest(data).encode():
            return None
        key, stamps, contents, records, body = marshal.loads(data)
        return Entry(key, Fingerprint(stamps, contents), records, body)


_code_digests: list[str] = [BUILT_FROM] if BUILT_FROM else []


def code_digest() -> str:
    """What tells this copy of cudasnap from one with other records or catalog rows, whatever its version."""
    if not _code_digests:
        _code_digests.append(digest_sources(os.path.dirname(__file__)))
    return _code_digests[0]


def digest_sources(package: str) -> str:
    """A digest of the Python files in a directory. A checkout, which no build has marked, pays for this."""
    paths = [
        os.path.join(directory, name)
        for directory, _, names in os.walk(package)
        for name in names
        if name.endswith(".py")
    ]
    return digest(b"\0".join(read_content(path, -1) for path in sorted(paths)))


def entry_name(key: bytes) -> str:
    """The file for a key. Other code, or a process that decodes paths differently, uses another file."""
    return digest(f"{code_digest()} {sys.getfilesystemencoding()} ".encode() + key) + ".entry"


def is_trusted(status: os.stat_result) -> bool:
    """Whether only this user or root can have written it. An entry names code to load."""
    if sys.platform == "win32":
        return True
    return not status.st_mode & 0o022 and status.st_uid in (0, os.geteuid())


def read_entry(bucket: str, key: bytes) -> Entry | str:
    """The stored entry for a key, or why there is none. It takes no lock, and checks no fingerprint."""
    directory = bucket_dir(bucket)
    if directory is None:
        return "there is no cache directory"
    try:
        descriptor = os.open(directory + os.sep + entry_name(key), _READ | _NO_FOLLOW)
        try:
            status = os.fstat(descriptor)
            if not (is_trusted(status) and is_trusted(os.stat(directory))):
                return "another user could have written the entry"
            entry = Entry.from_bytes(os.read(descriptor, status.st_size))
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        return "there is no entry"
    except OSError as error:
        return f"the entry cannot be read ({error.strerror})"
    if entry is None:
        return "the entry is damaged"
    return entry if entry.key == key else "there is no entry"


def read_current(bucket: str, key: bytes) -> Entry | str:
    """The stored entry for a key if its fingerprint still holds, or else the reason for the miss."""
    entry = read_entry(bucket, key)
    if isinstance(entry, Entry) and (path := entry.fingerprint.first_change()) is not None:
        return f"{path} changed"
    return entry
