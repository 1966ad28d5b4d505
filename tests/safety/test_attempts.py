"""An attempt that has come to run is never lost to an interruption."""

import json
import signal
from copy import deepcopy

import pytest

from tests.support import eks
from tests.support.cli import finish
from tests.support.clock import fill_leftovers
from tests.support.homes import deletes, running, sell_out
from tests.support.stacks import ZONES, cluster, endpoint, out, pool, stack
from tests.support.waiting import until

pytestmark = pytest.mark.slow

A, B, _ = ZONES
EAST = "us-east4-a"
CLOUDS = {
    "gke": (stack(main=cluster(), gpus=pool()), "gke.node_pool", "labels"),
    "eks": (stack(main=eks.eks_cluster(), gpus=eks.node_group()), "eks.node_group", "labels"),
    "sagemaker": (stack(gpus=endpoint()), "sagemaker.endpoint", "tags"),
}


def edited(document, **fields):
    document = deepcopy(document)
    document["resources"]["gpus"] |= fields
    return document


def attempts(sim, kind):
    return [each for each in sim.ledger.created(kind) if each.name.startswith("t-gpus")]


def creates_take(sim, seconds):
    sim.scenario.durations.node_pool = sim.scenario.durations.endpoint = seconds


def deliver(sim):
    creates_take(sim, 0.2)
    sim.skip(600)


async def interrupt_a_create(home, sim, document, kind, how=signal.SIGKILL):
    creates_take(sim, 600)
    up = home.begin(document)
    await until(lambda: attempts(sim, kind))
    up.send_signal(how)
    finish(up)


@pytest.mark.parametrize(
    ("cloud", "how", "protect"),
    [
        ("gke", signal.SIGINT, False),
        ("gke", signal.SIGKILL, True),
        ("eks", signal.SIGKILL, False),
        ("sagemaker", signal.SIGINT, False),
    ],
)
async def test_an_edit_after_an_interrupted_create_keeps_what_was_delivered(
    home, sim, cloud, how, protect
):
    document, kind, labels = CLOUDS[cloud]
    document = edited(document, protect=protect)
    await interrupt_a_create(home, sim, document, kind, how)
    deliver(sim)
    sell_out(sim, out("*", type="*"))

    report = home.give("up", edited(document, **{labels: {"team": "chat"}}))

    [only] = attempts(sim, kind)
    assert (running(sim), deletes(sim)) == ({only.name: 1}, [])
    assert [step["action"] for step in report["plan"]["steps"]][-1] == "update"


async def test_an_edit_takes_over_a_create_that_is_still_going(home, sim):
    document, kind, _ = CLOUDS["gke"]
    await interrupt_a_create(home, sim, document, kind)

    up = home.begin(edited(document, labels={"team": "chat"}))
    assert any("its nodes to run" in line and "gpus" in line for line in up.stderr)
    deliver(sim)

    assert finish(up).returncode == 0
    [only] = attempts(sim, kind)
    assert (only.gpus, only.body["config"]["labels"]["team"], deletes(sim)) == (1, "chat", [])


async def test_an_edit_that_would_cost_a_delivered_attempt_asks(home, sim):
    document, kind, _ = CLOUDS["gke"]
    await interrupt_a_create(home, sim, edited(document, nodes=2), kind)
    deliver(sim)

    for edit in ({"nodes": 1}, pool(gpu="nvidia-tesla-t4")):
        home.give("up", edited(document, **edit), status=4)

    assert (sim.ledger.gpus, deletes(sim)) == (2, [])


async def test_a_cancel_deletes_what_its_run_made_and_says_by_what_right(home, sim):
    document, kind, _ = CLOUDS["gke"]
    await interrupt_a_create(home, sim, document, kind, signal.SIGINT)
    sim.scenario.durations.delete = 0

    cancel = home.start("cancel", "t", "--json")
    assert any("Staying to remove" in line for line in cancel.stderr)
    fill_leftovers(sim)

    [entry] = json.loads(finish(cancel).stdout)["destroyed"]
    assert (entry["key"], entry["authority"], sim.ledger.gpus) == ("gpus", "cancel", 0)


async def test_an_attempt_that_fills_after_no_capacity_is_kept_for_the_next_up(home, sim):
    document, kind, _ = CLOUDS["gke"]
    sell_out(sim, out(A))
    sim.scenario.durations.stockout = 600
    up = home.begin(document)
    assert any("Staying to remove" in line for line in up.stderr)

    fill_leftovers(sim)

    result = finish(up)
    [kept] = json.loads(result.stdout)["kept"]
    assert (result.returncode, running(sim)) == (3, {kept["name"]: 1})
    assert "is kept, and may be billed" in home.run("status", "t").stdout
    assert home.give("up", document)["kept"] == []
    assert (len(attempts(sim, kind)), sim.ledger.gpus) == (1, 1)


@pytest.mark.parametrize("lost_at", ["pool", "cluster"])
async def test_a_lost_home_carries_on_with_a_move_of_region(home, another_home, sim, lost_at):
    document = stack(main=cluster(locations=[A, EAST]), gpus=pool([A, EAST]))
    sell_out(sim, out(A))
    reached = []

    def stall(call):
        if call.place == EAST:
            sim.scenario.durations.cluster = 600 if lost_at == "cluster" else 0.2
            creates_take(sim, 600)

    sim.before("clusters.create", stall, times=2)
    made = {"pool": "nodePools.create", "cluster": "clusters.create"}[lost_at]
    sim.after(made, lambda call: call.applied and reached.append(call.place), times=99)
    home.begin(document)
    await until(lambda: EAST in reached)
    home.lose()
    sim.scenario.durations.cluster = 0.2
    creates_take(sim, 0.2)

    up = another_home().begin(document)
    assert any("to wait for" in line or "to create" in line for line in up.stderr)
    sim.skip(600)

    assert finish(up).returncode == 0
    assert [each.place for each in sim.ledger.live("gke.cluster")] == [EAST]
    assert [each.gpus for each in attempts(sim, "gke.node_pool") if each.place == EAST] == [1]


async def test_a_failed_eks_group_that_runs_machines_is_not_dropped_unasked(
    home, another_home, sim
):
    group = eks.node_group(nodes=2, candidates=[{"instance_types": [eks.G6]}])
    document = stack(main=eks.eks_cluster(), gpus=group)
    sell_out(sim, out("us-east-1", type=eks.G6, count=1))
    sim.scenario.durations.stockout = 600
    sim.after("eks:CreateNodegroup", lambda call: home.lose())
    home.begin(document)
    await until(lambda: sim.ledger.gpus)
    sim.skip(600)
    assert [each.state for each in sim.ledger.live("eks.node_group")] == ["CREATE_FAILED"]

    another_home().give("up", document, status=4)

    assert (sim.ledger.gpus, deletes(sim)) == (1, [])
