"""The simulator takes spot machines back."""

import json
from http.client import HTTPConnection

import pytest

from moorage.sim.nodes import eks_nodes, gke_nodes
from tests.spot.pools import BOOT, STOCKOUT

DAY = 86400


def post(sim, body):
    connection = HTTPConnection(sim.url.removeprefix("http://"))
    connection.request("POST", "/_sim/interrupt", body)
    reply = connection.getresponse()
    answer = reply.status, json.load(reply)
    connection.close()
    return answer


async def test_machines_go_with_their_nodes_and_return_with_the_stock(cloud, sim):
    ref = await cloud.up()
    cloud.run_out()

    assert (sim.interrupt(type="other"), sim.interrupt(place="elsewhere")) == (0, 0)
    assert (sim.interrupt(count=1), sim.interrupt()) == (1, 1)
    sim.skip(DAY)

    assert not any(node.gpus for node in [*gke_nodes(sim.gcp), *eks_nodes(sim.aws)])
    assert cloud.history[-3:] == [2, 1, 0]
    assert [each.pool for each in sim.ledger.interruptions()] == [ref.name] * 2
    cloud.refill()
    assert (cloud.history[-1], sim.ledger.losses()) == (2, [])


async def test_other_capacity_is_left_alone(cloud, sim):
    cloud.run_out()
    await cloud.up(candidates=cloud.candidate | {"capacity": "on-demand"})
    assert (sim.interrupt(), cloud.history[-1]) == (0, 2)


async def test_machines_run_until_their_notice_ends(cloud, sim):
    await cloud.up()
    cloud.run_out()
    assert (sim.interrupt(notice=DAY), sim.interrupt(), cloud.history[-1]) == (2, 0, 2)
    sim.skip(DAY)
    assert cloud.history[-1] == 0


async def test_a_pool_may_be_deleted_during_the_notice(cloud, sim):
    ref = await cloud.up()
    sim.interrupt(notice=DAY)
    await cloud.adapter.delete(ref)
    sim.skip(2 * DAY)
    assert (sim.ledger.interruptions(), sim.ledger.gpus, cloud.history[-1]) == ([], 0, 0)


async def test_eks_launches_a_replacement_during_the_notice(eks, sim):
    await eks.up()
    sim.interrupt(count=1, notice=DAY)
    sim.skip(DAY)
    assert eks.history[-3:] == [2, 3, 2]


async def test_eks_keeps_the_issue_of_a_loss_until_a_launch_succeeds(eks, sim):
    ref = await eks.up()
    eks.run_out()
    sim.interrupt(count=1)
    sim.skip(STOCKOUT)
    eks.autoscale(ref.name, 1)
    assert (await eks.observe()).status == "DEGRADED"
    eks.autoscale(ref.name, 2)
    eks.refill()
    assert (await eks.observe()).status == "ACTIVE"


@pytest.mark.parametrize(
    "interruptions", [[{"count": 1, "after": DAY, "notice": 30, "lasts": DAY}]]
)
async def test_a_scenario_counts_from_the_first_running_machine(cloud, sim):
    sim.skip(2 * DAY)
    ref = await cloud.up()
    sim.skip(3 * DAY)

    [pool] = sim.ledger.created(ref.kind, named=ref.name)
    (lost_at, left), (back_at, back) = pool.history[-2:]
    assert (left, back) == (1, 2)
    assert lost_at - pool.history[0][0] == pytest.approx(DAY + 30)
    assert DAY < back_at - lost_at < DAY + BOOT + 1


async def test_another_process_can_interrupt(gke, sim):
    await gke.up()
    assert post(sim, '{"count": 1}') == (200, {"interrupted": 1})
    assert post(sim, "") == (200, {"interrupted": 1})


@pytest.mark.parametrize(
    ("body", "field"), [('{"count": -1}', "count"), ('{"after": 1}', "after"), ("[", "body")]
)
def test_a_bad_request_names_its_field(sim, body, field):
    status, answer = post(sim, body)
    assert (status, answer["error"]["message"].partition(":")[0]) == (400, field)
