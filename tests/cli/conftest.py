import pytest

from moorage.sim import Scenario, Simulator
from tests.support.cli import Cli


@pytest.fixture
def sim():
    with Simulator(Scenario.quick()) as simulator:
        yield simulator


@pytest.fixture
def cli(tmp_path, sim):
    with Cli(tmp_path, sim) as commands:
        yield commands
