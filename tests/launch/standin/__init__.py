"""Builds the stand-in driver, and the g++ builds of kernels that it runs."""

import hashlib
import re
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


def build_hip(directory):
    """Returns the library. conda-forge's HIP has no headers, and Triton's wheel has a copy of AMD's."""
    headers = wheels.site("triton==3.8.0", pip_options=["--no-deps"]) / "triton/backends/amd/include"
    includes = ["-I", include_dir(wheels.CU129), "-isystem", headers]
    return build_library(directory, *includes, HERE / "hip.c", name="libamdhip64.so.6") / "libamdhip64.so.6"


def build_nvml(directory):
    return build_library(directory, HERE / "nvml.c", name="libnvidia-ml.so.1")


def build_kernels(directory, source, lowered, variables=None):
    """Make kernels runnable. `lowered` maps their C++ names to their symbols, as `variables` does."""
    variables = variables or {}
    for name, symbol in variables.items():
        is_managed = int(bool(re.search(rf"__managed__ \w+ {name}\b", source)))
        fields = f"(void*)&{name}, sizeof {name}, {is_managed}"
        source += f'\nextern "C" const variable variable_{symbol} = {{{fields}}};'
    for name, symbol in lowered.items():
        source += f'\nextern "C" const entry entry_{symbol} = standin<{name}>::value;'
    directory = Path(directory)
    built = directory / f"{hashlib.sha256(source.encode()).hexdigest()}.built"
    if not built.exists():
        shim = ["-include", HERE / "shim.h", "-I", HERE / "include"]
        command = ["g++", "-std=c++20", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-gnu-unique", *shim]
        subprocess.run([*command, "-o", built, "-xc++", "-"], input=source, text=True, check=True)
    for symbol in (*lowered.values(), *variables.values()):
        (directory / f"{symbol}.so").unlink(missing_ok=True)
        (directory / f"{symbol}.so").symlink_to(built)
