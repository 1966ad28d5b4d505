"""A pool that loses its machines is reported, and placed elsewhere with nobody there to ask."""

import asyncio

import pytest
from temporalio.service import RPCError

from tests.keep.support import (
    CLOUDS,
    NO_GPUS,
    NO_SPOT,
    lose_spot,
    pools,
    reasons,
    settled,
    spot_stack,
)
from tests.support.waiting import until
from tests.support.webhook import events
from tests.support.world import actions

pytestmark = pytest.mark.slow

NOT_YET = {"heal": "1h"}


def creates(world):
    return [*world.ledger.writes("nodePools.create"), *world.ledger.writes("eks:CreateNodegroup")]


@pytest.mark.parametrize(("cloud", "lost"), [("gke", None), ("eks", 1)])
async def test_a_pool_that_loses_spot_moves_to_the_next_candidate(world, hook, cloud, lost):
    report = await world.ready(spot_stack(cloud, top={"notify": hook.url}))
    assert (report.timers, pools(world)) == (["keep"], [("spot", 2)])

    lose_spot(world, lost)

    report = await settled(world, ("on-demand", 2))
    assert (report.outcome, reasons(report)) == ("ready", [("heal", "spot", "on-demand")])
    assert [each.authority for each in report.destroyed] == ["policy"]
    [loss] = world.ledger.losses(named="gpus")
    assert world.ledger.created(named="gpus")[-1].number in loss.beside
    await until(lambda: len(hook.heard) == 4)
    assert sorted(events(hook)) == ["degraded", "healed", "moved", "ready"]
    assert actions(await world.plan(spot_stack(cloud))) == {}


async def test_with_heal_off_a_loss_is_only_reported(world, hook):
    document = spot_stack(top={"notify": hook.url}, keep={"heal": False})
    await world.ready(document)

    lose_spot(world, 1)

    report = await world.report_when("t", lambda report: report.outcome == "degraded")
    row = report.resources["gpus"]
    assert (row.state, row.note) == ("degraded", "1 of 2 nodes running")
    assert (await world.up(document)).outcome == "degraded"
    world.sim.restock()
    await until(lambda: "healed" in events(hook))
    assert (await world.stacks.status("t")).outcome == "ready"
    assert (events(hook).count("degraded"), len(creates(world))) == (1, 1)


async def test_a_pool_that_cannot_be_healed_keeps_trying_and_says_so_once(world, hook):
    await world.ready(spot_stack(top={"notify": hook.url}))

    lose_spot(world, stock=NO_GPUS)

    await until(lambda: len(creates(world)) >= 3)
    world.set(stock=NO_SPOT)
    await settled(world, ("on-demand", 2))
    await until(lambda: {"healed", "moved"} <= set(events(hook)))
    assert sorted(events(hook)) == ["degraded", "healed", "moved", "no_capacity", "ready"]


async def test_the_new_attempt_is_dropped_if_the_old_pool_refills_first(world):
    await world.ready(spot_stack())
    world.set(gcp={"shortage_shows_early": False}, durations={"stockout": 3000})
    lose_spot(world, stock=NO_GPUS)
    await until(lambda: len(pools(world)) == 2)

    world.set(stock=[{"type": "nvidia-l4", "capacity": "on-demand"}])

    report = await world.report_when("t", lambda report: report.finished and report.cleanup)
    assert report.outcome == "ready"
    assert [each.outcome for each in report.resources["gpus"].attempts] == ["superseded"]
    world.sim.restock()  # It fills while it cannot be deleted, and still goes.
    world.sim.skip(3000)
    assert (await settled(world, ("spot", 2))).moves == []


@pytest.mark.parametrize("cloud", CLOUDS)
async def test_a_plain_up_heals_without_approval_even_with_no_record(world, cloud):
    document = spot_stack(cloud, keep=NOT_YET)
    await world.ready(document)
    lose_spot(world)
    await world.report_when("t", lambda report: report.outcome == "degraded")
    other = await world.other_install()

    plan = await other.plan(document)
    assert (actions(plan), plan.needs_consent) == ({"gpus": "replace"}, False)
    report = await other.ready(document)

    assert pools(world) == [("on-demand", 2)]
    assert reasons(report) == [("heal", "spot", "on-demand")]
    # The first install finds its pool gone, and follows the labels to the new one.
    await world.report_when("t", lambda report: report.outcome == "ready")
    assert len(creates(world)) == 2


@pytest.mark.parametrize(
    ("top", "fields", "cause"),
    [
        ({"limits": {"gpus": 3}}, {}, "limits.gpus has no room"),
        ({}, {"protect": True}, "it is protected"),
    ],
)
async def test_a_pool_that_may_not_move_says_why(world, top, fields, cause):
    document = spot_stack(top=top, keep=NOT_YET, **fields)
    await world.ready(document)
    lose_spot(world, 1)
    await world.report_when("t", lambda report: report.outcome == "degraded")

    report = await world.up(document)

    assert report.outcome == "degraded"
    assert any(cause in warning for warning in report.resources["gpus"].warnings)
    assert (pools(world), len(creates(world))) == ([("spot", 1)], 1)


async def test_an_install_does_not_heal_what_another_has_told_not_to(world):
    await world.ready(spot_stack())
    await (await world.other_install()).ready(spot_stack(keep={"heal": False}))

    lose_spot(world)

    await world.report_when("t", lambda report: report.outcome == "degraded")
    run = world.client.get_workflow_handle("t/keep")
    await until(lambda: has_ended(run))
    assert len(creates(world)) == 1


async def has_ended(run):
    try:
        return (await run.describe()).close_time is not None
    except RPCError:
        return False


async def test_a_second_pool_is_healed_while_the_first_waits_for_capacity(world):
    document = spot_stack()
    second = {
        "gpu": "nvidia-tesla-t4",
        "zones": ["us-central1-a"],
        "capacity": ["spot", "on-demand"],
    }
    document["resources"]["small"] = document["resources"]["gpus"] | {"candidates": [second]}
    await world.ready(document)
    silent = {"shortage_shows_early": False, "stuck_create_blocks_cluster": False}
    world.set(gcp=silent, durations={"stockout": 3000}, stock=[*NO_SPOT, *NO_GPUS])
    world.sim.interrupt(type="nvidia-l4")
    await until(lambda: len(pools(world)) == 2)

    world.sim.interrupt(type="nvidia-tesla-t4")

    report = await world.report_when("t", lambda report: report.moves)
    assert [move.key for move in report.moves] == ["small"]
    assert len(world.ledger.created("gke.node_pool", named="-gpus-")) == 2


async def test_a_heal_keeps_the_expiry_that_another_install_has_removed(world):
    await world.ready(spot_stack(top={"ttl": "1h"}))
    other = await world.other_install()
    await other.ready(spot_stack())
    await other.stop()

    lose_spot(world)

    await settled(world, ("on-demand", 2))
    [healed] = world.gpu_pools()
    assert "moorage-expires" not in healed.body["config"]["labels"]


async def test_a_record_with_a_long_history_starts_a_new_one_and_still_heals(world):
    await world.ready(spot_stack())
    record = world.client.get_workflow_handle("t:record")
    first = (await record.describe()).run_id

    while (await record.describe()).run_id == first:
        await asyncio.gather(*(record.signal("restart_clean_up", "none") for _ in range(50)))
    lose_spot(world)

    await settled(world, ("on-demand", 2))
