"""What another local user can do through the embedded server's port, without the home."""

import contextlib
import uuid

import pytest
from temporalio.api.workflowservice import v1 as api
from temporalio.client import WorkflowUpdateFailedError
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.exceptions import WorkflowAlreadyStartedError

from moorage.runtime.access.keys import Keys
from tests.access.served import is_refused, start_copy, stranger
from tests.support.stacks import address, stack
from tests.support.temporal import events
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("access")]


@pytest.fixture
async def client(served):
    yield await stranger(served.cli)
    served.sim.scenario.durations.address = 0.1


async def test_a_stranger_neither_deploys_nor_deletes_nor_reads(served, client):
    run = served.up(stack("one", ip=address(description="confidential")))["run"]

    down = await client.start_workflow("Down", "one", id="down", task_queue="moorage")
    theirs = stack("theirs", ip=address())
    up = await client.start_workflow("Up", theirs, id="up", task_queue="moorage")
    bare = await client.start_workflow("Reap", id="bare", task_queue="moorage")

    assert [await is_refused(each) for each in (down, up, bare)] == [True] * 3
    assert (served.live("one"), served.live("theirs")) == (["ip"], [])
    for workflow in (run, "one:record"):
        history = await client.get_workflow_handle(workflow).fetch_history()
        assert not any(b"confidential" in event.SerializeToString() for event in history.events)


async def test_a_stranger_cannot_read_what_the_cloud_says_to_a_retried_call(served, client):
    outage = {"status": 503, "message": "confidential"}
    served.sim.inject("globalAddresses.insert", error=outage)
    run = client.get_workflow_handle(served.up(stack("eight", ip=address()))["run"])

    [child] = await events(run, "child_workflow_execution_started")
    child = client.get_workflow_handle(child.workflow_execution.workflow_id)
    [retry] = [each for each in await events(child, "activity_task_started") if each.attempt > 1]
    assert retry.last_failure.application_failure_info.type == "transient"
    assert b"confidential" not in retry.SerializeToString()


async def test_a_held_run_and_its_record_ignore_a_stranger(served, client):
    run = client.get_workflow_handle(served.hold("two"))
    record = client.get_workflow_handle("two:record")

    for name in ("approve", "approve_all", "give_way", "__moorage_cancel"):
        await run.signal(name)
    await run.cancel()
    for junk in ([], ["junk"], [{"resources": 1}]):
        await record.signal("update_state", args=junk)
        with pytest.raises(WorkflowUpdateFailedError):
            await record.execute_update("finish", args=junk)
    await record.cancel()

    assert served.run("status", "two")["outcome"] == "needs_approval"
    assert served.live("two") == ["kept", "old"]
    assert served.run("approve", "two")["outcome"] == "ready"
    assert served.live("two") == ["kept"]


async def in_mid_create(served, client, name):
    """An `up` that waits for an address: its process, its workflow and its pending child."""
    served.sim.scenario.durations.address = 3600
    up = served.cli.start("up", served.cli.write(stack(name, ip=address())))
    await until(lambda: served.live(name))
    run = client.get_workflow_handle(served.run("status", name)["run"])
    [child] = (await run.describe()).raw_description.pending_children
    return up, run, child


async def test_a_strangers_cancel_deletes_nothing_and_does_not_block_the_owners(served, client):
    up, run, child = await in_mid_create(served, client, "three")

    await client.get_workflow_handle(child.workflow_id).cancel()
    await run.cancel()

    assert served.run("status", "three")["outcome"] is None
    assert (up.poll(), served.live("three")) == (None, ["ip"])
    cancelling = served.cli.start("cancel", "three")
    await until(lambda: served.run("status", "three")["outcome"] == "cancelled")
    served.sim.scenario.durations.address = 0.1
    served.sim.skip(3600)
    await until(lambda: cancelling.poll() == 0 and not served.live("three"))


