"""Loading a library of the snapshot, after the libraries that it needs."""

import ctypes
import os
import sys

from cudasnap._lookup import ask, record_name

_loaded: dict[str, ctypes.CDLL] = {}


def load_library(name: str, *, cuda: str | None = None) -> ctypes.CDLL:
    """Load a library, such as "cublas", by its path. Whatever asks for its soname later gets the same one.

    If the process has another copy loaded already, that one is returned where it fits the set and none was
    chosen explicitly. Otherwise this raises LoadError.
    """
    steps = ask(record_name("load", name), cuda)[1:]
    for at in range(0, len(steps), 4):
        path = steps[at]
        if path not in _loaded:
            library = _load(path, steps[at + 1], steps[at + 2], steps[at + 3], asked_for=at + 4 == len(steps))
            # Another copy is checked at each call, since the next may choose explicitly.
            if library._name == path:
                _loaded[path] = library
        else:
            library = _loaded[path]
    return library


def _load(path: str, flags: str, floor: str, unfit: str, *, asked_for: bool) -> ctypes.CDLL:
    """`floor` is the oldest nvJitLink that will do. `unfit` lists the copies that selection ruled out."""
    other = _loaded_as(os.path.basename(path))
    if other is None or _is_same(other, path) or (sys.platform != "win32" and _loaded_as(path)):
        return _open(path, deep="deep" in flags)
    # Two sets may each have their own copy. Not of a dependency, though: the first loaded would serve both.
    if asked_for and other in _loaded:
        return _open(path, deep="deep" in flags)
    library = _open(other, deep=False)
    if "exact" in flags:
        reason = "was chosen explicitly"
    elif any(_is_same(other, each) for each in unfit.split("\n\n")) or (floor and _is_older(library, floor)):
        reason = "is the one that fits the rest of the set"
    else:
        return library
    raise _error(
        f"{other} is loaded already, but {path} {reason}", "load this set first, or in another process"
    )


def _open(path: str, *, deep: bool) -> ctypes.CDLL:
    try:
        if sys.platform == "win32":
            # Kept for good: NVRTC, cuFFT and cuDNN open their siblings later, by name.
            os.add_dll_directory(os.path.dirname(path))
            return ctypes.CDLL(path)
        # RTLD_LOCAL, so that its symbols never stand in for those of another CUDA major.
        return ctypes.CDLL(path, os.RTLD_LOCAL | (getattr(os, "RTLD_DEEPBIND", 0) if deep else 0))
    except (OSError, UnicodeError) as error:
        raise _error(f"cannot load {path}: {error}", "install what it lacks, or reinstall it") from None


def _loaded_as(name: str) -> str | None:
    """The file that the process has loaded under a soname or a path."""
    if sys.platform == "win32":
        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.GetModuleHandleW.restype = ctypes.c_void_p
        buffer = ctypes.create_unicode_buffer(32768)
        handle = kernel32.GetModuleHandleW(name)
        return (
            buffer.value
            if handle and kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), buffer, 32768)
            else None
        )
    try:
        handle = ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
    except (OSError, UnicodeError):
        return None
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second word is the file's name
    libdl = ctypes.CDLL(None)
    libdl = libdl if hasattr(libdl, "dlinfo") else ctypes.CDLL("libdl.so.2")
    libdl.dlinfo(ctypes.c_void_p(handle), 2, ctypes.byref(link_map))  # RTLD_DI_LINKMAP
    return os.fsdecode(link_map[1])


def _is_same(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return one == other


def _is_older(linker: ctypes.CDLL, floor: str) -> bool:
    major, minor = ctypes.c_uint(), ctypes.c_uint()
    wanted = tuple(map(int, floor.split(".")))
    if not hasattr(linker, "nvJitLinkVersion"):  # it came with 12.3
        return wanted >= (12, 3)
    linker.nvJitLinkVersion(ctypes.byref(major), ctypes.byref(minor))
    return (major.value, minor.value) < wanted


def _error(message: str, hint: str) -> Exception:
    from cudasnap.errors import LoadError

    return LoadError(f"{message}\nhint: {hint}")
