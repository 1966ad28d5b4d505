import pytest

from moorage.sim import Scenario, Simulator
from tests.access.served import Served
from tests.cli.conftest import cli, sim
from tests.support.cli import Cli

__all__ = ["cli", "sim"]


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    """One `moorage serve` for many tests, each with a stack of its own."""
    with Simulator(Scenario.quick()) as sim, Cli(tmp_path_factory.mktemp("serve"), sim) as cli:
        yield Served(cli, sim)
