import pytest

from moorage.activities.providers.kubernetes.client import path_of
from moorage.activities.providers.kubernetes.errors import NoSuchCluster
from moorage.activities.providers.registry import Registry
from moorage.model.errors import CloudError
from moorage.model.location import Location
from moorage.sim import Scenario, Simulator
from tests.support.kubernetes import deployment, kubeconfig
from tests.support.waiting import until

CONTEXT = Location(context="test")


def connect(environ):
    return Registry(environ).client("kubernetes")


async def error_of(request):
    with pytest.raises(CloudError) as raised:
        await request
    return raised.value.info


async def test_a_deployment_applied_through_a_context_gets_ready_pods(kubernetes):
    kubernetes.add_node()
    cluster = connect(kubernetes.environ).cluster(CONTEXT)
    path = path_of("apps/v1", "deployments", kubernetes.namespace, "chat")
    assert await cluster.get(path) is None
    await cluster.apply(path, deployment(replicas=2))
    await until(lambda: kubernetes.get("deployments", "chat")["status"].get("readyReplicas") == 2)
    assert len(await cluster.items(kubernetes.path("pods"), "app=chat")) == 2


async def test_the_servers_refusals_are_classified(kubernetes, tmp_path):
    cluster = connect(kubernetes.environ).cluster(CONTEXT)
    path = kubernetes.path("deployments", "chat")
    unknown_field = await error_of(cluster.apply(path, deployment(nodeSelectr={})))
    assert (unknown_field.class_, "nodeSelectr" in unknown_field.message) == ("invalid", True)
    assert (await error_of(cluster.apply(path, deployment(replicas=-1)))).class_ == "invalid"

    link = kubernetes.link
    server = {"server": link["server"], "certificate-authority-data": link["authority"]}
    (tmp_path / "config").write_text(kubeconfig(server, {"token": "wrong"}))
    stranger = connect({"KUBECONFIG": str(tmp_path / "config")}).cluster(CONTEXT)
    assert (await error_of(stranger.get(path))).class_ == "denied"


async def test_a_simulated_run_refuses_a_server_that_is_not_on_loopback(tmp_path):
    # With no host at all, not even a broken guard could dial anything.
    (tmp_path / "config").write_text(kubeconfig({"server": "https://"}, {}))
    with Simulator(Scenario.quick()) as sim:
        cloud = connect(sim.environment() | {"KUBECONFIG": str(tmp_path / "config")})
        assert "is simulated" in (await error_of(cloud.cluster(CONTEXT).get("/api"))).message
        unknown = await error_of(cloud.cluster(Location(context="other")).get("/api"))
        assert (unknown.class_, "`other`" in unknown.message) == ("invalid", True)
        project = sim.environment()["CLOUDSDK_CORE_PROJECT"]
        absent = Location(project=project, zone_or_region="us-central1-a", cluster="none")
        with pytest.raises(NoSuchCluster):
            await cloud.cluster(absent).get("/api")
