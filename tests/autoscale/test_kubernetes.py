"""The autoscaler against a real API server, with a loopback server standing in for its pods."""

import asyncio
import json

import pytest

from moorage.activities.providers.kubernetes.objects import AUTOSCALED_BY
from moorage.sim import Scenario, Simulator
from tests.autoscale.servers import Pages, vector, vllm
from tests.support.cli import Cli
from tests.support.kubernetes import deployment
from tests.support.stacks import stack
from tests.support.waiting import until
from tests.support.world import World, actions

CLUSTER = {"context": "test"}


@pytest.fixture
def pods():
    with Pages(lambda _: vllm(10)) as pods:
        yield pods


@pytest.fixture
def sim():
    with Simulator(Scenario.quick()) as sim:
        yield sim


@pytest.fixture
async def world(temporal, sim, kubernetes):
    async with World(temporal, sim, kubernetes.environ) as world:
        yield world


@pytest.fixture
def scaler(kubernetes, pods):
    kubernetes.add_node()
    return {
        "kind": "autoscaler",
        "cluster": CLUSTER,
        "namespace": kubernetes.namespace,
        "deployment": "chat",
        "pods": {"server": "vllm", "port": pods.port},
        "target": 10,
        "max": 12,
        "interval": "0.3s",
    }


def replicas(kubernetes):
    return kubernetes.get("deployments", "chat")["spec"]["replicas"]


async def decisions_when(world, condition):
    def met(report):
        return (decisions := report.decisions.get("scaler")) and condition(decisions[-1])

    return (await world.report_when("t", met)).decisions["scaler"]


async def test_a_surge_scales_up_and_up_does_not_fight_it(world, kubernetes, pods, scaler):
    app = {"kind": "kubernetes.manifest", "cluster": CLUSTER, "namespace": kubernetes.namespace}
    app["objects"] = [deployment(replicas=2)]
    document = stack(app=app, scaler=scaler | {"after": "app", "panic_window": "0.9s"})
    assert (await world.ready(document)).timers == ["autoscaling"]
    await decisions_when(world, lambda last: last.stable == 20)

    kubernetes.kubelet.may_start = lambda pod: False
    counts_at_each_scrape = []
    pods.answer = lambda _: counts_at_each_scrape.append(replicas(kubernetes)) or vllm(16, 14)
    await decisions_when(world, lambda last: last.before == 6)

    # Each decision scrapes both pods, so the fifth scrape follows the second decision.
    await until(lambda: len(counts_at_each_scrape) > 4)
    assert counts_at_each_scrape[4] > 2
    kubernetes.kubelet.may_start = lambda pod: True
    pods.answer = lambda _: None
    assert actions(await world.plan(document)).keys() <= {"app"}
    app["objects"] = [deployment(image="chat:2", replicas=2)]
    document["resources"]["scaler"]["target"] = 20
    await world.ready(document)
    assert replicas(kubernetes) == 6
    assert actions(await world.plan(document)) == {}
    *earlier, last = await decisions_when(world, lambda last: "HTTP 503" in last.problem)
    assert (last.stable, last.after, last.before) == (None, None, 6)
    assert any(each.reason == "rising" and each.panic > 50 for each in earlier)

    assert (await world.down("t", yes=True)).outcome == "deleted"
    running = "WorkflowType = 'Autoscaler' AND ExecutionStatus = 'Running'"

    async def none_runs():
        return (await world.client.count_workflows(running)).count == 0

    await until(none_runs)


@pytest.mark.slow
async def test_killing_the_worker_mid_panic_causes_no_drop(tmp_path, sim, kubernetes, pods, scaler):
    kubernetes.create("deployments", deployment(replicas=2))
    await until(lambda: kubernetes.get("deployments", "chat")["status"].get("readyReplicas") == 2)
    kubernetes.kubelet.may_start = lambda pod: False
    pods.answer = lambda _: vllm(16, 24)
    tuning = {"policy": "knative", "stable_window": "10m", "panic_window": "0.1s"}

    with Cli(tmp_path, sim, **kubernetes.environ) as cli:

        async def status():
            return await asyncio.to_thread(cli.run, "status", "t", "--json")

        async def decisions(condition):
            found = json.loads((await status()).stdout)["decisions"].get("scaler")
            return found and condition(found[-1]) and found

        up = await asyncio.to_thread(cli.run, "up", cli.write(stack(scaler=scaler | tuning)))
        assert "no worker stays running, so nothing will act on autoscaling" in up.stdout
        worker = cli.start("worker")
        await until(lambda: decisions(lambda last: last["before"] == 8 and last["count"] > 2))
        worker.kill()
        worker.wait()
        pods.answer = lambda _: vllm(0)
        generation = kubernetes.get("deployments", "chat")["metadata"]["generation"]

        await asyncio.to_thread(cli.run, "up", "stack.json", "--detach")
        *_, last = await until(lambda: decisions(lambda last: last["panic"] == 0))

        assert last["panicking"] and last["after"] == 8
        assert last["stable"] > 0  # The window still holds what the dead worker read.
        assert kubernetes.get("deployments", "chat")["metadata"]["generation"] == generation
        assert "Decisions of scaler" in (await status()).stderr


async def test_a_query_scales_to_zero_and_back_with_no_history(world, kubernetes, pods, scaler):
    kubernetes.create("statefulsets", deployment(replicas=2) | {"kind": "StatefulSet"})
    pods.answer = lambda _: vector(0)
    scaler |= {"deployment": None, "stateful_set": "chat", "pods": None, "min": 0}
    scaler |= {"prometheus": {"url": pods.url, "query": "sum(queued)"}}
    quick = {"stable_window": "0.5s", "scale_down_delay": "0s"}
    report = await world.ready(stack(scaler=scaler | quick))

    falls = await decisions_when(world, lambda last: last.before == 0)
    pods.answer = lambda _: vector(10, 15)
    await until(lambda: kubernetes.get("statefulsets", "chat")["spec"]["replicas"] == 3)

    assert [each.after for each in falls if each.reason == "falling"] == [1, 0]
    handle = world.client.get_workflow_handle(report.resources["scaler"].outputs["workflow"])
    assert len((await handle.fetch_history()).events) < 12


@pytest.mark.slow
async def test_a_target_has_one_scaler_and_its_mark_outlives_the_record(world, kubernetes, scaler):
    async def refusal(name):
        return (await world.up(stack(name, scaler=scaler))).resources["scaler"].error.message

    assert "Deployment/chat does not exist" in await refusal("t")
    kubernetes.create("deployments", deployment())
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "chat"}
    hpa = {"metadata": {"name": "old"}, "spec": {"scaleTargetRef": target, "maxReplicas": 3}}
    kubernetes.create("horizontalpodautoscalers", hpa)
    assert "already scaled by HorizontalPodAutoscaler/old" in await refusal("t")
    kubernetes.call("DELETE", kubernetes.path("horizontalpodautoscalers", "old"))
    await world.ready(stack(scaler=scaler))
    assert "already scaled by `scaler` of the stack `t`" in await refusal("other")

    second = await world.other_install()
    assert actions(await second.plan(stack(scaler=scaler))) == {"scaler": "update"}
    await second.ready(stack(scaler=scaler))
    await decisions_when(world, lambda last: "no longer claimed" in last.problem)

    third = await world.other_install()
    assert (await third.down(stack(scaler=scaler), yes=True)).outcome == "deleted"
    assert AUTOSCALED_BY not in kubernetes.get("deployments", "chat")["metadata"]["annotations"]
