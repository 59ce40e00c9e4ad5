import pytest
from diagnosis.lab import HEALTHY, Lab, build_index


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    return build_index(tmp_path_factory.mktemp("index"))


@pytest.fixture
def empty_lab(machine, index):
    return Lab(machine, index)


@pytest.fixture
def lab(empty_lab):
    """An environment with a torch that works."""
    empty_lab.install(*HEALTHY)
    return empty_lab
