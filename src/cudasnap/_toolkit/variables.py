"""The variables that build tools read. What the user already has in a list or in flags is kept."""

import json
import os
import sys

from cudasnap._host import parse_cuda

# torch and TileLang; cuda-pathfinder and CuPy; JAX; CMake.
ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT")
# What we put in front of each list, so that a nested call replaces it and does not add to it.
ADDED = "CUDASNAP_ADDED"
# A DT_RUNPATH loses to another toolkit on LD_LIBRARY_PATH, and is not used when NVRTC opens its builtins.
OLD_TAGS = "--disable-new-dtags"


def make_variables(
    home: str, cuda: object, programs: list[str], link: list[str], run: list[str], options: list[str]
) -> dict[str, str]:
    """`programs`, `link` and `run` are the directories for PATH, for the linker and for the run path.

    `options` give the linker that run path. None of them needs quoting, which no two tools read alike.
    """
    windows = sys.platform == "win32"
    # os.environ has upper-case names on Windows, and a second spelling would not replace the first.
    variables = {name.upper() if windows else name: home for name in ROOT_VARIABLES}
    variables["CUDACXX"] = os.path.join(home, "bin", "nvcc.exe" if windows else "nvcc")
    if chosen := parse_cuda(cuda):
        variables["CUDASNAP_CUDA"] = chosen  # or a setup.py that asks us again could get another major

    added = {"PATH": os.pathsep.join(programs), "LIB" if windows else "LIBRARY_PATH": os.pathsep.join(link)}
    if not windows:
        added["LDFLAGS"] = " ".join(f"-Wl,{option}" for option in (OLD_TAGS, *options))
        added["NVCC_PREPEND_FLAGS"] = " ".join(f"-Xlinker={option}" for option in (OLD_TAGS, *options))
        added["LD_RUN_PATH"] = os.pathsep.join(run)  # for a link that reads no flags, such as torch's load()

    earlier = _earlier()
    for name, ours in added.items():
        separator = " " if name.endswith("FLAGS") else os.pathsep
        theirs = os.environ.get(name, os.defpath if name == "PATH" else "")
        theirs = _without(theirs, earlier.get(name, ""), separator)
        if (theirs + separator).startswith(ours + separator):
            variables[name], added[name] = theirs, ""
        else:
            # An empty element of a search path would mean the working directory.
            variables[name] = separator.join(part for part in (ours, theirs) if part)
    variables[ADDED] = json.dumps(added)
    return variables


def _earlier() -> dict[str, str]:
    try:
        found = json.loads(os.environ.get(ADDED, ""))
    except (ValueError, RecursionError):
        return {}
    return {k: v for k, v in found.items() if isinstance(v, str)} if isinstance(found, dict) else {}


def _without(value: str, part: str, separator: str) -> str:
    if not part:
        return value
    return f"{separator}{value}{separator}".replace(f"{separator}{part}{separator}", separator, 1)[1:-1]
