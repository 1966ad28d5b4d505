"""Pods are moved before their nodes go, through a real API server and its disruption budgets."""

import asyncio
import socket
from dataclasses import dataclass

import pytest

from moorage.sim import Scenario, Simulator
from tests.support.cli import Cli
from tests.support.eks import G6, eks_cluster, node_group
from tests.support.kubernetes import deployment
from tests.support.stacks import ZONES, cluster, pool, stack
from tests.support.temporal import free_port
from tests.support.waiting import until
from tests.support.world import World, actions, explain

DENIED = {"status": 403, "code": "AccessDenied", "message": "not authorized"}


@dataclass
class Cloud:
    cluster: object
    pool: object
    other: dict
    """Fields that replace the pool."""
    kind: str
    delete: str
    remove: str
    permission: str

    def stack(self, **fields):
        return stack(main=self.cluster(), gpus=self.pool(labels={"use": "gpu"}, **fields))


GKE = Cloud(
    *(cluster, pool, {"gpu": "nvidia-tesla-t4"}, "gke.node_pool", "nodePools.delete"),
    *("instanceGroupManagers.deleteInstances", "compute.instanceGroupManagers.update"),
)
EKS = Cloud(
    *(eks_cluster, node_group, {"candidates": "g5.xlarge"}, "eks.node_group"),
    *("eks:DeleteNodegroup", *["autoscaling:TerminateInstanceInAutoScalingGroup"] * 2),
)
both = pytest.mark.parametrize("cloud", [GKE, EKS], ids=["gke", "eks"])
slow = pytest.mark.slow


@pytest.fixture
async def linked(temporal, kubernetes):
    """A world whose clusters all lead to the real API server."""
    with Simulator(Scenario.quick(kubernetes=kubernetes.link)) as sim:
        async with World(temporal, sim) as world:
            yield world


class Site:
    """What a person with kubectl sees and does."""

    def __init__(self, kubernetes):
        self.api = kubernetes

    def nodes(self, selector="use=gpu"):
        found = self.api.call("GET", f"/api/v1/nodes?labelSelector={selector}")["items"]
        return {node["metadata"]["name"]: node for node in found}

    async def joined(self, count, selector="use=gpu"):
        await until(lambda: len(self.nodes(selector)) == count, 20)
        return sorted(self.nodes(selector))

    def cordoned(self):
        return [name for name, node in self.nodes("").items() if node["spec"].get("unschedulable")]

    def cordon(self, name, on=True):
        self.api.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"unschedulable": on or None}})

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.api.items("pods")}

    def running(self):
        pods = self.pods().values()
        return [pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running"]

    async def pod(self, name, node, **metadata):
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "job:1"}]}
        metadata |= {"name": name, "labels": {"app": name}}
        self.api.create("pods", {"metadata": metadata, "spec": spec})
        await until(lambda: self.pods()[name]["status"]["phase"] == "Running")

    async def serve(self, replicas, tolerations=({"key": "nvidia.com/gpu", "operator": "Exists"},)):
        place = {"nodeSelector": {"use": "gpu"}, "tolerations": list(tolerations)}
        self.api.create("deployments", deployment(replicas=replicas, **place))
        await until(lambda: len(self.running()) == replicas)

    async def budget(self, app, least=1):
        name = f"{app}-budget"
        spec = {"minAvailable": least, "selector": {"matchLabels": {"app": app}}}
        self.api.create("poddisruptionbudgets", {"metadata": {"name": name}, "spec": spec})
        await until(lambda: self.api.get("poddisruptionbudgets", name)["status"]["currentHealthy"])

    def relax(self, app):
        self.api.call("DELETE", self.api.path("poddisruptionbudgets", f"{app}-budget"))

    async def guarded(self, name, node):
        await self.pod(name, node)
        await self.budget(name)


@pytest.fixture
def site(kubernetes):
    return Site(kubernetes)


def machines(world, cloud):
    return [each.machines for each in world.ledger.live(cloud.kind) if "gpus" in each.name]


def warnings(report):
    return " ".join(report.resources["gpus"].warnings)


async def draining(world):
    return await world.row_when("t", "gpus", lambda row: "to drain" in row.model_dump_json())


@slow
@both
async def test_a_replaced_pool_hands_its_pods_over_within_their_budget(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=2))
    old = await site.joined(2)
    await site.serve(2)
    await site.budget("chat")
    at_delete, at_stop = [], []
    linked.sim.before(cloud.delete, lambda _: at_delete.extend(site.running()))

    def may_stop(pod):
        pods = site.pods().values()
        staying = [each for each in pods if "deletionTimestamp" not in each["metadata"]]
        at_stop.append(sum(each["status"]["phase"] == "Running" for each in staying))
        return True

    site.api.kubelet.may_stop = may_stop
    report = await linked.ready(cloud.stack(nodes=2, **cloud.other), yes=True)

    assert at_delete and not set(at_delete) & set(old)
    assert len(at_stop) >= 2 and min(at_stop) >= 1
    assert (machines(linked, cloud), warnings(report)) == ([2], "")


