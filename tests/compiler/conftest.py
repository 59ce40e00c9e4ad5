import os
import shutil

import pytest
from compiler.samples import RELEASES

from support import wheels


@pytest.fixture
def cu13(machine):
    """A machine with the newest CUDA 13 wheels."""
    machine.use(*wheels.CU13)
    return machine


@pytest.fixture(params=RELEASES)
def each(request, machine):
    """A machine with each release in turn."""
    machine.use(*RELEASES[request.param])
    return machine


@pytest.fixture
def nvcc(machine):
    """A machine with the newest nvcc and nvJitLink from wheels, and the host's gcc."""
    machine.use(*wheels.NVCC13)
    machine.use(*wheels.CU13)
    machine.env["PATH"] += os.pathsep + os.path.dirname(shutil.which("gcc"))
    return machine
