"""How to install and reinstall components: the packages, and the command that names them."""

import re
from collections.abc import Collection, Sequence

from cudasnap._catalog import packages
from cudasnap._catalog.index import BY_ID
from cudasnap._catalog.releases import MAJORS, TOOLKIT_WHEEL_SINCE, WHEELS_SINCE
from cudasnap._catalog.requirements import Advice, Installer, Requirements
from cudasnap._catalog.sets import NVRTC_SET
from cudasnap._catalog.spec import Package, Spec
from cudasnap._release import Release

_NEWEST = Release((MAJORS[-1],))
_SHELL_CHARACTERS = frozenset("*[]<>!~, ")


def installer_for(sources: Collection[str]) -> Installer:
    """The installer to name in advice, given the sources of the components that are there already."""
    return "conda" if "conda" in sources and "wheel" not in sources else "pip"


def nvrtc_install_command(release: Release, installer: Installer, platform: str) -> str:
    """How to get the NVRTC of a release, with the headers that kernels need."""
    return install_command([BY_ID[each] for each in NVRTC_SET], release, installer, platform)


def install_command(
    specs: Sequence[Spec], release: Release | None, installer: Installer, platform: str
) -> str:
    """The text of `install_advice`."""
    return install_advice(specs, release, installer, platform).text


def install_advice(
    specs: Sequence[Spec],
    release: Release | None,
    installer: Installer,
    platform: str,
    *,
    force: bool = False,
) -> Advice:
    """How to get components of one family.

    Args:
        specs: The components.
        release: The CUDA release that they must belong to. None stands for the newest major.
        installer: The one to name if it has them. Otherwise the advice names another way.
        platform: Such as "linux-x86_64".
        force: Whether the installer may believe that they are installed already.
    """
    first = specs[0]
    if platform.startswith("darwin"):
        return Advice("macOS has no CUDA; use Linux or Windows")
    if first.family == "driver":
        return Advice("install NVIDIA's driver, or give the container a GPU (docker run --gpus all)")
    if first.family == "rocm":
        by_conda = [f"conda install -c conda-forge {name}" for name in first.package.conda]
        return Advice(", or ".join([*by_conda, "install ROCm and set ROCM_PATH"]))
    if first.package is packages.CUDLA and not platform.endswith("aarch64"):
        return Advice("cuDLA is for Jetson and other AArch64 boards; install it there")
    release = release or _NEWEST
    first_major = max(max(spec.first_major, spec.package.first_major) for spec in specs)
    if release.major < first_major:
        later = install_command(specs, Release((first_major,)), installer, platform)
        return Advice(f"there is no package for CUDA {release}; move to CUDA {first_major}, then {later}")
    if (last_major := first.package.last_major) and release.major > last_major:
        earlier = install_command(specs, Release((last_major,)), installer, platform)
        return Advice(f'{first.name} ended with CUDA {last_major}; use cuda="{last_major}" after {earlier}')

    for_pip, for_conda = _for_pip(specs, release), _for_conda(specs, release, platform)
    if for_pip or (for_conda and installer == "conda"):
        installer = installer if for_conda else "pip"
        return advice_for(Requirements(pip=for_pip, conda=for_conda, installer=installer, force=force))
    by_conda_alone = Requirements(conda=for_conda, installer="conda", force=force) if for_conda else None
    ways = [command(by_conda_alone)] if by_conda_alone else []
    ways.append(f"install the CUDA {release} toolkit and set CUDA_HOME")
    if newest := _for_pip(specs, _NEWEST):
        ways.append(f'use cuda="{_NEWEST}" after {command(Requirements(pip=newest))}')
    return Advice(", or ".join(ways), by_conda_alone)


def reinstall_advice(package: str, version: str, installer: Installer) -> Advice:
    """How to restore the files of an installed wheel or conda package, and change no other."""
    exact = (f"{package}=={version}",)
    if installer == "conda":
        return advice_for(Requirements(conda=exact, installer="conda", force=True))
    return advice_for(Requirements(pip=exact, force=True))


