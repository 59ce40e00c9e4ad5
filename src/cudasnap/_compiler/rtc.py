"""A ctypes binding of NVRTC and HIPRTC, which are one API under two prefixes.

cuda.bindings.nvrtc is no use here: it picks its own library, and binds only one in a process.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from ctypes import CDLL, Array, byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer

from cudasnap.errors import CompileError, LoadError

OUTPUT_CALLS = {"binary": "GetCUBIN", "ptx": "GetPTX", "ltoir": "GetLTOIR"}
PCH_HEAP_EXHAUSTED = 14
# ctypes decodes the loader's message, which holds the path, as UTF-8.
_LOADER_ERRORS = (OSError, UnicodeDecodeError)


class Result:
    """What one call of the compiler gave."""

    ok = False
    log = ""
    binary = b""
    lowered: Sequence[str] = ()
    traced: list[str] | None = None
    pch_heap_needed = 0


class Library:
    """One file, opened privately so that several versions can work side by side."""

    def __init__(self, prefix: str, path: str, builtins: str) -> None:
        self.prefix, self.path = prefix, path
        outdated = _is_loaded_from_another_file(path)
        try:
            # NVRTC opens its builtins by name, and the 13.0 wheel has no run path to find them by.
            self._builtins = CDLL(builtins) if builtins else None
            self._library = CDLL(path)
        except _LOADER_ERRORS as error:
            raise LoadError(
                f"cannot load {path} as {prefix.upper()}: {error}\nhint: {self._advice()}"
            ) from None
        if not self.has("CompileProgram"):
            raise LoadError(f"{path} is not {prefix.upper()}: it has no compiler\nhint: {self._advice()}")
        major, minor = c_int(), c_int()
        self.call("Version", byref(major), byref(minor))
        self.release = major.value, minor.value
        self.is_shadowed = outdated or self._has_other_builtins()
        """Whether code from another build, loaded earlier, would take part in a compile."""

    def _advice(self) -> str:
        return (
            f"rtc_path takes the lib{self.prefix} shared library itself; `snapshot check` tests the default"
        )

    def _has_other_builtins(self) -> bool:
        """Two patch releases give their builtins one name, and the first to be loaded serves both."""
        major, minor = self.release
        name = f"libnvrtc-builtins.so.{major}.{minor}"
        first = _loaded(f"nvrtc-builtins64_{major}{minor}.dll" if sys.platform == "win32" else name)
        return self._builtins is not None and first not in (None, self._builtins._handle)

    def has(self, name: str) -> bool:
        try:
            return hasattr(self._library, self.prefix + name)
        except _LOADER_ERRORS:
            return False

    def status(self, name: str, *arguments: object) -> int:
        if not self.has(name):
            raise CompileError(f"{self.path} has no {self.prefix}{name}\nhint: install a newer version")
        return int(getattr(self._library, self.prefix + name)(*arguments))

    def call(self, name: str, *arguments: object) -> None:
        if status := self.status(name, *arguments):
            raise CompileError(f"{self.prefix}{name} failed in {self.path}: {self._describe(status)}")

    def size(self, name: str, *arguments: object) -> int:
        size = c_size_t()
        self.call(name, *arguments, byref(size))
        return size.value

    def _describe(self, status: int) -> str:
        describe = getattr(self._library, self.prefix + "GetErrorString")
        describe.restype = c_char_p
        return os.fsdecode(describe(status) or b"error %d" % status)

    def _fetch(self, name: str, program: c_void_p) -> bytes:
        buffer = create_string_buffer(self.size(name + "Size", program))
        if len(buffer):
            self.call(name, program, buffer)
        return buffer.raw

    def targets(self) -> list[int]:
        """NVRTC's targets, such as 90."""
        number = c_int()
        self.call("GetNumSupportedArchs", byref(number))
        found = (c_int * number.value)()
        self.call("GetSupportedArchs", found)
        return sorted(found)

    def compile(
        self,
        source: bytes,
        name: str,
        headers: Mapping[str, bytes],
        expressions: Sequence[str],
        options: Sequence[str],
        output: str,
    ) -> Result:
        program, result = c_void_p(), Result()
        texts, names = _array(list(headers.values())), _array(list(headers))
        self.call("CreateProgram", byref(program), source, name.encode(), len(headers), texts, names)
        try:
            for expression in expressions:
                self.call("AddNameExpression", program, os.fsencode(expression))
            status = self.status("CompileProgram", program, len(options), _array(options))
            log = self._fetch("GetProgramLog", program).replace(b"\0", b"").decode(errors="replace")
            result.ok, result.log = not status, log or (self._describe(status) if status else "")
            if "--pch" in options and self.status("GetPCHCreateStatus", program) == PCH_HEAP_EXHAUSTED:
                result.pch_heap_needed = self.size("GetPCHHeapSizeRequired", program)
            if result.ok:
                binary = self._fetch("GetCode" if self.prefix == "hiprtc" else OUTPUT_CALLS[output], program)
                result.binary = binary.rstrip(b"\0") if output == "ptx" else binary
                result.lowered = [self._lowered(program, expression) for expression in expressions]
            return result
        finally:
            self.status("DestroyProgram", byref(program))

    def _lowered(self, program: c_void_p, expression: str) -> str:
        name = c_char_p()
        self.status("GetLoweredName", program, os.fsencode(expression), byref(name))
        return os.fsdecode(name.value or b"")


def _array(values: Sequence[str | bytes]) -> "Array[c_char_p]":
    return (c_char_p * len(values))(*map(os.fsencode, values))


def _loaded(name: str) -> int | None:
    """The handle of a library that is loaded already."""
    try:
        # On Windows a bare name is searched for too, but a loaded module of that name is taken first.
        return CDLL(name, mode=getattr(os, "RTLD_NOLOAD", 0))._handle
    except _LOADER_ERRORS:
        return None


def _is_loaded_from_another_file(path: str) -> bool:
    """After an upgrade, opening the path again would give back the old code."""
    if sys.platform != "linux" or _loaded(path) is None:
        return False
    try:
        with open("/proc/self/maps", "rb") as maps:
            return b" " + os.fsencode(os.path.realpath(path)) + b"\n" not in maps.read()
    except OSError:
        return False
