"""A compiler's exact build, without reading its hundred megabytes."""

import hashlib
import struct
from typing import BinaryIO

_PT_NOTE = 4
_BUILD_ID_NOTE = struct.pack("<I", 3) + b"GNU\0"


def build_id(path: str) -> str:
    """The ELF build ID; for a DLL, a digest of the header with its link time; else a digest of the file."""
    try:
        with open(path, "rb") as file:
            start = file.read(4096)
            if start.startswith(b"MZ"):
                return hashlib.sha256(start).hexdigest()
            if start.startswith(b"\x7fELF\x02\x01") and (found := _elf_build_id(file, start)):
                return found.hex()
            file.seek(0)
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, struct.error, ValueError):
        return "unreadable"  # it cannot be loaded either, and that error names the cause


def _elf_build_id(file: BinaryIO, start: bytes) -> bytes | None:
    table, row_size, rows = struct.unpack_from("<Q14xHH", start, 32)
    for row in range(rows):
        file.seek(table + row * row_size)
        kind, offset, size = struct.unpack("<I4xQ16xQ", file.read(40))
        if kind == _PT_NOTE:
            file.seek(offset)
            notes = file.read(min(size, 4096))
            if (at := notes.find(_BUILD_ID_NOTE)) >= 8:
                return notes[at + 8 : at + 8 + int.from_bytes(notes[at - 4 : at], "little")]
    return None
