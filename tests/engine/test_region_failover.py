"""Moving a new cluster to a region that has its GPUs."""

import pytest

from tests.support.clock import fill_leftovers
from tests.support.stacks import address, cluster, out, pool, stack
from tests.support.waiting import until
from tests.support.world import outcomes

WEST, EAST = "us-central1-a", "us-east4-a"


def movable(**pools):
    pools = pools or {"gpus": pool([WEST, EAST])}
    return stack(main=cluster(locations=[WEST, EAST]), **pools)


def clusters(world):
    return [cluster.place for cluster in world.ledger.live("gke.cluster")]


async def test_a_region_that_is_out_moves_the_cluster_and_all_its_pools(any_gke):
    world = any_gke
    world.set(stock=out("us-central1"))
    cpus = pool(candidates=[{"machine": "e2-standard-4"}])
    document = movable(gpus=pool([WEST, EAST]), cpus=cpus)

    report = await world.ready(document)
    await world.cleaned("t")

    assert outcomes(report) == ["stockout", "placed"]
    assert report.resources["main"].outputs["location"] == EAST
    assert clusters(world) == [EAST]
    assert [pool.place for pool in world.ledger.live("gke.node_pool")] == [EAST] * 3
    assert not (await world.plan(document)).pending


@pytest.mark.slow
async def test_a_wait_for_what_is_ready_in_an_undecided_region_says_so(world):
    world.set(stock=out("*"))
    gpus = pool([WEST, EAST], placement={"wait": "1h"})
    cpus = pool(candidates=[{"machine": "e2-standard-4"}])
    await world.start(movable(gpus=gpus, cpus=cpus, ip=address(after="cpus")))

    report = await world.report_when("t", lambda r: r.resources and r.resources["cpus"].made_in)

    assert report.resources["ip"].waiting_for == "cpus in the region that wins"


async def test_a_cluster_that_holds_gpus_or_is_from_an_earlier_run_stays_put(world):
    world.set(stock=out("us-central1"))
    document = movable(gpus=pool([WEST, EAST]), more=pool([WEST, EAST], gpu="nvidia-tesla-v100"))

    assert (await world.up(document)).outcome == "no_capacity"
    assert (await world.up(document)).outcome == "no_capacity"

    assert [cluster.place for cluster in world.ledger.created("gke.cluster")] == [WEST]
    assert world.ledger.gpus == 1


@pytest.mark.slow
async def test_all_regions_out_keeps_one_cluster_and_no_failed_pool(any_gke):
    world = any_gke
    world.set(stock=out("*"))

    report = await world.up(movable())
    await world.cleaned("t")

    assert (report.outcome, outcomes(report)) == ("no_capacity", ["stockout"] * 2)
    assert (clusters(world), world.gpu_pools()) == ([WEST], [])


@pytest.mark.parametrize("returns_in", [WEST, EAST])
@pytest.mark.slow
async def test_waiting_goes_round_the_regions_without_rebuilding(world, returns_in):
    world.set(stock=out("*"))
    run = await world.start(movable(gpus=pool([WEST, EAST], placement={"wait": "1h"})))
    await world.row_when("t", "gpus", lambda row: len(row.attempts) >= 4)

    world.set(stock=out(*{WEST, EAST} - {returns_in}))

    assert (await run.result()).outcome == "ready"
    await world.cleaned("t")
    assert len(world.ledger.created("gke.cluster")) == 2
    assert clusters(world) == [returns_in]
    assert [pool.gpus for pool in world.gpu_pools()] == [1]


@pytest.mark.slow
async def test_waiting_returns_to_a_region_where_the_cluster_could_not_be_built(world):
    world.set(stock=out("us-central1"))
    stockout = {"code": "RESOURCE_EXHAUSTED", "message": "GCE_STOCKOUT"}
    world.sim.inject("clusters.create", place=EAST, fail=stockout)

    report = await world.ready(movable(gpus=pool([WEST, EAST], placement={"wait": "1h"})))
    await world.cleaned("t")

    assert report.resources["main"].state == "ready"
    assert [each.place for each in world.ledger.created("gke.cluster")] == [WEST, EAST, EAST]
    assert (clusters(world), world.ledger.gpus) == ([EAST], 1)


async def test_a_cancel_while_the_first_cluster_is_being_deleted_leaves_only_the_second(world):
    world.set(stock=[*out("us-central1"), *out("*", type="nvidia-tesla-v100")])
    world.sim.before("clusters.delete", lambda _: world.set(durations={"delete": 600}))
    more = pool([WEST, EAST], gpu="nvidia-tesla-v100", placement={"wait": "1h"})
    run = await world.start(movable(gpus=pool([WEST, EAST]), more=more))
    await until(lambda: world.ledger.writes("clusters.delete"))

    await run.cancel()
    assert (await run.result()).outcome == "cancelled"
    world.set(durations={"delete": 0.2})
    world.sim.skip(600)
    await world.cleaned("t")

    assert (clusters(world), world.ledger.gpus) == ([EAST], 1)


@pytest.mark.parametrize(
    ("step", "end"),
    [
        ("nodePools.create", "cancel"),
        pytest.param("nodePools.create", "terminate", marks=pytest.mark.slow),
        pytest.param("clusters.create", "cancel", marks=pytest.mark.slow),
        pytest.param("clusters.create", "terminate", marks=pytest.mark.slow),
    ],
)
async def test_a_move_that_is_stopped_leaves_no_leftover(world, step, end):
    world.set(stock=out("us-central1"))

    def hold_still(call):
        if call.place == EAST:
            world.set(durations={"cluster" if step == "clusters.create" else "node_pool": 600})

    world.sim.before(step, hold_still, times=99)
    run = await world.start(movable())
    await until(lambda: any(c.applied and c.place == EAST for c in world.ledger.writes(step)))

    await getattr(run.handle, end)()
    await world.report_when("t", lambda report: report.finished)
    # The failed pool would fill too, and be kept.
    await until(lambda: WEST not in [each.place for each in world.gpu_pools()])
    fill_leftovers(world.sim)
    report = await world.cleaned("t")

    if (step, end) == ("nodePools.create", "terminate"):  # Nobody gave up the pool that filled.
        assert (clusters(world), world.ledger.gpus) == ([WEST, EAST], 1)
        assert sorted(kept.key for kept in report.kept) == ["gpus", "main"]
    else:
        assert (clusters(world), world.gpu_pools()) == ([WEST], [])
    assert report.resources["gpus"].state == "cancelled"


