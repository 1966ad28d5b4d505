import pytest

from moorage.activities.providers.kubernetes.client import path_of
from moorage.activities.providers.kubernetes.connection import Kubernetes
from moorage.activities.providers.kubernetes.errors import NoSuchCluster
from moorage.model.errors import CloudError
from moorage.sim import Scenario, Simulator
from tests.support.kubernetes import deployment, kubeconfig
from tests.support.waiting import until

CONTEXT = {"context": "test"}


async def fault_of(request):
    with pytest.raises(CloudError) as raised:
        await request
    return raised.value.info


async def test_a_deployment_applied_through_a_context_gets_ready_pods(kubernetes):
    kubernetes.add_node()
    cluster = Kubernetes(kubernetes.environ).cluster(CONTEXT)
    path = path_of("apps/v1", "deployments", kubernetes.namespace, "chat")
    assert await cluster.get(path) is None
    await cluster.apply(path, deployment(replicas=2))
    await until(lambda: kubernetes.get("deployments", "chat")["status"].get("readyReplicas") == 2)
    assert len(await cluster.items(kubernetes.path("pods"), "app=chat")) == 2


async def test_the_servers_refusals_are_classified(kubernetes, tmp_path):
    cluster = Kubernetes(kubernetes.environ).cluster(CONTEXT)
    path = kubernetes.path("deployments", "chat")
    unknown_field = await fault_of(cluster.apply(path, deployment(nodeSelectr={})))
    assert (unknown_field.class_, "nodeSelectr" in unknown_field.message) == ("invalid", True)
    assert (await fault_of(cluster.apply(path, deployment(replicas=-1)))).class_ == "invalid"

    link = kubernetes.link
    server = {"server": link["server"], "certificate-authority-data": link["authority"]}
    (tmp_path / "config").write_text(kubeconfig(server, {"token": "wrong"}))
    stranger = Kubernetes({"KUBECONFIG": str(tmp_path / "config")}).cluster(CONTEXT)
    assert (await fault_of(stranger.get(path))).class_ == "denied"


async def test_a_simulated_run_refuses_a_server_that_is_not_on_loopback(tmp_path):
    # With no host at all, not even a broken guard could dial anything.
    (tmp_path / "config").write_text(kubeconfig({"server": "https://"}, {}))
    with Simulator(Scenario.quick()) as sim:
        cloud = Kubernetes(sim.environment() | {"KUBECONFIG": str(tmp_path / "config")})
        assert "is simulated" in (await fault_of(cloud.cluster(CONTEXT).get("/api"))).message
        unknown = await fault_of(cloud.cluster({"context": "other"}).get("/api"))
        assert (unknown.class_, "`other`" in unknown.message) == ("invalid", True)
        project = sim.environment()["CLOUDSDK_CORE_PROJECT"]
        absent = {"project": project, "location": "us-central1-a", "cluster": "none"}
        with pytest.raises(NoSuchCluster):
            await cloud.cluster(absent).get("/api")
