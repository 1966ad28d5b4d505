"""Commands with the embedded server, and with a cluster."""

import asyncio
import json
import os
import re
import signal
import stat
import time
from datetime import timedelta

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice import v1 as api
from temporalio.service import RPCStatusCode

from moorage.handlers.state import StateHandlers
from moorage.model.ids import record_id
from moorage.runtime.client.connect import open_session
from moorage.runtime.client.connection import await_server, pollers
from moorage.runtime.embedded.server import EmbeddedServer
from tests.support.cli import finish
from tests.support.stacks import address, stack
from tests.support.temporal import closed_port
from tests.support.waiting import until


def assert_one_line(result, said):
    assert result.returncode == 1
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Watch it")]
    assert line.startswith("error: ")
    assert said in line


def read_until(process, words):
    assert any(words in line for line in process.stderr)


def test_missing_credentials_get_one_line(cli, sim):
    file = cli.write(stack(ip=address()))
    missing = {"CLOUDSDK_AUTH_ACCESS_TOKEN": "", "CLOUDSDK_CONFIG": str(cli.folder)}
    assert_one_line(cli.run("up", file, **missing), "no Google credentials")
    assert sim.ledger.calls == []


def test_an_unreachable_temporal_gets_one_line(cli):
    result = cli.run("status", TEMPORAL_ADDRESS=f"127.0.0.1:{closed_port()}")
    assert_one_line(result, "connection refused")
    assert not cli.home.exists()


def test_temporals_profile_file_names_a_cluster_too(cli):
    profiles = cli.folder / "temporalio"
    profiles.mkdir()
    address = f"127.0.0.1:{closed_port()}"
    (profiles / "temporal.toml").write_text(f'[profile.default]\naddress = "{address}"\n')

    assert_one_line(cli.run("status", XDG_CONFIG_HOME=str(cli.folder)), address)
    assert not cli.home.exists()


@pytest.mark.slow
async def test_a_command_leaves_no_task_of_the_record_for_the_next_to_wait_out(cli):
    assert cli.run("up", cli.write(stack(ip=address()))).returncode == 0

    async with open_session(cli.environ, log=False) as onlooker:
        record = onlooker.client.get_workflow_handle(record_id("t"))
        async with open_session(cli.environ, log=False) as command:
            await command.attend()
            command.work_on("t")
            for _ in range(30):  # After a burst, the server is slower to hand out the next task.
                await command.stacks.status("t")
                await record.signal(StateHandlers.restart_clean_up, "none")

        events = [event.event_type async for event in record.fetch_history_events()]

    signalled = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED
    handled = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    assert [each for each in events if each in (signalled, handled)][-1] == handled


@pytest.mark.slow
async def test_queries_of_a_busy_workflow_wait_their_turn_and_are_not_refused(tmp_path):
    with EmbeddedServer(tmp_path, os.environ) as server:
        client = await await_server(server)
        service, here = client.workflow_service, {"namespace": "default"}
        busy = await client.start_workflow("Busy", id="busy", task_queue="by-hand")
        poll = api.PollWorkflowTaskQueueRequest(**here, task_queue={"name": "by-hand"})
        first = await service.poll_workflow_task_queue(poll, retry=True)
        done = api.RespondWorkflowTaskCompletedRequest(**here, task_token=first.task_token)
        await service.respond_workflow_task_completed(done)
        await busy.signal("anything")  # Nobody takes the task that this makes.
        query = api.QueryWorkflowRequest(
            **here, execution={"workflow_id": "busy"}, query={"query_type": "report"}
        )

        asking = (service.query_workflow(query, timeout=timedelta(seconds=2)) for _ in range(3))
        errors = await asyncio.gather(*asking, return_exceptions=True)

    ran_out = {RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED}
    assert {error.status for error in errors} <= ran_out


