"""Falling over between candidates, and the verdict when none delivers."""

import random

import pytest

from tests.support.stacks import ZONES, cluster, endpoint, model, out, pool, scaling, stack
from tests.support.waiting import until
from tests.support.world import explain, outcomes

A, B, C = ZONES
INTERNAL = {"status": 500, "message": "Internal error encountered."}


def zones(world):
    return [pool.place for pool in world.gpu_pools()]


async def test_two_zones_out_then_all_out_then_stock_returns(any_gke):
    world = any_gke
    world.set(stock=out(A, B))
    report = await world.ready(stack(main=cluster(), gpus=pool(ZONES)))
    await world.cleaned("t")
    assert outcomes(report) == ["stockout", "stockout", "placed"]
    assert report.resources["gpus"].outputs["zone"] == C
    assert "not on its first choice" in report.resources["gpus"].warnings[0]
    assert zones(world) == [C]

    world.set(stock=out("us-central1", type="nvidia-tesla-v100"))
    more = pool([A, B], gpu="nvidia-tesla-v100")
    report = await world.up(stack(main=cluster(), gpus=pool(ZONES), more=more))
    await world.cleaned("t")
    assert (report.outcome, outcomes(report, "more")) == ("no_capacity", ["stockout"] * 2)
    assert zones(world) == [C]

    more["placement"] = {"wait": "1h"}
    run = await world.start(stack(main=cluster(), gpus=pool(ZONES), more=more))
    await world.row_when("t", "more", lambda row: row.waiting_for and len(row.attempts) > 2)
    world.sim.restock()
    assert (await run.result()).outcome == "ready"
    await world.cleaned("t")
    assert [pool.gpus for pool in world.gpu_pools()] == [1, 1]


async def test_racers_that_all_succeed_leave_one(any_gke):
    world = any_gke
    report = await world.ready(stack(main=cluster(), gpus=pool(ZONES, placement={"race": 3})))
    await world.cleaned("t")

    assert sorted(outcomes(report)) == ["placed", "superseded", "superseded"]
    assert zones(world) == [report.resources["gpus"].outputs["zone"]]


@pytest.mark.slow
async def test_one_zone_answering_500_makes_the_verdict_failed_unless_another_delivers(any_gke):
    world = any_gke
    world.set(stock=out(A, C))
    world.sim.inject("nodePools.create", place=B, error=INTERNAL, times="always")
    document = stack(main=cluster(), gpus=pool(ZONES))

    report = await world.up(document)
    await world.cleaned("t")
    assert (report.outcome, report.resources["gpus"].error.class_) == ("failed", "internal")
    assert outcomes(report) == ["stockout", "internal", "stockout"]
    assert zones(world) == []

    world.sim.restock()
    report = await world.ready(document)
    assert "Internal error" in " ".join(report.resources["gpus"].warnings)


async def test_a_stuck_leftover_holds_up_nothing_and_is_removed_although_it_fills(world):
    world.set(stock=out(A), durations={"stockout": 2100})
    later = pool([B], gpu="nvidia-tesla-v100", after=["gpus"])

    report = await world.ready(stack(main=cluster(), gpus=pool([A, B]), later=later))
    assert [leftover.candidate["zone"] for leftover in report.cleanup] == [A]

    world.sim.restock()
    await world.cleaned("t")
    assert zones(world) == [B, B]


async def test_patience_starts_the_next_beside_a_silent_one(world):
    world.set(stock=out(A), durations={"stockout": 2100}, gcp={"shortage_shows_early": False})

    report = await world.ready(
        stack(main=cluster(), gpus=pool([A, B], placement={"patience": "1s"}))
    )

    assert outcomes(report) == ["superseded", "placed"]
    world.sim.skip(2100)
    await world.cleaned("t")
    assert zones(world) == [B]


async def test_part_of_the_nodes_is_not_a_win(world):
    world.set(stock=out(A, count=1))

    await world.ready(stack(main=cluster(), gpus=pool([A, B], nodes=2)))
    await world.cleaned("t")

    assert [(pool.place, pool.gpus) for pool in world.gpu_pools()] == [(B, 2)]


async def test_capacity_types_and_gpu_families_are_tried_in_order(world):
    world.set(stock=[*out(A), *out(A, type="mine")])
    capacity = [{"reservation": "mine"}, "spot", "on-demand"]
    candidates = [
        {"gpu": "nvidia-l4", "zones": [A], "capacity": capacity},
        {"gpu": "nvidia-tesla-v100", "zones": [A]},
    ]

    report = await world.ready(stack(main=cluster(), gpus=pool(candidates=candidates)))

    assert outcomes(report) == ["stockout"] * 3 + ["placed"]
    assert report.resources["gpus"].outputs["gpu"] == "nvidia-tesla-v100"


async def test_an_exact_name_fails_over_one_at_a_time(world):
    world.set(stock=out(A))

    await world.ready(stack(main=cluster(), gpus=pool([A, B], name="gpus", placement={"race": 2})))

    assert [(pool.name, pool.place) for pool in world.gpu_pools()] == [("gpus", B)]


async def test_preflight_skips_without_a_create_and_unreadable_checks_skip_nothing(world):
    world.set(not_offered=out(A), quota=[{"metric": "NVIDIA_V100_GPUS", "limit": 0}])
    candidates = [{"gpu": "nvidia-tesla-v100", "zones": [A]}, {"gpu": "nvidia-l4", "zones": [A, B]}]

    report = await world.ready(stack(main=cluster(), gpus=pool(candidates=candidates)))
    assert outcomes(report) == ["quota", "not_offered", "placed"]
    assert "NVIDIA_V100_GPUS" in report.resources["gpus"].attempts[0].advice
    assert {call.place for call in world.ledger.writes("nodePools.create")} == {B}

    for check in ("regions.get", "acceleratorTypes.*", "machineTypes.*", "projects.get"):
        world.sim.inject(check, error={"status": 403, "message": "Forbidden"}, times="always")
    await world.ready(stack(main=cluster(), gpus=pool(candidates=candidates), more=pool([C])))


