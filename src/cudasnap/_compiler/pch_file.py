"""A file of precompiled headers (a *PCH*): what NVRTC wrote, then an `Entry` about it, then that one's size.

NVRTC ignores what follows its own part. So one rename publishes the headers with their fingerprint, and
pruning sees one item. NVRTC checks neither the headers nor the file, so both are checked here.
"""

import os
import threading
import zlib
from io import BufferedIOBase

from cudasnap._compiler.batch import run_in_threads
from cudasnap._compiler.cancellation import Cancellation
from cudasnap._compiler.includes.trace import Trace
from cudasnap._entry import Entry, Fingerprint, is_trusted, stamp, stamp_of
from cudasnap._store.reads import has_coarse_times

_SIZE_BYTES = 8
_MAX_ENTRY_SIZE = 256 << 20
_SPAN_SIZE = 16 << 20  # each has a checksum of its own, so that several threads can share the work
_CHUNK_SIZE = 1 << 20
_OPEN_FLAGS = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)

# By path, the stamp that each file had when this process found it whole.
_verified: dict[str, bytes] = {}


class Pch:
    """A file that was found whole, and whose headers have not changed.

    Attributes:
        trace: The headers in it, or None if the compiler did not list them.
        log: The warnings about those headers, which the compiler does not repeat.
    """

    def __init__(self, path: str, file_stamp: bytes, entry: Entry) -> None:
        self.path = path
        self._stamp = file_stamp
        trace = entry.records["trace"]
        self.trace: Trace | None = trace and Trace(*trace)
        self.log: str = entry.records["log"]

    def is_in_place(self) -> bool:
        """Whether the path still leads to the file that was checked. Ask after the compiler has read it."""
        return stamp(self.path) == self._stamp


def seal(path: str, key: bytes, fingerprint: Fingerprint, trace: Trace | None, log: str) -> Entry:
    """Append the entry to a file that NVRTC has written. Raises OSError."""
    with open(path, "r+b") as file:
        checksum = _checksum(file, os.fstat(file.fileno()).st_size)
        entry = Entry(
            key, fingerprint, {"trace": trace and (trace.files, trace.included_by), "log": log}, checksum
        )
        data = entry.to_bytes()
        file.seek(0, os.SEEK_END)  # the threads of the checksum have left it anywhere
        file.write(data + len(data).to_bytes(_SIZE_BYTES, "little"))
    return entry


def move_into_place(sealed: str, path: str, entry: Entry) -> Pch:
    """Raises OSError."""
    inode = os.stat(sealed).st_ino
    os.replace(sealed, path)
    status = os.stat(path)
    if status.st_ino != inode:
        return Pch(path, b"", entry)  # another writer has replaced it already, so it is not in place
    _note_verified(path, status)
    return Pch(path, stamp_of(status), entry)


def read_pch(path: str, key: bytes) -> Pch | str:
    """The file at `path` if it is fit for use, or else why it is not. The reason is "" if there is none."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _OPEN_FLAGS)) as file:
            status = os.fstat(file.fileno())
            if not (is_trusted(status) and is_trusted(os.stat(os.path.dirname(path)))):
                return "another user could have written them"
            entry, size = _read_entry(file, status.st_size)
            if entry is None:
                return "they were damaged"
            if entry.key != key:
                return ""
            if changed := entry.fingerprint.first_change():
                return f"{changed} changed"
            if _verified.get(path) != stamp_of(status) and _checksum(file, size) != entry.body:
                return "they were damaged"
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        return f"they could not be read ({error.strerror})"
    _note_verified(path, status)
    return Pch(path, stamp_of(status), entry)


def _note_verified(path: str, status: os.stat_result) -> None:
    if not has_coarse_times(status):  # there a write may leave the stamp as it was
        _verified[path] = stamp_of(status)


def _read_entry(file: BufferedIOBase, file_size: int) -> tuple[Entry | None, int]:
    """The entry unless it is damaged, and the size of NVRTC's part."""
    file.seek(max(file_size - _SIZE_BYTES, 0))
    entry_size = int.from_bytes(file.read(_SIZE_BYTES), "little")
    start = file_size - _SIZE_BYTES - entry_size
    if start < 0 or entry_size > _MAX_ENTRY_SIZE:
        return None, 0
    file.seek(start)
    return Entry.from_bytes(file.read(entry_size)), start


def _checksum(file: BufferedIOBase, size: int) -> bytes:
    """Of the first `size` bytes. They are not mapped, since a file that shrank would then kill the caller."""
    position = threading.Lock()

    def sum_span(start: int, cancellation: Cancellation) -> int:
        buffer, total = memoryview(bytearray(_CHUNK_SIZE)), 0
        for offset in range(start, min(start + _SPAN_SIZE, size), _CHUNK_SIZE):
            with position:
                file.seek(offset)
                count = file.readinto(buffer[: size - offset])
            total = zlib.crc32(buffer[:count], total)  # unlike `digest`, this lets other threads run
        return total

    totals = dict(run_in_threads(sum_span, range(0, size, _SPAN_SIZE), None, None))
    for total in totals.values():
        if isinstance(total, Exception):
            raise total
    return repr(sorted(totals.items())).encode()
