import importlib.util
import os

import pytest
from hypothesis import HealthCheck, settings

from support import wheels
from support.machine import Machine

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


@pytest.fixture(scope="session")
def driver_dir(tmp_path_factory):
    """A directory that holds the stand-in for NVIDIA's driver."""
    from launch import standin

    return standin.build_driver(tmp_path_factory.mktemp("driver"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch") and not importlib.util.find_spec("torch"):
        if os.environ.get("CUDASNAP_TEST_STRICT"):
            pytest.fail("torch is not installed")
        pytest.skip("needs torch; docs/extending.md says how to get its CPU build")


def pytest_sessionfinish(session):
    """Sites share their files, so one test's edit would mislead every later run."""
    if not hasattr(session.config, "workerinput") and (edited := wheels.edited_files()):
        pytest.exit(f"a test edited {edited[0]}: fix the test, and delete {wheels.STORE}", returncode=1)
