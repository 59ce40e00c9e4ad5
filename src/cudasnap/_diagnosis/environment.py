"""The Python environment that is checked, as plain data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from packaging.markers import default_environment

from cudasnap._compiler.workers.process import find_interpreters
from cudasnap._diagnosis.child import describe
from cudasnap._discovery.ask import ask
from cudasnap._interpreter import Interpreter, find_program_in
from cudasnap.errors import CudaSnapError


class Environment(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """An interpreter and its packages' places.

    `uv run --with` lays a temporary environment over the project's. The trials then run in the temporary one,
    and the fields that tell where to install describe the project's, since only a repair there would last.

    Attributes:
        python: The program that runs the trials.
        lasting_python: The one that the installers are aimed at.
        other: The interpreter, unless it is this process's own.
        prefix: The directory of the environment that the installers change.
        search_path: Its `sys.path`.
        sites: The directories in which its installers change packages.
        user_site: The one of those that is the user's own. None in a virtual environment.
        markers: The values of the markers in requirements, such as "python_version".
        is_externally_managed: Whether installers refuse it, as they do a Linux distribution's own Python.
    """

    python: str
    lasting_python: str
    other: Interpreter | None
    prefix: str
    search_path: tuple[str, ...]
    sites: tuple[str, ...]
    user_site: str | None
    markers: Mapping[str, str]
    is_externally_managed: bool

    @property
    def is_conda(self) -> bool:
        return os.path.isdir(os.path.join(self.prefix, "conda-meta"))

    @property
    def conda_prefix(self) -> str | None:
        """The conda environment that it takes CUDA from: itself, or else the active one, if there is one."""
        return self.prefix if self.is_conda else os.environ.get("CONDA_PREFIX") or None


def environment_of(interpreter: Interpreter | None) -> Environment:
    """That of another interpreter, or for None this process's own."""
    if interpreter is None:
        python, facts = _own_python(), describe.describe()
    else:
        python, facts = interpreter.executable, _ask_to_describe(interpreter.executable)
    extended = read_venv_settings(facts["prefix"]).get("extends-environment")
    lasting_python = (extended and find_program_in(extended)) or python
    lasting = facts if lasting_python == python else _ask_to_describe(lasting_python)
    return Environment(
        python=python,
        lasting_python=lasting_python,
        other=interpreter,
        prefix=lasting["prefix"],
        search_path=tuple(facts["search_path"]),
        sites=tuple(lasting["sites"]),
        user_site=lasting["user_site"],
        markers={name: str(value) for name, value in default_environment().items()} | facts["markers"],
        is_externally_managed=lasting["is_externally_managed"],
    )


def read_venv_settings(prefix: str) -> dict[str, str]:
    """The settings in a virtual environment's pyvenv.cfg. Any other environment has none."""
    try:
        lines = os.fsdecode(Path(prefix, "pyvenv.cfg").read_bytes()).splitlines()
    except OSError:
        return {}
    return {name.strip(): value.strip() for name, _, value in (line.partition("=") for line in lines)}


def _ask_to_describe(python: str) -> Any:
    return ask(python, f"import runpy; answer = runpy.run_path({describe.__file__!a})['describe']()")


def _own_python() -> str:
    interpreters = find_interpreters()
    if not interpreters:
        raise CudaSnapError(
            "a check needs subprocesses, and this program has no Python to start",
            "run `snapshot check` in the environment instead",
        )
    return interpreters[-1]  # the environment's own, where there is one, so that its .pth files apply
