"""Telling one build of a compiler from another, without reading its hundred megabytes.

A compiler's worker process imports this module, so it imports only what such a process has.
"""

import io
import os
import struct

_PT_NOTE = 4
_BUILD_ID_NOTE = struct.pack("<I", 3) + b"GNU\0"  # the note's type and owner, which the ID follows
_HEADER_SIZE = 4096


class LibraryBuild:
    """One build of a library.

    Attributes:
        identity: Text that is the same for every copy of the file, and differs for any other build.
        mark: Bytes of the file that another build would not have. Empty if only the whole file tells.
        mark_offset: Where those bytes lie.
    """

    __slots__ = ("identity", "mark", "mark_offset")

    def __init__(self, identity: str, mark: bytes = b"", mark_offset: int = 0) -> None:
        self.identity = identity
        self.mark = mark
        self.mark_offset = mark_offset


def read_library_build(path: str) -> LibraryBuild:
    """Identify a file by its ELF build ID, by a DLL's header, or else by all its bytes. Raises OSError."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        header = file.read(_HEADER_SIZE)
        if header.startswith(b"\x7fELF\x02\x01") and (found := _find_build_id(file, header, size)):
            offset, build_id = found
            return LibraryBuild(f"{size} {build_id.hex()}", build_id, offset)
        import hashlib

        if header.startswith(b"MZ"):  # a DLL's header holds its link time and checksum
            return LibraryBuild(f"{size} {hashlib.sha256(header).hexdigest()}", header)
        file.seek(0)
        return LibraryBuild(f"{size} {hashlib.file_digest(file, 'sha256').hexdigest()}")


def _find_build_id(file: io.BufferedReader, header: bytes, file_size: int) -> tuple[int, bytes] | None:
    """The build ID's offset and bytes. None for a file that has none, or whose headers are damaged."""
    try:
        table, row_size, count = struct.unpack_from("<Q14xHH", header, 32)
        for row in range(count):
            file.seek(min(table + row * row_size, file_size))
            kind, offset, size = struct.unpack("<I4xQ16xQ", file.read(40))
            if kind == _PT_NOTE and offset < file_size:
                file.seek(offset)
                notes = file.read(min(size, _HEADER_SIZE))
                if (at := notes.find(_BUILD_ID_NOTE)) >= 8:
                    start, length = at + len(_BUILD_ID_NOTE), int.from_bytes(notes[at - 4 : at], "little")
                    return offset + start, notes[start : start + length]
    except struct.error:
        pass
    return None
