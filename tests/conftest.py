import pytest
from hypothesis import HealthCheck, settings

from support.machine import Machine

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")
