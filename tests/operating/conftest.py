import pytest

from moorage.sim import Scenario, Simulator
from tests.support.cli import Cli
from tests.support.collector import Collector


@pytest.fixture
def sim():
    with Simulator(Scenario.quick()) as sim:
        yield sim


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
async def client(temporal):
    return await temporal.namespace()


@pytest.fixture
def cli(tmp_path, sim, temporal, client):
    """Commands that are clients, or workers, of a separate server."""
    cluster = {"TEMPORAL_ADDRESS": temporal.address, "TEMPORAL_NAMESPACE": client.namespace}
    with Cli(tmp_path, sim, **cluster) as cli:
        yield cli
