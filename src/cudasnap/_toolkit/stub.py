"""A `libcuda.so` to link against, which the wheels lack.

It is written as bytes, not compiled, so that assembling a tree needs no host compiler and gives the same
file every time. Its soname is the driver's, so a program linked against it loads the real driver.
"""

import re
import struct
from collections.abc import Iterable

SONAME = b"libcuda.so.1"
HEADERS = ("cuda.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h")
# Declared in a header that comes in a package of its own.
PROFILER = (b"cuProfilerInitialize", b"cuProfilerStart", b"cuProfilerStop")
# The ELF machine number, and code that returns 34, CUDA_ERROR_STUB_LIBRARY.
MACHINES = {
    "x86_64": (62, bytes.fromhex("b822000000c3cccc")),
    "aarch64": (183, bytes.fromhex("40048052c0035fd6")),
}
PAGE = 0x10000  # the largest page size of those machines

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_NAMES = (b".text", b".dynsym", b".dynstr", b".hash", b".dynamic")
_TEXT, _DYNSYM, _DYNSTR, _HASH, _DYNAMIC = range(1, 6)


def driver_functions(headers: Iterable[bytes]) -> list[bytes]:
    """The symbols that the driver API's headers can refer to, under every setting of their macros."""
    names = set(PROFILER)
    for text in headers:
        # The word boundary is tested second: a pattern that starts with a literal is searched far quicker.
        names.update(re.findall(rb"CUDAAPI(?<!\wCUDAAPI)\s+(cu\w+)\s*\(", text))
        names.update(re.findall(rb"#\s*define\s+cu\w+\s+(cu\w+)", text))
        for suffix, name in re.findall(rb"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)", text):
            names.update((name, name + b"_" + suffix.lower()))
    return sorted(names)


def stub_library(functions: list[bytes], machine: str) -> bytes:
    """A shared library that exports `functions`, for one of MACHINES."""
    number, code = MACHINES[machine]
    strings, where = b"\0", {}
    for name in (SONAME, *_NAMES, *functions):
        where[name] = len(strings)
        strings += name + b"\0"

    # Every address equals its offset in the file, but for the dynamic section, which has a page of its own.
    start = _HEADER.size + 4 * _SEGMENT.size
    count = len(functions) + 1
    global_function = 0x12
    symbols = [_SYMBOL.pack(where[name], global_function, 0, _TEXT, start, len(code)) for name in functions]
    # One bucket, whose chain runs through every symbol.
    table = struct.pack(f"<{count + 3}I", 1, count, 1, 0, *range(2, count), 0)
    contents = [code, bytes(_SYMBOL.size) + b"".join(symbols), strings, table]
    at, body = [0], b""
    for content in contents:
        at.append(start + len(body))
        body += content + bytes(-len(content) % 8)
    at.append(end := start + len(body))
    # DT_SONAME, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT, DT_NULL
    tags = {14: where[SONAME], 4: at[_HASH], 5: at[_DYNSTR], 6: at[_DYNSYM], 10: len(strings), 11: 24, 0: 0}
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in tags.items())
    contents.append(dynamic)

    # Type, flags, link, info and entry size, in the order of _NAMES.
    kinds = ((1, 6, 0, 0, 0), (11, 2, _DYNSTR, 1, 24), (3, 2, 0, 0, 0), (5, 2, _DYNSYM, 0, 4))
    sections = [bytes(_SECTION.size)]
    for index, (kind, flags, link, info, entry) in enumerate((*kinds, (6, 3, _DYNSTR, 0, 16)), 1):
        address = at[index] + (PAGE if index == _DYNAMIC else 0)
        fields = (kind, flags, address, at[index], len(contents[index - 1]), link, info, 8, entry)
        sections.append(_SECTION.pack(where[_NAMES[index - 1]], *fields))
    writable = (6, end, end + PAGE, end + PAGE, len(dynamic), len(dynamic))
    segments = (
        _SEGMENT.pack(1, 5, 0, 0, 0, end, end, PAGE),  # PT_LOAD
        _SEGMENT.pack(1, *writable, PAGE),
        _SEGMENT.pack(2, *writable, 8),  # PT_DYNAMIC
        _SEGMENT.pack(0x6474E551, 6, 0, 0, 0, 0, 0, 16),  # PT_GNU_STACK, or the stack would be executable
    )
    sizes = (_HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, len(sections), _DYNSTR)
    header = _HEADER.pack(b"\x7fELF\2\1\1", 3, number, 1, 0, _HEADER.size, end + len(dynamic), 0, *sizes)
    return b"".join((header, *segments, body, dynamic, *sections))
