import pytest
from diagnosis.lab import HEALTHY, Lab, build_index
from launch import standin


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    return build_index(tmp_path_factory.mktemp("index"))


@pytest.fixture(scope="session")
def driver_dir(tmp_path_factory):
    return standin.build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def empty_lab(machine, index):
    return Lab(machine, index)


@pytest.fixture
def lab(empty_lab):
    """An environment with a torch that works."""
    empty_lab.install(*HEALTHY)
    return empty_lab
