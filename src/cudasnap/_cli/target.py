"""Which environment a command examines.

That is cudasnap's own, unless `--python` names another, or cudasnap was installed as a *tool*: by uv or pipx,
alone in an environment that the user's programs never see.
"""

import os
import sys

from cudasnap import _host
from cudasnap._entry import clean_path

# uv and pipx each leave a file in a tool's environment.
_TOOL_FILES = ("uv-receipt.toml", "pipx_metadata.json")


def choose_target(python: str | None, *, ask_again: bool = False) -> None:
    """Make every lookup in this process examine the environment that the user means."""
    if _is_tool():
        _leave_own_environment()
        python = _users_environment() if python is None else python
    if python is not None:
        from cudasnap._interpreter import get_interpreter

        _host.examine(get_interpreter(python, ask_again=ask_again))


def _is_tool() -> bool:
    # uvx leaves no such file. Its environments lie in uv's cache, in a directory such as archive-v0.
    if os.path.basename(os.path.dirname(sys.prefix)).startswith(("archive-v", "environments-v")):
        return True
    return any(os.access(os.path.join(sys.prefix, name), os.F_OK) for name in _TOOL_FILES)


def _leave_own_environment() -> None:
    """uvx puts the tool's programs first on PATH, where its `python` would stand in for the user's."""
    own = os.path.dirname(sys.executable)
    entries = os.environ.get("PATH", "").split(os.pathsep)
    if own in entries:
        os.environ["PATH"] = os.pathsep.join(entry for entry in entries if entry != own)


def _users_environment() -> str:
    """The active environment, else the project's .venv, else the `python` on PATH."""
    from cudasnap._interpreter import find_on_path, find_program_in

    venv, conda = (clean_path(os.environ.get(name, "")) for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    if venv and venv != sys.prefix:
        if find_program_in(venv):
            return venv
        raise _no_environment(f"VIRTUAL_ENV is {venv}, which holds no Python", "unset it, or use --python")
    # conda activates its base environment in every shell, which says nothing of what the user works on.
    # And an environment may hold only CUDA, for a Python that lies elsewhere.
    if conda and os.environ.get("CONDA_DEFAULT_ENV") != "base" and find_program_in(conda):
        return conda
    if found := _project_environment() or find_on_path("python", "python3"):
        return found
    raise _no_environment(
        "there is no environment to examine: none is active, and there is no .venv and no python on PATH",
        "name one with --python",
    )


def _no_environment(message: str, hint: str) -> ValueError:
    from cudasnap._argument_errors import BadValueError  # not on a hit

    return BadValueError(message, hint)


def _project_environment() -> str | None:
    """The .venv in the working directory, or in the nearest directory above it."""
    directory = clean_path(".")
    while os.path.isabs(directory):
        venv = os.path.join(directory, ".venv")
        if os.path.isdir(venv) and not _could_be_planted(venv):
            return venv
        if os.path.dirname(directory) == directory:
            break
        directory = os.path.dirname(directory)
    return None


def _could_be_planted(venv: str) -> bool:
    """Whether it is another user's, in a directory such as /tmp. Its python would run as this user."""
    if sys.platform == "win32":
        return False
    is_open_to_all = os.stat(os.path.dirname(venv)).st_mode & 0o002
    return bool(is_open_to_all) and os.lstat(venv).st_uid not in (0, os.geteuid())
