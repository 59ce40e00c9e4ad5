"""What a caller and its worker say to each other, and the pipes that carry it.

A worker first sends GREETING, and then a `LibraryInfo`. After that it answers each task with one reply. A
message is its length and then its class's name and attributes, written by `marshal`. Paths that the compiler
will see travel as bytes, since the two processes may decode them differently.

A worker imports this module, so it imports only what such a process has.
"""

import marshal
import os
import sys

GREETING = b"cudasnap worker\n"
LENGTH_SIZE = 8
# Stands for the path of the trace file in `CompileTask.trace_options`. No option can hold a NUL.
TRACE_FILE = b"\0"
# cub alone needs more than NVRTC's default of 256 MB. This is address space until it is used.
PCH_HEAP_SIZE = 1 << 30
# A worker's last argument, if it is for precompiled headers: before and after it has restarted itself.
FOR_PCH, RESTARTED = "pch", "restarted"


class LibraryInfo:
    """The compiler that a worker has loaded.

    Attributes:
        identity: Its exact build, or None if the file changed while it was being loaded.
        release: The major and minor that it reports.
        targets: The numbers of the `sm_` targets that it has, in order. Empty for HIPRTC.
        has_bundled_headers: Whether it carries headers that `UnpackTask` can write.
        addresses: Where it lies in memory, if that is the same in other workers. See `addresses`.
    """

    def __init__(
        self, identity: str | None, release: tuple[int, int], targets: list[int], has_bundled_headers: bool
    ) -> None:
        self.identity = identity
        self.release = release
        self.targets = targets
        self.has_bundled_headers = has_bundled_headers
        self.addresses: list[int] | None = None


class CompileTask:
    """One run of the compiler.

    Attributes:
        source: The code.
        source_name: Its name in the log.
        headers: The headers in memory, from name to text.
        expressions: C++ expressions whose lowered names are wanted.
        options: The compiler's options.
        trace_options: Those that make it list the headers that it reads in TRACE_FILE.
        output_call: The library's function for the output, without its prefix, such as "GetCUBIN".
        working_dir: The caller's, for the relative paths in options, or b"" if it has been deleted.
        logs_stderr: Whether what the compiler prints goes at the start of its log. Only for a worker.
        wants_ptx: Whether the PTX from which the output was assembled is wanted too.
        has_pch: Whether the options make or use precompiled headers.
        pch_dir: Their directory if it is this worker's alone, which then removes it as it ends. Else b"".
    """

    def __init__(
        self,
        source: bytes,
        source_name: bytes,
        headers: dict[bytes, bytes],
        expressions: list[bytes],
        options: list[bytes],
        trace_options: list[bytes],
        output_call: str,
        working_dir: bytes,
        logs_stderr: bool,
        wants_ptx: bool = False,
    ) -> None:
        self.source = source
        self.source_name = source_name
        self.headers = headers
        self.expressions = expressions
        self.options = options
        self.trace_options = trace_options
        self.output_call = output_call
        self.working_dir = working_dir
        self.logs_stderr = logs_stderr
        self.wants_ptx = wants_ptx
        self.has_pch = False
        self.pch_dir = b""

    def replace(self, **changes: object) -> "CompileTask":
        task = CompileTask.__new__(CompileTask)
        vars(task).update(vars(self), **changes)
        return task


class LinkTask:
    """One run of the linker. The reply is a `CompileReply`.

    Attributes:
        inputs: The nvJitLinkInputType, the name and the content of each.
        options, output_call, working_dir, logs_stderr: As for a `CompileTask`.
    """

    def __init__(
        self,
        inputs: list[tuple[int, bytes, bytes]],
        options: list[bytes],
        output_call: str,
        working_dir: bytes,
        logs_stderr: bool,
    ) -> None:
        self.inputs = inputs
        self.options = options
        self.output_call = output_call
        self.working_dir = working_dir
        self.logs_stderr = logs_stderr


class CompileReply:
    """What a run of the compiler gave.

    Attributes:
        ok: Whether the code compiled.
        log: Its errors or warnings.
        binary: The output.
        ptx: The same code as PTX, if that was wanted.
        lowered: The lowered name of each expression.
        trace: What it wrote to TRACE_FILE.
        read_failures: The error number and path of each file that it failed to read. None if not watched.
        outgrew_pch_heap: Whether its precompiled headers were lost, so that the next run can have more room.
    """

    def __init__(self) -> None:
        self.ok = False
        self.log = ""
        self.binary = b""
        self.ptx = b""
        self.lowered: list[str] = []
        self.trace = b""
        self.read_failures: list[tuple[int, bytes]] | None = None
        self.outgrew_pch_heap = False


class UnpackTask:
    """Write the headers that the compiler carries into an empty `directory`. The reply is `Done`."""

    def __init__(self, directory: bytes) -> None:
        self.directory = directory


class Done:
    """The reply to a task that has no result."""


class Failure(Exception):
    """A task, or loading the library, could not be done. The caller raises it as one of its own errors."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        self.message = message
        self.hint = hint


Task = CompileTask | LinkTask | UnpackTask
Message = LibraryInfo | Task | CompileReply | Done | Failure
_CLASSES = {kind.__name__: kind for kind in Message.__args__}


def pack(message: Message) -> bytes:
    data = marshal.dumps((type(message).__name__, vars(message)))
    return len(data).to_bytes(LENGTH_SIZE, "little") + data


def unpack(data: bytes) -> Message:
    """A message from the bytes that follow its length."""
    name, attributes = marshal.loads(data)
    message: Message = _CLASSES[name].__new__(_CLASSES[name])
    vars(message).update(attributes)
    return message


def wait_ready(pipe: int, seconds: float, *, to_write: bool = False) -> bool:
    """Whether a read of the pipe would return at once, with data or at its end. On POSIX, or a write."""
    if sys.platform == "win32":
        return _peek_until(pipe, seconds)
    import select

    if not hasattr(select, "poll"):  # eventlet removes it
        return any(select.select([] if to_write else [pipe], [pipe] if to_write else [], [], seconds))
    poller = select.poll()
    poller.register(pipe, select.POLLOUT if to_write else select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def read_exactly(pipe: int, size: int) -> bytes:
    """Raises EOFError if the other end closes first."""
    chunks = []
    while size:
        chunks.append(chunk := os.read(pipe, min(size, 1 << 20)))
        if not chunk:
            raise EOFError
        size -= len(chunk)
    return b"".join(chunks)


if sys.platform == "win32":

    def _peek_until(pipe: int, seconds: float) -> bool:
        """Windows cannot wait on an anonymous pipe, and Ctrl-C does not interrupt a read of one."""
        import _winapi
        import msvcrt
        import time

        deadline = time.monotonic() + seconds
        try:
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.002)
        except OSError:
            pass  # the other end is closed
        return True
