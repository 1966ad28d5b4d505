"""The commands that people use on a stack that is already up."""

import json

import pytest

from moorage.sim import Scenario
from tests.support.stacks import ZONES, address, cluster, out, pool, stack

pytestmark = pytest.mark.slow


def test_a_saved_plan_is_consent_for_exactly_that_plan(cli, sim):
    assert cli.run("up", cli.write(stack(old=address(), kept=address()))).returncode == 0
    file = cli.write(stack(kept=address()))
    assert cli.run("plan", file, "--out", "plan.json", "--exit-code").returncode == 4

    assert cli.run("up", "--plan", "plan.json").returncode == 0
    assert [each.name for each in sim.ledger.live()] == ["t-kept"]

    assert cli.run("release", "t", "kept").returncode == 0
    writes = len(sim.ledger.writes())
    assert cli.run("up", "--plan", "plan.json").returncode != 0
    assert cli.run("down", file, "--yes").returncode == 0
    assert (len(sim.ledger.writes()), len(sim.ledger.live())) == (writes, 1)


def test_capacity_shows_the_stockout_that_a_run_met(cli, sim):
    sim.scenario.stock = Scenario(stock=out(ZONES[0])).stock
    assert cli.run("up", cli.write(stack(main=cluster(), gpus=pool(ZONES)))).returncode == 0

    [stockout] = json.loads(cli.run("capacity", "--json").stdout)["stockouts"]

    assert ZONES[0] in stockout["market"]


def test_a_rehearsal_leaves_the_configured_cloud_and_state_alone(cli, sim):
    scenario = cli.write({"durations": {"address": 0}}, "scenario.json")

    result = cli.run("up", cli.write(stack(ip=address())), f"--simulate={scenario}", "--json")

    assert json.loads(result.stdout)["outcome"] == "ready"
    assert (sim.ledger.calls, cli.home.exists()) == ([], False)
