"""A ctypes binding of nvJitLink. A worker imports this module, so it imports only what such a process has."""

from ctypes import byref, c_char_p, c_size_t, c_uint, c_void_p, create_string_buffer

from cudasnap._compiler.workers.protocol import CompileReply, Failure, LibraryInfo, LinkTask, Task
from cudasnap._compiler.workers.rtc import TraceFile, open_compiler

# Before 12.3 the library has no function that gives its version, and its names all end in a release.
_OLDEST_RELEASE = (12, 0)
_STATUSES = (
    *("success", "an option is not recognised", "the target is missing", "an input is not valid"),
    *("PTX does not compile", "LTO IR does not compile", "internal error"),
)


class JitLinkLibrary:
    """One loaded linker. Its methods raise `Failure`.

    Attributes:
        info: What the caller needs to know about it.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._library, identity = open_compiler(path, None)
        major, minor = map(c_uint, _OLDEST_RELEASE)
        if hasattr(self._library, "nvJitLinkVersion"):
            self._status("Version", byref(major), byref(minor))
        self.info = LibraryInfo(identity, (major.value, minor.value), [], False)

    def run(self, task: Task) -> CompileReply:
        assert isinstance(task, LinkTask)
        printed = TraceFile()
        try:
            if task.logs_stderr:
                printed.replace_stderr()
            reply = self._link(task)
            reply.log = printed.read().decode(errors="replace") + reply.log
            return reply
        finally:
            printed.close()

    def _link(self, task: LinkTask) -> CompileReply:
        linker, reply = c_void_p(), CompileReply()
        options = (c_char_p * len(task.options))(*task.options)
        status = self._status("Create", byref(linker), len(options), options)
        try:
            for kind, name, data in task.inputs:
                status = status or self._status("AddData", linker, kind, data, c_size_t(len(data)), name)
            status = status or self._status("Complete", linker)
            logs = [self._fetch(name, linker) for name in ("GetErrorLog", "GetInfoLog")] if linker else []
            reply.log = b"".join(logs).replace(b"\0", b"").decode(errors="replace")
            if status:
                reply.log = reply.log or (_STATUSES[status] if status < len(_STATUSES) else f"error {status}")
            else:
                reply.binary = self._fetch(task.output_call, linker)
            reply.ok = bool(reply.binary)
            return reply
        finally:
            if linker:
                self._status("Destroy", byref(linker))

    def _status(self, name: str, *arguments: object) -> int:
        for symbol in (f"nvJitLink{name}", "__nvJitLink{}_{}_{}".format(name, *_OLDEST_RELEASE)):
            if function := getattr(self._library, symbol, None):
                return int(function(*arguments))
        raise Failure(f"{self._path} has no nvJitLink{name}", "reinstall nvJitLink")

    def _fetch(self, name: str, linker: c_void_p) -> bytes:
        size = c_size_t()
        if self._status(name + "Size", linker, byref(size)) or not size.value:
            return b""
        buffer = create_string_buffer(size.value + 1)  # the size of a log leaves out its final NUL
        return b"" if self._status(name, linker, buffer) else buffer.raw[: size.value]
