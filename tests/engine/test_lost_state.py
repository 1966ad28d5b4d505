"""The marks are enough: fresh installs, rival installs, and runs ended from outside."""

import asyncio
import itertools

import pytest

from tests.support.clock import fill_leftovers
from tests.support.eks import eks_cluster
from tests.support.stacks import (
    ZONES,
    address,
    cluster,
    endpoint,
    every_kind,
    out,
    pool,
    scaling,
    stack,
)
from tests.support.waiting import until
from tests.support.world import actions, explain

A, B, C = ZONES
THROTTLE = {"status": 429, "message": "Rate Limit Exceeded"}


@pytest.mark.slow
async def test_a_fresh_install_finds_the_fall_back_winners_and_can_remove_everything(world):
    world.set(stock=[*out(A), *out("us-east-1", type="ml.g5.xlarge")])
    document = every_kind()
    document["resources"]["gpus"] = pool([A, B])
    document["resources"]["chat"] = endpoint(["ml.g5.xlarge", "ml.g6.xlarge"])
    await world.ready(document)
    await world.cleaned("t")
    world.sim.restock()
    writes = len(world.ledger.writes())

    report = await (await world.other_install()).ready(document)
    assert len(world.ledger.writes()) == writes
    assert report.resources["gpus"].outputs["zone"] == B

    report = await (await world.other_install()).down(document)
    assert report.outcome == "deleted", explain(report)
    assert world.ledger.live() == []


async def abandon_a_race(world):
    """Three racers are being made when the install that began them is lost for good."""
    document = stack(main=cluster(), gpus=pool(ZONES, placement={"race": 3}))
    world.set(durations={"node_pool": 600})
    lost = await world.other_install()
    await lost.start(document)
    await until(lambda: len(world.gpu_pools()) == 3)
    await lost.stop()
    return document


async def test_down_with_the_file_removes_the_racers_of_a_lost_run(world):
    document = await abandon_a_race(world)
    world.sim.skip(600)

    assert (await world.down(document)).outcome == "deleted"
    assert world.ledger.live() == []


async def test_of_racers_that_all_filled_unwatched_one_is_kept(world):
    document = await abandon_a_race(world)
    world.sim.skip(600)

    await world.ready(document)
    await world.cleaned("t")

    assert [pool.gpus for pool in world.gpu_pools()] == [1]
    assert len(world.ledger.created("gke.node_pool")) == 1 + 3


async def test_racers_still_being_made_are_taken_over(world):
    document = await abandon_a_race(world)

    run = await world.start(document)
    await world.row_when("t", "gpus", lambda row: len(row.trying) == 3)
    world.sim.skip(600)

    assert (await run.result()).outcome == "ready"
    await world.cleaned("t")
    assert [pool.gpus for pool in world.gpu_pools()] == [1]
    assert len(world.ledger.created("gke.node_pool")) == 1 + 3


async def test_two_installs_racing_one_stack_agree_on_the_winner(world):
    other = await world.other_install()
    document = stack(main=cluster(), gpus=pool(ZONES, placement={"race": 3}), chat=endpoint())

    reports = await asyncio.gather(world.ready(document), other.ready(document))
    await asyncio.gather(world.cleaned("t"), other.cleaned("t"))

    winners = {report.resources["gpus"].outputs["name"] for report in reports}
    assert {pool.name for pool in world.gpu_pools()} == winners
    assert len(winners) == len(world.ledger.created("sagemaker.endpoint")) == 1


@pytest.mark.slow
async def test_twenty_ups_at_once_make_each_resource_once(world):
    document = stack(ingress=address(), main=cluster(), gpus=pool())

    async def from_another_client(number):
        return await world.client.execute_workflow(
            "Up", document, id=f"ci-{number}", task_queue="moorage"
        )

    joined = [world.ready(document) for _ in range(10)]
    reports = await asyncio.gather(*joined, *map(from_another_client, range(10)))

    assert {report["outcome"] for report in reports[10:]} == {"ready"}
    assert len(world.ledger.created()) == len(world.ledger.live()) == 4


async def test_another_file_queues_and_says_so(world):
    world.set(durations={"address": 600})
    first = await world.start(stack(a=address()))
    await until(world.ledger.live)

    assert (await world.start(stack(a=address()))).joined
    second = await world.start(stack(a=address(), b=address()))
    async for report in second.follow():
        assert first.handle.id in report.waiting_for
        break
    assert len(world.ledger.live()) == 1

    world.set(durations={"address": 0.2})
    world.sim.skip(600)
    assert (await second.result()).outcome == "ready"


