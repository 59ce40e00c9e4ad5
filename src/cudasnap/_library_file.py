"""Reading the headers of a shared library, without loading it.

A compiler's worker process imports this module, so it imports only what such a process has.
"""

import os

ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_PT_LOAD, _PT_DYNAMIC = 1, 2
_TAGS_READ = _DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 14, 15, 29
_ELF_ROW_WORDS = 7  # the loader refuses program headers of any other size
_LONGEST_TEXT = 4096
_READ_AHEAD = 2 * _LONGEST_TEXT  # so that one read serves all the names that a library needs


class LibraryFile:
    """What the headers of an ELF or PE file say. Making one raises OSError.

    Attributes:
        soname: The name that it gives itself, if it is an ELF library.
        needs: The names of the libraries that the loader will open along with this one.
        rpath: The directories that are searched for those names before LD_LIBRARY_PATH.
        runpath: The directories that are searched after it.
        is_library: Whether it is of either format. A search passes over others, such as a 32-bit library.
        is_cut_short: Whether the headers describe bytes that lie past the end of the file.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.soname = ""
        self.needs: list[str] = []
        self.rpath: list[str] = []
        self.runpath: list[str] = []
        self.is_cut_short = False
        self._mapped: list[tuple[int, int, int]] = []  # each part's address, offset in the file, and size
        with open(path, "rb", buffering=_READ_AHEAD) as self._file:
            self._size = os.fstat(self._file.fileno()).st_size
            magic = self._file.read(len(ELF_64_LITTLE_ENDIAN))
            self.is_library = magic.startswith((ELF_64_LITTLE_ENDIAN, b"MZ"))
            try:
                if magic == ELF_64_LITTLE_ENDIAN:
                    self._read_elf()
                elif magic.startswith(b"MZ"):
                    self._read_pe()
            except EOFError:
                self.is_cut_short = True

    def _read_elf(self) -> None:
        header = self._read(0, 64)
        table = self._read(_number(header, 32, 8), _ELF_ROW_WORDS * 8 * _number(header, 56, 2))
        dynamic = b""
        for kind_and_flags, offset, address, _, size, _, _ in _rows_of_words(table, _ELF_ROW_WORDS):
            kind = kind_and_flags & 0xFFFFFFFF
            if kind == _PT_LOAD:
                self._add_mapped(address, offset, size)
            elif kind == _PT_DYNAMIC:
                dynamic = self._read(offset, size)
        tags = [(tag, value) for tag, value in _rows_of_words(dynamic, 2) if tag in _TAGS_READ]
        strings = dict(tags).get(_DT_STRTAB, 0)
        for tag, value in tags:
            if tag == _DT_NEEDED:
                self.needs.append(self._text_at(strings + value))
            elif tag == _DT_SONAME:
                self.soname = self._text_at(strings + value)
            elif tag == _DT_RPATH:
                self.rpath = self._dirs_at(strings + value)
            elif tag == _DT_RUNPATH:
                self.runpath = self._dirs_at(strings + value)

    def _read_pe(self) -> None:
        start = _number(self._read(0, 64), 60, 4)
        header = self._read(start, 24)
        optional_header = self._read(start + 24, _number(header, 20, 2))
        for row in _rows(self._read(start + 24 + len(optional_header), 40 * _number(header, 6, 2)), 40):
            self._add_mapped(_number(row, 12, 4), _number(row, 20, 4), _number(row, 16, 4))
        imports = self._bytes_at(_number(optional_header, 120, 4), _number(optional_header, 124, 4))
        names = (_number(row, 12, 4) for row in _rows(imports, 20))
        self.needs = [self._text_at(address) for address in names if address]
        self.rpath = [os.path.dirname(self.path)]

    def _add_mapped(self, address: int, offset: int, size: int) -> None:
        if size and offset + size > self._size:
            raise EOFError
        self._mapped.append((address, offset, size))

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise EOFError
        self._file.seek(offset)
        return self._file.read(size)

    def _bytes_at(self, address: int, limit: int) -> bytes:
        """The bytes that will lie at an address once the file is mapped."""
        for start, offset, size in self._mapped:
            if start <= address < start + size:
                return self._read(offset + address - start, min(limit, start + size - address))
        return b""

    def _text_at(self, address: int) -> str:
        return os.fsdecode(self._bytes_at(address, _LONGEST_TEXT).partition(b"\0")[0])

    def _dirs_at(self, address: int) -> "list[str]":
        origin = os.path.dirname(self.path)
        dirs = self._text_at(address).replace("${ORIGIN}", "$ORIGIN").split(":")
        return [directory.replace("$ORIGIN", origin) for directory in dirs]


def _number(data: bytes, offset: int, size: int) -> int:
    return int.from_bytes(data[offset : offset + size], "little")


def _rows(table: bytes, size: int) -> "list[bytes]":
    return [table[start : start + size] for start in range(0, len(table), size or 1)]


def _rows_of_words(table: bytes, width: int) -> "zip[tuple[int, ...]]":
    """The whole rows of a table of 64-bit numbers. This is several times quicker than `_number` for each."""
    words = iter(memoryview(table)[: len(table) // 8 * 8].cast("Q"))
    return zip(*[words] * width, strict=False)
