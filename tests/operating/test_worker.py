import asyncio
import json

import pytest

from tests.operating.gateway import gateway
from tests.operating.workers import Worker
from tests.support.stacks import address, stack
from tests.support.temporal import events
from tests.support.waiting import until


async def doctor(cli, *arguments, **environ):
    result = await asyncio.to_thread(cli.run, "doctor", "--json", *arguments, **environ)
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    return result.returncode, {name: check["state"] for name, check in checks.items()}, checks


@pytest.mark.slow
async def test_a_worker_that_is_told_to_stop_hands_its_work_on(cli, sim, client):
    first = await Worker(cli, heartbeat="2m").healthy()
    sim.after("globalAddresses.insert", lambda call: first.process.terminate())
    run = await client.start_workflow("Up", stack(ip=address()), id="up", task_queue="moorage")

    await until(lambda: first.process.poll() is not None)
    Worker(cli)

    assert first.process.returncode == 0
    assert (await run.result())["outcome"] == "ready"
    assert len(sim.ledger.created()) == 1
    # Work that was only dropped would have waited out its heartbeat.
    [child] = await events(run, "child_workflow_execution_started")
    child = client.get_workflow_handle(child.workflow_execution.workflow_id)
    tries = await events(child, "activity_task_started")
    assert not any(each.last_failure.HasField("timeout_failure_info") for each in tries)


@pytest.mark.slow
async def test_doctor_and_a_worker_behind_mutual_tls_and_an_api_key(cli, temporal):
    with gateway(temporal.address, cli.folder) as settings:
        cli.environ |= settings
        status, states, checks = await doctor(cli, TEMPORAL_API_KEY="another")
        assert (status, states) == (1, {"temporal": "failed"})
        assert "wrong API key" in checks["temporal"]["message"]
        assert (await doctor(cli))[:2] == (1, {"temporal": "ok", "workers": "failed"})

        # The command has credentials for AWS, and the worker has none.
        worker = await Worker(cli, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="").healthy()
        status, states, checks = await doctor(cli)
        assert status == 0
        assert states == {"temporal": "ok", "workers": "ok", "gcp": "ok", "aws": "warning"}
        assert "with TLS" in checks["temporal"]["message"]
        assert "demo-project" in checks["gcp"]["message"]
        status, states, _ = await doctor(cli, "--cloud", "aws")
        assert (status, states["aws"]) == (1, "failed")
        assert worker.health("/") == 404

    await until(lambda: worker.health() == 503)
