"""The command that installs components."""

from collections.abc import Sequence

from cudasnap.catalog import packages
from cudasnap.catalog.rows import MINIMUM_DRIVER, Spec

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
    cuda = cuda or str(NEWEST_MAJOR)
    if int(cuda.partition(".")[0]) < (since := max(spec.package.since for spec in specs)):
        command = install_command(specs, str(since), installer, platform)
        return f"there is no package for CUDA {cuda}; move to CUDA {since}, then {command}"
    pip, conda = _pip(specs, cuda), _conda(specs, cuda)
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
    major = int(cuda.partition(".")[0])
    pins, extras = [], []
    for spec in specs:
        package = spec.package
        wheel = package.wheel_for(major)
        if not wheel or (spec.name == "cicc" and major < 13):
            return None
        # From 13.3 the CCCL wheel has its own numbering, so only cuda-toolkit knows which one matches.
        if package.tracks and not (package is packages.CCCL and major >= 13):
            pins.append(f'"{wheel}=={cuda}.*"')
        elif package.extra:
            extras.append(package.extra)
        else:
            pins.append(wheel)
    if extras:
        pins.append(f'"cuda-toolkit[{",".join(dict.fromkeys(extras))}]=={cuda}.*"')
    return "pip install " + " ".join(dict.fromkeys(pins))


def _conda(specs: Sequence[Spec], cuda: str) -> str | None:
    if not all(spec.package.conda for spec in specs):
        return None
    names = [spec.package.conda[-1 if spec.kind == "headers" else 0] for spec in specs]
    if cuda.startswith("11") and all(spec.package.key for spec in specs):
        # conda-forge has CUDA 11 as one package of libraries, with no compiler and no headers.
        if any(spec.kind in ("headers", "tool") for spec in specs):
            return None
        names = ["cudatoolkit"]
    return f"conda install -c conda-forge {' '.join(dict.fromkeys(names))} cuda-version={cuda}"