@pytest.mark.slow
async def test_a_cluster_needs_a_live_worker(cli, temporal):
    client = await temporal.namespace()
    cli.environ |= {"TEMPORAL_ADDRESS": temporal.address, "TEMPORAL_NAMESPACE": client.namespace}
    file = cli.write(stack(ip=address()))
    assert_one_line(cli.run("up", file), "no worker")
    assert [run async for run in client.list_workflows()] == []

    worker = cli.start("worker")
    read_until(worker, "Serving")
    assert cli.run("up", file).returncode == 0

    async def has_gone_quiet():
        return time.time() - max((await pollers(client)).values()) > 2

    worker.kill()  # Temporal still lists it.
    await until(has_gone_quiet)
    assert_one_line(cli.run("status"), "no worker")


@pytest.mark.slow
async def test_commands_share_a_server_and_the_last_stops_it(cli, sim):
    serving = cli.start("serve")
    read_until(serving, "Serving")
    server = cli.server()
    assert stat.S_IMODE((cli.home / "simulated").stat().st_mode) == 0o700

    sim.scenario.durations.address = 3600
    up = cli.start("up", cli.write(stack(ip=address())), "--json")
    await until(sim.ledger.live)
    serving.send_signal(signal.SIGTERM)
    assert finish(serving).returncode == 0
    assert cli.server() == server

    sim.skip(3600)
    assert json.loads(finish(up).stdout)["outcome"] == "ready"
    assert cli.server() is None


@pytest.mark.slow
async def test_a_detached_run_ends_and_its_worker_leaves(cli, sim):
    sim.scenario.durations.address = 3600
    result = cli.run("up", cli.write(stack(ip=address())), "--detach", "--json")
    assert (result.returncode, json.loads(result.stdout)["outcome"]) == (0, None)
    await until(sim.ledger.live)
    sim.skip(3600)
    await until(lambda: cli.server() is None)
    assert json.loads(cli.run("status", "t", "--json").stdout)["outcome"] == "ready"


@pytest.mark.slow
async def test_after_ctrl_c_another_file_replaces_the_run_and_can_need_approval(cli, sim):
    sim.scenario.durations.address = 3600
    up = cli.start("up", cli.write(stack(typo=address())))
    await until(sim.ledger.live)
    up.send_signal(signal.SIGINT)
    result = finish(up)
    assert (result.returncode, cli.server()) == (130, None)
    assert "moorage cancel t" in result.stderr

    sim.scenario.durations.address = 0.1
    sim.skip(3600)
    result = cli.run("up", cli.write(stack(a=address(), b=address())), "--yes")
    assert result.returncode == 0
    assert "Cancelled the unfinished run" in result.stderr
    assert sorted(each.name for each in sim.ledger.live()) == ["t-a", "t-b"]

    assert cli.run("up", cli.write(stack(a=address()))).returncode == 4
    assert len(sim.ledger.live()) == 2
    assert cli.run("approve", "t").returncode == 0
    assert [each.name for each in sim.ledger.live()] == ["t-a"]


@pytest.mark.slow
def test_the_demo_survives_its_stockouts_and_a_loss_and_ignores_real_settings(cli, sim):
    result = cli.run("demo", TEMPORAL_ADDRESS=f"127.0.0.1:{closed_port()}", AWS_PROFILE="none")
    assert result.returncode == 0
    assert "waiting for chat to be InService" in result.stderr
    story, _, ledger = " ".join(result.stdout.split()).partition("ledger")
    assert re.search("is ready.*is degraded.*0 of 2 nodes.*is ready.*Moves gpus healed", story)
    assert "gke.node_pool us-central1-a deleted" in ledger
    assert "gke.node_pool us-central1-b deleted" in ledger
    assert "gke.node_pool us-central1-a RUNNING" in ledger
    assert "sagemaker.endpoint us-east-1 deleted" in ledger
    assert "sagemaker.endpoint us-west-2 InService" in ledger
    assert sim.ledger.calls == []
    assert not cli.home.exists()
