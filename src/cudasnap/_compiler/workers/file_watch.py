"""Noticing when NVRTC fails to read a file.

NVRTC takes a header that it fails to open for an absent one, and a failed read for the end of the file. It
says nothing, and compiles something else. So a worker on Linux redirects NVRTC's own calls of `stat`, `fopen`
and `fclose` through the functions here, which pass each call on and note its failure. The caller's process
is never changed in this way.

A worker imports this module, so it imports only what such a process has.
"""

import ctypes
import errno
import os
import struct
import sys
from ctypes import CFUNCTYPE, c_char_p, c_int, c_size_t, c_void_p

from cudasnap._dlopen import read_link_map

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_DT_PLTRELSZ, _DT_STRTAB, _DT_SYMTAB, _DT_JMPREL = 2, 5, 6, 23
_DT_RELA, _DT_RELASZ, _DT_RELACOUNT = 7, 8, 0x6FFFFFF9
# GLOB_DAT and JUMP_SLOT, on x86-64 and on AArch64: the relocations that bind an imported name.
_IMPORT_RELOCATIONS = (6, 7, 1025, 1026)
_ROW_SIZE = 24  # of a symbol, and of a relocation
_READ_AND_WRITE = 3

_OPEN = CFUNCTYPE(c_void_p, c_char_p, c_char_p, use_errno=True)
_OF_STREAM = CFUNCTYPE(c_int, c_void_p, use_errno=True)
_STAT = CFUNCTYPE(c_int, c_char_p, c_void_p, use_errno=True)
_VERSIONED_STAT = CFUNCTYPE(c_int, c_int, c_char_p, c_void_p, use_errno=True)  # glibc before 2.33


class FileWatch:
    """Watches one library for as long as this object lives, which must be as long as the process.

    Attributes:
        is_active: False where the calls could not be redirected.
        failures: The error number and path of each failure. The reader of this list clears it.
    """

    def __init__(self, library: ctypes.CDLL) -> None:
        self.failures: list[tuple[int, bytes]] = []
        self.is_active = False
        if sys.platform != "linux" or ctypes.sizeof(c_void_p) != 8:
            return
        self._libc = libc = ctypes.CDLL(None)
        self._paths: dict[int, bytes] = {}  # by open stream
        self._replacements: list[object] = []
        slots = _find_import_slots(library)
        if not {b"fopen", b"fclose"} <= slots.keys():
            return
        self._has_failed = _OF_STREAM(("ferror", libc))
        real_fopen, real_fclose = _OPEN(("fopen", libc)), _OF_STREAM(("fclose", libc))
        self.is_active = self._redirect(slots[b"fopen"], _OPEN(lambda *call: self._open(real_fopen, *call)))
        self._redirect(slots[b"fclose"], _OF_STREAM(lambda stream: self._close(real_fclose, stream)))
        if b"stat" in slots or b"__xstat" in slots:
            self._watch_stat(slots)

    def _watch_stat(self, slots: dict[bytes, int]) -> None:
        name, prototype = ("stat", _STAT) if b"stat" in slots else ("__xstat", _VERSIONED_STAT)
        # Newer glibc hides `__xstat` from a plain lookup by name, and has `stat` to do the same.
        takes_version = name == "__xstat" and not hasattr(self._libc, "stat")
        real = (_VERSIONED_STAT if takes_version else _STAT)((name if takes_version else "stat", self._libc))

        def stat(*call: object) -> int:
            status: int = real(*call) if takes_version else real(*call[-2:])
            if status:
                self._note(call[-2])
            return status

        self._redirect(slots[name.encode()], prototype(stat))

    def _open(self, fopen: "Callable[..., int | None]", path: bytes, mode: bytes) -> int | None:
        stream = fopen(path, mode)
        if stream:
            self._paths[stream] = path
        elif mode.startswith(b"r"):
            self._note(path)
        return stream

    def _close(self, fclose: "Callable[..., int]", stream: int) -> int:
        path = self._paths.pop(stream, None)
        if path is not None and self._has_failed(stream):
            self.failures.append((errno.EIO, path))
        return fclose(stream)

    def _note(self, path: object) -> None:
        # Absence is left out here because it is nearly every failure. The caller judges the rest.
        if (number := ctypes.get_errno()) != errno.ENOENT and isinstance(path, bytes):
            self.failures.append((number, path))

    def _redirect(self, slot: int, function: "ctypes._CFunctionType") -> bool:
        self._replacements.append(function)
        page = slot - slot % os.sysconf("SC_PAGESIZE")
        if self._libc.mprotect(c_void_p(page), c_size_t(1), _READ_AND_WRITE):
            return False
        c_void_p.from_address(slot).value = ctypes.cast(function, c_void_p).value
        return True


def _find_import_slots(library: ctypes.CDLL) -> dict[bytes, int]:
    """By function, the address of the pointer through which a loaded ELF library calls it."""
    (base, _, row), tags = read_link_map(library._handle), {}
    while (pair := struct.unpack("QQ", ctypes.string_at(row, 16)))[0]:
        tags[pair[0]] = pair[1]
        row += 16
    # glibc has turned the tables' offsets into addresses. Another C library may not have.
    if any(tags.get(table, 0) < base for table in (_DT_STRTAB, _DT_SYMTAB, _DT_JMPREL, _DT_RELA)):
        return {}
    slots = {}
    nameless = tags.get(_DT_RELACOUNT, 0) * _ROW_SIZE  # these come first, and are nearly all
    relocations = ctypes.string_at(tags[_DT_RELA] + nameless, tags[_DT_RELASZ] - nameless)
    relocations += ctypes.string_at(tags[_DT_JMPREL], tags[_DT_PLTRELSZ])
    for offset, kind, symbol, _ in struct.iter_unpack("<QIIq", relocations):
        if kind in _IMPORT_RELOCATIONS:
            name_offset = ctypes.c_uint32.from_address(tags[_DT_SYMTAB] + symbol * _ROW_SIZE).value
            slots[ctypes.string_at(tags[_DT_STRTAB] + name_offset)] = base + offset
    return slots