async def test_a_cancel_keeps_the_gpus_that_a_move_has_won(world):
    world.set(stock=[*out("us-central1"), *out("*", type="nvidia-tesla-v100")])
    more = pool([WEST, EAST], gpu="nvidia-tesla-v100", placement={"wait": "1h"})
    run = await world.start(movable(gpus=pool([WEST, EAST]), more=more))
    await world.row_when("t", "gpus", lambda row: row.state == "ready")

    await run.cancel()
    report = await run.result()
    await world.cleaned("t")

    assert (clusters(world), world.ledger.gpus) == ([EAST], 1)
    assert report.resources["main"].outputs["location"] == EAST


@pytest.mark.slow
async def test_a_cancel_keeps_a_pool_that_delivered_after_the_move_was_decided(world):
    world.set(stock=[*out("us-central1"), *out("*", type="nvidia-tesla-v100")])
    late = pool([WEST, EAST], after=["gpus"])
    never = pool([WEST, EAST], gpu="nvidia-tesla-v100", after=["late"], placement={"wait": "1h"})
    run = await world.start(movable(gpus=pool([WEST, EAST]), late=late, never=never))
    await world.row_when("t", "late", lambda row: row.state == "ready")

    await run.cancel()
    await run.result()
    await world.cleaned("t")

    assert (clusters(world), world.ledger.gpus) == ([EAST], 2)


@pytest.mark.slow
async def test_a_failed_cluster_does_not_hang_a_pool_that_waits_for_more(world):
    stockout = {"code": "RESOURCE_EXHAUSTED", "message": "GCE_STOCKOUT"}
    world.sim.inject("clusters.create", place=WEST, fail=stockout)
    document = movable(gpus=pool([WEST, EAST], after=["ip"]))
    document["resources"]["ip"] = address(after=["main"])

    await world.ready(document)
    await world.cleaned("t")

    assert (clusters(world), world.ledger.gpus) == ([EAST], 1)


@pytest.mark.slow
async def test_an_edit_that_rules_out_a_region_gives_up_the_cluster_there(world):
    world.set(stock=out("*"))
    waiting = await world.start(movable(gpus=pool([WEST, EAST], placement={"wait": "1h"})))
    first = await world.row_when("t", "gpus", lambda row: row.round)
    later = await world.row_when("t", "gpus", lambda row: row.round not in (None, first.round))
    assert (later.started, later.waits_until) == (first.started, first.waits_until)
    assert (await world.stacks.status("t")).resources["main"].made_in == ["us-central1", "us-east4"]

    world.set(stock=out(WEST))
    await world.ready(movable(gpus=pool([EAST])))
    await waiting.result()
    await world.cleaned("t")

    assert (clusters(world), world.ledger.gpus) == ([EAST], 1)


def no_quota(region):
    return [{"metric": "NVIDIA_L4_GPUS", "limit": 0, "place": region}]


def built(world):
    return [call.place for call in world.ledger.writes("clusters.create")]


@pytest.mark.slow
async def test_no_cluster_is_built_where_the_quota_is_too_low(world):
    world.set(quota=no_quota("us-central1"))

    report = await world.ready(movable())

    assert (built(world), outcomes(report)) == ([EAST], ["quota", "placed"])
    refused = report.resources["gpus"].attempts[0]
    assert refused.candidate == {"region": "us-central1"}
    assert "NVIDIA_L4_GPUS" in refused.advice


@pytest.mark.slow
async def test_nor_to_preempt_and_the_verdict_names_that_quota(world):
    world.set(quota=no_quota("us-central1"), stock=out("us-east4"))

    report = await world.up(movable(gpus=pool([WEST, EAST], preempt=True)))

    assert (report.outcome, outcomes(report)) == ("no_capacity", ["quota", "stockout"])
    assert built(world) == [EAST]
    assert "NVIDIA_L4_GPUS" in report.resources["gpus"].error.advice


@pytest.mark.slow
async def test_a_wait_builds_there_once_the_quota_is_raised(world):
    world.set(quota=no_quota("us-central1"), stock=out("us-east4"))
    run = await world.start(movable(gpus=pool([WEST, EAST], placement={"wait": "1h"})))
    await world.row_when(
        "t", "gpus", lambda row: sum(each.outcome == "quota" for each in row.attempts) >= 2
    )
    assert built(world) == [EAST]

    world.set(quota=[])

    assert (await run.result()).outcome == "ready"
    await world.cleaned("t")
    assert (clusters(world), world.ledger.gpus) == ([WEST], 1)


@pytest.mark.slow
async def test_a_capacity_type_that_is_not_sold_does_not_end_the_search(world):
    world.set(stock=out("us-central1", type="*h200*"))
    h200 = {"gpu": "h200", "count": 8, "zones": [WEST, EAST], "capacity": ["spot", "on-demand"]}

    report = await world.ready(movable(gpus=pool(candidates=[h200])))

    assert sorted(outcomes(report)) == ["not_offered", "placed", "stockout"]
    assert report.resources["main"].outputs["location"] == EAST
