import pytest

from tests.kubernetes.samples import changes, error_of, settings, thing
from tests.support.kubernetes import deployment
from tests.support.temporal import histories
from tests.support.world import actions


async def test_it_plans_by_field_prunes_and_goes_down_with_no_stored_state(world, kubernetes, app):
    secret = thing("Secret", "hub", stringData={"token": "${secret.TOKEN}"})
    first = app(deployment(), settings(a="1"), secret)
    await world.ready(first)
    assert kubernetes.get("deployments", "chat")["status"]["availableReplicas"] == 1
    assert kubernetes.get("secrets", "hub")["data"] == {"token": "YS1yZWFsLXNlY3JldA=="}
    assert actions(await world.plan(first)) == {}
    history = await histories(world.client, once_they_hold=b"secret.TOKEN")
    assert b"a-real-secret" not in history
    assert b"YS1yZWFsLXNlY3JldA" not in history

    other = await world.other_install()
    second = app(deployment(image="chat:2"), thing("Secret", "hub", stringData={"token": "new"}))
    assert changes(await other.plan(second)) == {
        "Deployment/chat.spec.template.spec.containers.server.image": (
            *("chat:1", "chat:2", "harmless"),
        ),
        "Secret/hub.data.token": ("(hidden)", "(hidden)", "harmless"),
        "ConfigMap/settings": ("present", None, "disruptive"),
    }
    await other.ready(second, yes=True)
    assert kubernetes.get("configmaps", "settings") is None
    assert "settings" not in kubernetes.get("configmaps", "moorage-t-app")["data"]["objects"]

    await (await world.other_install()).down(second, yes=True)
    for plural in ("deployments", "pods", "secrets", "configmaps"):
        assert kubernetes.items(plural) == []


async def test_anothers_object_is_taken_only_by_adoption(world, kubernetes, app):
    kubernetes.create("configmaps", settings(a="theirs", b="kept"))
    refused = error_of(await world.up(app(settings(a="ours")), yes=True))
    assert refused.message == "ConfigMap/settings exists and is not this stack's"
    assert len(kubernetes.items("configmaps")) == 1

    adopting = app(settings(a="ours"), adopt=True)
    assert actions(await world.plan(adopting)) == {"app": "adopt"}
    await world.ready(adopting, yes=True)
    assert kubernetes.get("configmaps", "settings")["data"] == {"a": "ours", "b": "kept"}
    rival = await world.plan(app(settings(), name="rival", adopt=True))
    assert "belongs to the stack `t`" in rival.steps[0].error.message
    assert "protected" in error_of(await world.down(adopting, yes=True)).message

    await world.down(adopting, release=["app"])
    (left,) = kubernetes.items("configmaps")
    assert (left["metadata"]["name"], left["metadata"].get("annotations")) == ("settings", None)


async def test_a_pod_that_cannot_start_is_reported_and_a_fix_rolls_over_it(world, kubernetes, app):
    kubernetes.kubelet.failures = {"typo": "ImagePullBackOff", "crash": "CrashLoopBackOff"}
    run = await world.start(app(deployment(image="typo")))
    await world.row_when("t", "app", lambda row: "ImagePullBackOff" in row.model_dump_json())
    del kubernetes.kubelet.failures["typo"]
    assert (await run.result()).outcome == "ready"

    crashed = error_of(await world.up(app(deployment(image="crash"))))
    assert "cannot start (CrashLoopBackOff)" in crashed.message
    assert crashed.message.endswith("it last ended with Error, code 1")  # Its log cannot be read.
    await world.ready(app(deployment(image="fixed")))


async def test_a_pod_with_no_gpu_to_run_on_gives_the_schedulers_words(world, kubernetes, app):
    run = await world.start(app(deployment(gpus=1)))
    lack = "Insufficient nvidia.com/gpu"
    await world.row_when("t", "app", lambda row: lack in row.model_dump_json())
    kubernetes.add_node("gpu", gpus=1)
    assert (await run.result()).outcome == "ready"


async def test_up_leaves_replicas_to_an_autoscaler(world, kubernetes, app):
    await world.ready(app(deployment("a", replicas=2), deployment("b"), deployment("c")))
    claim = {"metadata": {"annotations": {"moorage-autoscaled-by": "t/load"}}}
    kubernetes.patch("deployments", "a", claim)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "b"}
    spec = {"scaleTargetRef": target, "maxReplicas": 5}
    hpa = thing("HorizontalPodAutoscaler", "b", "autoscaling/v2", spec=spec)
    kubernetes.create("horizontalpodautoscalers", hpa)
    for name in "bc":
        kubernetes.patch("deployments", name, {"spec": {"replicas": 2}})

    await world.ready(app(*(deployment(name, image="chat:2") for name in "abc")), yes=True)
    assert [each["spec"]["replicas"] for each in kubernetes.items("deployments")] == [2, 2, 1]


