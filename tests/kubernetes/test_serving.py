"""Load balancers, checks and Jobs in simulated clusters, with a real API server."""

import pytest

from tests.kubernetes.samples import thing
from tests.support.kubernetes import deployment
from tests.support.stacks import cluster, stack
from tests.support.temporal import histories
from tests.support.waiting import until
from tests.support.world import actions

pytestmark = pytest.mark.slow

LONG = 10_000
SPEC = {"type": "LoadBalancer", "selector": {"app": "chat"}, "ports": [{"port": 8000}]}


async def test_ready_needs_an_address_and_an_answer_and_down_awaits_the_balancer(world, kubernetes):
    cloud = world.sim.scenario.kubernetes
    cloud.load_balancer_error, cloud.check_status = "Quota 'FORWARDING_RULES' exceeded", 401
    app = {
        "kind": "kubernetes.manifest",
        "cluster": "main",
        "namespace": kubernetes.namespace,
        "objects": [deployment(), thing("Service", "chat", spec=SPEC)],
        "check": {"path": "/v1/models", "headers": {"Authorization": "Bearer ${secret.TOKEN}"}},
    }
    document = stack(main=cluster(), app=app)

    run = await world.start(document)
    await world.row_when("t", "app", lambda row: "FORWARDING_RULES" in row.model_dump_json())
    cloud.load_balancer_error = None
    await world.row_when("t", "app", lambda row: "it answered 401" in row.model_dump_json())
    cloud.check_status = 200
    report = await run.result()

    (address,) = kubernetes.get("services", "chat")["status"]["loadBalancer"]["ingress"]
    assert report.resources["app"].outputs["url"] == f"http://{address['ip']}:8000"
    assert actions(await world.plan(document)) == {}
    assert b"a-real-secret" not in await histories(world.client, once_they_hold=b"secret.TOKEN")

    balancers = []
    world.sim.before("clusters.delete", lambda _: balancers.append(world.names("gcp.f*")))
    assert (await world.down(document, yes=True)).outcome == "deleted"
    assert (balancers, world.ledger.live()) == ([[]], [])


async def test_a_balancer_whose_cluster_goes_first_stays_behind(world, kubernetes):
    await world.ready(stack(main=cluster()))
    backend = {"service": {"name": "chat", "port": {"number": 8000}}}
    spec = {"defaultBackend": backend}
    kubernetes.create("ingresses", thing("Ingress", "chat", "networking.k8s.io/v1", spec=spec))
    await until(lambda: kubernetes.get("ingresses", "chat")["status"]["loadBalancer"])

    await world.down(stack(main=cluster()), yes=True)

    assert {each.kind for each in world.ledger.live()} == {"gcp.forwarding_rule", "gcp.firewall"}


async def test_a_balancer_on_eks_is_in_the_clusters_own_network(world, kubernetes):
    objects = [thing("Service", "chat", spec=SPEC)]
    app = {"kind": "kubernetes.manifest", "cluster": "main", "namespace": kubernetes.namespace}
    main = {"kind": "eks.cluster", "locations": ["us-east-1"]}
    document = stack(main=main, app=app | {"objects": objects})

    report = await world.ready(document)

    (balancer,) = world.ledger.live("elb.load_balancer")
    assert [balancer.body["VPCId"]] == world.names("ec2.vpc")
    assert report.resources["app"].outputs["url"] == f"http://{balancer.body['DNSName']}:8000"
    await world.down(document, yes=True)
    assert world.ledger.live() == []


@pytest.mark.parametrize(("code", "count"), [(0, "succeeded"), (3, "failed")])
async def test_a_job_runs_for_the_scenarios_time(world, kubernetes, code, count):
    cloud = world.sim.scenario.kubernetes
    cloud.job_seconds, cloud.job_exit_code = LONG, code
    kubernetes.add_node()
    template = deployment(restartPolicy="Never")["spec"]["template"]
    spec = {"template": template, "backoffLimit": 0}
    kubernetes.create("jobs", thing("Job", "train", "batch/v1", spec=spec))
    await until(lambda: kubernetes.get("jobs", "train")["status"].get("ready"))

    def has_ended():
        world.sim.skip(LONG)
        return kubernetes.get("jobs", "train")["status"].get(count)

    await until(has_ended)
