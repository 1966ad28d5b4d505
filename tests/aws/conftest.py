import pytest

from moorage.sim import Scenario, Simulator
from tests.aws.driver import Driver

DURATIONS = {"endpoint": 600, "update": 300, "delete": 60, "stockout": 1800, "visibility": 30}


@pytest.fixture
def sim():
    """Things take so long that they finish only when a test skips the clock."""
    with Simulator(Scenario(durations=DURATIONS)) as simulator:
        yield simulator


@pytest.fixture
def aws(sim):
    return Driver(sim)
