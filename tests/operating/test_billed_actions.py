"""Long waits send a tenth of the heartbeats and queries on a shared cluster."""

import asyncio

import pytest
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import PollActivityTaskQueueRequest
from temporalio.testing import ActivityEnvironment

from moorage.activities.routing import Router
from moorage.decisions.backoff import clean_up_interval, follow_interval, idle_silence
from moorage.model.ids import TASK_QUEUE, record_id
from moorage.sim import Scenario, Simulator
from moorage.workflows._temporal import idle
from tests.support.stacks import address, stack
from tests.support.waiting import until
from tests.support.world import World


def test_queries_slow_down_tenfold_only_in_a_long_wait():
    assert [follow_interval(3600, idle) for idle in (0, 20, 200, 3600)] == [2, 2, 20, 20]
    assert follow_interval(0, 0) == 0.25
    assert [clean_up_interval(idle) for idle in (0, 60, 3600)] == [0.3, 3, 3]


def test_no_heartbeat_option_pauses_an_autoscaler_for_over_200_seconds():
    assert [idle_silence(seconds) for seconds in (3, 20, 120)] == [30, 200, 200]


@pytest.mark.parametrize(("embedded", "silence"), [(True, 5), (False, 50)])
async def test_the_embedded_server_keeps_its_heartbeat(temporal, embedded, silence):
    router = Router(await temporal.namespace(), embedded=embedded, heartbeat=5)
    route = await ActivityEnvironment().run(router.route, "t")
    assert (route.heartbeat, idle(route).heartbeat) == (5, silence)


async def heartbeat_timeouts(handle):
    events = (await handle.fetch_history()).events
    scheduled = (event.activity_task_scheduled_event_attributes for event in events)
    return {
        each.activity_type.name: each.heartbeat_timeout.seconds
        for each in scheduled
        if each.activity_id
    }


@pytest.mark.slow
async def test_a_held_plan_is_watched_rarely_and_its_end_shows_with_a_dead_watcher(temporal):
    with Simulator(Scenario.quick()) as sim:
        async with World(temporal, sim, heartbeat=20) as world:
            await world.ready(stack(a=address(), b=address()))
            run = await world.start(stack(a=address()))
            await world.report_when("t", lambda report: report.outcome == "needs_approval")
            record = world.client.get_workflow_handle(record_id("t"))

            async def is_watched_on_try(attempt):
                started = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
                pending = (await record.describe()).raw_description.pending_activities
                return any(each.state == started and each.attempt >= attempt for each in pending)

            await until(lambda: is_watched_on_try(1))
            assert await heartbeat_timeouts(record) == {"await_closed": 200}
            assert set((await heartbeat_timeouts(run.handle)).values()) == {20}

            # A worker takes the watch, and is never heard of again.
            await world.stop()
            poll = PollActivityTaskQueueRequest(
                namespace=world.client.namespace, task_queue={"name": TASK_QUEUE}
            )
            dead = asyncio.create_task(world.client.workflow_service.poll_activity_task_queue(poll))
            await until(lambda: dead.done() or is_watched_on_try(2))
            dead.cancel()
            await world.start_worker()
            await run.handle.terminate()

            assert (await run.result()).finished  # Only the record's report has this.
