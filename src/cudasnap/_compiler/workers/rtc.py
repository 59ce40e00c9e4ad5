"""A ctypes binding of NVRTC and HIPRTC, which are one API under two prefixes.

cuda.bindings.nvrtc is no use here: it picks its own library, and takes longer to import than a small kernel
takes to compile. A worker imports this module, so it imports only what such a process has.
"""

import os
import sys
from ctypes import CDLL, Array, byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer

from cudasnap._compiler.workers.file_watch import FileWatch
from cudasnap._compiler.workers.protocol import (
    PCH_HEAP_SIZE,
    TRACE_FILE,
    CompileReply,
    CompileTask,
    Done,
    Failure,
    LibraryInfo,
    Task,
    UnpackTask,
)
from cudasnap._dlopen import loaded_path, open_library
from cudasnap._identity import read_library_build

_PCH_HEAP_EXHAUSTED = 14
# NVRTC keeps each header open while it reads those that the header includes.
_SPARE_DESCRIPTORS = 32


def stack_size() -> int:
    """The stack for the thread that compiles. NVRTC recurses once for each level of a nested expression."""
    if sys.platform == "win32":
        return 64 << 20  # Windows commits all of it, and Python there refuses 256 MB
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    # Under a limit on memory, the compiler needs nearly all of it for other things.
    return min([256, *(max(limit >> 25, 8) for limit in limits if limit != resource.RLIM_INFINITY)]) << 20


def open_compiler(path: str, builtins: str | None) -> tuple[CDLL, str | None]:
    """The loaded library, and its exact build unless the file changed meanwhile. Raises Failure."""
    try:
        identity = read_library_build(path).identity
        # NVRTC opens its builtins by name, and the 13.0 wheel has no run path to find them by.
        if builtins:
            open_library(builtins)
        library = open_library(path)
        # An upgrade may replace the file at any moment, and no kernel may be stored as another build's.
        return library, identity if read_library_build(path).identity == identity else None
    except Exception as error:  # a worker imports the class of a LoadError only when there is one
        message = getattr(error, "message", f"cannot load {path}: {error}")
        raise Failure(message, getattr(error, "hint", "reinstall it")) from None


