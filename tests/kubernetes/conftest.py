import pytest

from moorage.sim import Scenario, Simulator
from tests.support.world import World


@pytest.fixture
async def world(temporal, kubernetes):
    """Its clusters all lead to the real API server, as does the context `test`."""
    environ = kubernetes.environ | {"MOORAGE_SECRET_TOKEN": "a-real-secret"}
    with Simulator(Scenario.quick(kubernetes=kubernetes.link)) as sim:
        async with World(temporal, sim, environ) as world:
            yield world
