"""Making stdout and stderr safe to print to when they are closed, full, or a pipe that nobody reads."""

import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

STDOUT, STDERR = 1, 2


def prepare_streams() -> None:
    """Afterwards, a failed write to stdout raises OSError, and no write to stderr does.

    A terminal, and a stream that a caller of `main` has put in place, stay as they are.
    """
    for descriptor in (0, STDOUT, STDERR):
        _reserve(descriptor)
    if sys.stdout is sys.__stdout__:
        # A path that is not UTF-8 goes out as the bytes that it is.
        sys.stdout = _guarded(sys.stdout, STDOUT, errors="surrogateescape")
    if sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(sys.stderr, STDERR, errors="backslashreplace")


def _reserve(descriptor: int) -> None:
    """Occupy a closed descriptor, or the next file that we open would get its number, and our output.

    Writes to it still fail, and the command of `snapshot run` finds it closed.
    """
    try:
        os.fstat(descriptor)
    except OSError:
        os.open(os.devnull, os.O_RDONLY)  # takes the lowest free number


def _guarded(stream: object, descriptor: int, *, errors: str) -> io.TextIOWrapper:
    encoding = None
    if isinstance(stream, io.TextIOWrapper):  # it is None if the descriptor was closed
        stream.reconfigure(errors=errors)
        if stream.isatty():
            return stream
        encoding = stream.encoding
    buffer = io.BufferedWriter(_FailsOnce(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, encoding, errors, line_buffering=descriptor == STDERR)


class _FailsOnce(io.FileIO):
    """Discards everything after a failed write, which Python would try again and report at exit."""

    _has_failed = False

    def write(self, data: "ReadableBuffer", /) -> int:
        if not self._has_failed:
            try:
                return super().write(data)
            except OSError as error:
                self._has_failed = True
                if self.fileno() == STDOUT:
                    raise OSError(error.errno, f"cannot write to stdout: {error.strerror}") from None
        return memoryview(data).nbytes
