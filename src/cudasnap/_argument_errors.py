"""The errors and hints for a wrong argument or variable.

They are apart from `cudasnap.errors`, which a lookup that finds nothing must import quickly.
"""

from cudasnap.errors import ExplainedError


class BadValueError(ExplainedError, ValueError):
    """A wrong argument or variable that has a hint. Callers catch it as ValueError."""


class UnreadableFileError(BadValueError):
    """An argument names a file that cannot be read. The message has its path."""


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
