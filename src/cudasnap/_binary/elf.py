"""Reading a cubin, or AMD's code object. Importing pyelftools takes longer than a small compile does."""

import io
import struct
from collections.abc import Iterator

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from cudasnap._binary.contents import Contents, DamagedError

# The library drops the bit of `st_other` that marks a kernel, so the rows of that table are unpacked here.
_SYMBOL = struct.Struct("<IBBH16x")  # st_name, st_info, st_other, st_shndx
_IS_KERNEL = 0x10
_VARIABLE_TYPES = (1, 13)  # in the low half of `st_info`: STT_OBJECT, and a relocatable cubin's own
_GLOBAL_BINDING = 1  # in the high half of `st_info`; a template or an inline function is weak
_AMD_KERNEL_SUFFIX = ".kd"
# `.nv.info.<kernel>` is a list of attributes. Each has a format, an id and 16 bits, which in one format are
# the size of a value that follows.
_ATTRIBUTE = struct.Struct("<BBH")
_HAS_VALUE = 4
_PARAMETER, _LARGE_PARAMETER = 0x17, 0x45
_PARAMETER_VALUE = struct.Struct("<4xH2xI")  # its position, and a word that holds its size


class ElfFile:
    """The sections of a file. Its methods raise DamagedError."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        try:
            self._elf = ELFFile(io.BytesIO(data))
            header = self._elf.header
            ends = (header[f"e_{t}hoff"] + header[f"e_{t}hnum"] * header[f"e_{t}hentsize"] for t in "sp")
            if max(ends) > len(data):
                raise DamagedError("is cut short")
            self._sections = {section.name: section.header for section in self._elf.iter_sections()}
        except (ELFError, ValueError, OverflowError, AssertionError):
            raise DamagedError("is cut short or damaged") from None

    def section(self, name: str) -> bytes:
        """Empty if there is no such section."""
        if name not in self._sections:
            return b""
        start, size = self._sections[name]["sh_offset"], self._sections[name]["sh_size"]
        if start + size > len(self._data):
            raise DamagedError("is cut short")
        return self._data[start : start + size]

    def contents(self) -> Contents:
        entries, others = {}, []
        try:
            for name, is_kernel, _ in self._defined_symbols():
                if is_kernel:
                    entries[name] = self._parameter_sizes(name)
                elif name.endswith(_AMD_KERNEL_SUFFIX):
                    entries[name.removesuffix(_AMD_KERNEL_SUFFIX)] = ()
                else:
                    others.append(name)
        except (struct.error, ValueError):
            raise DamagedError("is damaged") from None
        return Contents(entries, others)

    def unique_definitions(self) -> set[str]:
        """The symbols that no other input of a link may define."""
        return {name for name, _, info in self._defined_symbols() if info >> 4 == _GLOBAL_BINDING}

    def variables(self) -> list[str]:
        """The lowered name of each variable."""
        objects = (name for name, _, info in self._defined_symbols() if info & 0xF in _VARIABLE_TYPES)
        return [name for name in objects if not name.endswith(_AMD_KERNEL_SUFFIX)]

    def _defined_symbols(self) -> Iterator[tuple[str, bool, int]]:
        """Each name, whether it is a kernel's, and its `st_info`."""
        names = self.section(".strtab")
        if not names:
            raise DamagedError("is damaged: it has no symbols")
        for offset, info, flags, section in _SYMBOL.iter_unpack(self.section(".symtab")):
            name = names[offset : names.index(b"\0", offset)].decode(errors="surrogateescape")
            if section and not name.startswith("."):
                yield name, bool(flags & _IS_KERNEL), info

    def _parameter_sizes(self, kernel: str) -> tuple[int, ...]:
        attributes, at, sizes = self.section(f".nv.info.{kernel}"), 0, {}
        while at < len(attributes):
            form, kind, length = _ATTRIBUTE.unpack_from(attributes, at)
            at += _ATTRIBUTE.size
            if kind in (_PARAMETER, _LARGE_PARAMETER):
                position, word = _PARAMETER_VALUE.unpack_from(attributes, at)
                sizes[position] = word >> 18 if kind == _PARAMETER else word & 0xFFFF
            at += length if form == _HAS_VALUE else 0
        return tuple(size for _, size in sorted(sizes.items()))
