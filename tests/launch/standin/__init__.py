"""Builds the stand-in driver, and the g++ builds of kernels that it runs."""

import hashlib
import subprocess
from pathlib import Path

from support import wheels

HERE = Path(__file__).parent


def include_dir(requirements):
    return next(wheels.site(*requirements).glob("nvidia/*/include/cuda.h")).parent


def build_library(directory, *arguments, name="libcuda.so.1"):
    directory.mkdir(parents=True, exist_ok=True)
    shared = ["-shared", "-fPIC", f"-Wl,-soname,{name},-Bsymbolic", "-o", directory / name]
    subprocess.run(["gcc", "-Wall", "-Werror", *shared, *arguments], check=True)
    return directory


def build_driver(directory, requirements=wheels.CU129):
    """Returns the directory, for LD_LIBRARY_PATH."""
    return build_library(directory, "-I", include_dir(requirements), HERE / "driver.c")


def build_nvml(directory):
    return build_library(directory, HERE / "nvml.c", name="libnvidia-ml.so.1")


def build_kernels(directory, source, lowered):
    """Make kernels runnable. `lowered` maps their C++ names to their symbols."""
    for name, symbol in lowered.items():
        source += f'\nextern "C" const entry entry_{symbol} = standin<{name}>::value;'
    directory = Path(directory)
    built = directory / f"{hashlib.sha256(source.encode()).hexdigest()}.built"
    if not built.exists():
        shim = ["-include", HERE / "shim.h", "-I", HERE / "include"]
        command = ["g++", "-std=c++20", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-gnu-unique", *shim]
        subprocess.run([*command, "-o", built, "-xc++", "-"], input=source, text=True, check=True)
    for symbol in lowered.values():
        (directory / f"{symbol}.so").unlink(missing_ok=True)
        (directory / f"{symbol}.so").symlink_to(built)