@slow
@both
async def test_a_blocked_drain_keeps_the_old_pool_until_the_budget_allows(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=3))
    first, second, theirs = await site.joined(3)
    await site.guarded("db", first)
    await site.pod("training", second)
    site.cordon(theirs)
    changed = cloud.stack(nodes=3, timeout="5s", **cloud.other)

    run = await linked.start(changed, yes=True)
    assert "for at most 5s" in (await draining(linked)).model_dump_json()
    assert site.cordoned() == [first, second, theirs]
    report = await run.result()

    error = report.resources["gpus"].error
    assert report.outcome == "failed", explain(report)
    for words in ("within 5s", f"{site.api.namespace}/db", "db-budget"):
        assert words in error.message
    assert "PodDisruptionBudget" in error.advice
    assert (machines(linked, cloud), linked.ledger.writes(cloud.delete)) == ([3, 3], [])
    assert (site.cordoned(), sorted(site.pods())) == ([theirs], ["db", "training"])

    site.relax("db")
    await linked.ready(cloud.stack(nodes=3, **cloud.other), yes=True)
    assert (machines(linked, cloud), site.pods()) == ([3], {})


async def test_a_dropped_pool_is_drained_of_all_that_kubectl_would_move(linked, site):
    await linked.ready(GKE.stack())
    (node,) = await site.joined(1)
    daemons = deployment("agent", tolerations=[{"operator": "Exists"}], nodeSelector={"use": "gpu"})
    del daemons["spec"]["replicas"]
    site.api.create("daemonsets", daemons | {"kind": "DaemonSet"})
    await asyncio.gather(
        site.pod("mirror", node, annotations={"kubernetes.io/config.mirror": "1"}),
        *(site.pod(name, node) for name in ("done", "bare")),
        until(lambda: len(site.running()) == 4),
    )
    site.api.patch("pods", "done/status", {"status": {"phase": "Succeeded"}})
    skipped = set(site.pods()) - {"bare"}
    at_delete = []
    linked.sim.before(GKE.delete, lambda _: at_delete.append((set(site.pods()), site.cordoned())))

    await linked.ready(stack(main=cluster()), yes=True)

    assert (at_delete, machines(linked, GKE)) == ([(skipped, [node])], [])


@slow
async def test_a_pod_that_tolerates_the_cordon_is_evicted_only_once(linked, site):
    await linked.ready(GKE.stack())
    await site.joined(1)
    await site.serve(1, [{"operator": "Exists"}])
    (first,) = site.pods()

    await linked.ready(stack(main=cluster()), yes=True)

    assert first not in site.pods()
    assert machines(linked, GKE) == []


@slow
async def test_a_pod_that_does_not_stop_keeps_a_dropped_pool_for_its_last_timeout(linked, site):
    await linked.ready(GKE.stack(timeout="6s"))
    await site.pod("slow", *await site.joined(1))
    site.api.kubelet.may_stop = lambda pod: False

    report = await linked.up(stack(main=cluster()), yes=True)

    message = report.resources["gpus"].error.message
    assert "within 6s" in message and "/slow` has not stopped" in message
    assert (machines(linked, GKE), site.cordoned()) == ([1], [])


@pytest.mark.parametrize("cloud", [GKE, pytest.param(EKS, marks=slow)], ids=["gke", "eks"])
async def test_a_shrink_removes_just_the_emptiest_nodes(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=5))
    nodes = await site.joined(5)
    hosts = {"a": 0, "b": 0, "c": 2, "d": 3, "e": 3}
    await asyncio.gather(*(site.pod(name, nodes[index]) for name, index in hosts.items()))
    at_removal = []
    linked.sim.before(cloud.remove, lambda _: at_removal.extend(site.pods()))

    report = await linked.ready(cloud.stack(nodes=2), yes=True)

    assert await site.joined(2) == [nodes[0], nodes[3]]
    assert at_removal == ["a", "b", "d", "e"]
    assert (linked.ledger.gpus, site.cordoned(), warnings(report)) == (2, [], "")
    assert actions(await linked.plan(cloud.stack(nodes=2))) == {}


