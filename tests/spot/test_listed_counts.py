"""Watching any number of pools costs one listing."""

import asyncio

from tests.spot.pools import BOOT


async def test_the_counts_follow_a_loss_and_a_refill(cloud, sim):
    ref = await cloud.up()
    assert await cloud.adapter.listed_counts(ref, 0) == (2, 2)
    cloud.run_out()
    sim.interrupt(count=1)
    assert await cloud.adapter.listed_counts(ref, 0) == (2, 1)
    cloud.refill()
    assert await cloud.adapter.listed_counts(ref, 0) == (2, 2)
    cloud.autoscale(ref.name, 0)
    assert await cloud.adapter.listed_counts(ref, 0) == (0, 0)
    await cloud.adapter.delete(ref)
    sim.skip(BOOT)
    assert await cloud.adapter.listed_counts(ref, 0) is None


async def test_pools_share_one_call(cloud, sim):
    refs = [await cloud.up(f"pool{nodes}", nodes=nodes) for nodes in (1, 2, 3)]

    async def calls_for_a_round():
        before = len(sim.ledger.calls)
        counts = await asyncio.gather(*(cloud.adapter.listed_counts(ref, 0) for ref in refs))
        assert counts == [(1, 1), (2, 2), (3, 3)]
        return [call.name for call in sim.ledger.calls[before:]]

    assert await calls_for_a_round() in ([cloud.listing], [cloud.listing, "clusters.list"])
    assert await calls_for_a_round() == [cloud.listing]


async def test_a_denied_listing_gives_nothing_and_still_waits(cloud, sim):
    ref = await cloud.up()
    await cloud.adapter.listed_counts(ref, 0)
    sim.inject(cloud.listing, error={"status": 403, "message": "No."}, times="always")
    assert await cloud.adapter.listed_counts(ref, 0) is None

    patient = asyncio.create_task(cloud.adapter.listed_counts(ref, 3600))
    await cloud.adapter.watch(ref, 0)

    assert not patient.done()
    assert await cloud.adapter.listed_counts(ref, 0) is await patient is None
