"""Reading what a file or a directory holds. A hit needs this only where a stamp could miss a change."""

import os
import sys
from stat import S_ISDIR

# Without O_NONBLOCK, a FIFO in a file's place would hang the reader.
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def read_content(path: str, limit: int) -> bytes:
    """The first `limit` bytes of a file, or all for -1; or the names in a directory, separated by NUL."""
    # Not os.path.isdir, which would answer an I/O error with False.
    if S_ISDIR(os.stat(path).st_mode):
        return read_names(path)
    return read_file(path, limit)


def read_names(directory: str) -> bytes:
    return b"\0".join(sorted(os.listdir(os.fsencode(directory))))


def read_file(path: str, limit: int, offset: int = 0) -> bytes:
    """At most `limit` bytes of a regular file, or all the rest for -1."""
    descriptor = os.open(path, _READ)
    try:
        if offset:
            os.lseek(descriptor, offset, os.SEEK_SET)
        # This makes fewer system calls than a buffered file.
        chunks, left = [], sys.maxsize if limit < 0 else limit
        while left and (chunk := os.read(descriptor, min(left, 1 << 16))):
            chunks.append(chunk)
            left -= len(chunk)
        return b"".join(chunks)
    finally:
        os.close(descriptor)
