"""What to install, as data."""

from typing import Literal

import msgspec

Installer = Literal["pip", "conda"]


class Requirements(msgspec.Struct, frozen=True, kw_only=True):
    """The packages that repair something, for each installer that has all of them. Nothing is quoted.

    Attributes:
        pip: Requirements for pip or uv, such as "nvidia-nvjitlink-cu12>=12.9,<13".
        conda: The same as conda-forge's packages, such as "libnvjitlink" and "cuda-version=12.9".
        installer: "pip" or "conda": the one that suits what is installed already. Its list is never empty.
        force: Whether they count as installed, so that their files must be put back, and no other package's.
    """

    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    installer: Installer = "pip"
    force: bool = False


class Advice(msgspec.Struct, frozen=True):
    """A next step in one line, and the packages that it installs if that is all it takes."""

    text: str
    requirements: Requirements | None = None
