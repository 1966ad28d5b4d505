"""Whatever is terminated or left waiting, a command ends and says what still runs."""

import json
import signal

import pytest

from moorage.runtime.client.connect import open_session
from moorage.sim import Scenario
from tests.support.cli import finish
from tests.support.clock import fast_forward, fill_leftovers
from tests.support.homes import running, sell_out
from tests.support.stacks import ZONES, cluster, out, pool, stack
from tests.support.waiting import until

pytestmark = pytest.mark.slow

A, B, _ = ZONES
RACE = stack(main=cluster(), gpus=pool([A, B], placement={"race": 2}))


async def open_workflows(home, workflow_type):
    query = f"WorkflowType = '{workflow_type}' AND ExecutionStatus = 'Running'"
    async with open_session(home.environ, log=False) as session:
        await session.attend()
        for name in await session.stacks.names():
            await session.stacks.status(name)  # Its record now sees to its timers.
        return [each.id async for each in session.client.list_workflows(query)]


async def terminate(home, workflow_type):
    """As the web UI's Terminate does."""
    query = f"WorkflowType = '{workflow_type}' AND ExecutionStatus = 'Running'"
    async with open_session(home.environ, log=False) as session:

        async def running_now():
            return [each.id async for each in session.client.list_workflows(query)]

        [only] = await until(running_now)
        await session.client.get_workflow_handle(only).terminate()


@pytest.mark.parametrize("victim", ["Up", "Record"])
async def test_a_terminated_race_ends_with_one_pool_and_names_it(home, sim, victim):
    sim.scenario.durations.node_pool = 600
    up = home.begin(RACE)
    await until(lambda: len(sim.ledger.live("gke.node_pool")) == 1 + 2)

    await terminate(home, victim)
    fill_leftovers(sim)

    report = json.loads(finish(up).stdout)
    named = [each["name"] for each in report["kept"]]
    named = named or [report["resources"]["gpus"]["outputs"]["name"]]
    assert list(running(sim)) == named
    home.give("down", "t", "--yes")
    assert sim.ledger.live() == []


async def test_a_terminated_clean_up_is_started_again(home, sim):
    sell_out(sim, out(A))
    sim.scenario.durations.stockout, sim.scenario.durations.node_pool = 3600, 600
    up = home.begin(RACE)
    await until(lambda: len(sim.ledger.live("gke.node_pool")) == 1 + 2)
    sim.skip(600)
    assert any("Staying to remove" in line for line in up.stderr)

    await terminate(home, "CleanUp")
    fast_forward(sim)

    assert finish(up).returncode == 0
    assert [each.place for each in sim.ledger.live("gke.node_pool") if "gpus" in each.name] == [B]


@pytest.mark.parametrize("served", [False, True], ids=["embedded", "served"])
@pytest.mark.parametrize("regions", [[A], [A, "us-east4-a"]], ids=["one region", "two regions"])
async def test_an_edit_supersedes_a_wait_for_capacity(home, sim, served, regions):
    sell_out(sim, out("*"))
    if served:
        assert any("Serving" in line for line in home.start("serve").stderr)
    main = cluster(locations=regions)
    up = home.begin(stack(main=main, gpus=pool(regions, placement={"wait": "7d"})))
    await until(lambda: len(sim.ledger.writes("nodePools.delete")) > len(regions))
    up.send_signal(signal.SIGINT)
    finish(up)

    home.give("up", stack(main=main, gpus=pool(regions, gpu="nvidia-tesla-t4")))

    assert sim.ledger.gpus == 1


async def test_down_restores_a_victim_whose_own_timer_has_no_worker(home, sim):
    sim.scenario.quota = Scenario(quota=[{"metric": "NVIDIA_L4_GPUS", "limit": 1}]).quota
    home.give("up", stack("low", main=cluster(name="shared"), gpus=pool(yields={"grace": "0s"})))
    low = running(sim)
    shared = {"name": "shared", "location": A}
    home.give("up", stack("high", {"priority": 1}, gpus=pool(cluster=shared, preempt=True)))
    [entry] = home.give("status", "low")["destroyed"]
    assert (entry["action"], entry["authority"]) == ("nodes: 1 to 0", "preemption")
    await until(lambda: open_workflows(home, "Restore"))

    home.give("down", "high", "--yes")

    assert running(sim) == low
