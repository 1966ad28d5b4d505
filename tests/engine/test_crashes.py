"""kill -9 during each kind's create: the cloud has taken the request, and has not yet answered."""

import asyncio
import json
import os
import signal
import socket
import threading

import pytest

from moorage.runtime.embedded.server import EmbeddedServer
from moorage.runtime.ports import HOST
from moorage.sim import Scenario, Simulator
from tests.support.cli import Cli, finish
from tests.support.eks import eks_cluster, node_group
from tests.support.stacks import every_kind
from tests.support.waiting import until

CREATES = [
    "serviceAccounts.create",
    "clusters.create",
    "nodePools.create",
    "globalAddresses.insert",
    "sagemaker:CreateEndpoint",
    "application-autoscaling:RegisterScalableTarget",
    "eks:CreateCluster",
    "eks:CreateNodegroup",
]


@pytest.fixture
def sim():
    with Simulator(Scenario.quick()) as sim:
        yield sim


@pytest.fixture
def one_after_another():
    document = every_kind()
    document["resources"]["ingress"]["after"] = ["gpus"]
    document["resources"]["chat"]["after"] = ["ingress"]
    document["resources"]["eks"] = eks_cluster(after=["load"])
    document["resources"]["group"] = node_group(cluster="eks")
    return document


def kill_during_each_create(sim, victim):
    killed = []

    def kill(call):
        victim().kill()
        killed.append(call.name)

    for create in CREATES:
        sim.after(create, kill)
    return killed


def assert_made_once(sim, killed):
    assert killed == CREATES
    assert len(sim.ledger.created()) == len(sim.ledger.live()) == 13
    assert sim.ledger.gpus == 3


@pytest.mark.slow
def test_killing_the_cli(sim, tmp_path, one_after_another):
    with Cli(tmp_path, sim) as cli:
        file, commands = cli.write(one_after_another), []
        killed = kill_during_each_create(sim, lambda: commands[-1])

        for _ in CREATES:
            commands.append(cli.start("up", file))
            assert finish(commands[-1]).returncode == -signal.SIGKILL
        result = cli.run("up", file)

        assert result.returncode == 0, result.stderr
        assert_made_once(sim, killed)
        assert cli.server() is None


@pytest.mark.slow
def test_killing_the_server(sim, tmp_path, one_after_another):
    with Cli(tmp_path, sim) as cli:
        killed = kill_during_each_create(sim, cli.server)

        result = cli.run("up", cli.write(one_after_another))

        assert result.returncode == 0, result.stderr
        assert_made_once(sim, killed)


def test_a_server_comes_back_on_the_port_that_the_dying_one_still_holds(tmp_path):
    dying = socket.create_server((HOST, 0))
    port = dying.getsockname()[1]
    (tmp_path / "ports.json").write_text(json.dumps({"grpc": port, "ui": 0}))
    server = EmbeddedServer(tmp_path, os.environ)
    threading.Timer(0.5, dying.close).start()

    with server:
        assert server.ports.grpc == port


@pytest.mark.slow
async def test_killing_the_worker(sim, tmp_path, temporal, one_after_another):
    client = await temporal.namespace()
    cluster = {"TEMPORAL_ADDRESS": temporal.address, "TEMPORAL_NAMESPACE": client.namespace}
    with Cli(tmp_path, sim, **cluster) as cli:
        workers = [cli.start("worker", "--heartbeat", "3s")]
        killed = kill_during_each_create(sim, lambda: workers[-1])
        run = await client.start_workflow("Up", one_after_another, id="up", task_queue="moorage")

        for _ in CREATES:
            await until(lambda: workers[-1].poll() is not None)
            workers.append(cli.start("worker", "--heartbeat", "3s"))

        assert (await run.result())["outcome"] == "ready"
        result = await asyncio.to_thread(cli.run, "up", cli.write(one_after_another))
        assert result.returncode == 0, result.stderr
        assert_made_once(sim, killed)
