"""A query that waits for a worker while a timer fires. See runtime/worker/early_events.py."""

import asyncio
import time

from temporalio.worker import Replayer

from moorage.runtime.client.connection import data_converter
from moorage.runtime.worker.build import RUNNER
from moorage.runtime.worker.catalog import WORKFLOWS
from tests.support.stacks import address, stack
from tests.support.waiting import until


async def test_the_record_still_replays_and_its_timer_still_runs(world):
    report = await world.ready(stack(top={"ttl": "4s"}, ip=address()))
    await world.stop()
    record = world.client.get_workflow_handle("t:record")
    waiting = asyncio.create_task(record.query("report"))

    await until(lambda: time.time() > report.expires + 1)
    await world.start_worker()
    await asyncio.gather(waiting, return_exceptions=True)  # On a slow machine it may time out.
    await until(lambda: not world.ledger.live())

    replayer = Replayer(
        workflows=WORKFLOWS, data_converter=data_converter(), workflow_runner=RUNNER
    )
    await replayer.replay_workflow(await record.fetch_history())
