"""Lines of text for a person. Each goes through `printable`, so that a path cannot drive the terminal."""

import sys

from cudasnap._cli.hints import aimed
from cudasnap._printable import printable
from cudasnap.errors import CudaSnapError, ExplainedError

FAILED = 1
WRONG_USAGE = 2


def print_line(line: str = "") -> None:
    """One line of a report, on stdout."""
    print(printable(line))


def print_message(*lines: str) -> None:
    """Lines on stderr. A compiler's log is passed as `*log.split("\\n")`."""
    sys.stdout.flush()  # so that the two keep their order when they go to one place
    for line in lines:
        print(printable(line.expandtabs()), file=sys.stderr)


def print_error(error: Exception, subject: str | None = None) -> int:
    """Print an error on stderr, and return the exit status that it calls for.

    Args:
        error: A CudaSnapError is a failure. Anything else is wrong usage or unusable input.
        subject: What to name before the message, such as the file that was being compiled.
    """
    first, *rest = error_lines(error)
    print_message(f"error: {subject}: {first}" if subject else f"error: {first}", *rest)
    return FAILED if isinstance(error, CudaSnapError) else WRONG_USAGE


def error_lines(error: Exception) -> list[str]:
    if isinstance(error, OSError) and error.strerror:
        return [f"{error.filename}: {error.strerror}" if error.filename else error.strerror]
    if not isinstance(error, ExplainedError):
        return [str(error)]
    return [error.message, *error.details, *([f"hint: {aimed(error.hint)}"] if error.hint else [])]
