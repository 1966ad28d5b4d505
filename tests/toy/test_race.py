"""The toy cloud against SageMaker, in a copy of moorage that has one more registry line."""

import json

import pytest

from moorage.sim import Scenario, Simulator
from tests.support.checkout import copy_of_checkout
from tests.support.cli import finish
from tests.support.homes import homes
from tests.support.stacks import endpoint, stack
from tests.support.waiting import until

pytestmark = pytest.mark.slow

SERVER = {"kind": "toy.server", "sites": ["north", "south"], "otherwise": endpoint()}
STACK = stack(chat=SERVER | {"placement": {"race": 2}})


@pytest.fixture
def sim():
    with Simulator(Scenario.quick()) as sim:
        yield sim


@pytest.fixture
def toy(tmp_path):
    """North is sold out, and south takes its time."""
    for site, stock in {"north": "none", "south": "slow"}.items():
        (tmp_path / "toy" / site).mkdir(parents=True)
        (tmp_path / "toy" / site / "stock").write_text(stock)
    return tmp_path / "toy"


@pytest.fixture
def new_home(tmp_path, sim, toy):
    code = copy_of_checkout(tmp_path / "code")
    with (code / "activities/providers/registry.py").open("a") as registry:
        registry.write('register("tests.toy")\n')
    with homes(tmp_path, sim, PYTHONPATH=str(code), TOY_CLOUD=str(toy)) as another:
        yield another


def servers(toy):
    return [file.parent.name for file in toy.glob("*/*.json")]


def attempts(report):
    tried = report["resources"]["chat"]["attempts"]
    return {each["candidate"]["region"]: each["outcome"] for each in tried}


def assert_settled_and_deletable(home):
    assert [step["action"] for step in home.give("plan", STACK)["steps"]] == ["none"]
    assert home.give("down", STACK, "--yes")["outcome"] == "deleted"


def test_sagemaker_wins_and_the_toy_server_is_deleted(sim, toy, new_home):
    report = new_home().give("up", STACK)

    assert attempts(report) == {"north": "stockout", "south": "superseded", "us-east-1": "placed"}
    assert (servers(toy), sim.ledger.gpus) == ([], 1)
    assert_settled_and_deletable(new_home())
    assert sim.ledger.live() == []


async def test_the_toy_cloud_wins_and_the_endpoint_is_deleted(sim, toy, new_home):
    sim.scenario.durations.endpoint = 3600
    up = new_home().begin(STACK)
    await until(lambda: servers(toy) and sim.ledger.live("sagemaker.endpoint"))

    (toy / "south" / "stock").write_text("plenty")
    next(line for line in up.stderr if "chat" in line and "ready" in line)
    sim.skip(3600)  # SageMaker deletes no endpoint while it is creating it.

    report = json.loads(finish(up).stdout)
    assert attempts(report) == {"north": "stockout", "south": "placed", "us-east-1": "superseded"}
    assert (servers(toy), sim.ledger.live()) == (["south"], [])
    assert_settled_and_deletable(new_home())
    assert servers(toy) == []
