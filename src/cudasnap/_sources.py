"""The package's own files, which tell one copy of cudasnap from another.

A wheel's build reads them once, in hatch_build.py. Only a copy that no build has marked, such as a checkout,
reads them when it runs. That build runs this file alone, so it imports nothing from the package.
"""

import os
import sys


def read_sources(package: str) -> bytes:
    """The names and contents of a package's files. Empty if it has no files of its own."""
    files = {}
    for directory, subdirectories, names in os.walk(package, onerror=_raise_unless_absent_or_denied):
        subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
        for name in names:
            if not name.startswith("."):  # an editor's lock or swap file
                path = os.path.join(directory, name)
                with open(path, "rb", buffering=0) as file:
                    files[os.fsencode(path[len(package) + 1 :])] = file.read()
    if not any(name.startswith(b"_entry.") for name in files):  # in source or compiled form
        return b""
    return b"\0".join(name + b"\0" + files[name] for name in sorted(files))


def find_holder(package: str) -> str:
    """The one file that holds a package which has no files of its own: a zip, or a frozen program."""
    path = package
    while (parent := os.path.dirname(path)) != path:
        if os.path.isfile(path := parent):
            return path
    return sys.executable


def _raise_unless_absent_or_denied(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
        raise error
