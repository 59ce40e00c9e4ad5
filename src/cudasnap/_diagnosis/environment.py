"""The Python environment that is checked, as plain data. Only `this_environment` asks this process."""

import os
import site
import sys
import sysconfig
from collections.abc import Mapping

import msgspec
from packaging.markers import default_environment

from cudasnap._compiler.workers.process import find_interpreters
from cudasnap.errors import CudaSnapError


class Environment(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """An interpreter and its packages' places.

    Attributes:
        python: The program that runs the trials, and that the installers are aimed at.
        prefix: Its `sys.prefix`.
        search_path: Its `sys.path`.
        sites: The directories in which its installers change packages.
        user_site: The one of those that is the user's own. None in a virtual environment.
        markers: The values of the markers in requirements, such as "python_version".
        is_externally_managed: Whether installers refuse it, as they do a Linux distribution's own Python.
    """

    python: str
    prefix: str
    search_path: tuple[str, ...]
    sites: tuple[str, ...]
    user_site: str | None
    markers: Mapping[str, str]
    is_externally_managed: bool

    @property
    def is_conda(self) -> bool:
        return os.path.isdir(os.path.join(self.prefix, "conda-meta"))


def this_environment() -> Environment:
    interpreters = find_interpreters()
    if not interpreters:
        raise CudaSnapError(
            "a check needs subprocesses, and this program has no Python to start",
            "run `snapshot check` in the environment instead",
        )
    paths = sysconfig.get_paths()
    is_virtual = sys.prefix != sys.base_prefix
    user_site = None if is_virtual else site.getusersitepackages()
    return Environment(
        python=interpreters[-1],  # the environment's own, where there is one, so that its .pth files apply
        prefix=sys.prefix,
        search_path=tuple(entry for entry in sys.path if isinstance(entry, str)),
        sites=tuple(dict.fromkeys(filter(None, [paths["purelib"], paths["platlib"], user_site]))),
        user_site=user_site,
        markers={name: str(value) for name, value in default_environment().items()},
        is_externally_managed=not is_virtual and os.path.isfile(f"{paths['stdlib']}/EXTERNALLY-MANAGED"),
    )
