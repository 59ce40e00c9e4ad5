"""The installer that owns this interpreter's environment, and the project that locks it."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cudasnap._diagnosis.installed import Installed

Command = tuple[str, ...]

# Each of these would send an installer's work to another place than the environment.
_REDIRECTING = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON", "PYTHONPATH")


class WheelInstaller:
    """pip or uv, aimed at this interpreter."""

    def __init__(self, installed: Installed) -> None:
        own = [package for package in installed.packages.values() if package.is_in_environment]
        has_pip = "pip" in installed.packages
        by_uv = _was_made_by_uv() or sum(package.installer == "uv" for package in own) * 2 > len(own)
        uv = "uv" if shutil.which("uv") else os.environ.get("UV")  # `uv run` sets it
        self._is_uv = bool(by_uv or not has_pip) if uv else by_uv and not has_pip and not shutil.which("pip")
        self.preparation: list[Command] = []
        if self._is_uv:
            self._program: Command = (uv or "uv", "pip")
        elif not has_pip and shutil.which("pip"):
            self._program = ("pip", "--python", sys.executable)
        else:
            self._program = (sys.executable, "-m", "pip")
            self.preparation = [] if has_pip else [(sys.executable, "-m", "ensurepip")]

    def install(self, requirements: Sequence[str]) -> Command:
        return self._command("install", *requirements)

    def restore(self, requirements: Sequence[str]) -> Command:
        # uv links files from its cache, so that damage to an installed file is damage to the cache too.
        options = ("--reinstall", "--no-cache") if self._is_uv else ("--force-reinstall",)
        return self._command("install", *options, "--no-deps", *requirements)

    def remove(self, names: Sequence[str]) -> Command:
        return self._command("uninstall", *(() if self._is_uv else ("--yes",)), *names)

    def _command(self, verb: str, *arguments: str) -> Command:
        return (*self._program, verb, *(("--python", sys.executable) if self._is_uv else ()), *arguments)


def is_conda_environment() -> bool:
    return os.path.isdir(os.path.join(sys.prefix, "conda-meta"))


def conda_command(specs: Sequence[str], *, restore: bool) -> Command:
    """It changes the environment of this interpreter, or else the active one, from which CUDA then comes."""
    programs = (os.environ.get("CONDA_EXE"), os.environ.get("MAMBA_EXE"), "conda", "mamba", "micromamba")
    program = next((each for each in programs if each and shutil.which(each)), "conda")
    prefix = sys.prefix if is_conda_environment() else os.environ.get("CONDA_PREFIX", sys.prefix)
    options = ("--force-reinstall", "--no-deps") if restore else ("--freeze-installed",)
    return (program, "install", "--yes", "--prefix", prefix, *options, "-c", "conda-forge", *specs)


def project_advice(install: Sequence[str], remove: Sequence[str], conda: Sequence[str]) -> str | None:
    """What keeps the next sync of a locked project from undoing a repair."""
    found = _locked_project()
    if found is None or not (install or remove or conda):
        return None
    tool, lock = found
    pypi = ("--pypi",) if tool == "pixi" else ()
    commands = [
        *([(tool, "remove", *pypi, *remove)] if remove else []),
        *([(tool, "add", *pypi, *install)] if install else []),
        *([(tool, "add", *conda)] if conda and tool == "pixi" else []),
    ]
    steps = " and ".join(f"`{shell_line(command)}`" for command in commands)
    return f"{lock} governs this environment: if a sync brings the fault back, run {steps} in {lock.parent}"


def _locked_project() -> tuple[str, Path] | None:
    prefix = Path(sys.prefix)
    places = {"uv": [prefix.parent], "poetry": [prefix.parent], "pixi": []}
    if prefix.parent.parent.name == ".pixi":
        places["pixi"].append(prefix.parents[2])
    elif manifest := os.environ.get("PIXI_PROJECT_MANIFEST"):
        places["pixi"].append(Path(manifest).parent)
    with suppress(OSError):  # the working directory may be gone
        upwards = [Path.cwd(), *Path.cwd().parents]
        if os.environ.get("UV_PROJECT_ENVIRONMENT"):
            places["uv"] += upwards
        if prefix.parent.name == "virtualenvs":  # where poetry keeps environments outside their projects
            places["poetry"] += upwards
    locks = ((tool, place / f"{tool}.lock") for tool, each in places.items() for place in each)
    return next(((tool, lock) for tool, lock in locks if os.path.isfile(lock)), None)


def _was_made_by_uv() -> bool:
    try:
        lines = Path(sys.prefix, "pyvenv.cfg").read_bytes().splitlines()
    except OSError:
        return False
    return any(line.partition(b"=")[0].strip() == b"uv" for line in lines)


def shell_line(command: Sequence[str]) -> str:
    if sys.platform != "win32":
        return shlex.join(command)
    return " ".join(word if set(word).isdisjoint(" <>|&^,;*[]") else f'"{word}"' for word in command)


def run_command(command: Sequence[str]) -> int:
    """Run one command of a repair, with its output on stderr. Raises OSError if it cannot start."""
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode
