"""Telling from a file's name which component it is."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from cudasnap._catalog.index import SPECS, Spec

_NUMBER = re.compile("[0-9]+")
# `.alt` builds and 32-bit DLLs fit neither pattern, so they are never seen.
_SHARED_OBJECT = re.compile(r"lib([^.]+)\.so((?:\.[0-9].*)?)")
_DLL = r"([a-z][a-z_-]*?|nvtx3interop)(?:64|70|0[0-9]{3})?(?:_([0-9][0-9_.]*))?\.dll"
_LIBRARIES_BY_STEM = {stem.lower(): spec for spec in SPECS if spec.kind == "library" for stem in spec.files}
LIBRARY_PREFIXES = {f"lib{stem}" for spec in SPECS if spec.kind == "library" for stem in spec.files}
# The file names of the kinds whose names hold no version.
_POSIX_NAMES = {"tool": "{}", "static-library": "lib{}.a", "bitcode": "lib{}.bc"}
_WINDOWS_NAMES = {"tool": "{}.exe", "static-library": "{}.lib", "bitcode": "lib{}.bc"}


def numbers_in(text: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in _NUMBER.findall(text))


def newest_first(names: Iterable[str], pattern: str) -> list[str]:
    """The names that match a pattern, ordered by their numbers: cuda-12.10 is newer than cuda-12.4."""
    matching = sorted(name for name in names if re.fullmatch(pattern, name))
    return sorted(matching, key=numbers_in, reverse=True)


def parse_library(name: str, is_windows: bool) -> tuple[Spec, tuple[int, ...]] | None:
    """The library that a file name stands for, and the version numbers in the name."""
    match = re.fullmatch(_DLL, name.lower()) if is_windows else _SHARED_OBJECT.fullmatch(name)
    spec = _LIBRARIES_BY_STEM.get(match[1].lower()) if match else None
    if match is None or spec is None:
        return None
    numbers = numbers_in(match[2] or "")
    if is_windows and numbers and 100 <= numbers[0] < 2000:
        numbers = divmod(numbers[0], 100 if numbers[0] >= 1000 else 10)  # nvrtc64_120_0 is 12.0
    return spec, numbers


def known_files(names: Iterable[str], is_windows: bool) -> Iterator[tuple[Spec, str]]:
    """Each component in a directory's listing, other than headers, with its file name.

    Of the several names that a library has, this gives the soname, which is what the loader knows it by.
    """
    unversioned = _specs_by_file_name(is_windows)
    # A system directory has thousands of names, so the patterns see only those that start well.
    likely = [
        name
        for name in names
        if is_windows or name in unversioned or name.partition(".")[0] in LIBRARY_PREFIXES
    ]
    # For each library, its shortest name under each soname number. An unversioned link has the number ().
    libraries: dict[Spec, dict[tuple[int, ...], str]] = {}
    for name in sorted(likely, key=lambda name: (len(name), name)):
        if spec := unversioned.get(name.lower() if is_windows else name):
            yield spec, name
        elif parsed := parse_library(name, is_windows):
            spec, numbers = parsed
            soname_number = numbers[: 2 if spec.soname_has_minor else 1]
            if soname_number >= (2000,) and not is_windows:
                soname_number = ()  # libcupti.so.2025.2.1 is the file behind libcupti.so.12, and no soname
            libraries.setdefault(spec, {}).setdefault(soname_number, name)
    for spec, by_number in libraries.items():
        for soname_number in sorted(by_number, reverse=True):
            if soname_number or len(by_number) == 1:
                yield spec, by_number[soname_number]


@cache
def _specs_by_file_name(is_windows: bool) -> dict[str, Spec]:
    templates = _WINDOWS_NAMES if is_windows else _POSIX_NAMES
    return {templates[spec.kind].format(spec.files[0]): spec for spec in SPECS if spec.kind in templates}
