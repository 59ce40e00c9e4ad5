"""What NVRTC is given so that it accepts a source that was written for nvcc.

A *supplement* is one of three things: further include directories, the names that nvcc declares with no
include, and the option that makes unannotated functions device functions. Each could change the code of a
source that compiles without it, through a `__has_include`, an `#ifndef M_PI` or an overload. So a compile
starts with none, and is run again with those that its errors ask for.

The directories are `include/`, which has the standard headers, CuPy's, and `substitutes/`, which has
versions for NVRTC of two headers of the toolkit.
"""

import os
import re
from collections.abc import Iterator

from cudasnap._compiler.includes import scan
from cudasnap._compiler.includes.resolver import IN_INCLUDE_DIRS, IncludeResolver

INCLUDE_DIR = os.path.join(os.path.dirname(__file__), "include")

# The headers whose names need no include. The *prelude*, `cudasnap/prelude.h`, reads each on request.
_C_HEADERS = (
    *("float.h", "limits.h", "math.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h"),
    *("sys/types.h", "time.h"),
)
_CXX_HEADERS = ("type_traits", "limits", "utility", "cudasnap/min_max.h", "cudasnap/algorithms.h")
_MATH_OVERLOADS = "cudasnap/math_overloads.h"
# The prelude reads each of these after an error that matches its pattern.
_REMEDIES = {
    "cudasnap/host_as_device.h": "explicitly marked as a __host__ function",
    "cudasnap/fast_integers.h": r'"u?int_fast\d+_t" is ambiguous',
    "cudasnap/standard_pow.h": r'function "__cudasnap_pow_of_int::pow\(',
}

_SUBSTITUTED = (b"cub/cub.cuh", b"thrust/complex.h")
# These have unannotated functions, and take seconds to say so.
_SLOW_TO_FAIL = ("cublasdx.hpp", "cufftdx.hpp", "cute/tensor.hpp")

# How much of a source is searched for includes before its first run.
_SCANNED_BYTES = 1 << 14

_MISSING_HEADER = r'open source file "([^"]+)"'
_UNANNOTATED = "Consider using -default-device"
_UNKNOWN_GLOBAL = (
    r'error: (?:identifier|the global scope has no|more than one instance of overloaded function) "(\w+)"'
)
_UNKNOWN_IN_STD = r'error: namespace "std" has no member (?:class )?"(\w+)"'


class Supplements:
    """Those of one run of the compiler. A later run has all that an earlier one had.

    Attributes:
        dirs: The include directories that are supplements. There are none unless the compiler is NVRTC.
        has_default_device: Whether unannotated functions and variables belong to the device.
        has_headers: Whether those directories are searched.
        requested: The headers that the prelude reads ahead of the source.
    """

    __slots__ = ("_users_texts", "dirs", "has_default_device", "has_headers", "requested")

    def __init__(self, dirs: list[str]) -> None:
        self.dirs = dirs
        self.has_default_device = False
        self.has_headers = False
        self.requested: set[str] = set()
        self._users_texts: list[bytes] = []

    def searched(self, include_dirs: list[str]) -> list[str]:
        """Those of a compile's include directories that the compiler is told of."""
        return [each for each in include_dirs if self.has_headers or each not in self.dirs]

    def options(self) -> list[str]:
        """They go ahead of the user's, so that the prelude is read before the user's own pre-includes."""
        options = ["-default-device"] if self.has_default_device else []
        if self.requested:
            names = sorted(header.removeprefix("cudasnap/") for header in self.requested)
            options += ["-D__CUDASNAP_NEEDS_" + re.sub(r"\W", "_", name).upper() for name in names]
            options.append("--pre-include=cudasnap/prelude.h")
        return options

    def add_for_source(self, source: bytes, resolver: IncludeResolver) -> None:
        """Add what the source is sure to fail without, which saves that run.

        `resolver` has read the user's headers.
        """
        if not self.dirs:
            return
        self._users_texts = [source, *map(resolver.files.read, resolver.headers)]
        prefixes = tuple(directory + os.sep for directory in self.dirs)
        for name in _unconditional_includes(source):
            if (resolver.find(IN_INCLUDE_DIRS, name) or "").startswith(prefixes):
                self._add_headers()
            elif name in _SLOW_TO_FAIL:
                self.has_default_device = True

    def add_for_errors(self, log: str) -> bool:
        """Add what the log of a failed run asks for. False if that is nothing new, so the failure stands."""
        if not self.dirs:
            return False
        before = self.has_headers, self.options()
        if _UNANNOTATED in log:
            self.has_default_device = True
        if os.path.isdir(INCLUDE_DIR):  # a zipped or frozen copy of cudasnap may not have it
            self._add_headers_for(log)
        return (self.has_headers, self.options()) != before

    def _add_headers_for(self, log: str) -> None:
        if (missing := re.search(_MISSING_HEADER, log)) and self._would_supply(missing[1]):
            self._add_headers()
        # The errors of these headers are many, and do not name them. Nor do they say what else is needed.
        elif not self.has_headers and any(
            name in text for name in _SUBSTITUTED for text in self._users_texts
        ):
            self._add_headers()
            return
        for header, error in _REMEDIES.items():
            if re.search(error, log):
                self._add_headers(header)
        self._add_names(set(re.findall(_UNKNOWN_GLOBAL, log)), _C_HEADERS)
        self._add_names(set(re.findall(_UNKNOWN_IN_STD, log)), _C_HEADERS + _CXX_HEADERS)

    def _would_supply(self, header: str) -> bool:
        """Debian's toolkit is in /usr/include, so there glibc's header is found, and misses its own parts."""
        is_part_of_glibc = header.startswith(("bits/", "sys/cdefs.h"))
        return is_part_of_glibc or any(os.path.isfile(os.path.join(each, header)) for each in self.dirs)

    def _add_headers(self, *requested: str) -> None:
        # NVIDIA's headers that include the standard ones, such as cuda.h, have unannotated functions too.
        self.has_headers = self.has_default_device = True
        self.requested.update(requested)

    def _add_names(self, names: set[str], headers: tuple[str, ...]) -> None:
        for header in headers:
            if names and (found := names & names_in(header)):
                names -= found
                self._add_headers(header)


def uses_std(text: bytes) -> bool:
    """Whether code has a name in std that NVRTC lacks, for which the prelude may read libcu++."""
    return b"std::" in text and bool(re.search(rb"std::(?!move|forward|initializer_list)", text))


def names_in(header: str) -> set[str]:
    """The public names that one of our headers has. Keywords are among them, which no error names."""
    with open(os.path.join(INCLUDE_DIR, header), "rb") as file:
        code = re.sub(r"//.*|#(?!define).*", "", file.read().decode())
    names = set(re.findall(r"\b(?:[A-Za-z]\w*|__u?int\d+_t|__[A-Z_]+__)\b", code))
    if header == "math.h":
        names |= names_in(_MATH_OVERLOADS)
    elif header == _MATH_OVERLOADS:  # its macros declare sqrtf along with sqrt
        names.update(name + "f" for name in re.findall(r"(?:ARY|SECOND)\(([a-z]\w+)", code))
    return names


def _unconditional_includes(source: bytes) -> Iterator[str]:
    """The names in angle brackets that a source includes ahead of its first code and its first `#if`."""
    if b"include" not in source:
        return
    for line in scan.leading_directives(source[:_SCANNED_BYTES]).split(b"\n"):
        if re.match(rb"\s*#\s*if", line):
            return
        if match := re.match(rb"\s*#\s*include\s*<([^>\0]+)>", line):
            yield os.fsdecode(match[1])
