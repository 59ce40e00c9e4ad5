"""Reading and writing fatbins: one program's *images* for several targets, each a cubin, PTX or LTO IR."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from cudasnap._binary import formats
from cudasnap._binary.contents import DamagedError

_FILE_HEADER = struct.Struct("<4sHHQ")  # the magic, the version, this header's size, the size of the rest
_FILE_VERSION = 1
_IMAGE_HEADER = struct.Struct("<HHIQIIHHI8xQ8xQ")
_IMAGE_VERSION = 0x101
_KINDS = {formats.PTX: 1, formats.CUBIN: 2, formats.LTOIR: 8}
# Several images that were compressed as one. Their headers follow its own, after their count and size.
_GROUP = 0x100
_OPTIONS = struct.Struct("<II")  # where an image's further attributes lie in its header, and their size

_FOR_64_BIT_LINUX = 0x11
_LZ4, _ZSTD = 0x2000, 0x8000
_SUFFIX_FLAGS = {"a": 0x100000, "f": 0x200000}
_HAS_COMPATIBILITY = 0x1000000
_MAX_IMAGE_SIZE = 1 << 31


class Image(NamedTuple):
    """The code for one target.

    Attributes:
        format: One of the constants of `formats`.
        arch: Such as "sm_90a".
        data: The code, not compressed. Empty for LTO IR that was read, which only NVIDIA's tools can unpack.
    """

    format: str
    arch: str
    data: bytes


class _Header(NamedTuple):
    kind: int
    version: int
    header_size: int  # in a group, the image's offset
    size: int
    compressed_size: int
    options_offset: int
    minor: int
    major: int
    target: int
    flags: int
    full_size: int


def read_fatbin(data: bytes) -> list[Image]:
    """Raises DamagedError."""
    images = []
    try:
        for header, at in _headers(data, 0):
            payload = data[at + header.header_size : at + header.header_size + header.size]
            if header.kind == _GROUP:
                whole, (count, _) = (
                    _unpack(header, payload),
                    _OPTIONS.unpack_from(data, at + _IMAGE_HEADER.size),
                )
                for index in range(1, count + 1):
                    member = _read_header(data, at + _OPTIONS.size + index * _IMAGE_HEADER.size)
                    images += _image(member, whole[member.header_size : member.header_size + member.size])
            else:
                images += _image(header, payload)
    except struct.error:
        raise DamagedError("is cut short") from None
    return images


def holds_lto_ir(data: bytes) -> bool:
    """Whether a fatbin, or a host object or library that has some inside it, holds any LTO IR."""
    for start in re.finditer(re.escape(formats.FATBIN_MAGIC + b"\x01\x00\x10\x00"), data):
        try:
            if any(header.kind == _KINDS[formats.LTOIR] for header, _ in _headers(data, start.start())):
                return True
        except (DamagedError, struct.error):
            continue  # other data that starts as a fatbin does
    return False


def write_fatbin(images: list[Image]) -> bytes:
    """What `fatbinary --compress=false` gives for them."""
    body = b"".join(map(_pack, images))
    return _FILE_HEADER.pack(formats.FATBIN_MAGIC, _FILE_VERSION, _FILE_HEADER.size, len(body)) + body


def _headers(data: bytes, start: int) -> Iterator[tuple[_Header, int]]:
    """Each image's header, and its offset."""
    _, _, header_size, size = _FILE_HEADER.unpack_from(data, start)
    at, end = start + header_size, start + header_size + size
    if end > len(data):
        raise DamagedError("is cut short")
    while at < end:
        header = _read_header(data, at)
        if header.header_size < _IMAGE_HEADER.size or at + header.header_size + header.size > end:
            raise DamagedError("is damaged")
        yield header, at
        at += header.header_size + header.size


def _read_header(data: bytes, at: int) -> _Header:
    return _Header(*_IMAGE_HEADER.unpack_from(data, at))


def _image(header: _Header, payload: bytes) -> list[Image]:
    """Nothing for a kind of image that is not known here."""
    kind = next((name for name, number in _KINDS.items() if number == header.kind), None)
    if kind is None:
        return []
    suffix = "".join(suffix for suffix, flag in _SUFFIX_FLAGS.items() if header.flags & flag)
    data = b"" if kind == formats.LTOIR else _unpack(header, payload)
    return [Image(kind, f"sm_{header.target}{suffix}", data.rstrip(b"\0") if kind == formats.PTX else data)]


def _unpack(header: _Header, payload: bytes) -> bytes:
    if not header.flags & (_LZ4 | _ZSTD):
        return payload
    import cramjam

    if header.full_size > _MAX_IMAGE_SIZE:
        raise DamagedError("is damaged")
    compressed = payload[: header.compressed_size]
    try:
        if header.flags & _ZSTD:
            data = bytes(cramjam.zstd.decompress(compressed))
        else:  # the library takes a block with its size in front
            data = bytes(cramjam.lz4.decompress_block(header.full_size.to_bytes(4, "little") + compressed))
    except cramjam.DecompressionError:
        data = b""
    if len(data) != header.full_size:
        raise DamagedError("is damaged: an image in it cannot be decompressed")
    return data


def _pack(image: Image) -> bytes:
    flags = _FOR_64_BIT_LINUX | _SUFFIX_FLAGS.get(image.arch[-1], 0)
    data, options = image.data, None
    if image.format == formats.CUBIN:
        major, minor = 1, data[8]  # the version of its ABI
        if b".nv.merc." in data:  # the driver can adapt such a cubin to other GPUs, and reads here to which
            from cudasnap._binary.elf import ElfFile

            flags, options = flags | _HAS_COMPATIBILITY, ElfFile(data).section(".nv.compat")
    elif image.format == formats.PTX:
        version = re.search(rb"\.version\s+(\d+)\.(\d+)", data)
        assert version is not None
        major, minor, data, options = int(version[1]), int(version[2]), data + b"\0", b""
    else:
        major, minor, options = data[4], data[5], b""
    tail = b""
    if options is not None:
        # An empty string, in the place of the assembler's command line, comes first.
        tail = _padded(_OPTIONS.pack(_IMAGE_HEADER.size + _OPTIONS.size, len(options)) + b"\0" + options)
    data = _padded(data)
    header = _Header(
        kind=_KINDS[image.format],
        version=_IMAGE_VERSION,
        header_size=_IMAGE_HEADER.size + len(tail),
        size=len(data),
        compressed_size=0,
        options_offset=_IMAGE_HEADER.size if tail else 0,
        minor=minor,
        major=major,
        target=formats.target_number(image.arch),
        flags=flags,
        full_size=0,
    )
    return _IMAGE_HEADER.pack(*header) + tail + data


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)
