"""A query that meets a stalled worker. See runtime/client/queries.py."""

import time

import pytest

from moorage.model.ids import TASK_QUEUE
from moorage.runtime.client.connection import connect_cluster
from moorage.runtime.client.stacks import Stacks
from moorage.runtime.runners import WrappedInstance, WrappingRunner
from moorage.runtime.worker.build import RUNNER, build_worker
from tests.support.stacks import address, stack

pytestmark = pytest.mark.slow


async def test_the_status_is_given_though_the_worker_stalls_on_the_query(world):
    await world.ready(stack(ip=address()))
    await world.stop()
    stalls = []

    class Stalling(WrappedInstance):
        def activate(self, act):
            if stalls and any(job.HasField("query_workflow") for job in act.jobs):
                time.sleep(stalls.pop())
            return super().activate(act)

    settings = {"target_host": world.temporal.address, "namespace": world.client.namespace}
    client, runner = await connect_cluster(settings), WrappingRunner(RUNNER, Stalling)
    async with build_worker(client, TASK_QUEUE, None, embedded=False, runner=runner):
        await Stacks(client).status("t")  # The next query then comes with no workflow task.
        stalls.append(3)
        report = await Stacks(client).status("t")

    assert (report.outcome, stalls) == ("ready", [])
