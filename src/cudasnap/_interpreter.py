"""Another Python interpreter, as plain data. It is asked once, and its answer is cached.

This module runs on each hit that names an interpreter. Only a miss imports the code that starts one.
"""

import os
import sys

from cudasnap._entry import (
    INTERPRETERS,
    Entry,
    clean_path,
    debug,
    encode,
    field_values,
    read_current,
    unquote,
)

# Where an environment, or its directory of programs, keeps its interpreter.
_PROGRAMS = (
    ("Scripts\\python.exe", "python.exe")
    if sys.platform == "win32"
    else ("bin/python", "bin/python3", "python", "python3")
)
# The variables that change an interpreter's `sys.prefix` or `sys.path`.
_VARIABLES = (
    *("PYTHONHOME", "PYTHONPLATLIBDIR", "PYTHONUSERBASE", "PYTHONNOUSERSITE"),
    "APPDATA" if sys.platform == "win32" else "HOME",
)


class Interpreter:
    """What an interpreter says of itself.

    Attributes:
        executable: Its `sys.executable`.
        prefix: Its `sys.prefix`, which is the environment's directory.
        version: Its `sys.version`.
        path: Its `sys.path`, without the working directory and the standard library.
    """

    # In the order of the arguments.
    __slots__ = ("executable", "prefix", "version", "path")  # noqa: RUF023

    def __init__(self, executable: str, prefix: str, version: str, path: "list[str]") -> None:
        self.executable = executable
        self.prefix = prefix
        self.version = version
        self.path = path

    def write(self, entry: Entry) -> None:
        entry.records["interpreter"] = field_values(self)

    @staticmethod
    def read(entry: Entry) -> "Interpreter":
        return Interpreter(*entry.records["interpreter"])


def get_interpreter(python: "str | os.PathLike[str]", *, ask_again: bool = False) -> Interpreter:
    """The interpreter that a user named by its path, its environment's directory, or its name on PATH.

    Raises:
        ValueError: It is missing, is not Python, is too old, or does not answer.
    """
    executable = _locate(python)
    key = _key(executable)
    found = "a refresh was asked for" if ask_again else read_current(INTERPRETERS, key)
    if isinstance(found, Entry):
        debug("interpreter", "hit")
        return Interpreter.read(found)
    debug("interpreter", f"miss: {found}")
    return _ask(executable, key)


def find_program_in(directory: str) -> "str | None":
    """The interpreter of an environment. A link is not followed, since that would leave a venv."""
    paths = (os.path.join(directory, program) for program in _PROGRAMS)
    # A dangling link counts, so that the error can say that its Python was removed.
    return next((path for path in paths if os.path.lexists(path) and not os.path.isdir(path)), None)


def find_on_path(*names: str) -> "str | None":
    """The first of these programs in the first directory of PATH that has one."""
    extensions = ("", ".exe") if sys.platform == "win32" else ("",)
    for directory in filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep)):
        for path in (os.path.join(directory, name + extension) for name in names for extension in extensions):
            if os.access(path, os.X_OK) and not os.path.isdir(path):
                return path
    return None


def _locate(python: "str | os.PathLike[str]") -> str:
    given = os.fspath(python) if isinstance(python, os.PathLike) else python
    if not isinstance(given, str):
        raise TypeError(f"python must be the path of an interpreter or an environment, not {python!r}")
    path, name = clean_path(given), unquote(given)
    if os.path.isdir(path):
        found, fault = find_program_in(path), f"{path} holds no Python interpreter"
    else:
        found = path if os.path.lexists(path) else None
        fault = (
            f"there is no interpreter or environment at {path}" if path else "the interpreter's path is empty"
        )
    # As in a shell, a bare name means the program on PATH, unless it is an environment in this directory.
    if name and not os.path.dirname(name) and not (found and os.path.isdir(path)):
        found = find_on_path(name) or found
    if found is None:
        from cudasnap._argument_errors import BadValueError

        raise BadValueError(fault, "name an environment, such as .venv, or its python")
    return found


def _key(executable: str) -> bytes:
    # An interpreter takes a relative or empty entry of PYTHONPATH from the working directory.
    search_path = os.environ.get("PYTHONPATH")
    entries = (
        [clean_path(os.path.join(".", each)) for each in search_path.split(os.pathsep)] if search_path else []
    )
    return encode("\0".join([executable, *(os.environ.get(name, "") for name in _VARIABLES), *entries]))


def _ask(executable: str, key: bytes) -> Interpreter:
    from cudasnap._discovery.interpreter import ask_about_paths
    from cudasnap._store.publish import publish
    from cudasnap.errors import passing_fault

    try:
        answer = ask_about_paths(executable)
    except OSError as error:
        raise passing_fault(error, failed=f"cannot ask {executable} about its environment") from error
    facts = answer.facts
    interpreter = Interpreter(facts.executable, facts.prefix, facts.version, facts.path)
    entry = Entry(key, answer.fingerprint, {}, b"")
    interpreter.write(entry)
    if reason := answer.why_not_storable or publish(INTERPRETERS, entry):
        debug("interpreter", f"not stored: {reason}")
    return interpreter
