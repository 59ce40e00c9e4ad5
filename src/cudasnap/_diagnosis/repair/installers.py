"""The installer that owns an environment, and the project that locks it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement

from cudasnap._diagnosis.environment import Environment, read_venv_settings
from cudasnap._diagnosis.installed import Installed, canonical

Command = tuple[str, ...]

# Each of these would send an installer's work to another place than the environment.
_REDIRECTING = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON", "PYTHONPATH")
_REDIRECTING_SETTING = re.compile(r"(?m)^((?:global|install)\.(?:target|prefix|root|user))='(.+)'")
# How a hint starts a conda command where there is no conda environment to aim it at.
UNAIMED_CONDA_INSTALL = "activate a conda environment and run conda install"
_TRUE = ("1", "true", "yes", "on")
_PIP_WITH_DRY_RUN = Requirement("pip>=22.2")


class WheelInstaller:
    """pip or uv, aimed at the environment's interpreter. `names` are the packages that are to change."""

    def __init__(self, installed: Installed, names: Iterable[str]) -> None:
        self._installed, self._environment = installed, installed.environment
        found = filter(None, map(installed.packages.get, names))
        self._changing = [package for package in found if package.is_in_environment]
        python = self._environment.lasting_python
        own = [package for package in installed.packages.values() if package.is_in_environment]
        pip = installed.packages.get("pip")
        is_mostly_by_uv = sum(package.installer == "uv" for package in own) * 2 > len(own)
        by_uv = is_mostly_by_uv or "uv" in read_venv_settings(self._environment.prefix)
        uv = "uv" if shutil.which("uv") else os.environ.get("UV")  # `uv run` sets it
        self._is_uv = bool(by_uv or not pip) if uv else by_uv and not pip and not shutil.which("pip")
        self._has_dry_run = self._is_uv or (pip is not None and pip.satisfies(_PIP_WITH_DRY_RUN))
        self.preparation: list[Command] = []
        if self._is_uv:
            self._program: Command = (uv or "uv", "pip")
        elif not pip and shutil.which("pip"):
            self._program = ("pip", "--python", python)
        else:
            self._program = (python, "-m", "pip")
            self.preparation = [] if pip else [(python, "-m", "ensurepip")]

    def install(self, requirements: Sequence[str]) -> Command:
        return self._command("install", *requirements)

    def restore(self, requirements: Sequence[str]) -> list[Command]:
        if self._is_uv:
            # uv links files from its cache, so that damage to an installed file is damage to the cache too.
            return [self._command("install", "--reinstall", "--no-cache", "--no-deps", *requirements)]
        by_option: dict[str, list[str]] = {}
        for each in requirements:
            package = self._installed.packages.get(canonical(Requirement(each).name))
            # pip refuses to replace a package that has lost its RECORD, but will write over it.
            option = "--ignore-installed" if package and not package.has_record else "--force-reinstall"
            by_option.setdefault(option, []).append(each)
        return [self._command("install", option, "--no-deps", *each) for option, each in by_option.items()]

    def clear_links(self) -> list[Command]:
        """pip neither removes nor writes over a link that leads nowhere, as those into a cleaned cache do."""
        paths = (path for package in self._changing for path in package.files)
        links = [path for path in paths if os.path.islink(path) and not os.path.exists(path)]
        if not links or self._is_uv or sys.platform == "win32":
            return []
        return [(shutil.which("rm", path=os.defpath) or "rm", *links)]

    def remove(self, names: Sequence[str]) -> Command:
        return self._command("uninstall", *(() if self._is_uv else ("--yes",)), *names)

    def dry_runs(self, installs: Iterable[Command]) -> tuple[Command, ...]:
        """Commands that change nothing, and fail if these could not get their wheels."""
        return tuple((*each, "--dry-run") for each in installs if self._has_dry_run)

    def obstacle(self) -> str | None:
        """Why the packages cannot be changed by this user."""
        environment, packages = self._environment, self._installed.packages
        variable = f"{'UV' if self._is_uv else 'PIP'}_BREAK_SYSTEM_PACKAGES"
        if environment.is_externally_managed and os.environ.get(variable, "").lower() not in _TRUE:
            return f"this Python is externally managed: use a virtual environment, or set {variable}=1"
        # Where it cannot write, pip installs for the user instead, and so changes their other environments.
        sites = [package.site for package in self._changing]
        holding_packages = {package.site for package in packages.values()}
        in_use = [site for site in environment.sites if site in holding_packages]
        if not sites and not any(os.access(site, os.W_OK) for site in in_use):
            sites = in_use
        return _unwritable(sites) or self._redirection()

    def _redirection(self) -> str | None:
        """A setting in pip's files that would send the packages elsewhere. No variable can cancel one."""
        if self._is_uv or self.preparation:
            return None
        try:
            settings = subprocess.run(
                (*self._program, "config", "list"),
                env=_installers_variables() | {"PYTHONDONTWRITEBYTECODE": "1"},  # only a repair may write
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError:
            return None
        for name, value in _REDIRECTING_SETTING.findall(os.fsdecode(settings.stdout)):
            if not name.endswith(".user") or (value.lower() in _TRUE and not self._is_for_user):
                return f"pip is set to install elsewhere: run `pip config unset {name}`"
        return None

    @property
    def _is_for_user(self) -> bool:
        return any(package.site == self._environment.user_site for package in self._changing)

    def _command(self, verb: str, *arguments: str) -> Command:
        aim: Command = ("--python", self._environment.lasting_python) if self._is_uv else ()
        if self._is_for_user and verb == "install" and not self._is_uv:
            aim = ("--user",)  # or else pip moves them to the system's directory, if it can write there
        return (*self._program, verb, *aim, *arguments)


class CondaInstaller:
    """conda or its kin, aimed at the environment's `conda_prefix`."""

    def __init__(self, environment: Environment, prefix: str) -> None:
        programs = (os.environ.get("CONDA_EXE"), os.environ.get("MAMBA_EXE"), "conda", "mamba", "micromamba")
        self._program = next((each for each in programs if each and shutil.which(each)), "conda")
        self._is_own = environment.is_conda
        self._prefix = prefix

    def install(self, specs: Sequence[str]) -> Command:
        return self.command("install", "-c", "conda-forge", "--freeze-installed", *specs)

    def restore(self, specs: Sequence[str]) -> list[Command]:
        install = ("install", "-c", "conda-forge", "--no-deps")
        if "mamba" not in os.path.basename(self._program):
            return [self.command(*install, "--force-reinstall", *specs)]
        # mamba's --force-reinstall fetches nothing. With a cleaned cache, it removes the package and fails.
        names = [spec.partition("=")[0] for spec in specs]
        return [self.command("remove", "--force", *names), self.command(*install, *specs)]

    def obstacle(self) -> str | None:
        if not self._is_own:
            return f"{self._prefix} is another environment than this Python's: run the repair yourself"
        return _unwritable([self._prefix])

    def command(self, verb: str, *arguments: str) -> Command:
        return (self._program, verb, "--yes", "--prefix", self._prefix, *arguments)


def _unwritable(directories: Iterable[str]) -> str | None:
    locked = next((each for each in directories if not os.access(each, os.W_OK)), None)
    return locked and f"{locked} cannot be written: run the repair as its owner, or where it is built"


def project_advice(
    environment: Environment, install: Sequence[str], remove: Sequence[str], conda: Sequence[str]
) -> str | None:
    """What keeps the next sync of a locked project from undoing a repair."""
    found = _locked_project(Path(environment.prefix))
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
    return f"{lock} governs this environment: to keep the change, run {steps} in {lock.parent}"


def _locked_project(prefix: Path) -> tuple[str, Path] | None:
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


def shell_line(command: Sequence[str]) -> str:
    if sys.platform != "win32":
        return shlex.join(command)
    return " ".join(word if set(word).isdisjoint(" <>|&^,;*[]") else f'"{word}"' for word in command)


def run_command(command: Sequence[str]) -> int:
    """Run one command of a repair, with its output on stderr. Raises OSError if it cannot start."""
    variables = _installers_variables()
    return subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode


def _installers_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
