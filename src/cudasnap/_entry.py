"""Reading the cache: where it is, the entry format, the records, and the check that an entry is still true.

This module runs on every hit, so it imports only what a bare interpreter has loaded. Each further module adds
4% to the time of a hit, and so do a dozen functions that it never calls: keep out what only a miss runs.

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
# The buckets that hold entries.
SNAPSHOTS, KERNELS, HOMES, INTERPRETERS = "snapshots", "kernels", "homes", "interpreters"
PRECOMPILED = "precompiled"
# Those that hold directory trees.
HEADERS, TOOLKITS = "headers", "toolkits"
MAGIC = b"cudasnap"
DIGEST_SIZE = 16
MAX_EXPORT_SIZE = 16 << 20  # of an exported snapshot, which each pinned process reads whole
MARSHAL_VERSION = 4  # every Python that we support reads it

# A *stamp* is a path's size, inode, mtime and ctime. It starts with PRESENT, or is one of the other two.
PRESENT = b"+"
ABSENT = b"-"
UNKNOWN = b"?"  # the path could not be examined just now; no recorded stamp matches this
_STAMP_FORMAT = PRESENT + b"%d %x %x %x;"  # hexadecimal is quicker to write
ALL = -1  # chooses every stamp of a fingerprint

# The questions that a snapshot's entry answers, besides one for each component: see `Answer`.
ASK_BUILD_SET = "build"  # found at nvcc's path
ASK_INCLUDE_DIRS = "includes"  # found at the directory of cudart's headers
ASK_LIBRARIES = "libraries"  # found, with the path "", if the set has any and none is in doubt
ASK_SNAPSHOT = "snapshot"  # found, with the path "", if the explicit choices could be met
ASK_CATALOG = "catalog"  # which components there are, which depends on no file

# A digest of the package's source, which hatch_build.py writes here when it builds a wheel.
BUILT_FROM = ""

# A FIFO in an entry's place must not hang the reader, and a link there must not be followed.
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)


def debug(subject: str, verdict: str) -> None:
    """Say on stderr what happened to an entry, if CUDASNAP_DEBUG asks for that."""
    if is_debugging() and sys.stderr is not None:
        from cudasnap._printable import printable

        print(printable(f"cudasnap: {subject}: {verdict}"), file=sys.stderr)


def is_debugging() -> bool:
    return read_variable("CUDASNAP_DEBUG") not in ("", "0")


def unquote(value: str) -> str:
    """A value without the spaces and quotes around it. `docker --env-file` and Windows' `set` keep them."""
    value = value.strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        return value[1:-1].strip()
    return value


def read_variable(name: str) -> str:
    """One of our environment variables, unquoted. Empty if it is not set."""
    return unquote(os.environ.get(name, ""))


def clean_path(value: str) -> str:
    """A path as people type it, with quotes, spaces, `~` or a trailing slash, made absolute."""
    value = unquote(value)
    try:
        return value and os.path.abspath(os.path.expanduser(value))
    except OSError:  # relative to a working directory that is gone
        return value


def cache_root() -> "str | None":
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


def bucket_dir(bucket: str) -> "str | None":
    """The directory for one kind of cached thing, such as "snapshots" or "kernels"."""
    root = cache_root()
    return root and f"{root}{os.sep}{LAYOUT}{os.sep}{bucket}"


