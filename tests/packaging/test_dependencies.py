"""What pip does with our requirements. It resolves offline, against wheels that hold only metadata."""

import configparser
import json
import os
import re
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TOOLKIT_PARTS = ("nvrtc", "cudart", "nvcc", "nvvm", "crt", "cccl", "nvjitlink")
# What these torch releases require of the packages that we require too.
TORCH = {
    "2.9.1": ["filelock"],
    "2.10.0": ["filelock", "cuda-bindings==12.9.4"],
    "2.11.0": ["filelock", "cuda-bindings>=13.0.3,<14", "cuda-toolkit[cudart,nvrtc]==13.0.2"],
}
OTHERS = {
    "anyio": "4.17.0",
    "argcomplete": "3.6.2",
    "cramjam": "2.15.1",
    "msgspec": "0.23.0",
    "packaging": "26.0",
    "platformdirs": "4.16.0",
    "pyelftools": "0.33",
    "rich": "15.0.0",
}


class Index:
    """A directory of wheels, and an empty environment to install them in."""

    def __init__(self, base):
        self.wheels, self.venv = base / "wheels", base / "venv"
        self.wheels.mkdir()
        venv.create(self.venv, symlinks=True)

    def add(self, name, version, requires=(), extras=()):
        stem = f"{name.replace('-', '_')}-{version}"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        metadata += [f"Provides-Extra: {extra}" for extra in extras]
        metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
        with zipfile.ZipFile(self.wheels / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata) + "\n")
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")

    def install(self, *requirements):
        """The version of each package that pip installed or replaced."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        command = [sys.executable, "-m", "pip", "--python", self.venv, "install", "--quiet", "--report", "-"]
        command += ["--no-index", "--find-links", self.wheels, *requirements]
        report = json.loads(subprocess.check_output(command, env={**env, "PIP_CONFIG_FILE": os.devnull}))
        return {each["metadata"]["name"]: each["metadata"]["version"] for each in report["install"]}


@pytest.fixture
def index(tmp_path):
    index = Index(tmp_path)
    extras = PROJECT["optional-dependencies"]
    optional = [f"{requirement}; extra == '{extra}'" for extra in extras for requirement in extras[extra]]
    index.add("cudasnap", "1", [*PROJECT["dependencies"], *optional], extras)
    for version in ("12.9.4", "12.9.11", "13.0.3", "13.5.1"):
        index.add("cuda-bindings", version)
        index.add("cuda-python", version, [f"cuda-bindings~={version}"])
    for version in ("12.9.1", "13.0.2", "13.5.1"):
        index.add("cuda-toolkit", version, extras=TOOLKIT_PARTS)
    for version in ("3.30.0", "4.7.0"):
        index.add("filelock", version)
    for version, requires in TORCH.items():
        index.add("torch", version, requires)
    for name, version in OTHERS.items():
        index.add(name, version)
    return index


@pytest.mark.parametrize(
    "installed",
    [
        ["torch==2.9.1"],
        ["torch==2.10.0"],
        ["torch==2.11.0", "cuda-bindings==13.0.3"],
        ["filelock<4"],  # as virtualenv 21.2 requires
    ],
    ids=" ".join,
)
def test_installing_with_no_extra_replaces_no_package(index, installed):
    before = index.install(*installed)
    added = index.install("cudasnap")
    assert "cudasnap" in added
    assert {name: added[name] for name in before if name in added} == {}


@pytest.mark.parametrize("major", ["12", "13"])
def test_an_extra_brings_cuda_python_of_its_own_major(index, major):
    added = index.install(f"cudasnap[cu{major}]")
    assert {added[name].split(".")[0] for name in ("cuda-python", "cuda-bindings", "cuda-toolkit")} == {major}


def test_the_lowest_environment_pins_each_lower_bound():
    config = configparser.ConfigParser(interpolation=None)
    config.read(ROOT / "tox.ini")
    pins = [line for line in config["testenv:lowest"]["deps"].split() if "==" in line]
    assert pins == [
        "==".join(re.match(r"(.+?)>=([\d.]+)", each).groups()) for each in PROJECT["dependencies"]
    ]