async def test_quota_held_by_our_own_leftover_is_not_a_verdict(world):
    world.set(stock=out(A), quota=[{"metric": "NVIDIA_L4_GPUS", "limit": 1}])
    world.set(durations={"stockout": 2})

    report = await world.ready(stack(main=cluster(), gpus=pool([A, B], placement={"race": 2})))

    assert report.resources["gpus"].outputs["zone"] == B


async def test_the_gpu_limit_bounds_racers_and_leftover(world):
    world.set(stock=out(A), durations={"stockout": 3600, "node_pool": 600})
    gpus = pool(ZONES, nodes=2, placement={"race": 3})
    most = []

    def count(call):
        most.append(len(world.gpu_pools()))
        if most[-1] > 1:  # Neither racer ends before the other has begun.
            world.sim.skip(600)

    world.sim.after("nodePools.create", count, times=99)

    report = await world.ready(stack(top={"limits": {"gpus": 4}}, main=cluster(), gpus=gpus))

    assert (report.plan.gpus_wanted, report.plan.gpus_racing, report.plan.gpus_peak) == (2, 4, 4)
    assert max(most) == 2
    assert world.ledger.peak_gpus <= 4


async def test_a_recent_stockout_reorders_another_stacks_candidates_but_drops_none(world):
    world.set(stock=out(A))
    await world.ready(stack("first", main=cluster(), gpus=pool([A, B])))
    assert [stockout.capacity_pool for stockout in await world.stacks.stockouts()] == [
        f"gcp/{A}/nvidia-l4/on-demand"
    ]

    world.set(stock=out(B))
    report = await world.ready(stack("second", main=cluster(), gpus=pool([A, B])))

    assert [attempt.candidate["zone"] for attempt in report.resources["gpus"].attempts] == [B, A]


@pytest.mark.slow
async def test_an_endpoint_keeps_its_name_across_types_and_regions(world):
    world.set(stock=out("us-east-1", type="ml.*"))
    candidates = [
        {"region": "us-east-1", "instance_types": ["ml.g5.xlarge", "ml.g6.xlarge"]},
        {"region": "us-west-2", "instance_types": ["ml.g5.xlarge"], "model": model("us-west-2")},
    ]

    report = await world.ready(
        stack(chat=endpoint(name="chat", candidates=candidates), load=scaling())
    )
    await world.cleaned("t")

    assert outcomes(report, "chat") == ["stockout", "stockout", "placed"]
    assert world.names("sagemaker.endpoint") == ["chat"]
    assert {resource.place for resource in world.ledger.live()} == {"us-west-2"}
    assert world.names("scaling.policy") == ["load"]


@pytest.mark.slow
async def test_an_endpoint_with_no_capacity_leaves_nothing_and_can_wait_for_it(world):
    world.set(stock=out("us-east-1", type="ml.g5.*"), quota=[{"metric": "ml.g6.*", "limit": 0}])
    chat = endpoint(["ml.g5.xlarge", "ml.g6.xlarge"])

    report = await world.up(stack(chat=chat, load=scaling()))
    await world.cleaned("t")
    assert report.outcome == "no_capacity", explain(report)
    assert report.resources["load"].state == "skipped"
    assert world.ledger.live() == []

    run = await world.start(stack(chat=chat | {"placement": {"wait": "1h"}}))
    await until(lambda: len(world.ledger.created("sagemaker.endpoint")) > 2)
    world.sim.restock()
    assert (await run.result()).outcome == "ready"


async def test_a_broken_image_does_not_burn_through_the_list(world):
    world.set(aws={"broken_images": ["*chat:1"]})

    report = await world.up(stack(chat=endpoint(["ml.g5.xlarge", "ml.g6.xlarge"])))
    await world.cleaned("t")

    assert (report.outcome, outcomes(report, "chat")) == ("failed", ["invalid"])
    assert len(world.ledger.created("sagemaker.endpoint")) == 1
    assert world.ledger.live() == []


async def test_replace_returns_to_the_first_choice_and_keeps_the_old_until_then(world):
    world.set(stock=out(A))
    document = stack(main=cluster(), gpus=pool([A, B]))
    await world.ready(document)
    await world.cleaned("t")
    world.sim.restock()
    running = []
    world.sim.before("nodePools.delete", lambda _: running.append(world.ledger.gpus))

    await world.ready(document, replace=["gpus"], yes=True)

    assert running == [2]
    assert zones(world) == [A]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
async def test_any_success_wins_whatever_the_other_candidates_meet(world, seed):
    dice = random.Random(seed)
    zones = dice.sample([*ZONES, "us-central1-f"], 4)
    fates = [
        {"fail": {"message": "GCE_STOCKOUT"}},
        {"fail": {"message": "Something unheard of."}},
        {"error": {"status": 403, "message": "Quota 'NVIDIA_L4_GPUS' exceeded."}},
        {"error": {"status": 500, "message": "Internal error."}},
    ]
    for zone in zones[1:]:
        world.sim.inject("nodePools.create", place=zone, times="always", **dice.choice(fates))

    await world.ready(
        stack(main=cluster(), gpus=pool(sorted(zones), placement={"race": dice.randint(1, 3)}))
    )
    await world.cleaned("t")

    assert [each.place for each in world.gpu_pools()] == zones[:1]
