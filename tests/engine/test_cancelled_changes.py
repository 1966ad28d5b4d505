"""A run that is cancelled in the middle of a change, and the run after it."""

import threading
import time
from functools import partial

import pytest
from temporalio.api.enums.v1 import PendingActivityState

from moorage.activities.support.calls import HTTP_TIMEOUT
from tests.support.by_hand import google
from tests.support.stacks import account, address, cluster, endpoint, model, pool, stack
from tests.support.waiting import until
from tests.support.world import World

SLOW_DOWN = {"status": 429, "message": "Rate Limit Exceeded"}
BUSY = {"status": 400, "code": "ThrottlingException", "message": "Rate exceeded"}
DENIED = {"status": 400, "code": "AccessDeniedException", "message": "Not authorized"}
A, IP = {"a": address()}, {"ip": address()}


class HeldCall:
    """A hook that holds a call until it is released, and for `then` seconds more."""

    def __init__(self, then=0):
        self.arrived, self.released, self._then = threading.Event(), threading.Event(), then

    def __call__(self, call):
        self.arrived.set()
        self.released.wait(HTTP_TIMEOUT - 2 - self._then)
        time.sleep(self._then)


async def cancel(run, held=None):
    await run.cancel()
    if held:
        held.released.set()
    assert (await run.result()).outcome == "cancelled"


async def has_asked_its_activity_to_stop(world, run):
    [child] = (await run.handle.describe()).raw_description.pending_children
    found = await world.client.get_workflow_handle(child.workflow_id).describe()
    asked = PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
    return any(each.state == asked for each in found.raw_description.pending_activities)


def in_a_cluster(gpus):
    return {"main": cluster(), "gpus": gpus}


@pytest.mark.parametrize(
    ("before", "after", "write"),
    [
        pytest.param(A, A | IP, "*globalAddresses.insert", id="create"),
        pytest.param(IP, {"ip": address(protect=True)}, "*globalAddresses.setLabels", id="mark"),
        pytest.param(A | IP, A, "*globalAddresses.delete", id="delete"),
        pytest.param(
            {"chat": endpoint()},
            {"chat": endpoint(["ml.g6.xlarge"])},
            "sagemaker:UpdateEndpoint",
            id="redeploy",
        ),
        pytest.param(
            in_a_cluster(pool()),
            in_a_cluster(pool(nodes=2)),
            "*nodePools.setSize",
            id="update",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            in_a_cluster(pool(name="x")),
            in_a_cluster(pool(name="x", disk={"size_gb": 300})),
            "*nodePools.delete",
            id="delete first",
            marks=pytest.mark.slow,
        ),
    ],
)
async def test_it_holds_the_stack_until_its_last_write_has_landed(world, before, after, write):
    await world.ready(stack(**before))
    held, earlier = HeldCall(then=2), len(world.ledger.writes(write))
    world.sim.before(write, held)
    run = await world.start(stack(**after), yes=True)
    await until(held.arrived.is_set)

    await cancel(run, held)

    assert [call.applied for call in world.ledger.writes(write)[earlier:]] == [True]


@pytest.mark.slow
async def test_a_delete_that_got_no_answer_cannot_land_on_the_next_run(world):
    document = stack(ingress=address())
    await world.ready(document)
    world.sim.inject("globalAddresses.delete", land_after=12)
    run = await world.stacks.down(document)
    await until(lambda: world.ledger.writes("*globalAddresses.delete"))
    world.sim.inject("globalAddresses.delete", error=SLOW_DOWN, times="always")
    await cancel(run)

    await world.ready(document)

    await until(lambda: world.ledger.writes("*globalAddresses.delete")[0].applied)
    assert world.names() == ["t-ingress"]


