"""A plan's cost, the hourly limit and the budget, through Temporal."""

import asyncio

import pytest

from tests.engine.test_any_cloud import AWS, GCP, NONE_ON_GOOGLE, anywhere
from tests.support.stacks import ZONES, cluster, endpoint, out, pool, scaling, stack
from tests.support.webhook import events
from tests.support.world import explain

pytestmark = pytest.mark.slow

DEAR = 3_600_000
"""Dollars an hour that use up a budget of a dollar within any one step of a run."""


def priced(price, limits=None, top=None, zones=ZONES[:1], **fields):
    gpus = pool(candidates=[{"gpu": "nvidia-l4", "zones": zones, "price": price}], **fields)
    return stack(top={"limits": limits or {}, **(top or {})}, main=cluster(), gpus=gpus)


def leave_a_racer_behind(world):
    """The first zone's racer takes an hour to fail, and the second does not win before it began."""
    world.set(stock=out(ZONES[0]), durations={"stockout": 3600, "node_pool": 600})

    def let_one_win(call):
        if "gpus" in call.target and len(world.ledger.created(named="gpus")) == 2:
            world.set(durations={"node_pool": 0.2})
            world.sim.skip(600)

    world.sim.after("nodePools.create", let_one_win, times=99)


def error_of(plan, key):
    return next(step.error.message for step in plan.errors if step.key == key)


async def test_a_plan_has_its_cost_and_is_held_to_the_limit(world):
    racing = {"zones": ZONES, "nodes": 2, "placement": {"race": 2}}
    cost = (await world.plan(priced(50, **racing))).cost
    assert 100.1 < cost.per_hour < 101
    assert (cost.racing - cost.per_hour, cost.before) == (pytest.approx(100), 0)

    slow = await world.plan(priced(50, {"cost_per_hour": 130}, **racing))
    assert slow.cost.racing == 130
    assert "can take 70 min longer" in slow.warnings[-1]

    scaled = priced(50, {"cost_per_hour": 130}, autoscaling={"min": 1, "max": 3})
    assert "limits.cost_per_hour is $130.00" in error_of(await world.plan(scaled), "gpus")

    chat = endpoint(
        candidates={"region": "us-east-1", "instance_types": "ml.g5.xlarge", "price": 2}
    )
    served = stack(top={"limits": {"cost_per_hour": 7}}, chat=chat, load=scaling(max=4))
    assert "needs $8.00 an hour" in error_of(await world.plan(served), "chat")

    report = await world.ready(priced(50, nodes=2))
    assert report.cost.per_hour == pytest.approx(cost.per_hour)
    grown = (await world.plan(priced(50, nodes=3))).cost
    assert grown.per_hour - grown.before == pytest.approx(50)
    shrunk = await world.ready(priced(50, {"cost_per_hour": 10}, nodes=1), yes=True)
    assert shrunk.cost.per_hour == pytest.approx(cost.per_hour - 50)


@pytest.mark.parametrize("limits", [{"gpus": 2}, {"cost_per_hour": 110}], ids=["gpus", "cost"])
async def test_a_new_pool_waits_for_the_room_that_another_pools_leftover_holds(world, limits):
    leave_a_racer_behind(world)
    document = priced(50, limits, zones=ZONES[:2], placement={"race": 2})
    assert (await world.ready(document)).cleanup
    document["resources"]["more"] = priced(50, zones=ZONES[1:2])["resources"]["gpus"]

    run = asyncio.create_task(world.ready(document))

    def has_begun(report):
        more = report.resources.get("more")
        return more and (more.state == "ready" or "leftovers" in more.waiting_for)

    assert (await world.report_when("t", has_begun)).resources["more"].state == "waiting"
    world.sim.skip(3600)
    await run


@pytest.mark.parametrize("limits", [{"gpus": 3}, {"cost_per_hour": 160}], ids=["gpus", "cost"])
async def test_a_pool_grows_only_once_another_pools_leftover_has_gone(world, limits):
    leave_a_racer_behind(world)
    document = priced(50, limits, zones=ZONES[:2], placement={"race": 2})
    more = document["resources"]["more"] = priced(50, zones=ZONES[1:2])["resources"]["gpus"]
    raced = await world.ready(document)
    assert (100 < raced.cost.per_hour < 101, len(raced.cleanup)) == (True, 1)
    more["nodes"] = 2

    run = asyncio.create_task(world.ready(document))

    def has_begun(report):
        row = report.run != raced.run and report.resources.get("more")
        return row and (row.finished or "leftovers" in row.waiting_for)

    assert (await world.report_when("t", has_begun)).resources["more"].state == "waiting"
    assert world.ledger.gpus == 2
    world.sim.skip(3600)
    await run
    assert world.ledger.gpus == 3


async def test_a_spent_budget_starts_nothing_until_it_is_raised(world, hook):
    await world.ready(priced(DEAR))
    notify = {"notify": {"url": hook.url, "events": "budget_spent"}}
    await world.ready(priced(DEAR, {"budget": 1}, notify))
    await world.report_when("t", lambda _: events(hook) == ["budget_spent"])

    refused = await world.up(priced(DEAR, {"budget": 1}, nodes=2))
    assert ("limits.budget is $1.00" in explain(refused), world.ledger.gpus) == (True, 1)

    raised = await world.ready(priced(DEAR, {"budget": 1e12}, nodes=2))
    assert (world.ledger.gpus, "budget" in raised.timers) == (2, True)


async def test_a_spent_budget_deletes_the_gpus_that_agreed_to_it(world):
    await world.ready(priced(DEAR))
    deleting = priced(DEAR, {"budget": 1, "over_budget": "delete"})
    plan = await world.plan(deleting)
    assert (plan.cost.deletes, plan.needs_consent) == (["gpus"], True)

    await world.ready(deleting, yes=True)
    report = await world.report_when("t", lambda report: report.outcome == "failed")

    assert [(each.key, each.authority) for each in report.destroyed] == [("gpus", "policy")]
    assert (world.ledger.gpus, len(world.names("gke.cluster"))) == (0, 1)


async def test_a_budget_is_confirmed_spent_with_no_further_run(world):
    await world.ready(priced(DEAR, {"budget": 1, "over_budget": "delete"}))

    report = await world.report_when("t", lambda report: report.outcome == "failed")

    assert ([each.key for each in report.destroyed], world.ledger.gpus) == (["gpus"], 0)


async def test_a_raised_budget_is_written_where_other_installs_see_it(world):
    def deleting(budget):
        return priced(1, {"budget": budget, "over_budget": "delete"})

    await world.ready(deleting(100))

    plan = await (await world.other_install()).plan(deleting(1000))

    [change] = next(step.changes for step in plan.pending)
    assert (change.field, change.before, change.after) == ("keep", "budget-100", "budget-1000")


async def test_a_cluster_fails_over_to_another_cloud_within_the_limit(world):
    candidates = GCP | {"price": 51}, AWS | {"price": 55}
    limited = {"limits": {"cost_per_hour": 65}}
    world.set(stock=NONE_ON_GOOGLE)

    await world.ready(anywhere(*candidates, top=limited, placement={"race": 2}))

    report = await world.cleaned("t")
    assert (report.resources["gpus"].outputs["cloud"], world.ledger.peak_gpus) == ("aws", 1)
    assert 55 < report.cost.per_hour < 56
