"""A network goes to another region with its cluster, and the loser's goes after that."""

import pytest

from tests.engine.test_region_failover import EAST, WEST, clusters
from tests.support.clock import fast_forward, fill_leftovers
from tests.support.stacks import cluster, out, pool, stack
from tests.support.waiting import until

pytestmark = pytest.mark.slow

THROTTLE = {"status": 429, "message": "Rate Limit Exceeded"}


def networked(**fields):
    main = cluster(locations=[WEST, EAST], network="${net.name}", **fields)
    return stack(net={"kind": "gcp.network"}, main=main, gpus=pool([WEST, EAST]))


async def assert_only_the_east_stands(world, document):
    report = await world.cleaned("t")

    assert (clusters(world), world.ledger.gpus, report.kept) == ([EAST], 1, [])
    assert world.names("gcp.*") == ["t-net-us-east4"] * 3
    assert world.ledger.losses(named="us-east4") == []
    lost = [loss.resource.kind for loss in world.ledger.losses()]
    assert lost.index("gke.cluster") < lost.index("gcp.router")
    assert not (await world.plan(document)).pending


async def test_it_fails_over_with_its_cluster_and_goes_down_by_its_labels(world):
    world.set(stock=out("us-central1"))

    report = await world.ready(networked())

    assert report.resources["net"].outputs["region"] == "us-east4"
    assert len(report.resources["net"].warnings) == 1
    await assert_only_the_east_stands(world, networked())
    main = cluster(locations=[WEST, EAST], network="t-net-us-east4")
    (refused,) = (await world.plan(stack(main=main, gpus=pool([WEST, EAST])))).errors
    assert (refused.key, refused.error.message) == ("net", "`main` still uses it")
    world.sim.gcp.add_load_balancer("t-main", "default/chat")
    fresh = await world.other_install()
    assert (await fresh.down(stack(ip={"kind": "gcp.address"}))).outcome == "deleted"
    assert world.ledger.live() == []


async def test_it_races_with_its_cluster(world):
    document = networked(placement={"race": 2})
    world.set(stock=out(WEST), durations={"node_pool": 600, "stockout": 2100})
    run = await world.start(document)
    await until(lambda: len(world.gpu_pools()) == 2)

    world.sim.skip(600)
    await world.row_when("t", "gpus", lambda row: row.state == "ready")
    fast_forward(world.sim)

    assert (await run.result()).outcome == "ready"
    await assert_only_the_east_stands(world, document)


@pytest.mark.parametrize("end", ["terminate", "lose the record"])
async def test_gpus_that_come_after_a_kill_decide_which_network_counts(world, end):
    def hold_still(call):
        if call.place == EAST:
            world.set(durations={"node_pool": 600})

    world.set(stock=out("us-central1"))
    world.sim.before("nodePools.create", hold_still, times=99)
    first = world if end == "terminate" else await world.other_install()
    run = await first.start(networked())
    await until(lambda: any(each.place == EAST for each in world.gpu_pools()))

    if end == "terminate":
        await run.handle.terminate()
        await world.report_when("t", lambda report: report.finished)
        fill_leftovers(world.sim)
        assert {each.key for each in (await world.cleaned("t")).kept} == {"net", "main", "gpus"}
    else:
        await first.stop()
        fast_forward(world.sim)
    await world.ready(networked())

    await assert_only_the_east_stands(world, networked())
    assert len(world.ledger.created("gke.cluster")) == 2


async def test_a_cancel_in_the_second_region_leaves_the_first_whole(world):
    world.set(stock=out("us-central1"))
    world.sim.inject("subnetworks.insert", place="us-east4", error=THROTTLE, times="always")
    run = await world.start(networked())
    await until(lambda: len(world.ledger.writes("subnetworks.insert")) > 1)

    await run.cancel()
    await run.result()
    await world.cleaned("t")

    assert clusters(world) == [WEST]
    assert world.names("gcp.*") == ["t-net-us-central1"] * 3
