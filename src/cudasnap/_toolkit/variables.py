"""The variables that build tools and the loader read. What the user already has in them is kept."""

import json
import os
import sys

from cudasnap._entry import Entry
from cudasnap._host import parse_cuda

# torch and TileLang; cuda-pathfinder and CuPy; JAX; CMake.
ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT")
# What we put in front of each list, so that a nested call replaces it and does not add to it.
ADDED = "CUDASNAP_ADDED"
# Asks for a DT_RPATH.
# A DT_RUNPATH loses to another toolkit on LD_LIBRARY_PATH, and is not used when NVRTC opens its builtins.
OLD_TAGS = "--disable-new-dtags"


class BuildPaths:
    """The directories that go into the variables. On Linux none needs quoting, which no two tools read alike.

    Attributes:
        programs: For PATH.
        link: For the linker to search.
        run: For the loader to search when a built program starts: its run path.
        run_options: The linker options that set that run path.
    """

    __slots__ = ("link", "programs", "run", "run_options")

    def __init__(self, programs: list[str], link: list[str], run: list[str], run_options: list[str]) -> None:
        self.programs = programs
        self.link = link
        self.run = run
        self.run_options = run_options

    def write(self, entry: Entry) -> None:
        entry.records["paths"] = self.programs, self.link, self.run, self.run_options

    @staticmethod
    def read(entry: Entry) -> "BuildPaths":
        return BuildPaths(*entry.records["paths"])


def make_variables(home: str, paths: BuildPaths, cuda: str | None) -> dict[str, str]:
    """The variables for a toolkit root. `cuda` is the release that the caller asked for, if any."""
    windows = sys.platform == "win32"
    # os.environ has upper-case names on Windows, and a second spelling would not replace the first.
    variables = {name.upper() if windows else name: home for name in ROOT_VARIABLES}
    variables["CUDACXX"] = os.path.join(home, "bin", "nvcc.exe" if windows else "nvcc")
    added = {
        "PATH": os.pathsep.join(paths.programs),
        "LIB" if windows else "LIBRARY_PATH": os.pathsep.join(paths.link),
    }
    if not windows:
        options = (OLD_TAGS, *paths.run_options)
        added["LDFLAGS"] = " ".join(f"-Wl,{option}" for option in options)
        added["NVCC_PREPEND_FLAGS"] = " ".join(f"-Xlinker={option}" for option in options)
        # For a link that reads no flags, such as torch's load().
        added["LD_RUN_PATH"] = os.pathsep.join(paths.run)
    return variables | _release_variable(cuda) | _put_in_front(added)


def make_runtime_variables(paths: BuildPaths, cuda: str | None) -> dict[str, str]:
    """The variables that make the loader search `paths.run` first."""
    name = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"
    # Noted apart from a build's part of PATH, so that neither replaces the other.
    return _release_variable(cuda) | _put_in_front({name: os.pathsep.join(paths.run)}, label=" for libraries")


def _release_variable(cuda: str | None) -> dict[str, str]:
    """Without this, a program that asks us again could get another major."""
    chosen = parse_cuda(cuda)
    return {"CUDASNAP_CUDA": chosen} if chosen else {}


def _put_in_front(additions: dict[str, str], label: str = "") -> dict[str, str]:
    """Each list with our part first, in place of the part that an enclosing call added, and ADDED."""
    variables, added = {}, _added_earlier()
    for name, ours in additions.items():
        separator = " " if name.endswith("FLAGS") else os.pathsep
        theirs = os.environ.get(name, os.defpath if name == "PATH" else "")
        theirs = _without(theirs, added.get(name + label, ""), separator)
        if (theirs + separator).startswith(ours + separator):
            variables[name], added[name + label] = theirs, ""
        else:
            # An empty element of a search path would mean the working directory.
            variables[name] = separator.join(part for part in (ours, theirs) if part)
            added[name + label] = ours
    return variables | {ADDED: json.dumps(added)}


def _added_earlier() -> dict[str, str]:
    """By variable, what an enclosing `snapshot run` or `snapshot env` put in front."""
    try:
        found = json.loads(os.environ.get(ADDED, ""))
    except (ValueError, RecursionError):
        return {}
    return {k: v for k, v in found.items() if isinstance(v, str)} if isinstance(found, dict) else {}


def _without(value: str, part: str, separator: str) -> str:
    if not part:
        return value
    return f"{separator}{value}{separator}".replace(f"{separator}{part}{separator}", separator, 1)[1:-1]