def digest(data: "bytes | memoryview") -> str:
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
    return _STAMP_FORMAT % (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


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


class Fingerprint:
    """What the file system must still look like for an entry to be true.

    Attributes:
        stamps: By path, its stamp or the start of one, such as PRESENT alone.
        contents: For the paths whose stamp could miss a change, a `read_content` limit and its digest.
    """

    __slots__ = ("contents", "stamps")

    def __init__(
        self, stamps: "dict[str, bytes] | None" = None, contents: "dict[str, tuple[int, str]] | None" = None
    ) -> None:
        self.stamps = stamps or {}
        self.contents = contents or {}

    def part(self, chosen: int) -> "Fingerprint":
        """The stamps that an integer chooses by its bits, with the lowest for the first. ALL chooses all."""
        if chosen == ALL:
            return self
        bits = reversed(f"{chosen & (1 << len(self.stamps)) - 1:b}")
        stamps = {path: each for bit, (path, each) in zip(bits, self.stamps.items()) if bit == "1"}  # noqa: B905
        return Fingerprint(stamps, {path: each for path, each in self.contents.items() if path in stamps})

    def first_change(self) -> "str | None":
        """A path that is no longer as it was, or None if all are."""
        stat = os.stat
        for path, recorded in self.stamps.items():
            # `stamp` is written out here, because this loop is a quarter of a hit.
            try:
                s = stat(path)
                now = _STAMP_FORMAT % (s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns)
            except FileNotFoundError:
                now = ABSENT
            except (OSError, ValueError):
                now = stamp(path)
            if now != recorded and not now.startswith(recorded):
                return path
        for path, (limit, recorded_digest) in self.contents.items():
            try:
                from cudasnap._content import read_content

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
        body: The bulk of the answer: a compressed snapshot, or a kernel's binary.
    """

    __slots__ = ("body", "fingerprint", "key", "records")

    def __init__(self, key: bytes, fingerprint: Fingerprint, records: "dict[str, Any]", body: bytes) -> None:
        self.key = key
        self.fingerprint = fingerprint
        self.records = records
        self.body = body

    def is_current(self) -> bool:
        return self.fingerprint.first_change() is None

    def to_bytes(self) -> bytes:
        fields = (self.key, self.fingerprint.stamps, self.fingerprint.contents, self.records, self.body)
        data = marshal.dumps(fields, MARSHAL_VERSION)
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


class Answer:
    """What a snapshot's entry says to one question. `cudasnap._snapshot.answers` works out every answer.

    A *question* is a component's id, such as "library nvrtc", an ASK constant, or one from `question_for`.

    Attributes:
        path: Where the thing was found, or None.
        message: Why it was not found, or else what to warn the caller of, once. Empty if there is neither.
        hint, details: The other parts of the error.
        is_unknown: Whether the thing may be there after all, in a place that could not be read just now.
        is_unpinned: Whether a pin leaves the component to the machine that it runs on.
        record: The plain values of a `CompilerRecord`, of `LoadStep`s, or of the include directories.
        stamps: The `Fingerprint.part` that could change the answer.
    """

    __slots__ = (  # in the order of the arguments
        *("path", "message", "hint", "details", "is_unknown", "is_unpinned", "record", "stamps"),
    )

    def __init__(
        self,
        path: "str | None" = None,
        message: str = "",
        hint: "str | None" = None,
        details: "tuple[str, ...]" = (),
        is_unknown: bool = False,
        is_unpinned: bool = False,
        record: "Any" = (),
        stamps: int = ALL,
    ) -> None:
        self.path = path
        self.message = message
        self.hint = hint
        self.details = details
        self.is_unknown = is_unknown
        self.is_unpinned = is_unpinned
        self.record = record
        self.stamps = stamps

    @staticmethod
    def write_all(entry: Entry, answers: "dict[str, Answer]") -> None:
        """Each is marshalled by itself, since unpacking them all would add a tenth to a hit.

        The index has a line for each: the question, a tab, and where its answer starts in the packed bytes.
        """
        index, packed = "", bytearray()
        for question, answer in answers.items():
            index += f"\n{question}\t{len(packed):08}"
            packed += marshal.dumps(field_values(answer), MARSHAL_VERSION)
        entry.records["answers"] = index, bytes(packed)

    @staticmethod
    def read(entry: Entry, question: str) -> "Answer":
        """A question that the entry does not have gets an answer with no path and no message."""
        index, packed = entry.records["answers"]
        # A name with a tab or a newline in it could match across two lines.
        line = index.find(f"\n{question}\t") if question.isprintable() else -1
        if line < 0:
            return Answer()
        number = line + len(question) + 2
        return Answer(*marshal.loads(memoryview(packed)[int(index[number : number + 8]) :]))


def question_for(action: str, library: str) -> str:
    """The question of how to "load" or "compile" with a library, given by its id.

    Its answer has an error if something that is needed is not known. Its stamps cover all that is needed.
    """
    return f"{action} {library}"


def field_values(record: "Any") -> "list[Any]":
    """The arguments that make a record again, given that its `__slots__` are in their order."""
    return [getattr(record, name) for name in record.__slots__]


_code_digest = BUILT_FROM


def code_digest() -> str:
    """What tells this copy of cudasnap from one with other records or catalog rows, whatever its version."""
    global _code_digest
    if not _code_digest:
        from cudasnap._sources import find_holder, read_sources

        package = os.path.dirname(os.path.abspath(__file__))
        _code_digest = digest(read_sources(package) or stamp(find_holder(package)))
    return _code_digest


def entry_name(key: bytes) -> str:
    """The file for a key. Other code, or a process that decodes paths differently, uses another file."""
    return digest(f"{code_digest()} {sys.getfilesystemencoding()} ".encode() + key) + ".entry"


def is_trusted(status: os.stat_result) -> bool:
    """Whether only this user or root can have written it. An entry names code to load."""
    if sys.platform == "win32":
        return True
    return not status.st_mode & 0o022 and status.st_uid in (0, os.geteuid())


def read_entry(bucket: str, key: bytes) -> "Entry | str":
    """The stored entry for a key, or why there is none. It takes no lock, and checks no fingerprint."""
    directory = bucket_dir(bucket)
    if directory is None:
        return "there is no cache directory"
    try:
        descriptor = os.open(directory + os.sep + entry_name(key), _READ)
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


def read_current(bucket: str, key: bytes, question: "str | None" = None) -> "Entry | str":
    """The stored entry for a key if its fingerprint still holds, or else the reason for the miss.

    With a `question` to a snapshot, only the part of the fingerprint that could change its answer is checked.
    """
    entry = read_entry(bucket, key)
    if isinstance(entry, str):
        return entry
    changed = entry.fingerprint.part(Answer.read(entry, question).stamps if question else ALL).first_change()
    return entry if changed is None else f"{changed} changed"