class RtcLibrary:
    """One loaded compiler. Its methods raise `Failure`.

    Attributes:
        info: What the caller needs to know about it.
    """

    def __init__(self, prefix: str, path: str, builtins: str | None, *, watch_files: bool = False) -> None:
        self._prefix, self._path = prefix, path
        self._library, identity = open_compiler(path, builtins)
        if not self._has("CompileProgram"):
            hint = f"rtc_path takes the lib{prefix} shared library itself"
            raise Failure(f"{path} is not {prefix.upper()}: it has no compiler", hint)
        self._watch = FileWatch(self._library) if watch_files else None
        major, minor = c_int(), c_int()
        self._call("Version", byref(major), byref(minor))
        self._check_builtins(builtins, major.value, minor.value)
        self.info = LibraryInfo(
            identity,
            (major.value, minor.value),
            self._targets() if self._has("GetSupportedArchs") else [],
            self._has("InstallBundledHeaders"),
        )

    def run(self, task: Task) -> CompileReply | Done:
        assert isinstance(task, CompileTask | UnpackTask)
        try:
            return self._unpack_headers(task) if isinstance(task, UnpackTask) else self._compile(task)
        except OSError as error:
            hint = "try again once that fault has passed; nothing was cached"
            raise Failure(f"cannot compile: {error.strerror}", hint) from None

    def map_pch_heap(self) -> None:
        """Have the heap for precompiled headers take its address now. NVRTC 13 waits for its first use."""
        if self._has("SetPCHHeapSize"):
            self._enlarge_pch_heap()
            options = [b"--use-pch=/dev/null/absent"]  # which ends the compile at once
            if self.info.release >= (12, 9):
                options.append(b"--no-cache")  # NVRTC's own cache would initialise the driver
            task = CompileTask(b"", b"empty.cu", {}, [], options, [], "GetPTX", b"", logs_stderr=False)
            self._compile(task)

    def _enlarge_pch_heap(self) -> None:
        if self._size("GetPCHHeapSize") < PCH_HEAP_SIZE:
            self._call("SetPCHHeapSize", c_size_t(PCH_HEAP_SIZE))

    def _check_builtins(self, builtins: str | None, major: int, minor: int) -> None:
        """Two patch releases give their builtins one name, and the first to be loaded serves both."""
        windows_name = f"nvrtc-builtins64_{major}{minor}.dll"
        name = windows_name if sys.platform == "win32" else f"libnvrtc-builtins.so.{major}.{minor}"
        if builtins and (first := loaded_path(name)) and first != loaded_path(builtins):
            raise Failure(
                f"{first} is loaded already, and {self._path} needs {builtins}",
                "restart Python, and check LD_PRELOAD",
            )

    def _targets(self) -> list[int]:
        count = c_int()
        self._call("GetNumSupportedArchs", byref(count))
        targets = (c_int * count.value)()
        self._call("GetSupportedArchs", targets)
        return sorted(targets)

    def _unpack_headers(self, task: UnpackTask) -> Done:
        log = c_char_p()
        if self._status("InstallBundledHeaders", task.directory, 0, byref(log)):
            raise Failure(os.fsdecode(log.value or b"NVRTC gave no reason"))
        return Done()

    def _compile(self, task: CompileTask) -> CompileReply:
        _require_spare_descriptors()
        if task.has_pch:
            self._enlarge_pch_heap()
        program, reply = c_void_p(), CompileReply()
        texts, names = _array(list(task.headers.values())), _array(list(task.headers))
        self._call("CreateProgram", byref(program), task.source, task.source_name, len(names), texts, names)
        try:
            for expression in task.expressions:
                self._call("AddNameExpression", program, expression)
            status = self._run_traced(program, task, reply)
            log = self._fetch("GetProgramLog", program).replace(b"\0", b"").decode(errors="replace")
            reply.ok = not status
            reply.log += log or (self._describe(status) if status else "")
            if task.has_pch and self._status("GetPCHCreateStatus", program) == _PCH_HEAP_EXHAUSTED:
                self._call("SetPCHHeapSize", c_size_t(2 * self._size("GetPCHHeapSizeRequired", program)))
                reply.outgrew_pch_heap = True
            if reply.ok:
                reply.binary = self._fetch(task.output_call, program)
                reply.ptx = self._fetch("GetPTX", program) if task.wants_ptx else b""
                reply.lowered = [self._lowered(program, expression) for expression in task.expressions]
            return reply
        finally:
            self._status("DestroyProgram", byref(program))

    def _run_traced(self, program: c_void_p, task: CompileTask, reply: CompileReply) -> int:
        """Compile, and put the evidence of what was read in `reply`. Returns the compiler's status."""
        trace = TraceFile()
        printed = TraceFile() if task.logs_stderr else None
        try:
            if printed:
                printed.replace_stderr()
            tracing = [option.replace(TRACE_FILE, trace.path) for option in task.trace_options if trace.path]
            options = [*tracing, *task.options]
            status = self._status("CompileProgram", program, len(options), _array(options))
            if self._watch and self._watch.is_active:
                reply.read_failures, self._watch.failures = self._watch.failures, []
            reply.trace = trace.read()
            reply.log = os.fsdecode(printed.read()) if printed else ""
            return status
        finally:
            trace.close()
            if printed:
                printed.close()

    def _lowered(self, program: c_void_p, expression: bytes) -> str:
        name = c_char_p()
        self._status("GetLoweredName", program, expression, byref(name))
        return (name.value or b"").decode(errors="surrogateescape")

    def _has(self, name: str) -> bool:
        try:
            return hasattr(self._library, self._prefix + name)
        except UnicodeDecodeError:  # ctypes decodes the loader's message, which holds the path, as UTF-8
            return False

    def _status(self, name: str, *arguments: object) -> int:
        if not self._has(name):
            raise Failure(f"{self._path} has no {self._prefix}{name}", "install a newer version")
        return int(getattr(self._library, self._prefix + name)(*arguments))

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._status(name, *arguments):
            raise Failure(f"{self._prefix}{name} failed in {self._path}: {self._describe(status)}")

    def _size(self, name: str, *arguments: object) -> int:
        size = c_size_t()
        self._call(name, *arguments, byref(size))
        return size.value

    def _fetch(self, name: str, program: c_void_p) -> bytes:
        buffer = create_string_buffer(self._size(name + "Size", program))
        if len(buffer):
            self._call(name, program, buffer)
        return buffer.raw

    def _describe(self, status: int) -> str:
        describe = getattr(self._library, self._prefix + "GetErrorString")
        describe.restype = c_char_p
        return os.fsdecode(describe(status) or b"error %d" % status)


def _array(values: list[bytes]) -> "Array[c_char_p]":
    return (c_char_p * len(values))(*values)


def _require_spare_descriptors() -> None:
    """NVRTC takes a header that it cannot open for an absent one, and compiles something else in silence."""
    opened = [os.open(os.devnull, os.O_RDONLY)]
    try:
        for _ in range(_SPARE_DESCRIPTORS):
            opened.append(os.dup(opened[0]))
    finally:
        for descriptor in opened:
            os.close(descriptor)


class TraceFile:
    """A file for the compiler to write. `path` is empty if there is nowhere to put one."""

    def __init__(self) -> None:
        self.path, self._descriptor, self._is_on_disk = b"", -1, False
        try:
            # A file in memory needs no writable directory, and a killed process leaves nothing.
            if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
                self._descriptor = os.memfd_create("cudasnap-trace")
                self.path = b"/proc/self/fd/%d" % self._descriptor
                return
            import tempfile

            from cudasnap._compiler.paths import spelling_for_compiler

            self._descriptor, name = tempfile.mkstemp(prefix="cudasnap-trace-")
            self.path, self._is_on_disk = os.fsencode(spelling_for_compiler(name)), True
        except OSError:
            pass

    def replace_stderr(self) -> None:
        if self.path:
            os.dup2(self._descriptor, 2)

    def read(self) -> bytes:
        if not self.path:
            return b""
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return file.read()

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        if self._is_on_disk:
            try:
                os.unlink(self.path)
            except OSError:
                pass  # Windows refuses while a compiler that failed still has it open
