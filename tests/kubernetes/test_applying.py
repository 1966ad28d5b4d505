"""Where server-side apply alone would not do what the file means."""

from urllib.parse import parse_qs, urlsplit

import pytest

from tests.kubernetes.samples import changes, error_of, large_objects, settings, thing
from tests.support.kubernetes import deployment
from tests.support.world import actions


def job(image, ttl=0):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
    spec = {"ttlSecondsAfterFinished": ttl, "backoffLimit": 0, "template": {"spec": pod}}
    return thing("Job", "setup", "batch/v1", spec=spec)


async def test_repeats_are_applied_as_the_last(world, kubernetes, app):
    alias = {"ip": "192.0.2.1"}
    aliases = [alias | {"hostnames": [name]} for name in "ab"]
    body = deployment(replicas=0, hostAliases=aliases, imagePullSecrets=[{"name": "hub"}] * 2)
    variables = [{"name": "LEVEL", "value": value} for value in ("info", "debug")]
    body["spec"]["template"]["spec"]["containers"][0]["env"] = variables
    document = app(settings(a="1"), body, settings(b="2"))

    await world.ready(document)

    pod = kubernetes.get("deployments", "chat")["spec"]["template"]["spec"]
    assert pod["containers"][0]["env"] == variables[1:]
    assert pod["hostAliases"] == [alias | {"hostnames": ["a", "b"]}]
    assert kubernetes.get("configmaps", "settings")["data"] == {"b": "2"}
    assert actions(await world.plan(document)) == {}


@pytest.mark.slow
async def test_a_job_that_expires_runs_once_for_each_version(world, kubernetes, app):
    kubernetes.kubelet.exit_codes = {"setup:1": 0, "setup:2": 3}
    await world.ready(app(job("setup:1")))
    live = kubernetes.get("jobs", "setup")
    assert live is None or live["spec"]["ttlSecondsAfterFinished"] == 0
    kubernetes.call("DELETE", kubernetes.path("jobs", "setup"), {"propagationPolicy": "Background"})

    assert actions(await world.plan(app(job("setup:1")))) == {}
    assert actions(await world.plan(app(job("setup:1", ttl=60)))) == {}

    assert "Job/setup: it failed" in error_of(await world.up(app(job("setup:2")))).message
    assert "ttlSecondsAfterFinished" not in kubernetes.get("jobs", "setup")["spec"]


@pytest.mark.parametrize("made_by", ["this version", "0.1"])
async def test_a_key_that_leaves_string_data_leaves_the_secret(world, kubernetes, app, made_by):
    both = thing("Secret", "hub", stringData={"a": "1", "b": "2"})
    if made_by == "0.1":
        await world.ready(app(thing("Secret", "hub")))
        owner = {"annotations": kubernetes.get("secrets", "hub")["metadata"]["annotations"]}
        kubernetes.apply("secrets", both | {"metadata": both["metadata"] | owner}, "moorage")
    else:
        await world.ready(app(both))
    kubernetes.patch("secrets", "hub", {"data": {"theirs": "Mw=="}})
    assert actions(await world.plan(app(both))) == {}

    one = app(thing("Secret", "hub", stringData={"a": "1"}))
    assert changes(await world.plan(one)) == {"Secret/hub.data.b": ("(hidden)", None, "harmless")}
    await world.ready(one)
    assert kubernetes.get("secrets", "hub")["data"] == {"a": "MQ==", "theirs": "Mw=="}


@pytest.mark.slow
async def test_a_strategy_changes_in_place_and_back(world, kubernetes, app):
    rolling = [deployment(), deployment("store", replicas=0) | {"kind": "StatefulSet"}]
    others = [{"strategy": {"type": "Recreate"}}, {"updateStrategy": {"type": "OnDelete"}}]
    edited = [a | {"spec": a["spec"] | b} for a, b in zip(rolling, others, strict=True)]

    def strategies():
        chat, store = kubernetes.get("deployments", "chat"), kubernetes.get("statefulsets", "store")
        return [chat["spec"]["strategy"]["type"], store["spec"]["updateStrategy"]["type"]]

    await world.ready(app(*rolling))
    pods = [pod["metadata"]["uid"] for pod in kubernetes.items("pods")]
    planned = changes(await world.plan(app(*edited)))
    assert planned["Deployment/chat.spec.strategy.type"] == (
        "RollingUpdate",
        "Recreate",
        "harmless",
    )

    await world.ready(app(*edited))
    assert strategies() == ["Recreate", "OnDelete"]
    await world.ready(app(*rolling))
    assert strategies() == ["RollingUpdate"] * 2
    assert [pod["metadata"]["uid"] for pod in kubernetes.items("pods")] == pods


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
async def test_a_crashed_containers_last_lines_are_in_the_error(world, kubernetes, app, kind):
    kubernetes.add_node("talkative", logs=True)
    kubelet = kubernetes.kubelet
    kubelet.failures, kubelet.exit_codes = {"crash": "CrashLoopBackOff"}, {"fail": 1}
    kubelet.log = "token a-real-secret\n\x1b[31mImportError: libcuda.so.1\x1b[0m\n"

    body = job("fail") if kind == "Job" else deployment(image="crash")
    body["spec"]["template"]["spec"]["nodeName"] = "talkative"
    error = error_of(await world.up(app(body)))

    assert error.message.endswith("ends:\n  token (hidden)\n  ImportError: libcuda.so.1")
    asked = parse_qs(urlsplit(kubelet.log_requests[-1]).query)
    assert (asked["tailLines"], "previous" in asked) == (["10"], kind == "Deployment")


@pytest.mark.slow
async def test_a_stack_at_the_limits_is_applied_and_changed_throughout(world, kubernetes, app):
    await world.ready(app(*large_objects(1)))
    edited = large_objects(2)

    plan = await world.plan(app(*edited))
    await world.ready(app(*edited), reviewed=plan.digest)

    assert kubernetes.get("configmaps", "large-2")["data"] == edited[-1]["data"]
    assert (await world.down("t")).outcome == "deleted"
