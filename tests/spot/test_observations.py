"""What the adapters make of a pool that has lost spot machines, and of one that has not."""

import pytest

from tests.spot.pools import BOOT, STOCKOUT

AUTOSCALED = {"autoscaling": {"max": 4}}


def verdict(observed):
    return observed.is_degraded, observed.lacks_capacity


@pytest.mark.parametrize(
    ("fields", "shows_early"), [({}, True), ({}, False), (AUTOSCALED, True), (AUTOSCALED, False)]
)
async def test_a_loss_is_a_lack_of_capacity_until_the_refill(cloud, sim, fields, shows_early):
    sim.scenario.gcp.shortage_shows_early = shows_early
    await cloud.up(**fields)
    assert verdict(await cloud.observe()) == (False, False)
    cloud.run_out()

    for left in (1, 0):
        sim.interrupt(count=1)
        for wait in (0, STOCKOUT):
            sim.skip(wait)
            seen = await cloud.observe()
            assert (verdict(seen), seen.starting) == ((True, True), 0)
            assert seen.note == f"{left} of 2 nodes running"

    sim.restock()
    booting = await cloud.observe()
    assert (verdict(booting), booting.starting) == ((True, False), 2)
    sim.skip(BOOT)
    assert verdict(await cloud.observe()) == (False, False)


@pytest.mark.parametrize("lost", [1, 2])
async def test_gkes_autoscaler_does_not_hide_a_loss(gke, sim, lost):
    ref = await gke.up(**AUTOSCALED)
    gke.run_out()
    sim.interrupt(count=lost)
    sim.gcp.drop_failed_instances(ref.name)

    seen = await gke.observe()

    assert (seen.size, verdict(seen)) == (2 - lost, (True, True))
    assert seen.note == f"{2 - lost} of 2 nodes running"
    gke.autoscale(ref.name, 2)
    gke.refill()
    assert verdict(await gke.observe()) == (False, False)


async def test_scaling_is_no_lack_of_capacity_even_after_a_shortage(cloud, sim):
    ref = await cloud.up()
    cloud.run_out()
    sim.interrupt()
    sim.skip(STOCKOUT)
    cloud.refill()
    cloud.desired = await cloud.want(nodes=4, **AUTOSCALED)

    cloud.autoscale(ref.name, 1)
    assert verdict(await cloud.observe()) == (False, False)
    cloud.autoscale(ref.name, 4)
    growing = await cloud.observe()
    assert (growing.lacks_capacity, growing.starting) == (False, 3)


async def test_nor_is_a_launch_that_auto_scaling_has_yet_to_try(eks, sim):
    await eks.up()
    eks.run_out()
    sim.interrupt()
    eks.refill()
    sim.aws.node_groups()[0].body["scalingConfig"]["desiredSize"] = 3

    seen = await eks.observe()

    assert (seen.lacks_capacity, seen.starting) == (False, 1)


async def test_nor_is_an_upgrade_without_its_surge_node(gke, sim):
    ref = await gke.up()
    gke.run_out()
    sim.gcp.upgrade(ref.name, STOCKOUT)
    assert not (await gke.observe()).lacks_capacity


async def test_nor_is_the_error_of_an_earlier_growth(gke, sim):
    await gke.up()
    gke.run_out()
    gke.desired = await gke.want(nodes=3)
    before = await gke.observe()
    await gke.adapter.update(gke.desired, before, before.changes)
    sim.skip(STOCKOUT + 1)
    assert (await gke.observe()).lacks_capacity
    sim.restock()
    assert not (await gke.observe()).lacks_capacity


async def test_a_pool_reads_back_as_its_offering(cloud):
    await cloud.up()
    seen, offered = await cloud.observe(), cloud.offering
    assert (seen.ref.candidate, seen.capacity_pool) == (offered.candidate, offered.capacity_pool)


async def test_the_zones_of_one_entry_and_capacity_type_share_a_tier(cloud):
    both = cloud.candidate | {"capacity": ["spot", "on-demand"]}
    again = cloud.candidate | {"api": cloud.api}

    offerings = await cloud.adapter.offerings(await cloud.want(candidates=[both, again]), 1)

    tiers = [each.tier for each in offerings]
    zones = len({each.candidate.zones for each in offerings})
    assert zones > 1
    assert [tiers.index(tier) for tier in tiers] == [0] * zones + [zones] * zones + [
        2 * zones
    ] * zones


async def test_a_pool_that_filled_after_its_create_failed_can_lose_nodes_too(gke, sim):
    gke.run_out()
    await gke.up()
    sim.skip(STOCKOUT)
    gke.refill()
    gke.run_out()
    sim.interrupt(count=1)

    seen = await gke.observe()

    assert (seen.status, verdict(seen)) == ("ERROR", (True, True))
