"""Telling from a file's name which component it is."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from cudasnap._catalog.index import SPECS, Spec
from cudasnap._discovery.places import numbers

# `.alt` builds and 32-bit DLLs fit neither pattern's stem, so they are never seen.
_SHARED_OBJECT = re.compile(r"lib([^.]+)\.so((?:\.[0-9].*)?)")
_DLL = r"([a-z][a-z_-]*?|nvtx3interop)(?:64|70|0[0-9]{3})?(?:_([0-9][0-9_.]*))?\.dll"
_STEMS = {stem.lower(): spec for spec in SPECS if spec.kind == "library" for stem in spec.files}
LIBRARY_PREFIXES = {f"lib{stem}" for spec in SPECS if spec.kind == "library" for stem in spec.files}
_PATTERNS = {
    False: {"tool": "{}", "static-library": "lib{}.a", "bitcode": "lib{}.bc"},
    True: {"tool": "{}.exe", "static-library": "{}.lib", "bitcode": "lib{}.bc"},
}


@cache
def _exact(windows: bool) -> dict[str, Spec]:
    patterns = _PATTERNS[windows]
    return {patterns[s.kind].format(s.files[0]): s for s in SPECS if s.kind in patterns}


def parse_library(name: str, windows: bool) -> tuple[Spec, tuple[int, ...]] | None:
    """A library's row, and the numbers in its name."""
    match = re.fullmatch(_DLL, name.lower()) if windows else _SHARED_OBJECT.fullmatch(name)
    spec = _STEMS.get(match[1].lower()) if match else None
    if match is None or spec is None:
        return None
    found = numbers(match[2] or "")
    if windows and found and 100 <= found[0] < 2000:
        found = divmod(found[0], 100 if found[0] >= 1000 else 10)  # nvrtc64_120_0 is 12.0
    return spec, found


def binaries(names: Iterable[str], windows: bool) -> Iterator[tuple[Spec, str]]:
    """Each component in a listing, with its file name.

    Of the several names that a library has, this is the soname, which is what the loader knows it by.
    """
    exact = _exact(windows)
    # A system directory has thousands of names, so the patterns see only those that start well.
    likely = [
        name for name in names if windows or name in exact or name.partition(".")[0] in LIBRARY_PREFIXES
    ]
    libraries: dict[Spec, dict[tuple[int, ...], str]] = {}
    for name in sorted(likely, key=lambda name: (len(name), name)):
        if spec := exact.get(name.lower() if windows else name):
            yield spec, name
        elif parsed := parse_library(name, windows):
            spec, found = parsed
            series = found[: 2 if spec.name == "nvrtc-builtins" else 1]
            if series >= (2000,) and not windows:
                series = ()  # libcupti.so.2025.2.1 is the file behind libcupti.so.12, and no soname
            libraries.setdefault(spec, {}).setdefault(series, name)
    for spec, by_series in libraries.items():
        for series in sorted(by_series, reverse=True):
            if series or len(by_series) == 1:
                yield spec, by_series[series]
