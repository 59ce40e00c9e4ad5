import shutil
import tempfile
from pathlib import Path

import pytest
from sharing.subjects import Subject, chmod_all, copy_nvrtc

from support.machine import Machine


@pytest.fixture(scope="session")
def public():
    """A directory that every user can enter, as pytest's own is not."""
    directory = Path(tempfile.mkdtemp(prefix="cudasnap-tests-"))
    directory.chmod(0o755)
    yield directory
    chmod_all(directory, "u+rwX")
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def nvrtc_site(public):
    return copy_nvrtc(public / "site")


@pytest.fixture
def machine(public):
    directory = Path(tempfile.mkdtemp(dir=public))
    directory.chmod(0o755)
    return Machine(directory / "machine")


@pytest.fixture(params=["snapshots", "kernels"])
def subject(request, machine, nvrtc_site):
    return Subject(machine, nvrtc_site, request.param)


@pytest.fixture
def kernel(machine, nvrtc_site):
    return Subject(machine, nvrtc_site, "kernels")