@slow
@both
async def test_a_shrink_first_gives_up_the_machines_that_do_not_run(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=3))
    linked.set(stock=[{"type": {GKE.kind: "nvidia-l4", EKS.kind: G6}[cloud.kind], "count": 3}])
    (name,) = (each.name for each in linked.ledger.live(cloud.kind) if "gpus" in each.name)
    (linked.sim.gcp if cloud is GKE else linked.sim.aws).autoscale(name, 5)
    first, _, last = await site.joined(3)
    await asyncio.gather(site.guarded("a", first), site.guarded("b", last))

    blocked = await linked.up(cloud.stack(nodes=1, timeout="3s"), yes=True)
    assert "a-budget" in blocked.resources["gpus"].error.message  # And not the stockout.
    await linked.ready(cloud.stack(nodes=2), yes=True)

    assert (await site.joined(2), sorted(site.pods())) == ([first, last], ["a", "b"])


@slow
@both
async def test_a_growth_that_half_fills_is_taken_back_from_the_empty_node(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=2))
    linked.set(stock=[{"type": {GKE.kind: "nvidia-l4", EKS.kind: G6}[cloud.kind], "count": 3}])
    old = await site.joined(2)
    await asyncio.gather(site.guarded("a", old[0]), site.guarded("b", old[1]))

    report = await linked.up(cloud.stack(nodes=4))

    assert report.outcome == "no_capacity"
    assert [(each.action, each.authority) for each in report.destroyed] == [
        ("nodes: 3 to 2", "never_delivered")
    ]
    assert (await site.joined(2), sorted(site.pods())) == (old, ["a", "b"])


@slow
async def test_the_system_pool_shrinks_evenly_over_its_zones(linked, site):
    def sized(nodes):
        system = {"nodes": nodes, "api": {"locations": ZONES[:2]}}
        return stack(main=cluster(locations=["us-central1"], system_pool=system))

    await linked.ready(sized(4))
    await site.joined(4, "")
    full, half = (sorted(site.nodes(f"topology.kubernetes.io/zone={z}")) for z in ZONES[:2])
    hosts = {"a": full[0], "b": full[1], "c": full[1], "d": half[0]}
    await asyncio.gather(*(site.pod(name, node) for name, node in hosts.items()))

    await linked.ready(sized(2), yes=True)

    assert await site.joined(2, "") == sorted([full[1], half[0]])
    assert sorted(site.pods()) == ["b", "c", "d"]


@slow
@both
async def test_a_cancel_lifts_the_cordons(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=2))
    for name, node in zip("ab", await site.joined(2), strict=True):
        await site.guarded(name, node)
    before = len(linked.ledger.writes())

    run = await linked.start(cloud.stack(nodes=1), yes=True)
    assert "for at most 15m" in (await draining(linked)).model_dump_json()
    assert len(site.cordoned()) == 1
    await run.cancel()
    await linked.report_when("t", lambda report: report.finished)

    assert (site.cordoned(), linked.ledger.writes()[before:]) == ([], [])


@slow
@both
@pytest.mark.parametrize("effect", [{"lose_reply": True}, {"land_after": 2}], ids=["lost", "late"])
async def test_a_repeated_removal_takes_no_more(linked, site, cloud, effect):
    await linked.ready(cloud.stack(nodes=3))
    nodes = await site.joined(3)
    await site.guarded("db", nodes[0])
    linked.set(durations={"delete": 3})
    linked.sim.inject(cloud.remove, **effect)

    await linked.ready(cloud.stack(nodes=1), yes=True)

    assert (await site.joined(1), linked.ledger.gpus) == (nodes[:1], 1)


@slow
async def test_after_a_kill_moorage_lifts_its_own_cordons_and_no_others(site, tmp_path):
    with Simulator(Scenario.quick(kubernetes=site.api.link)) as sim, Cli(tmp_path, sim) as cli:
        assert cli.run("up", cli.write(GKE.stack(nodes=3))).returncode == 0
        ours, taken_over, theirs = await site.joined(3)
        await site.guarded("db", ours)
        site.cordon(theirs)
        emptied = cli.write(GKE.stack(nodes=0, timeout="8s"))

        killed = cli.start("up", emptied, "--yes")
        await until(lambda: len(site.cordoned()) == 3)
        killed.kill()
        killed.wait()
        site.cordon(taken_over, on=False)
        site.cordon(taken_over)
        again = cli.run("up", emptied, "--yes")

        assert (again.returncode, "db-budget" in again.stderr) == (1, True), again.stderr
        assert (site.cordoned(), sim.ledger.gpus) == ([taken_over, theirs], 3)


@slow
async def test_a_run_with_nothing_to_do_lifts_the_cordons_of_a_killed_one(site, tmp_path):
    with Simulator(Scenario.quick(kubernetes=site.api.link)) as sim, Cli(tmp_path, sim) as cli:
        whole = cli.write(GKE.stack(), "whole.json")
        assert cli.run("up", whole).returncode == 0
        await site.guarded("db", *await site.joined(1))
        killed = cli.start("up", cli.write(GKE.stack(nodes=0)), "--yes")
        await until(site.cordoned)
        killed.kill()
        killed.wait()

        cli.run("cancel", "t")
        again = cli.run("up", whole)

        assert (again.returncode, site.cordoned(), sim.ledger.gpus) == (0, [], 1), again.stderr


