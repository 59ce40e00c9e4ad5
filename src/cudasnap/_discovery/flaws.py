"""Why a file that has a component's name can never be used."""

import os
import struct

import msgspec

from cudasnap._catalog.index import Spec
from cudasnap._discovery.probe import Probe
from cudasnap._library_file import ELF_64_LITTLE_ENDIAN, LibraryFile

# By processor, the number that stands for it in the header of each format.
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21}
_PE_MACHINES = {"x86_64": 0x8664, "aarch64": 0xAA64}
_ELF_HEADER_SIZE = 64
_PE_HEADERS_SIZE = 1024  # the DOS stub and the header after it


class Flaw(msgspec.Struct, frozen=True):
    """`is_damage` is whether reinstalling the file would cure it."""

    reason: str
    is_damage: bool = False


def find_flaw(probe: Probe, spec: Spec, path: str, real_path: str, status: os.stat_result) -> Flaw | None:
    """`real_path` is the file behind `path`, which may be a link, and `status` is that file's."""
    if not status.st_size:
        # A container that was started without a GPU has empty files where the driver would be mounted.
        return Flaw("the file is empty", is_damage=spec.family != "driver")
    directory = os.path.dirname(real_path)
    if os.path.basename(probe.resolve(directory) if spec.family == "driver" else directory) == "stubs":
        return Flaw("it is a stub, for linking only")
    if spec.kind not in ("library", "tool"):
        return None
    if spec.kind == "tool" and not probe.is_windows and not status.st_mode & 0o111:
        return Flaw("it is not executable")
    header = probe.files.read(path, _PE_HEADERS_SIZE if probe.is_windows else _ELF_HEADER_SIZE)
    if not header:
        return Flaw("it cannot be read")
    if _is_for_other_processor(header, spec, probe.arch):
        return Flaw("it was built for another processor")
    if _is_cut_short(path, header, status.st_size):
        return Flaw("the file is cut short", is_damage=True)
    return None


def _is_for_other_processor(header: bytes, spec: Spec, arch: str) -> bool:
    if header.startswith(b"\x7fELF"):
        own, machine = _ELF_MACHINES.get(arch), header[18:20]
    elif header.startswith(b"MZ") and spec.kind == "library":  # Windows emulates other processors' programs
        start = int.from_bytes(header[60:64], "little")
        own, machine = _PE_MACHINES.get(arch), header[start + 4 : start + 6]
    else:
        return False
    return own is not None and int.from_bytes(machine, "little") not in (own, 0)


def _is_cut_short(path: str, header: bytes, size: int) -> bool:
    if not header.startswith((b"\x7fELF", b"MZ")):
        return False
    if header.startswith(ELF_64_LITTLE_ENDIAN) and len(header) >= _ELF_HEADER_SIZE:
        # A linker writes the table of sections last, so the header alone settles it for nearly every file.
        # Only one that was edited later, as by patchelf, has more after the table.
        table_offset, row_size, row_count = struct.unpack_from("<40xQ10xHH", header)
        table_end: int = table_offset + row_size * row_count
        if table_end >= size:
            return table_end > size
    try:
        return LibraryFile(path).is_cut_short
    except OSError as error:
        error.filename = path  # a failed read() does not name its file
        raise
