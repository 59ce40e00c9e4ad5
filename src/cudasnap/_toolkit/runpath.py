"""The run path that built programs get: the libraries' real directories, so that they outlive the cache."""

import os
import re

# The loader searches these anyway. On a run path they would hide the user's own libraries.
_SYSTEM = re.compile(r"(/usr)?/lib(64|/\w+-linux-gnu)?")
# The loader splits at a colon and expands these names, and has no way to quote them.
UNQUOTABLE = re.compile(r":|\$\{?(ORIGIN|LIB|PLATFORM)\b")
# The environments that pip and `build` make in the temporary directory, and delete after one build.
# The wheel outlives them, and any user could then put libraries at their paths.
_ISOLATED_BUILD = re.compile(r"/(pip-)?build-env-\w+/")


def run_path(libraries: list[str]) -> tuple[list[str], bool]:
    """The directories, and whether they load each of these very files and no other copy."""
    libraries = [path for path in libraries if not _ISOLATED_BUILD.search(path)]
    directories = dict.fromkeys(map(os.path.dirname, libraries))
    run = [d for d in directories if not (_SYSTEM.fullmatch(d) or UNQUOTABLE.search(d))]
    searched = [*run, *filter(_SYSTEM.fullmatch, directories)]

    def is_found_first(path: str) -> bool:
        own, soname = os.path.dirname(path), re.sub(r"(\.so\.\d+).*", r"\1", os.path.basename(path))
        return own == next((d for d in searched if d == own or os.path.exists(os.path.join(d, soname))), None)

    return run, all(map(is_found_first, libraries))


def response_file(run: list[str]) -> bytes:
    """The option as the linker reads it from `@file`, where no shell sees it.

    It is a single word, since gcc expands `-Xlinker @file` itself and passes on only the first.
    """
    return b"-rpath=" + re.sub(rb"""([\s'"\\])""", rb"\\\1", os.fsencode(":".join(run))) + b"\n"