def advice_for(requirements: Requirements) -> Advice:
    return Advice(command(requirements), requirements)


def command(requirements: Requirements) -> str:
    """The command line, in the quoting that POSIX shells, cmd and PowerShell share."""
    is_conda = requirements.installer == "conda"
    words = [requirements.installer, "install"]
    if requirements.force:
        words += ["--force-reinstall", "--no-deps"]
    # What is reinstalled at an exact version comes from the channel that the user took it from.
    if is_conda and not all("==" in each for each in requirements.conda):
        words += ["-c", "conda-forge"]
    for each in requirements.conda if is_conda else requirements.pip:
        words.append(each if _SHELL_CHARACTERS.isdisjoint(each) else f'"{each}"')
    return " ".join(words)


def with_installers(advice: str, *, pip: str, conda: str) -> str:
    """Advice in which the words that start each `command` are replaced by these."""
    return re.sub(
        r"(?<![\w/-])(pip|conda) install(?= )", lambda start: pip if start[1] == "pip" else conda, advice
    )


def nearest_release(package: Package, release: Release) -> Release:
    """The release itself, or the first of its major for which the package has a good wheel."""
    firsts = (first for first in package.first_releases if first.major == release.major)
    return next((first for first in firsts if _is_before(release, first)), release)


def _is_before(release: Release, other: Release) -> bool:
    """Whether a release is older than another. A major alone stands for its newest minor."""
    return release < other and not release.includes(other)


def _for_pip(specs: Sequence[Spec], release: Release) -> tuple[str, ...]:
    """Empty unless wheels have every one of the components."""
    major = release.major
    for spec in specs:
        if not spec.package.wheel_for(major):
            return ()
        if spec.package.version_follows_cuda and _is_before(release, WHEELS_SINCE):
            return ()
        if spec.in_wheel_since and _is_before(release, spec.in_wheel_since):
            return ()
    wanted = [spec.package for spec in specs]
    # By itself, the nvcc wheel pulls in the newest nvvm, crt and cudart, with which it cannot build.
    if major >= 13 and any(package.wheel == packages.NVCC.wheel for package in wanted):
        wanted += [packages.NVVM, packages.CUDART, packages.CRT, packages.CCCL]
    requirements: list[str] = []
    toolkit_extras: dict[Release, list[str]] = {}
    for package in wanted:
        pin = nearest_release(package, release)
        # From 13.3 the CCCL wheel has its own numbering, so only cuda-toolkit knows which one matches.
        if package.version_follows_cuda and not (package is packages.CCCL and major >= 13):
            requirements.append(f"{package.wheel_for(major)}=={pin}.*")
        elif package.toolkit_extra:
            pin = TOOLKIT_WHEEL_SINCE if _is_before(pin, TOOLKIT_WHEEL_SINCE) else pin
            toolkit_extras.setdefault(pin, []).append(package.toolkit_extra)
        else:
            requirements.append(package.wheel_for(major))
    for pin, extras in toolkit_extras.items():
        requirements.append(f"{packages.TOOLKIT_WHEEL}[{','.join(dict.fromkeys(extras))}]=={pin}.*")
    return tuple(dict.fromkeys(requirements))


def _for_conda(specs: Sequence[Spec], release: Release, platform: str) -> tuple[str, ...]:
    """Empty unless conda-forge has every one of the components."""
    if not all(spec.package.conda for spec in specs):
        return ()
    names = [spec.package.conda[-1 if spec.kind == "headers" else 0] for spec in specs]
    # The crt package exists only with its target's name: cuda-crt-dev_linux-64.
    target = platform.replace("x86_64", "64").replace("windows", "win")
    names = [f"{name}_{target}" if name in packages.CRT.conda else name for name in names]
    if release.major == 11 and all(spec.package.version_json_key for spec in specs):
        # conda-forge has the CUDA 11 toolkit as one package of libraries, with no compiler and no headers.
        if any(spec.kind in ("headers", "tool") for spec in specs):
            return ()
        names = ["cudatoolkit"]
    return (*dict.fromkeys(names), f"cuda-version={release}")
