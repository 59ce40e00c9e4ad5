import os
import shutil
import sys

import pytest

HOST_TOOLS = ("gcc", "g++", "cc", "c++", "as", "ld", "ar", "ranlib", "sh", "cmake", "ninja")


@pytest.fixture
def machine(machine):
    """With a temporary directory of its own, since a tree goes there when the cache cannot hold it."""
    (machine.base / "tmp").mkdir()
    machine.env["TMPDIR"] = str(machine.base / "tmp")
    return machine


@pytest.fixture
def builder(machine):
    """A machine with a host compiler and CMake on its PATH, and no nvcc."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("needs Linux and g++")
    directory = machine.root / "usr/bin"
    directory.mkdir(parents=True)
    search = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
    for name in HOST_TOOLS:
        if path := shutil.which(name, path=search):
            (directory / name).symlink_to(path)
    return machine
