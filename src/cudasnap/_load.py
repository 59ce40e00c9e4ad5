"""`load_library`: loading a library of the snapshot, after the libraries that it needs."""

import ctypes
import os
import sys

from cudasnap._dlopen import loaded_path, open_library
from cudasnap._load_step import LoadStep, read_load_steps
from cudasnap._lookup import get_entry_for

# By path, the libraries that were loaded from where a snapshot said.
_loaded: dict[str, ctypes.CDLL] = {}


def load_library(name: str, *, cuda: str | None = None) -> ctypes.CDLL:
    """Load a shared library by its path, so that whatever asks for its soname later gets the same one.

    If the process has loaded another copy already, that copy is returned, provided that it fits the set and
    that none was chosen explicitly.

    Args:
        name: The library, such as "cublas", in any letter case.
        cuda: The CUDA release to take it from, such as "12" or "12.9". The default is CUDASNAP_CUDA, or else
            the best one installed.

    Raises:
        NotFoundError: It is not installed, or does not fit the set.
        LoadError: The file is damaged, the loader refuses it, or an unsuitable copy is loaded already.
    """
    *dependencies, wanted = read_load_steps(get_entry_for("load", name, cuda), name)
    for step in dependencies:
        _load(step, is_dependency=True)
    return _load(wanted, is_dependency=False)


def _load(step: LoadStep, *, is_dependency: bool) -> ctypes.CDLL:
    if step.path in _loaded:
        return _loaded[step.path]
    other = _other_copy(step.path)
    # Two sets may each have their own copy. Not of a dependency, though: the first loaded would serve both.
    if other is None or (other in _loaded and not is_dependency):
        library = _loaded[step.path] = open_library(step.path, deep_bind=step.deep_bind)
        return library
    # The other copy is checked at each call, since the next call may choose explicitly.
    library = open_library(other)
    if step.is_explicit:
        reason = "was chosen explicitly"
    elif any(_is_same_file(other, unfit) for unfit in step.unfit_paths) or _is_too_old(library, step):
        reason = "is the one that fits the rest of the set"
    else:
        return library
    from cudasnap.errors import LoadError

    raise LoadError(
        f"{other} is loaded already, but {step.path} {reason}", "load this set first, or in another process"
    )


def _other_copy(path: str) -> str | None:
    """Another file that is loaded under this one's name, unless this one is loaded too."""
    other = loaded_path(os.path.basename(path))
    if other is None or _is_same_file(other, path) or (sys.platform != "win32" and loaded_path(path)):
        return None
    return other


def _is_same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return one == other


def _is_too_old(library: ctypes.CDLL, step: LoadStep) -> bool:
    if not step.oldest_nvjitlink:
        return False
    if not hasattr(library, "nvJitLinkVersion"):  # it came with 12.3
        return step.oldest_nvjitlink >= (12, 3)
    major, minor = ctypes.c_uint(), ctypes.c_uint()
    library.nvJitLinkVersion(ctypes.byref(major), ctypes.byref(minor))
    return (major.value, minor.value) < step.oldest_nvjitlink
