import pytest

from moorage.sim import Scenario, Simulator
from tests.gcp.verbs.driver import Driver, want


@pytest.fixture
def sim():
    """Slow enough that things end only when a test moves the clock."""
    durations = dict.fromkeys(("cluster", "node_pool", "address", "update", "delete"), 9)
    with Simulator(Scenario(durations=durations | {"visibility": 9, "stockout": 100})) as sim:
        yield sim


@pytest.fixture
def google(sim):
    return Driver(sim)


@pytest.fixture
async def cluster(google, sim):
    observed = await google.up(want("gke.cluster", "main", locations="us-central1-b"))
    sim.skip(10)
    return observed


@pytest.fixture
def pool(cluster):
    def desired(**fields):
        usual = {"nodes": 2, "candidates": {"gpu": "l4", "zones": "us-central1-a"}}
        return want("gke.node_pool", "gpus", cluster, **{"cluster": "main", **usual, **fields})

    return desired
