"""On a shared cluster an autoscaler's heartbeats are rare, and it is as safe as with many."""

import asyncio
import time

import pytest

from moorage.activities.autoscaler import runs
from moorage.activities.autoscaler.heartbeats import SparseHeartbeats, resumed
from moorage.activities.autoscaler.loop import Loop
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.registry import Registry
from moorage.autoscale import State, decide
from moorage.autoscale.settings import Settings
from moorage.model.autoscaling import AutoscalerCheckpoint, Decision
from tests.support.stacks import endpoint, stack
from tests.support.waiting import until

LONG_CALM = State(wanted=8, ready=8, rose_at=0, progressed_at=0)


@pytest.mark.parametrize("policy", ["default", "knative", "hpa"])
def test_a_stale_checkpoint_allows_no_fall_until_the_delay_has_passed(policy):
    settings = Settings(policy=policy, target=10, scale_down_delay=300)

    def first_fall(state):
        for now in range(1000, 2000, 2):
            answer, state = decide(settings, state, now=now, stable=1, panic=1, ready=8)
            if answer < 8:
                return now - 1000
        return None

    held = resumed(settings, LONG_CALM, now=1000, replicas=8)
    assert first_fall(LONG_CALM) == 0
    assert 300 <= first_fall(held) <= 360
    assert decide(settings, held, now=1000, stable=160, panic=160, ready=8)[0] == 16


def test_only_a_real_change_is_sent_early():
    sent = []
    sparse = SparseHeartbeats(None, lambda: sent.append(True))
    for at in range(100):
        reason = ("steady", "holding: needed lately")[at % 2]
        sparse.send_if_changed(Decision(at=at, stable=at, before=2, after=2, reason=reason))
    assert len(sent) == 1
    sparse.send_if_changed(Decision(at=100, before=2, after=3))
    assert len(sent) == 2


@pytest.mark.slow
async def test_a_terminated_autoscaler_does_not_scale_before_its_next_heartbeat(world):
    scaler = {"kind": "autoscaler", "endpoint": "chat", "target": 10, "max": 8, "interval": "0.3s"}
    resources = (await world.ready(stack(chat=endpoint(), scaler=scaler))).resources
    workflow = world.client.get_workflow_handle(resources["scaler"].outputs["workflow"])

    async def pending():
        return list((await workflow.describe()).raw_description.pending_activities)

    await until(pending)
    events = (await workflow.fetch_history()).events
    timeouts = {
        e.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds for e in events
    }
    assert timeouts == {0, 10 * 5}
    config = (await runs.find(world.client, workflow.id)).config

    await workflow.terminate()
    chat = resources["chat"].outputs
    dimensions = {"EndpointName": chat["name"], "VariantName": chat["variant"]}
    datum = {"MetricName": "ConcurrentRequestsPerModel", "Value": 30, "Timestamp": time.time() - 60}
    datum["Dimensions"] = [{"Name": name, "Value": text} for name, text in dimensions.items()]
    await Aws(world.sim.environment()).call(
        "cloudwatch", "us-east-1", "PutMetricData", Namespace="AWS/SageMaker", MetricData=[datum]
    )
    # This loop never sends a heartbeat, so it never hears of the end that way.
    checkpoint = AutoscalerCheckpoint(clock=1000, state=LONG_CALM)
    deaf = SparseHeartbeats(workflow, lambda: None)
    loop = asyncio.create_task(
        Loop(Registry(world.sim.environment()), config, checkpoint, deaf).run()
    )
    try:
        await until(lambda: any("was stopped" in each.problem for each in checkpoint.decisions))
    finally:
        loop.cancel()

    [live] = world.ledger.live("sagemaker.endpoint")
    assert live.body["ProductionVariants"][0]["CurrentInstanceCount"] == 1
    assert checkpoint.state.wanted == 3  # It began from the real count, not the checkpoint's 8.