async def test_what_it_prepared_goes_when_the_file_is_put_back(world):
    original = stack(chat=endpoint())
    await world.ready(original)
    made = world.names()
    world.sim.inject("sagemaker:UpdateEndpoint", error=BUSY, times="always")
    run = await world.start(stack(chat=endpoint(model=model(tag="2"))), yes=True)
    await until(lambda: world.ledger.writes("sagemaker:UpdateEndpoint"))
    await cancel(run)

    await world.ready(original)

    assert world.names() == made
    assert (await world.plan(original)).pending == []


async def test_what_it_changed_is_not_called_drift_when_the_file_is_put_back(world):
    original = stack(main=cluster(), gpus=pool())
    await world.ready(original)
    world.set(stock=[{"type": "nvidia-l4", "count": 0}], durations={"stockout": 600})
    run = await world.start(stack(main=cluster(), gpus=pool(nodes=2, placement={"wait": "1h"})))
    await until(lambda: world.ledger.writes("*nodePools.setSize"))
    await cancel(run)

    [step] = (await world.plan(original)).pending

    assert (step.action, step.drift) == ("update", False)


async def test_what_it_supersedes_goes_with_the_next_run(world):
    await world.ready(stack(chat=endpoint()))
    edited = stack(chat=endpoint(model=model(tag="2")))
    world.set(durations={"update": 600, "endpoint": 600})
    run = await world.start(edited, yes=True)
    await until(lambda: any(c.applied for c in world.ledger.writes("sagemaker:UpdateEndpoint")))
    await cancel(run)
    world.sim.skip(1200)

    report = await world.ready(edited)

    assert "an earlier run left" in report.plan.steps[0].reason
    assert len(world.names("sagemaker.model")) == len(world.names("sagemaker.endpoint_config")) == 1


@pytest.mark.parametrize("refused", ["DeleteEndpointConfig", "DeleteModel"])
async def test_what_an_update_superseded_goes_with_a_run_from_a_new_install(world, refused):
    await world.ready(stack(chat=endpoint()))
    edited = stack(chat=endpoint(model=model(tag="2")))
    world.sim.inject(f"sagemaker:{refused}", error=DENIED)
    await world.ready(edited, yes=True)
    assert len(world.names("sagemaker.model")) == 2
    other = await world.other_install()

    report = await other.ready(edited)

    assert "an earlier run left" in report.plan.steps[0].reason
    assert len(world.names("sagemaker.model")) == len(world.names("sagemaker.endpoint_config")) == 1


async def test_a_new_install_spares_the_parts_of_an_update_that_is_under_way(world):
    original = stack(chat=endpoint())
    await world.ready(original)
    world.sim.inject("sagemaker:UpdateEndpoint", error=BUSY, times="always")
    run = await world.start(stack(chat=endpoint(model=model(tag="2"))), yes=True)
    await until(lambda: world.ledger.writes("sagemaker:UpdateEndpoint"))

    report = await (await world.other_install()).ready(original)

    assert report.plan.pending == []
    assert not world.ledger.writes("sagemaker:Delete*")
    await cancel(run)


async def test_the_parts_of_what_it_began_to_delete_go_when_another_is_made(world):
    await world.ready(stack(chat=endpoint()))
    world.set(durations={"delete": 600})
    run = await world.stacks.down("t")
    await until(lambda: world.ledger.writes("sagemaker:DeleteEndpoint"))
    await cancel(run)
    world.sim.skip(600)

    await world.ready(stack(chat=endpoint(model=model(tag="2"))))

    assert len(world.names("sagemaker.model")) == len(world.names("sagemaker.endpoint_config")) == 1


@pytest.mark.slow
async def test_an_account_that_is_cleared_before_its_create_is_answered_can_be_made_again(world):
    document = stack(nodes=account())
    answered = threading.Event()
    world.sim.after("serviceAccounts.create", lambda _: answered.wait(10))
    world.sim.after("serviceAccounts.delete", lambda _: answered.set())
    run = await world.start(document)
    await until(lambda: world.ledger.live())
    await cancel(run)
    await world.cleaned("t")

    await world.ready(document)

    assert [each.state for each in world.ledger.created()] == ["deleted", "enabled"]


