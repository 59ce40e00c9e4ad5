"""What a library brings into a process: the nvJitLink that it links against, and the parts that it opens."""

import os
import re
import struct

from msgspec.structs import replace

from cudasnap._catalog.index import SPECS, load_order
from cudasnap._discovery.package_records import files_of_overwriting_wheel
from cudasnap._discovery.places import Place
from cudasnap._discovery.probe import Probe
from cudasnap._entry import is_lasting
from cudasnap._library_file import ELF_64_LITTLE_ENDIAN
from cudasnap._release import Release
from cudasnap._selection.findings import Candidate

_MAY_LINK_NVJITLINK = {
    spec for spec in SPECS if spec.needs and any(each.name == "nvJitLink" for each in load_order(spec)[:-1])
}
# nvJitLink.h renames each function for its own release, and a library exports the names up to its own.
_NVJITLINK_SYMBOL = rb"__nvJitLink[A-Za-z]+_([0-9]{2})_([0-9]{1,2})\0"
_SECTION = struct.Struct("<4xI16xQQI20x")  # its type, offset, size, and the section that it links to
_SHT_DYNSYM = 11
_LARGEST_TABLE = 1 << 22


def with_links(probe: Probe, place: Place, library: Candidate) -> Candidate:
    """Add `needs_nvjitlink` and `parts` to a candidate that has them."""
    if library.flaw:
        return library
    if library.spec.parts:
        return replace(library, parts=_parts(probe, place, library))
    if library.spec in _MAY_LINK_NVJITLINK:
        needed = re.findall(_NVJITLINK_SYMBOL, _symbol_names(library.path))
        releases = (Release((int(major), int(minor))) for major, minor in needed)
        return replace(library, needs_nvjitlink=max(releases, default=None))
    return library


def part_in(front: str, name: str) -> str | None:
    """Which part a file name stands for: beside `libcudnn.so.9`, `libcudnn_ops.so.9` is "ops"."""
    end = front.lstrip("abcdefghijklmnopqrstuvwxyz")  # ".so.9", or "64_9.dll"
    start = front.removesuffix(end)
    if name.startswith(f"{start}_") and name.endswith(end):
        return name[len(start) + 1 :].removesuffix(end)
    return None


def _parts(probe: Probe, place: Place, front: Candidate) -> tuple[str, ...]:
    """The parts of a front library's own release, in load order."""
    # The file behind a link has the whole version in its name, and so have the parts of that release.
    for path in (probe.resolve_if_link(front.path), front.path):
        directory, front_name = os.path.split(path)
        parts = {
            os.path.join(directory, name): part
            for name in probe.files.listdir(directory)
            if (part := part_in(front_name, name))
        }
        if parts:
            break
    # A wheel that overwrote another leaves those parts of the other which it does not have itself.
    if path == front.path and (own_files := files_of_overwriting_wheel(probe, place, front)):
        parts = {each: part for each, part in parts.items() if each in own_files}
    order = front.spec.parts

    def position(path: str) -> tuple[int, str]:
        return next((at for at, known in enumerate(order) if parts[path].startswith(known)), len(order)), path

    return tuple(sorted(parts, key=position))


def _symbol_names(path: str) -> bytes:
    """The names that a 64-bit ELF library imports and exports. Empty for any other file.

    The scan has stamped the file. Three small reads suffice, however large it is.
    """
    try:
        with open(path, "rb") as file:
            header = file.read(64)
            if len(header) < 64 or not header.startswith(ELF_64_LITTLE_ENDIAN):
                return b""
            table_offset, count = struct.unpack_from("<40xQ12xH", header)
            file.seek(table_offset)
            sections = list(_SECTION.iter_unpack(file.read(count * _SECTION.size)))
            names_section = next(link for kind, _, _, link in sections if kind == _SHT_DYNSYM)
            _, offset, size, _ = sections[names_section]
            file.seek(offset)
            return file.read(min(size, _LARGEST_TABLE))
    except (struct.error, StopIteration, IndexError, ValueError, OverflowError):
        return b""  # the loader needs no sections, so a library may lack them
    except OSError as error:
        if is_lasting(error):
            return b""
        error.filename = path  # a failed read() does not name its file
        raise
