"""The command that installs components."""

from collections.abc import Sequence

from cudasnap._catalog import packages
from cudasnap._catalog.rows import IN_WHEEL_SINCE, MINIMUM_DRIVER, Spec

NEWEST_MAJOR = max(MINIMUM_DRIVER)


def install_command(specs: Sequence[Spec], cuda: str | None, installer: str, platform: str) -> str:
    """How to get components for a CUDA release, "12" or "12.9". With none, for the newest major."""
    first = specs[0]
    if platform.startswith("darwin"):
        return "macOS has no CUDA; use Linux or Windows"
    if first.family == "driver":
        return "install NVIDIA's driver, or give the container a GPU (docker run --gpus all)"
    if first.family == "rocm":
        by_conda = [f"conda install -c conda-forge {name}" for name in first.package.conda]
        return ", or ".join([*by_conda, "install ROCm and set ROCM_PATH"])
    if first.package is packages.CUDLA and not platform.endswith("aarch64"):
        return "cuDLA is for Jetson and other AArch64 boards; install it there"
    cuda = cuda or str(NEWEST_MAJOR)
    if _release(cuda)[0] < (since := max(spec.package.since for spec in specs)):
        command = install_command(specs, str(since), installer, platform)
        return f"there is no package for CUDA {cuda}; move to CUDA {since}, then {command}"
    pip, conda = _pip(specs, cuda), _conda(specs, cuda, platform)
    if conda and installer == "conda":
        return conda
    if pip:
        return pip
    advice = [conda] if conda else []
    advice.append(f"install the CUDA {cuda} toolkit and set CUDA_HOME")
    if all(spec.package.wheel for spec in specs):
        advice.append(f'use cuda="{NEWEST_MAJOR}" after {_pip(specs, str(NEWEST_MAJOR))}')
    return ", or ".join(advice)


def _pip(specs: Sequence[Spec], cuda: str) -> str | None:
    release = _release(cuda)
    major = release[0]
    wanted = [spec.package for spec in specs]
    if any(
        not spec.package.wheel_for(major) or release < IN_WHEEL_SINCE.get(spec.name, ()) for spec in specs
    ):
        return None
    # By itself, the nvcc wheel pulls in the newest nvvm, crt and cudart, with which it cannot build.
    if major >= 13 and any(package.wheel == packages.NVCC.wheel for package in wanted):
        wanted += [packages.NVVM, packages.CUDART, packages.CRT, packages.CCCL]
    pins: list[str] = []
    extras: dict[str, list[str]] = {}
    for package in wanted:
        pin = next((first for first in package.firsts if release < _release(first) < (major + 1,)), cuda)
        # From 13.3 the CCCL wheel has its own numbering, so only cuda-toolkit knows which one matches.
        if package.tracks and not (package is packages.CCCL and major >= 13):
            pins.append(f'"{package.wheel_for(major)}=={pin}.*"')
        elif package.extra:
            extras.setdefault(pin, []).append(package.extra)
        else:
            pins.append(package.wheel_for(major))
    pins += [f'"cuda-toolkit[{",".join(dict.fromkeys(names))}]=={pin}.*"' for pin, names in extras.items()]
    return "pip install " + " ".join(dict.fromkeys(pins))


def _release(cuda: str) -> tuple[int, int]:
    """A major alone stands for its newest minor."""
    major, _, minor = cuda.partition(".")
    return int(major), int(minor or 99)


def _conda(specs: Sequence[Spec], cuda: str, platform: str) -> str | None:
    if not all(spec.package.conda for spec in specs):
        return None
    names = [spec.package.conda[-1 if spec.kind == "headers" else 0] for spec in specs]
    # This one exists only with its target's name: cuda-crt-dev_linux-64.
    target = platform.replace("x86_64", "64").replace("windows", "win")
    names = [f"{name}_{target}" if name in packages.CRT.conda else name for name in names]
    if cuda.startswith("11") and all(spec.package.key for spec in specs):
        # conda-forge has CUDA 11 as one package of libraries, with no compiler and no headers.
        if any(spec.kind in ("headers", "tool") for spec in specs):
            return None
        names = ["cudatoolkit"]
    return f"conda install -c conda-forge {' '.join(dict.fromkeys(names))} cuda-version={cuda}"
