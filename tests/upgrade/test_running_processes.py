"""Upgrading while processes of version 0.1 still run on the home."""

import json
import signal
import time

import pytest

from moorage.activities.providers.aws.client import Aws
from tests.access.served import is_refused, live, start_copy, stranger
from tests.support.cli import finish
from tests.support.stacks import address, endpoint, stack
from tests.support.temporal import events
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def report(cli, *arguments, **environ):
    result = cli.run(*arguments, "--json", **environ)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


async def test_old_runs_carry_on_and_strangers_gain_nothing(cli, sim, older):
    serving = cli.start("serve", **older)
    assert any("Serving" in line for line in serving.stderr)
    report(cli, "up", cli.write(stack("held", old=address(), kept=address())), **older)
    held = report(cli, "up", cli.write(stack("held", kept=address())), **older)["run"]
    sim.scenario.durations.address = 3600
    for name in ("slow", "unwanted"):
        file = cli.write(stack(name, ip=address()), f"{name}.json")
        report(cli, "up", file, "--detach", **older)
    await until(lambda: live(sim, "slow") and live(sim, "unwanted"))

    refusal = cli.run("status")
    assert refusal.returncode == 1
    assert f"an older moorage is still using this home, as process {serving.pid}" in refusal.stderr
    old_server = cli.server()
    serving.send_signal(signal.SIGKILL)  # Its server stays.
    serving.wait()

    serving = cli.start("serve")
    assert any("Serving" in line for line in serving.stderr)
    assert cli.server() != old_server
    client = await stranger(cli)
    run = client.get_workflow_handle(held)
    await run.signal("approve")
    await run.cancel()
    [started] = await events(run, "workflow_execution_started")
    assert await is_refused(await start_copy(client, started, "copy", "Down"))
    assert report(cli, "status", "held")["outcome"] == "needs_approval"
    assert live(sim, "held") == ["kept", "old"]

    cancelling = cli.start("cancel", "unwanted")
    await until(lambda: report(cli, "status", "unwanted")["outcome"] == "cancelled")
    sim.scenario.durations.address = 0.1
    sim.skip(3600)
    assert finish(cancelling).returncode == 0
    assert report(cli, "up", "slow.json")["outcome"] == "ready"
    assert report(cli, "approve", "held")["outcome"] == "ready"
    serving.terminate()
    finish(serving)

    assert report(cli, "status", "held")["outcome"] == "ready"
    assert sorted(each.name for each in sim.ledger.live()) == ["held-kept", "slow-ip"]


async def test_an_old_background_worker_gets_a_successor_that_keeps_autoscaling(cli, sim, older):
    scaler = {"kind": "autoscaler", "endpoint": "chat", "target": 10, "max": 8, "interval": "0.3s"}
    file = cli.write(stack(chat=endpoint(), scaler=scaler))
    outputs = report(cli, "up", file, **older)["resources"]["chat"]["outputs"]
    assert cli.run("up", file, "--detach", **older).returncode == 0
    await until(lambda: report(cli, "status", "t", **older)["decisions"].get("scaler"))
    old_server = cli.server()

    assert report(cli, "status", "t")["decisions"]["scaler"]

    assert cli.server() not in (None, old_server)
    dimensions = {"EndpointName": outputs["name"], "VariantName": outputs["variant"]}
    datum = {"MetricName": "ConcurrentRequestsPerModel", "Value": 30, "Timestamp": time.time() - 60}
    datum["Dimensions"] = [{"Name": name, "Value": text} for name, text in dimensions.items()]
    await Aws(sim.environment()).call(
        "cloudwatch", "us-east-1", "PutMetricData", Namespace="AWS/SageMaker", MetricData=[datum]
    )

    def instances():
        [chat] = sim.ledger.live("sagemaker.endpoint")
        return chat.body["ProductionVariants"][0]["CurrentInstanceCount"]

    await until(lambda: instances() == 3)
    assert report(cli, "down", "t", "--yes")["outcome"] == "deleted"
    assert sim.ledger.live() == []
    await until(lambda: cli.server() is None)
