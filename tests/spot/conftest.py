import pytest

from moorage.sim import Scenario, Simulator
from tests.spot.pools import BOOT, STOCKOUT, Eks, Gke


@pytest.fixture
def interruptions():
    return []


@pytest.fixture
def sim(interruptions):
    """Machines boot so slowly that they run only once a test moves the clock."""
    durations = {"node_pool": BOOT, "stockout": STOCKOUT}
    with Simulator(Scenario(durations=durations, interruptions=interruptions)) as simulator:
        yield simulator


@pytest.fixture(params=[Gke, Eks])
def cloud(request, sim):
    return request.param(sim)


@pytest.fixture
def gke(sim):
    return Gke(sim)


@pytest.fixture
def eks(sim):
    return Eks(sim)
