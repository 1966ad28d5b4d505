"""What a stack's record makes of losses and runs, with no Temporal server."""

import random

import pytest

from moorage.decisions import upkeep
from moorage.decisions.reconcile import keep_keys
from moorage.decisions.state import apply_update, latest, release_lease
from moorage.model.action import Action
from moorage.model.errors import error_info
from moorage.model.graph import CloudIdentity, KeepPolicy, ResolvedResource, ResourceNode, Route
from moorage.model.keep import Sighting, Watched
from moorage.model.location import Location, SearchScope
from moorage.model.messages import ObservedState, PlanResult
from moorage.model.plan import Plan, Step
from moorage.model.report import Report, ResourceStatus
from moorage.model.resource import Observation, Ownership, ResourceRef
from moorage.model.state import (
    DesiredStack,
    Entry,
    Intent,
    Record,
    RunRef,
    RunResult,
    StackState,
    StateUpdate,
    TrackedResource,
)

DOCUMENT = {"name": "t"}
FAILED = ResourceStatus(kind="k", state="failed", error=error_info("invalid", "no"), finished=1)
READY = ResourceStatus(kind="k", state="ready", finished=1)


def node(key="gpus", **fields):
    return ResourceNode(key=key, kind="k", spec={}, timeout=1, **fields)


def pool(generation=1):
    move = "heal" if generation > 1 else None
    ownership = Ownership(stack="t", key="gpus", generation=generation, move=move)
    return ResourceRef(kind="k", name=f"p{generation}", location=Location(), ownership=ownership)


def placed(ref, **fields):
    kept = node(**{"keep": KeepPolicy()} | fields)
    resource = ResolvedResource(stack="t", identity=CloudIdentity(), node=kept)
    return StateUpdate(
        resources=[TrackedResource(ref=ref, role="current")],
        watched={"gpus": Watched(resource=resource, ref=ref)},
    )


def run(state, name, *updates, now=0, statuses=None, outcome="ready", pending=(), **result):
    state.runs.append(holder := RunRef(workflow_id=f"t/{name}", run_id="1"))
    steps = [Step(key=key, kind="k", action="update") for key in pending]
    report = Report(stack="t", outcome=outcome, resources=statuses or {"gpus": READY}, finished=1)
    report.plan = Plan(stack="t", steps=steps)
    for update in updates:
        apply_update(state, update, now)
    release_lease(state, RunResult(stack="t", run=holder, report=report, **result), now)


def new_state():
    route = Route(queue="q", heartbeat=5)
    return StackState(record=Record(stack="t"), route=route, report=Report(stack="t"))


@pytest.fixture
def state():
    state = new_state()
    run(state, "up", placed(pool()), desired_stack=DesiredStack(document=DOCUMENT))
    return state


def see(state, running, now=0):
    ref, error = state.keeping["gpus"].watched.ref, error_info("stockout", "none left")
    observed = Observation(ref=ref, phase="ready", delivered=True, size=2, running=running)
    if running < 2:
        observed.phase, observed.error = "pending", error
    upkeep.note_sightings(state, [Sighting(ref=ref, observed=observed)], now)


def test_a_heal_is_due_once_the_pool_has_lacked_capacity_for_long_enough(state):
    see(state, 1, now=100)
    see(state, 0, now=110)

    assert (latest(state).outcome, upkeep.next_run_at(state)) == ("degraded", 130)
    assert (upkeep.due_steps(state, 129), upkeep.due_steps(state, 130)) == ({}, {"gpus": "heal"})


def test_a_pool_that_someone_deleted_is_looked_for_once_and_never_reads_as_ready(state):
    upkeep.note_sightings(state, [Sighting(ref=pool())], 0)
    assert upkeep.due_steps(state, 0) == {"gpus": "finish"}

    gone = StateUpdate(resources=[TrackedResource(ref=pool(), role="gone")])
    run(state, "keep", gone, quiet=True)

    assert latest(state).outcome == "degraded"
    assert (upkeep.next_run_at(state), upkeep.watchlist(state)) == (None, [])


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_a_heal_that_got_nowhere_leaves_the_pools_health_to_decide(state, ending):
    see(state, 0)
    upkeep.note_started(state, {"gpus": "heal"}, 30)
    status = FAILED.model_copy(update={"state": ending})

    run(state, "keep", statuses={"gpus": status}, outcome=ending, pending=["gpus"])

    assert latest(state).outcome == "degraded"
    see(state, 2)
    assert latest(state).outcome == "ready"