async def test_what_is_copied_from_a_history_does_not_work_again(served, client):
    held = served.hold("four")
    served.run("approve", "four")
    signals = await events(client.get_workflow_handle(held), "workflow_execution_signaled")
    [approval] = [signal for signal in signals if signal.signal_name == "approve"]
    down = client.get_workflow_handle(served.run("down", "four", "--yes")["run"])
    [started] = await events(down, "workflow_execution_started")
    [first_task, *_] = await events(down, "workflow_task_completed")
    assert served.hold("four") == held

    await client.workflow_service.signal_workflow_execution(
        api.SignalWorkflowExecutionRequest(
            namespace="default",
            workflow_execution={"workflow_id": held},
            signal_name="approve",
            input=approval.input,
            header=approval.header,
        )
    )
    reset = await client.workflow_service.reset_workflow_execution(
        api.ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution={"workflow_id": down.id},
            workflow_task_finish_event_id=first_task.started_event_id + 1,
            request_id=str(uuid.uuid4()),
        )
    )
    assert await is_refused(client.get_workflow_handle(down.id, run_id=reset.run_id))
    assert await is_refused(await start_copy(client, started, down.id))
    assert await is_refused(await start_copy(client, started, "another"))

    assert served.run("status", "four")["outcome"] == "needs_approval"
    assert served.live("four") == ["kept", "old"]


async def test_workflows_that_take_a_stacks_ids_do_not_stop_its_commands(served, client):
    document = stack("five", ip=address())
    run = served.up(document)["run"]
    served.run("down", "five", "--yes")
    record = client.get_workflow_handle("five:record")

    async def has_ended():
        return (await record.describe()).close_time

    await until(has_ended)

    async def squat():
        for workflow, kind in ((run, "Up"), ("five:record", "Record"), ("junk", "Up")):
            with contextlib.suppress(WorkflowAlreadyStartedError):
                await client.start_workflow(
                    kind, id=workflow, task_queue="nobody", memo={"stack": {"not": "text"}}
                )

    await squat()
    assert "five" not in served.cli.run("status").stdout
    await squat()
    assert served.up(document)["outcome"] == "ready"
    assert (served.live("five"), served.process.poll()) == (["ip"], None)


async def test_a_forged_result_of_an_activity_is_not_believed(served, client):
    up, run, child = await in_mid_create(served, client, "six")
    child = client.get_workflow_handle(child.workflow_id)
    [pending] = (await child.describe()).raw_description.pending_activities
    [*_, genuine] = await events(run, "activity_task_completed")

    await client.workflow_service.respond_activity_task_completed_by_id(
        api.RespondActivityTaskCompletedByIdRequest(
            namespace="default",
            workflow_id=child.id,
            activity_id=pending.activity_id,
            result=genuine.result,
        )
    )

    served.sim.scenario.durations.address = 0.1
    served.sim.skip(3600)
    await until(lambda: up.poll() is not None)
    assert up.returncode == 1
    assert "not signed with the key" in "".join(up.communicate())


async def test_a_strangers_worker_cannot_repeat_an_activity(served, client):
    run = client.get_workflow_handle(served.up(stack("seven", ip=address()))["run"])
    [child] = await events(run, "child_workflow_execution_started")
    child = client.get_workflow_handle(child.workflow_execution.workflow_id)
    scheduled = await events(child, "activity_task_scheduled")
    [create] = [each for each in scheduled if each.activity_type.name == "converge"]
    served.run("down", "seven", "--yes")
    service, queue = client.workflow_service, {"name": "theirs"}
    # The owner terminates each such workflow that it lists, which would race with the worker.
    unlisted = SearchAttributePair(SearchAttributeKey.for_keyword("TemporalNamespaceDivision"), "x")
    own = await client.start_workflow(
        "Resource",
        id=child.id,
        task_queue="theirs",
        search_attributes=TypedSearchAttributes([unlisted]),
    )
    copied = ("activity_id", "activity_type", "header", "input")
    command = {name: getattr(create, name) for name in copied} | {
        "task_queue": {"name": "moorage"},  # The stack's own is not served once it is down.
        "start_to_close_timeout": {"seconds": 60},
        "heartbeat_timeout": {"seconds": 5},
    }
    schedule = {
        "command_type": "COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK",
        "schedule_activity_task_command_attributes": command,
    }
    poll = api.PollWorkflowTaskQueueRequest(namespace="default", task_queue=queue)
    task = await service.poll_workflow_task_queue(poll)

    await service.respond_workflow_task_completed(
        api.RespondWorkflowTaskCompletedRequest(
            namespace="default", task_token=task.task_token, commands=[schedule]
        )
    )

    [failed] = await until(lambda: events(own, "activity_task_failed"))
    await own.terminate()
    assert served.live("seven") == []
    text, _ = Keys(served.cli.home / "simulated").open(failed.failure.encoded_attributes)
    assert b"not signed with the key" in text.data
