"""What a binary's first bytes say about it. A cached `link` runs this module, so it imports nothing heavy."""

CUBIN, PTX, FATBIN, LTOIR, OBJECT, LIBRARY = "cubin", "PTX", "fatbin", "LTO IR", "host object", "library"

FATBIN_MAGIC = b"\x50\xed\x55\xba"
_ELF_MAGIC = b"\x7fELF"
_LTOIR_MAGIC = b"\xed\x43\x4e\x7f"
_LIBRARY_MAGIC = b"!<arch>\n"
_MEMBER_HEADER_SIZE = 60
_MAGICS = {
    FATBIN_MAGIC: FATBIN,
    _LTOIR_MAGIC: LTOIR,
    b"BC\xc0\xde": LTOIR,
    _LIBRARY_MAGIC: LIBRARY,
    b"\x64\x86": OBJECT,  # on Windows
}
_MACHINE_CUDA = 190
_RELOCATABLE = 1  # ET_REL
# Before this version of their ABI, cubins have the target in the lowest byte of their flags.
_NEW_FLAGS_SINCE = 8


def format_of(data: bytes) -> str | None:
    """One of the constants above, or None for anything else."""
    if data.startswith(_ELF_MAGIC):
        return CUBIN if len(data) < 20 or _number(data, 18, 2) == _MACHINE_CUDA else OBJECT
    for magic, name in _MAGICS.items():
        if data.startswith(magic):
            return name
    return PTX if _directive(data, b".version")[:1].isdigit() and b"\0" not in data.rstrip(b"\0") else None


def is_cut_short(data: bytes) -> bool:
    """Whether a library's members, or the header of LTO IR, describe bytes that lie past the end."""
    if data.startswith(_LTOIR_MAGIC):
        return len(data) <= max(24, _number(data, 20, 4))  # that is where its code starts
    if not data.startswith(_LIBRARY_MAGIC):
        return False
    start = len(_LIBRARY_MAGIC)
    while start < len(data):
        size = data[start + 48 : start + 58].strip()
        end = start + _MEMBER_HEADER_SIZE + int(size) if size.isdigit() else None
        if end is None or end > len(data):
            return True
        start = end + end % 2  # each member starts at an even offset
    return False


def target_of(data: bytes) -> str | None:
    """The target of a cubin or of PTX, such as "sm_90a". None for any other format."""
    kind = format_of(data)
    if kind == PTX:
        target = _directive(data, b".target").decode(errors="replace")
        return target if target.startswith("sm_") and target[3:].rstrip("af").isdecimal() else None
    if kind != CUBIN or len(data) < 64:
        return None
    flags = _number(data, 48, 4)
    if data[8] < _NEW_FLAGS_SINCE:
        return f"sm_{flags & 0xFF}{'a' if flags & 0x800 else ''}"
    target = f"sm_{flags >> 8 & 0xFF}"
    # The suffix is in a note that holds the assembler's command line.
    return target + next((suffix for suffix in "af" if f"-arch {target}{suffix} ".encode() in data), "")


def plain_ptx(data: bytes) -> bytes:
    """PTX without the byte order mark that an editor may add, or the NUL that NVRTC does."""
    return data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0")


def needs_linking(data: bytes) -> bool:
    """Whether the driver cannot load it as it is."""
    kind = format_of(data)
    if kind == PTX:
        return b"__cudaCDP" in data  # the driver itself supplies all but dynamic parallelism
    return kind == LTOIR or (kind == CUBIN and _number(data, 16, 2) == _RELOCATABLE)


def target_number(arch: str) -> int:
    """90 for "sm_90a"."""
    return int(arch.rpartition("_")[2].rstrip("af"))


def runs_on(arch: str, is_ptx: bool, capability: tuple[int, int]) -> bool:
    """Whether code for an architecture such as "sm_90a" is meant for a GPU of this capability."""
    target = divmod(target_number(arch), 10)
    if arch.endswith("a"):
        return capability == target
    if is_ptx and not arch.endswith("f"):
        return capability >= target
    return capability >= target and capability[0] == target[0]


def _number(data: bytes, offset: int, size: int) -> int:
    return int.from_bytes(data[offset : offset + size], "little")


def _directive(text: bytes, name: bytes) -> bytes:
    """The first value of a PTX directive that starts a line near the top."""
    for line in plain_ptx(text[: 1 << 16]).splitlines():
        words = line.replace(b",", b" ").split(None, 2)
        if len(words) > 1 and words[0] == name:
            return words[1]
    return b""