@pytest.mark.slow
async def test_a_fixed_field_remakes_its_object_with_consent(world, kubernetes, app):
    await world.ready(app(settings(a="1") | {"immutable": True}))
    edited = app(settings(a="2") | {"immutable": True})
    assert (await world.plan(edited)).steps[0].needs_consent
    await world.ready(edited, yes=True)
    assert kubernetes.get("configmaps", "settings")["data"] == {"a": "2"}


async def test_a_bad_object_fails_by_name_and_down_clears_the_rest(world, kubernetes, app):
    typo = error_of(await world.up(app(settings(), deployment(nodeSelectr={}))))
    assert typo.message.startswith("Deployment/chat: ") and "nodeSelectr" in typo.message
    assert [kept.key for kept in (await world.cleaned("t")).kept] == ["app"]
    assert (await world.down("t")).outcome == "deleted"
    assert kubernetes.items("configmaps") == []
    unknown = error_of(await world.up(app(thing("Deploymnt", "chat", "apps/v1"))))
    assert unknown.message == "the cluster has no kind Deploymnt in apps/v1"


@pytest.mark.slow
async def test_a_namespace_and_a_kind_come_before_what_needs_them(world, kubernetes, app):
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "test.example",
        "scope": "Namespaced",
        "names": {"kind": "Model", "plural": "models"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    kind = thing(
        "CustomResourceDefinition", "models.test.example", "apiextensions.k8s.io/v1", spec=spec
    )
    own = f"{kubernetes.namespace}-own"
    objects = [thing("Model", "m", "test.example/v1"), kind, thing("Namespace", own)]
    await world.ready(app(*objects, name="crd", namespace=own))
    assert kubernetes.call("GET", f"/apis/test.example/v1/namespaces/{own}/models/m")
    assert kubernetes.call("DELETE", "/api/v1/namespaces/default/configmaps/moorage-crd-app")


@pytest.mark.slow
async def test_a_new_inventory_takes_the_objects_over_in_place(world, kubernetes, app):
    await world.ready(app(settings(a="1")))
    uid = kubernetes.get("configmaps", "settings")["metadata"]["uid"]
    renamed = app(settings(a="1"))
    renamed["resources"]["app"]["name"] = "other"
    assert actions(await world.plan(renamed)) == {"app": "replace"}
    await world.ready(renamed, yes=True)
    assert kubernetes.get("configmaps", "settings")["metadata"]["uid"] == uid
    assert kubernetes.get("configmaps", "moorage-t-app") is None


@pytest.mark.slow
async def test_a_cancelled_first_rollout_leaves_nothing(world, kubernetes, app):
    kubernetes.kubelet.failures = {"typo": "ImagePullBackOff"}
    stateful = deployment(image="typo") | {"kind": "StatefulSet"}
    run = await world.start(app(stateful))
    await world.row_when("t", "app", lambda row: "pod chat-0 cannot start" in row.model_dump_json())
    await run.cancel()
    await run.result()
    await world.cleaned("t")
    assert kubernetes.items("statefulsets") == kubernetes.items("configmaps") == []


@pytest.mark.slow
async def test_a_namespace_that_holds_someone_elses_object_is_let_go(world, kubernetes, app):
    own = f"{kubernetes.namespace}-own"
    await world.ready(app(thing("Namespace", own), settings(), name="ns", namespace=own))
    maps = f"/api/v1/namespaces/{own}/configmaps"
    kubernetes.call("POST", maps, thing("ConfigMap", "theirs"))

    assert (await world.down("ns")).outcome == "deleted"

    assert (
        "deletionTimestamp" not in kubernetes.call("GET", f"/api/v1/namespaces/{own}")["metadata"]
    )
    names = {each["metadata"]["name"] for each in kubernetes.call("GET", maps)["items"]}
    assert names - {"kube-root-ca.crt"} == {"theirs"}


@pytest.mark.slow
async def test_a_slip_in_a_selector_does_not_cost_the_deployment(world, kubernetes, app):
    await world.ready(app(deployment()))
    uid, slipped = kubernetes.get("deployments", "chat")["metadata"]["uid"], deployment()
    slipped["spec"]["selector"] = {"matchLabels": {"app": "caht"}}

    assert "does not match" in error_of(await world.up(app(slipped), yes=True)).message
    assert kubernetes.get("deployments", "chat")["metadata"]["uid"] == uid