async def test_a_terminated_race_keeps_one_racer_for_the_next_run(world):
    document = stack(main=cluster(), gpus=pool([A, B], placement={"race": 2}))
    world.set(durations={"node_pool": 600})
    run = await world.start(document)
    await until(lambda: len(world.gpu_pools()) == 2)

    await run.handle.terminate()
    report = await world.report_when("t", lambda report: report.finished)
    fill_leftovers(world.sim)
    [kept] = (await world.cleaned("t")).kept

    assert "ended from outside" in report.error.message
    assert [(each.name, each.gpus) for each in world.gpu_pools()] == [(kept.name, 1)]
    assert (await world.ready(document)).resources["gpus"].outputs["name"] == kept.name
    assert len(world.ledger.created("gke.node_pool")) == 1 + 2


@pytest.mark.slow
async def test_a_create_that_lands_after_the_cancel_is_removed(world):
    insert = "globalAddresses.insert"
    world.sim.inject(insert, land_after=600)

    def refuse_any_resend(call):
        if world.ledger.writes(insert):
            world.sim.inject(insert, error=THROTTLE)

    world.sim.before(insert, refuse_any_resend, times=999)
    run = await world.start(stack(ingress=address()))
    await until(world.ledger.writes)

    await run.cancel()
    await world.report_when("t", lambda r: any("land" in left.waiting_for for left in r.cleanup))
    world.sim.skip(600)
    await world.cleaned("t")

    assert len(world.ledger.created()) == 1
    assert world.ledger.live() == []


@pytest.mark.slow
async def test_a_read_that_fails_is_never_taken_for_absence(world):
    document = stack(main=cluster(), gpus=pool(), chat=endpoint())
    await world.ready(document)
    writes = len(world.ledger.writes())
    for read in ("clusters.*", "nodePools.*", "sagemaker:*"):
        world.sim.inject(read, error={"status": 403, "message": "Not allowed."}, times="always")

    for install in (world, await world.other_install()):
        plan = await install.plan(document)
        assert {actions(plan)[key] for key in ("main", "chat")} == {"unknown"}
        assert "create" not in actions(plan).values()
        assert (await install.up(document, yes=True)).outcome == "failed"
        assert (await install.down(document)).outcome == "failed"
    assert len(world.ledger.writes()) == writes


async def test_a_failed_pool_that_still_runs_nodes_is_not_dropped_unasked(world):
    document = stack(main=cluster(), gpus=pool(nodes=2))
    world.set(stock=out(A, count=1), durations={"stockout": 600})
    world.set(gcp={"shortage_shows_early": False})
    lost = await world.other_install()
    await lost.start(document)
    await until(lambda: world.gpu_pools() and world.gpu_pools()[0].machines)
    await lost.stop()
    world.sim.skip(600)

    [step] = (await world.plan(document)).pending

    assert (step.action, step.needs_consent) == ("replace", True)


async def test_one_installs_cancel_spares_the_others_winner(world):
    document = stack(main=cluster(), gpus=pool())
    world.set(durations={"node_pool": 600})
    ours = await world.start(document)
    await until(world.gpu_pools)
    other = await world.other_install()
    theirs = await other.start(document)
    await other.row_when("t", "gpus", lambda row: row.trying)

    await theirs.cancel()
    await theirs.result()
    world.sim.skip(600)
    await other.cleaned("t")

    assert (await ours.result()).outcome == "ready"
    assert world.ledger.gpus == 1


@pytest.mark.slow
async def test_down_finds_its_own_among_many_although_every_fifth_read_fails(world):
    crowd = {f"chat{n}": endpoint() for n in range(6)} | {
        f"eks{n}": eks_cluster() for n in range(6)
    }
    crowd |= {f"load{n}": scaling(endpoint=f"chat{n}") for n in range(6)}
    await world.ready(stack("theirs", **crowd))
    theirs = world.names()
    document = stack(chat=endpoint(), load=scaling(), main=eks_cluster())
    await world.ready(document)

    def fail_every_fifth(read):
        count = itertools.count(1)

        def strike(call):
            if "theirs" in call.target and next(count) % 5 == 0:
                error = {"status": 500, "message": "Internal error encountered."}
                world.sim.inject(read, target=call.target, error=error)

        world.sim.before(read, strike, times=9999)

    for read in ("sagemaker:ListTags", "*:ListTagsForResource", "eks:DescribeCluster"):
        fail_every_fifth(read)
    report = await (await world.other_install()).down(document, yes=True)

    assert report.outcome == "deleted", explain(report)
    assert world.names() == theirs
