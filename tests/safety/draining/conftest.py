import pytest

from moorage.sim import Scenario, Simulator
from tests.safety.draining.support import Site
from tests.support.world import World


@pytest.fixture
async def linked(temporal, kubernetes):
    """A world whose clusters all lead to the real API server."""
    with Simulator(Scenario.quick(kubernetes=kubernetes.link)) as sim:
        async with World(temporal, sim) as world:
            yield world


@pytest.fixture
def site(kubernetes):
    return Site(kubernetes)