def test_a_heal_does_not_call_ready_what_it_left_alone(state):
    run(state, "up", statuses={"gpus": READY, "app": FAILED}, outcome="failed")
    upkeep.note_started(state, {"gpus": "heal"}, 30)

    run(state, "keep", statuses={"gpus": READY, "app": READY}, pending=["gpus", "app"])

    assert (latest(state).outcome, latest(state).resources["app"]) == ("failed", FAILED)


def test_a_heal_starts_the_new_pools_hold_and_leaves_the_warning_of_expiry(state):
    state.record.expires, state.warn_at = 900, 800
    intent = Intent(identity=CloudIdentity(), search_scope=SearchScope(), expires=900)

    run(state, "keep", StateUpdate(intent=intent, entries={"gpus": Entry(revisit=500)}))

    assert (state.timers["hold"], state.warn_at) == (500, 800)


def test_pools_are_watched_after_a_first_up_that_was_cancelled_and_after_a_release():
    state = new_state()

    run(state, "up", placed(pool()), outcome="cancelled", unfinished_document=DOCUMENT)
    assert len(upkeep.watchlist(state)) == 1
    run(state, "down", stops_watch=True, quiet=True)
    assert len(upkeep.watchlist(state)) == 1
    gone = StateUpdate(resources=[TrackedResource(ref=pool(), role="gone")])
    run(state, "down", gone, stops_watch=True, quiet=True)
    assert state.desired_stack == DesiredStack()


@pytest.mark.parametrize(("ending", "then"), [("ready", "try_return"), ("cancelled", "finish")])
def test_an_endpoints_return_that_was_cut_short_is_seen_through(state, ending, then):
    run(state, "up", placed(pool(), keep=KeepPolicy(return_after=60), redeploys=True))
    upkeep.note_started(state, {"gpus": "try_return"}, 60)

    run(state, "keep", outcome=ending, now=70)

    assert upkeep.due_steps(state, 120) == {"gpus": then}


@pytest.mark.parametrize(
    ("asked", "scaling", "applied"),
    [
        ("try_return", "none", {"chat"}),
        ("try_return", "update", set()),
        ("try_return", "create", set()),
        ("finish", "create", {"load"}),
    ],
)
def test_scaling_is_taken_off_only_if_it_can_be_put_back(asked, scaling, applied):
    nodes = {"chat": node("chat"), "load": node("load", parent="chat", needs=["chat"])}
    move = "return" if asked == "try_return" else None
    actions = {"chat": "update" if move else "none", "load": scaling}
    steps = [Step(key=key, kind="k", action=action) for key, action in actions.items()]
    states = {"chat": ObservedState(action=Action(move=move)), "load": ObservedState()}

    planned = PlanResult(plan=Plan(stack="t", steps=steps), states=states)

    assert keep_keys(planned, nodes, {"chat": asked}) == applied


def test_the_state_stops_growing_over_a_month_of_hourly_losses(state):
    dice, sizes = random.Random(0), []
    for hour in range(2, 31 * 24):
        now = hour * 3600
        see(state, dice.choice([0, 1]), now)
        upkeep.note_started(state, upkeep.due_steps(state, now + 30), now + 30)
        gone = StateUpdate(resources=[TrackedResource(ref=pool(hour - 1), role="gone")])
        run(state, "keep", placed(pool(hour)), gone, now=now + 300)
        sizes.append(len(state.model_dump_json()))

    assert [move.reason for move in state.moves] == ["heal"] * 100
    assert max(sizes) < 1.05 * sizes[7 * 24]
