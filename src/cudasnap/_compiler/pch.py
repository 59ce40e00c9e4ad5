"""Precompiled headers. NVRTC's work in one process only, and do not notice an edited header."""

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from ctypes import c_size_t

from cudasnap._compiler import diagnose, scan
from cudasnap._compiler.depends import to_bytes
from cudasnap._compiler.rtc import Library, Result
from cudasnap._entry import stamp

# cub alone needs more than NVRTC's default of 256 MB. This is address space until it is used.
HEAP_SIZE = 1 << 30
MAX_SLOTS = 4

_DIRECTIVES = re.compile(rb"(?:\s*#[^\n]*)*+")


class Slot:
    """A private directory for the sources that start with the same directives."""

    def __init__(self, key: Hashable, library: Library) -> None:
        from cudasnap._compiler.scratch import Scratch

        self._key, self._library = key, library
        self._scratch = Scratch()
        self._files: dict[str, bytes] = {}
        self._read: list[str] | None = []  # the headers in those files, or None if there was no trace
        self._facts: dict[str, bytes] = {}
        self.flags = ["--pch", f"--pch-dir={self._scratch.path}", "--pch-verbose=false"]

    def _listing(self) -> dict[str, bytes] | None:
        try:
            return {entry.name: stamp(entry.path) for entry in os.scandir(self._scratch.path)}
        except OSError:
            return None

    def is_current(self) -> bool:
        return self._listing() == self._files and all(stamp(p) == seen for p, seen in self._facts.items())

    def all_read(self, result: Result) -> list[str] | None:
        """The trace omits the headers that came from a precompiled file."""
        if result.traced is None or self._read is None:
            return None
        return list(dict.fromkeys(self._read + result.traced))

    def put_back(self, result: Result, facts: dict[str, bytes] | None) -> None:
        """Keep the slot, if what its files were made from is known."""
        if result.pch_heap_needed:
            _set_heap(self._library, 2 * result.pch_heap_needed)
            return
        if (files := self._listing()) != self._files:
            if files is None or facts is None:
                return
            self._files, self._read, self._facts = files, self.all_read(result), self._facts | facts
        _slots[self._key] = self
        for key in list(_slots)[:-MAX_SLOTS]:
            _slots.pop(key, None)


_slots: dict[Hashable, Slot] = {}


def take(library: Library, source: str, flags: Sequence[str], headers: Mapping[str, bytes]) -> Slot | None:
    """A slot for this thread alone, or None where there is no temporary directory."""
    if not library.has("SetPCHHeapSize"):
        raise diagnose.too_old_for_pch("{}.{}".format(*library.release), library.path)
    _set_heap(library, HEAP_SIZE)
    start = _DIRECTIVES.match(scan.without_comments(scan.joined(to_bytes(source))))
    key = os.getpid(), library.path, start and start[0].strip(), tuple(flags), tuple(headers.items())
    slot = _slots.pop(key, None)
    if slot and slot.is_current():
        return slot
    try:
        return Slot(key, library)
    except OSError:
        return None


def _set_heap(library: Library, size: int) -> None:
    if library.size("GetPCHHeapSize") < size:
        _slots.clear()  # their files belong to the old heap
        library.call("SetPCHHeapSize", c_size_t(size))
