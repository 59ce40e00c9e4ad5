"""The one place where a shared library is handed to the system's loader.

The loader maps a file without checking its length, so a library that was cut short kills the process with
SIGBUS. `open_library` therefore reads the headers of the library, and of each one that it needs, first.

A compiler's worker process imports this module, so it imports only what such a process has.
"""

import ctypes
import os
import sys

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_PT_LOAD, _PT_DYNAMIC = 1, 2
_TAGS_READ = _DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 14, 15, 29
_ELF_ROW_WORDS = 7  # the loader refuses program headers of any other size
_RTLD_DI_LINKMAP = 2
_LONGEST_TEXT = 4096
_READ_AHEAD = 2 * _LONGEST_TEXT  # so that one read serves all the names that a library needs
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


def is_cut_short(path: str) -> bool:
    """Whether the headers of an ELF or PE file describe bytes that lie past its end. Raises OSError."""
    return _LibraryFile(path).is_cut_short


def read_soname(path: str) -> str:
    """The name under which programs ask for an ELF library. Empty for any other file. Raises OSError."""
    return _LibraryFile(path).soname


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


class _LibraryFile:
    """What the headers of an ELF or PE file say.

    Attributes:
        soname: The name that it gives itself, if it is an ELF library.
        needs: The names of the libraries that the loader will open along with this one.
        rpath: The directories that are searched for those names before LD_LIBRARY_PATH.
        runpath: The directories that are searched after it.
        is_library: Whether it is of either format. A search passes over others, such as a 32-bit library.
        is_cut_short: Whether the headers describe bytes that lie past the end of the file.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.soname = ""
        self.needs: list[str] = []
        self.rpath: list[str] = []
        self.runpath: list[str] = []
        self.is_cut_short = False
        self._mapped: list[tuple[int, int, int]] = []  # each part's address, offset in the file, and size
        with open(path, "rb", buffering=_READ_AHEAD) as self._file:
            self._size = os.fstat(self._file.fileno()).st_size
            magic = self._file.read(len(_ELF_64_LITTLE_ENDIAN))
            self.is_library = magic.startswith((_ELF_64_LITTLE_ENDIAN, b"MZ"))
            try:
                if magic == _ELF_64_LITTLE_ENDIAN:
                    self._read_elf()
                elif magic.startswith(b"MZ"):
                    self._read_pe()
            except EOFError:
                self.is_cut_short = True

    def _read_elf(self) -> None:
        header = self._read(0, 64)
        table = self._read(_number(header, 32, 8), _ELF_ROW_WORDS * 8 * _number(header, 56, 2))
        dynamic = b""
        for kind_and_flags, offset, address, _, size, _, _ in _rows_of_words(table, _ELF_ROW_WORDS):
            kind = kind_and_flags & 0xFFFFFFFF
            if kind == _PT_LOAD:
                self._add_mapped(address, offset, size)
            elif kind == _PT_DYNAMIC:
                dynamic = self._read(offset, size)
        tags = [(tag, value) for tag, value in _rows_of_words(dynamic, 2) if tag in _TAGS_READ]
        strings = dict(tags).get(_DT_STRTAB, 0)
        for tag, value in tags:
            if tag == _DT_NEEDED:
                self.needs.append(self._text_at(strings + value))
            elif tag == _DT_SONAME:
                self.soname = self._text_at(strings + value)
            elif tag == _DT_RPATH:
                self.rpath = self._dirs_at(strings + value)
            elif tag == _DT_RUNPATH:
                self.runpath = self._dirs_at(strings + value)

    def _read_pe(self) -> None:
        start = _number(self._read(0, 64), 60, 4)
        header = self._read(start, 24)
        optional_header = self._read(start + 24, _number(header, 20, 2))
        for row in _rows(self._read(start + 24 + len(optional_header), 40 * _number(header, 6, 2)), 40):
            self._add_mapped(_number(row, 12, 4), _number(row, 20, 4), _number(row, 16, 4))
        imports = self._bytes_at(_number(optional_header, 120, 4), _number(optional_header, 124, 4))
        names = (_number(row, 12, 4) for row in _rows(imports, 20))
        self.needs = [self._text_at(address) for address in names if address]
        self.rpath = [os.path.dirname(self.path)]

    def _add_mapped(self, address: int, offset: int, size: int) -> None:
        if size and offset + size > self._size:
            raise EOFError
        self._mapped.append((address, offset, size))

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise EOFError
        self._file.seek(offset)
        return self._file.read(size)

    def _bytes_at(self, address: int, limit: int) -> bytes:
        """The bytes that will lie at an address once the file is mapped."""
        for start, offset, size in self._mapped:
            if start <= address < start + size:
                return self._read(offset + address - start, min(limit, start + size - address))
        return b""

    def _text_at(self, address: int) -> str:
        return os.fsdecode(self._bytes_at(address, _LONGEST_TEXT).partition(b"\0")[0])

    def _dirs_at(self, address: int) -> "list[str]":
        origin = os.path.dirname(self.path)
        dirs = self._text_at(address).replace("${ORIGIN}", "$ORIGIN").split(":")
        return [directory.replace("$ORIGIN", origin) for directory in dirs]


def _number(data: bytes, offset: int, size: int) -> int:
    return int.from_bytes(data[offset : offset + size], "little")


def _rows(table: bytes, size: int) -> "list[bytes]":
    return [table[start : start + size] for start in range(0, len(table), size or 1)]


def _rows_of_words(table: bytes, width: int) -> "zip[tuple[int, ...]]":
    """The whole rows of a table of 64-bit numbers. This is several times quicker than `_number` for each."""
    words = iter(memoryview(table)[: len(table) // 8 * 8].cast("Q"))
    return zip(*[words] * width, strict=False)


def _find_cut_short(path: str) -> "str | None":
    """The first file that is cut short among a library and all that the loader would open with it."""
    try:
        first = _LibraryFile(path)
    except (FileNotFoundError, PermissionError):
        return None  # the loader says so, unless it has the library already
    # Each library comes with the rpath of those that led to it, which the loader searches too.
    pending: list[tuple[_LibraryFile, list[str]]] = [(first, [])]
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


def _search(name: str, rpath: "list[str]", runpath: "list[str]") -> "_LibraryFile | None":
    """The file that the loader would take for a needed name."""
    if sys.platform == "win32":
        return _first_readable(name, rpath)
    variable = os.environ.get("LD_LIBRARY_PATH")
    own_dirs = [*rpath, *(variable.split(":") if variable else ()), *runpath]
    return _first_readable(name, own_dirs) or _first_readable(name, [*_cached_dirs(name), *_DEFAULT_DIRS])


def _first_readable(name: str, directories: "list[str]") -> "_LibraryFile | None":
    for directory in directories:
        try:
            library = _LibraryFile(os.path.join(directory, name))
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
