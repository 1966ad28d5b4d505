"""A cloud call that fails is a retry of its activity, which is what the web UI shows."""

from tests.support.stacks import address, stack
from tests.support.waiting import until


async def test_the_pending_activity_has_the_attempt_count_and_the_clouds_words(world):
    outage = {"status": 503, "message": "The backend is having a bad day"}
    world.sim.inject("globalAddresses.insert", error=outage, times=10_000)
    run = await world.start(stack(ip=address()))

    async def retried():
        runs = world.client.list_workflows("WorkflowType = 'Resource'")
        found = [await world.client.get_workflow_handle(run.id).describe() async for run in runs]
        pending = [each for run in found for each in run.raw_description.pending_activities]
        return [each for each in pending if each.attempt > 2]

    [pending] = await until(retried)
    assert outage["message"] in pending.last_failure.message
    assert pending.last_failure.application_failure_info.type == "transient"

    world.sim.scenario.faults.clear()
    assert (await run.result()).outcome == "ready"
    assert len(world.ledger.created("gcp.address")) == 1