@slow
@both
async def test_without_the_permission_the_cloud_never_picks_among_protected_pods(
    linked, site, cloud
):
    await linked.ready(cloud.stack(nodes=2))
    nodes = await site.joined(2)
    await site.guarded("db", nodes[0])
    linked.sim.inject(cloud.remove, error=DENIED, times="always")

    error = (await linked.up(cloud.stack(nodes=1), yes=True)).resources["gpus"].error

    assert "db-budget" in error.message and cloud.permission in error.advice
    assert (machines(linked, cloud), site.cordoned()) == ([2], [])

    site.relax("db")
    report = await linked.ready(cloud.stack(nodes=1), yes=True)
    await site.joined(1)
    assert cloud.permission in warnings(report)
    assert (machines(linked, cloud), site.cordoned()) == ([1], [])


async def rivals(world):
    """Bring up a stack with all the quota, and give one that would preempt a node of it."""
    shared = {"cluster": {"name": "shared", "location": ZONES[0]}}
    yields = {"down_to": 0, "grace": "0s"}
    low = pool(**shared, nodes=2, labels={"use": "gpu"}, yields=yields, timeout="6s")
    world.set(quota=[{"metric": "NVIDIA_L4_GPUS", "limit": 2}])
    await world.ready(stack("platform", main=cluster(name="shared")))
    await world.ready(stack("low", {"priority": 1}, gpus=low))
    return stack("high", {"priority": 9}, gpus=pool(**shared, preempt=True))


@slow
async def test_a_budget_stops_a_preemption_until_it_is_relaxed(linked, site):
    high = await rivals(linked)
    nodes = await site.joined(2)
    await site.guarded("a", nodes[0])
    await site.pod("b", nodes[0])
    await site.guarded("c", nodes[1])

    refused = await linked.up(high)
    assert "c-budget" in refused.model_dump_json(), explain(refused)
    assert (await site.joined(2), site.cordoned()) == (nodes, [])

    site.relax("c")
    await linked.ready(high)
    assert (await site.joined(1), sorted(site.pods())) == (nodes[:1], ["a", "b"])


@slow
@pytest.mark.parametrize("ending", ["down", "ttl"])
async def test_down_and_ttl_do_not_drain(linked, site, ending):
    await linked.ready(GKE.stack())
    await site.guarded("db", *await site.joined(1))

    if ending == "down":
        await linked.down(GKE.stack(), yes=True)
    else:
        await linked.ready(GKE.stack() | {"ttl": "3s"}, yes=True)

    await until(lambda: not linked.ledger.live(), 30)
    assert list(site.pods()) == ["db"]


@slow
async def test_a_pool_that_goes_with_its_cluster_is_not_drained(linked, site):
    await linked.ready(GKE.stack())
    await site.guarded("db", *await site.joined(1))

    await linked.ready(stack(ip={"kind": "gcp.address"}), yes=True)

    assert (machines(linked, GKE), list(site.pods())) == ([], ["db"])


@slow
@pytest.mark.parametrize("server", ["closed", "silent"])
async def test_an_approved_step_goes_on_with_a_warning_without_the_api_server(world, site, server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if server == "silent" else free_port()
        world.set(kubernetes=site.api.link | {"server": f"https://127.0.0.1:{port}"})
        await world.ready(GKE.stack(nodes=2))

        async with asyncio.timeout(45):
            shrunk = await world.ready(GKE.stack(nodes=1), yes=True)
            assert machines(world, GKE) == [1]
            dropped = await world.ready(stack(main=cluster()), yes=True)

    assert "was not drained" in warnings(shrunk) and "was not drained" in warnings(dropped)
    assert machines(world, GKE) == []


@slow
async def test_an_api_server_that_refuses_the_worker_gives_a_preemptor_a_warning(temporal, site):
    with Simulator(Scenario.quick(kubernetes=site.api.link)) as sim:
        async with World(temporal, sim, {"CLOUDSDK_AUTH_ACCESS_TOKEN": "unknown"}) as world:
            report = await world.ready(await rivals(world))

            assert "was not drained: Unauthorized" in warnings(report)
            assert machines(world, GKE) == [1, 1]


@pytest.mark.parametrize("cloud", [GKE, pytest.param(EKS, marks=slow)], ids=["gke", "eks"])
async def test_a_simulated_cluster_without_an_api_server_goes_on_silently(world, cloud):
    await world.ready(cloud.stack(nodes=2))

    report = await world.ready(cloud.stack(nodes=1), yes=True)

    assert (machines(world, cloud), warnings(report)) == ([1], "")