@pytest.mark.slow
async def test_a_create_of_several_calls_sends_no_more_once_the_cancel_is_heard(world):
    held = HeldCall(then=7)  # The activity hears with one of its next heartbeats.
    world.sim.before("sagemaker:CreateModel", held)
    run = await world.start(stack(chat=endpoint()))
    await until(held.arrived.is_set)

    await run.cancel()
    await until(lambda: has_asked_its_activity_to_stop(world, run))
    held.released.set()
    assert (await run.result()).outcome == "cancelled"
    await world.cleaned("t")

    assert [(each.kind, each.state) for each in world.ledger.created()] == [
        ("sagemaker.model", "deleted")
    ]


@pytest.mark.slow
async def test_a_create_that_was_sent_again_does_not_bring_back_what_the_cancel_cleared(world):
    world.sim.inject("globalAddresses.insert", land_after=12)
    run = await world.start(stack(ingress=address()))
    await until(lambda: world.ledger.live())

    await cancel(run)
    await world.cleaned("t")

    assert len(world.ledger.writes("*globalAddresses.insert")) == 2
    assert [each.state for each in world.ledger.created()] == ["deleted"]


@pytest.mark.slow
async def test_an_attempt_that_has_yet_to_hear_the_cancel_does_not_make_what_was_cleared(world):
    sim, cleared = world.sim, threading.Event()
    sim.inject("sagemaker:CreateEndpoint", error_after={"status": 502, "message": "Bad Gateway"})
    sim.after("sagemaker:CreateEndpoint", lambda _: cleared.wait(15))
    sim.after("sagemaker:DeleteModel", lambda _: cleared.set())
    sim.scenario.durations.visibility = 0
    async with World(world.temporal, sim, heartbeat=100) as slow_to_hear:
        run = await slow_to_hear.start(stack(chat=endpoint()))
        await until(lambda: world.ledger.live("sagemaker.endpoint"))

        await cancel(run)
        await slow_to_hear.cleaned("t")

    assert [each.state for each in sim.ledger.created()] == ["deleted"] * 3


async def test_a_role_that_is_granted_as_an_account_is_deleted_goes_too(world):
    def grant(call):
        policy = {
            "bindings": [{"role": "roles/viewer", "members": [f"serviceAccount:{call.target}"]}]
        }
        google(world.sim, "POST", ":setIamPolicy", {"policy": policy}, api="iam")

    await world.ready(stack(nodes=account()))
    world.sim.before("serviceAccounts.delete", grant)

    assert (await world.down("t")).outcome == "deleted"

    assert [each.state for each in world.ledger.created("gcp.role_binding")] == ["deleted"]


async def test_the_next_run_is_not_told_what_was_there_before_the_last_write(world):
    document = stack(ingress=address())
    await world.ready(document)
    stale = partial(world.sim.inject, "globalAddresses.get", stale=2.5, times="always")
    world.sim.after("globalAddresses.delete", lambda _: stale())
    world.sim.after("globalAddresses.delete", held := HeldCall())
    world.set(chaos={"stale_reads": 1e-9})  # So that answers are remembered from now on.
    run = await world.stacks.down(document)
    await until(held.arrived.is_set)
    await cancel(run, held)

    await world.ready(document)

    assert [each.state for each in world.ledger.created()] == ["deleted", "RESERVED"]


async def test_the_roles_of_an_account_that_was_deleted_by_hand_go_with_the_next_run(world):
    document = stack(nodes=account(roles=["roles/viewer"]))
    email = (await world.ready(document)).resources["nodes"].outputs["email"]
    google(world.sim, "DELETE", f"serviceAccounts/{email}", api="iam")

    await world.ready(document)

    assert [each.state for each in world.ledger.created("gcp.role_binding")] == ["deleted", "bound"]
