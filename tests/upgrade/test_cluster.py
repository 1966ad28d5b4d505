"""A Temporal cluster of the user's own, on which workers of the released commit have run."""

import pytest

from tests.operating.workers import Worker
from tests.support.homes import Home
from tests.support.stacks import address, stack
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


async def test_workers_that_start_together_migrate_once(tmp_path, sim, temporal, older):
    client = await temporal.namespace()
    cluster = {"TEMPORAL_ADDRESS": temporal.address, "TEMPORAL_NAMESPACE": client.namespace}
    with Home(tmp_path, sim, **cluster, **older) as old, Home(tmp_path, sim, **cluster) as new:
        worker = await Worker(old).healthy()
        lasting = old.give("up", stack("lasting", {"ttl": "8h"}, ip=address()))
        old.give("up", stack(dropped=address(), kept=address()))
        held = old.give("up", stack(kept=address()), status=4)["run"]
        await worker.stop()
        # A migration that is killed can leave a record terminated, and not yet started again.
        await client.get_workflow_handle("lasting:record").terminate()

        for worker in [Worker(new), Worker(new)]:
            await worker.healthy()

        async def runs_of_the_held_plan():
            return [run.status.name async for run in client.list_workflows(f"WorkflowId='{held}'")]

        assert new.give("status", "lasting")["expires"] == lasting["expires"]
        await client.get_workflow_handle(held).signal("approve")  # As the web UI does.
        await until(lambda: len(sim.ledger.live()) == 2)
        await client.get_workflow_handle(held).result()
        assert sorted(each.name for each in sim.ledger.live()) == ["lasting-ip", "t-kept"]
        assert (await runs_of_the_held_plan()).count("TERMINATED") == 1


async def test_a_run_that_waits_for_the_first_worker_is_not_taken_for_an_old_one(
    tmp_path, sim, temporal
):
    client = await temporal.namespace()
    cluster = {"TEMPORAL_ADDRESS": temporal.address, "TEMPORAL_NAMESPACE": client.namespace}
    run = await client.start_workflow("Up", stack(ip=address()), id="up", task_queue="moorage")

    with Home(tmp_path, sim, **cluster) as home:
        Worker(home)
        assert (await run.result())["outcome"] == "ready"
