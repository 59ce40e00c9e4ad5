"""The one place where a shared library is handed to the system's loader.

The loader maps a file without checking its length, so a library that was cut short kills the process with
SIGBUS. `open_library` therefore reads the headers of the library, and of each one that it needs, first.

A compiler's worker process imports this module, so it imports only what such a process has.
"""

import ctypes
import os
import sys

from cudasnap._library_file import LibraryFile

_RTLD_DI_LINKMAP = 2
# The parts of the C library are not checked: with one of them damaged, little else would run.
_C_LIBRARY = ("libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "libutil.so", "ld-linux")
_DEFAULT_DIRS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")

_cached_libdl: "ctypes.CDLL | None" = None


def open_library(path: str, *, deep_bind: bool = False) -> ctypes.CDLL:
    """Load a library by its path, or raise LoadError.

    With `deep_bind`, the library prefers its own symbols to those that the process already has.
    """
    try:
        if damaged := _find_cut_short(path):
            cause = "it" if damaged == path else f"it needs {damaged}, which"
            raise _load_error(path, f"{cause} is cut short", f"reinstall the package that holds {damaged}")
        if sys.platform == "win32":
            # Kept for good: NVRTC, cuFFT and cuDNN open their siblings later, by name.
            os.add_dll_directory(os.path.dirname(path))
            return ctypes.CDLL(path)
        # RTLD_LOCAL, so that its symbols never stand in for those of another CUDA major.
        return ctypes.CDLL(path, os.RTLD_LOCAL | (getattr(os, "RTLD_DEEPBIND", 0) if deep_bind else 0))
    except (OSError, UnicodeError) as error:  # ctypes decodes the loader's message as UTF-8
        raise _load_error(path, str(error), "install what it lacks, or reinstall it") from None


def loaded_path(name: str) -> "str | None":
    """The file that this process has loaded under a soname or a path, or None if it has loaded none."""
    if sys.platform == "win32":
        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.GetModuleHandleW.restype = ctypes.c_void_p
        buffer = ctypes.create_unicode_buffer(32768)
        handle = ctypes.c_void_p(kernel32.GetModuleHandleW(name))
        return buffer.value if handle and kernel32.GetModuleFileNameW(handle, buffer, len(buffer)) else None
    handle = _libdl().dlopen(os.fsencode(name), os.RTLD_LAZY | os.RTLD_NOLOAD)
    return os.fsdecode(ctypes.string_at(read_link_map(handle)[1])) if handle else None


def read_link_map(handle: int) -> "list[int]":
    """The addresses of a loaded ELF library's first byte, of its file's name and of its dynamic section."""
    link_map = ctypes.POINTER(ctypes.c_size_t)()
    _libdl().dlinfo(ctypes.c_void_p(handle), _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    return link_map[:3]


def _libdl() -> ctypes.CDLL:
    """The loader's own functions. Called directly, they take a fraction of the time of making a CDLL."""
    global _cached_libdl
    if _cached_libdl is None:
        libdl = ctypes.PyDLL(None)
        if not hasattr(libdl, "dlinfo"):  # before glibc 2.34
            libdl = ctypes.PyDLL("libdl.so.2")
        libdl.dlopen.restype = ctypes.c_void_p
        _cached_libdl = libdl
    return _cached_libdl


def _load_error(path: str, cause: str, hint: str) -> Exception:
    from cudasnap.errors import LoadError

    return LoadError(f"cannot load {path}: {cause}", hint)


def _find_cut_short(path: str) -> "str | None":
    """The first file that is cut short among a library and all that the loader would open with it."""
    try:
        first = LibraryFile(path)
    except (FileNotFoundError, PermissionError):
        return None  # the loader says so, unless it has the library already
    # Each library comes with the rpath of those that led to it, which the loader searches too.
    pending: list[tuple[LibraryFile, list[str]]] = [(first, [])]
    seen: set[str] = set()
    for library, inherited_rpath in pending:
        if library.is_cut_short:
            return library.path
        rpath = inherited_rpath if library.runpath else library.rpath + inherited_rpath
        for name in library.needs:
            if name not in seen and not name.startswith(_C_LIBRARY) and loaded_path(name) is None:
                needed = _search(name, [] if library.runpath else rpath, library.runpath)
                if needed is not None:  # otherwise the loader says what is missing
                    pending.append((needed, rpath))
            seen.add(name)
    return None


def _search(name: str, rpath: "list[str]", runpath: "list[str]") -> "LibraryFile | None":
    """The file that the loader would take for a needed name."""
    if sys.platform == "win32":
        return _first_readable(name, rpath)
    variable = os.environ.get("LD_LIBRARY_PATH")
    own_dirs = [*rpath, *(variable.split(":") if variable else ()), *runpath]
    return _first_readable(name, own_dirs) or _first_readable(name, [*_cached_dirs(name), *_DEFAULT_DIRS])


def _first_readable(name: str, directories: "list[str]") -> "LibraryFile | None":
    for directory in directories:
        try:
            library = LibraryFile(os.path.join(directory, name))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            continue
        if library.is_library:
            return library
    return None


def _cached_dirs(name: str) -> "list[str]":
    """The directories in which the loader's cache lists a name. It holds each path as a C string."""
    try:
        with open("/etc/ld.so.cache", "rb", buffering=0) as file:
            cache = file.read()
    except (FileNotFoundError, PermissionError):
        return []
    directories, ending, end = [], b"/" + os.fsencode(name) + b"\0", -1
    while (end := cache.find(ending, end + 1)) >= 0:
        directories.append(os.fsdecode(cache[cache.rfind(b"\0", 0, end) + 1 : end]))
    return directories
