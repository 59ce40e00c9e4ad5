"""`load_library`: loading a library of the snapshot, after the libraries that it needs."""

import ctypes
import os
import sys

import cudasnap
from cudasnap._dlopen import loaded_path, open_library
from cudasnap._load_step import LoadStep, read_load_steps
from cudasnap._lookup import current_entry, get_entry_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# By path, the libraries that were loaded from where a snapshot said.
_loaded: "dict[str, ctypes.CDLL]" = {}


def load_library(name: str, *, cuda: "str | None" = None) -> ctypes.CDLL:
    """Load a shared library by its path, so that whatever asks for its soname later gets the same one.

    A library that opens its parts by name, as cuDNN does, is loaded with all of them.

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
    entry = get_entry_for("load", name, cuda)
    *dependencies, wanted = read_load_steps(entry, name)

    def recheck_step(step: LoadStep) -> LoadStep:
        """The step as it is once every stamp has been checked."""
        return next(
            (each for each in read_load_steps(current_entry(cuda), name) if each.path == step.path), step
        )

    try:
        for step in dependencies:
            _load(step, recheck_step, is_dependency=True)
        return _load(wanted, recheck_step, is_dependency=False)
    except _Refused as refused:
        from cudasnap._catalog.index import get_spec
        from cudasnap._get_snapshot import current_snapshot
        from cudasnap._model.messages import why_not_loaded

        raise why_not_loaded(current_snapshot(cuda), get_spec("library", name), refused.error) from None


class _Refused(Exception):
    """The loader refused a file. Unlike a clash with a loaded copy, the snapshot may know why."""

    def __init__(self, error: "cudasnap.LoadError") -> None:
        self.error = error


def _load(
    step: LoadStep, recheck_step: "Callable[[LoadStep], LoadStep]", *, is_dependency: bool
) -> ctypes.CDLL:
    other = None if step.path in _loaded else _other_copy(step.path, os.path.basename(step.path))
    # Two sets may each load their own copy of the wanted library. They cannot for a dependency, since the
    # loader gives both the one that was loaded first.
    if other is None or (other in _loaded and not is_dependency):
        _load_parts(step.parts, step.path)
        return _open(step.path, deep_bind=step.deep_bind)
    # The other copy is checked at each call, since the next call may choose explicitly.
    library, step = open_library(other), recheck_step(step)
    if step.is_explicit:
        raise _clash(other, f"{step.path} was chosen explicitly")
    if any(_is_same_file(other, unfit) for unfit in step.unfit_paths) or _is_too_old(library, step):
        raise _clash(other, f"{step.path} is the one that fits the rest of the set")
    parts_of_other = (os.path.join(os.path.dirname(other), _soname(part)) for part in step.parts)
    _load_parts(tuple(filter(os.path.exists, parts_of_other)), other)
    return library


def _load_parts(parts: "tuple[str, ...]", main_library: str) -> None:
    """Load a library's parts by path. It would open them by name, and might get another release's."""
    for part in parts:
        if part not in _loaded and (other := _other_copy(part, _soname(part))):
            raise _clash(other, f"{main_library} needs its own {part}")
    for part in parts:
        _open(part, deep_bind=False)


def _open(path: str, *, deep_bind: bool) -> ctypes.CDLL:
    if path not in _loaded:
        try:
            _loaded[path] = open_library(path, deep_bind=deep_bind)
        except cudasnap.LoadError as error:
            raise _Refused(error) from None
    return _loaded[path]


def _clash(loaded: str, objection: str) -> Exception:
    message = f"{loaded} is loaded already, but {objection}"
    return cudasnap.LoadError(message, "load this set first, or in another process")


def _soname(path: str) -> str:
    """The name that the loader knows a part by: libcudnn_ops.so.9 for the file libcudnn_ops.so.9.1.0."""
    stem, extension, version = os.path.basename(path).partition(".so.")
    return stem + extension + version.partition(".")[0]


def _other_copy(path: str, name: str) -> "str | None":
    """Another file that is loaded under this one's `name`, unless this one is loaded too."""
    other = loaded_path(name)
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
