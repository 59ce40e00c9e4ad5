"""The exceptions. Each gives the fact and the value in `message`, and the next step in `hint`."""

import os

import cudasnap


class ExplainedError(Exception):
    """An exception in parts, so that no caller has to take its text apart.

    Attributes:
        message: What went wrong, in one line.
        details: Further lines of evidence, such as rejected candidates or a compiler's log.
        hint: The next step, in one line, or None if there is none to give.
    """

    def __init__(
        self, message: str, hint: "str | None" = None, details: "cudasnap._hints.Iterable[str]" = ()
    ) -> None:
        # Pickle restores the attributes after it has called the class with `args`.
        self.message = message
        self.hint = hint
        self.details = tuple(details)
        super().__init__("\n".join([message, *self.details, *([f"hint: {hint}"] if hint else [])]))


class CudaSnapError(ExplainedError):
    """Base of every error that is not a wrong argument. It has a `message`, `details` and a `hint`."""


class NotFoundError(CudaSnapError):
    """A component is not installed, or none that is installed fits the rest of the set."""


class LoadError(CudaSnapError):
    """A library was found and could not be loaded."""


class CompileError(CudaSnapError):
    """The compiler refused the source, a kernel name, the options or the target, or it crashed."""


class LaunchError(CudaSnapError):
    """The driver is missing, or refused to load or launch a kernel."""


def passing_fault(
    error: "OSError | ImportError",
    kind: "type[CudaSnapError]" = CudaSnapError,
    failed: str = "cannot tell which CUDA is installed",
) -> CudaSnapError:
    """The error for a fault such as EIO or EMFILE. Not NotFoundError, which callers take for an answer.

    When such a fault meets the import of an extension module, it arrives as an ImportError.
    """
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        has_path = isinstance(error.filename, str | bytes)
        cause = error.strerror + (f" at {os.fsdecode(error.filename)}" if has_path else "")
    return kind(f"{failed}: {cause}", "try again once that fault has passed; nothing was cached")
