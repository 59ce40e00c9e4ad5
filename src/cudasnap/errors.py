"""The exceptions. Each gives the fact and the value in `message`, and the next step in `hint`."""

import cudasnap


class ExplainedError(Exception):
    """An exception in parts, so that no caller has to take its text apart.

    Attributes:
        message: What went wrong, in one line.
        details: Further lines of evidence, such as rejected candidates or a compiler's log.
        hint: The next step, in one line, or None if there is none to give.
    """

    def __init__(
        self, message: str, hint: str | None = None, details: "cudasnap._hints.Iterable[str]" = ()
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


class BadValueError(ExplainedError, ValueError):
    """A wrong argument or variable that has a hint. Callers catch it as ValueError."""


class BadTypeError(ExplainedError, TypeError):
    """An argument of the wrong type that has a hint. Callers catch it as TypeError."""


class UnknownKernelError(ExplainedError, KeyError):
    """A program has no kernel of that name. Callers catch it as KeyError."""

    def __str__(self) -> str:
        return str(self.args[0])  # a KeyError would quote it


class ArgumentHint(str):
    """A hint that names an argument of `compile`. The command prints it with that argument's option instead.

    Attributes:
        before, after: The words around the argument.
        argument: Its name, such as "arch".
        value: The text to pass for it, or "".
    """

    before: str
    argument: str
    value: str
    after: str

    def __new__(cls, before: str, argument: str, value: str = "", after: str = "") -> "ArgumentHint":
        quoted = f'"{value}"' if value else ""
        hint = super().__new__(cls, f"{before}{argument}={quoted}{after}")
        hint.before, hint.argument, hint.value, hint.after = before, argument, value, after
        return hint

    def __getnewargs__(self) -> tuple[str, str, str, str]:  # type: ignore[override]
        return self.before, self.argument, self.value, self.after
