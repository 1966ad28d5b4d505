"""GKE's own upgrades and its autoscaler change a pool's size behind moorage's back."""

import time

import pytest

from moorage.activities.providers.gcp.compute.instance_groups import logged_error
from moorage.sim import StockRule
from tests.gcp.verbs.driver import effects, want

HOUR = 3600


@pytest.mark.parametrize(
    ("api", "nodes"), [({}, 3), ({"upgradeSettings": {"strategy": "BLUE_GREEN"}}, 4)]
)
async def test_the_nodes_that_an_upgrade_adds_are_no_drift(google, sim, pool, api, nodes):
    made = await google.up(pool(api=api))
    sim.gcp.upgrade(made.ref.name, HOUR)
    during = await google.look(made, pool(api=api))
    assert (during.size, during.changes) == (nodes, [])
    assert effects(await google.look(made, pool(api=api, nodes=1))) == {"nodes": "disruptive"}
    sim.skip(HOUR + 1)
    sim.gcp.autoscale(made.ref.name, 3)
    assert effects(await google.look(made, pool(api=api))) == {"nodes": "disruptive"}


async def test_nor_are_those_of_the_system_pool(google, sim, cluster):
    sim.gcp.upgrade("system", HOUR)
    during = await google.look(cluster, want("gke.cluster", "main", locations="us-central1-b"))
    assert (during.phase, during.changes) == ("ready", [])


async def test_a_create_that_got_one_node_of_four_has_failed(google, sim, pool):
    sim.scenario.stock.append(StockRule(type="nvidia-l4", count=1))
    desired = pool(nodes=4, autoscaling={"max": 4})
    ref = await google.start(desired)
    sim.skip(200)
    sim.gcp.drop_failed_instances(ref.name)
    seen = await google.settle(ref, desired)
    assert (seen.phase, seen.error.class_) == ("failed", "stockout")
    assert seen.note == "1 of 4 nodes running"


@pytest.mark.parametrize("least", [0, 1])
async def test_nodes_that_cannot_come_back_are_a_stockout(google, sim, pool, least):
    desired = pool(nodes=1, autoscaling={"min": least, "max": 4})
    made = await google.up(desired)
    sim.scenario.stock.append(StockRule(type="nvidia-l4"))
    sim.gcp.preempt(made.ref.name)
    sim.gcp.drop_failed_instances(made.ref.name)
    seen = await google.look(made, desired)
    assert (seen.size, seen.phase, seen.error.class_) == (0, "pending", "stockout")
    assert seen.delivered
    assert effects(seen) == ({"nodes": "harmless"} if least else {})
    cloud, body = google.kind(desired).cloud, sim.gcp.pools()[-1].body
    assert await logged_error(cloud, body, since=time.time() + 24 * HOUR) is None


async def test_a_pool_that_was_scaled_down_as_idle_is_ready(google, sim, pool):
    desired = pool(autoscaling={"max": 4})
    made = await google.up(desired)
    sim.gcp.autoscale(made.ref.name, 0)
    assert (await google.look(made, desired)).phase == "ready"


async def test_an_old_pool_in_error_is_not_failed_by_a_new_shortage(google, sim, pool):
    sim.scenario.stock.append(StockRule(type="nvidia-l4", count=1))
    desired = pool(autoscaling={"max": 4})
    made = await google.up(desired)
    sim.gcp.drop_failed_instances(made.ref.name)
    sim.gcp.forget_operations()
    seen = await google.look(made, desired)
    assert (seen.status, seen.phase, seen.delivered) == ("ERROR", "pending", True)
