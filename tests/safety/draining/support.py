"""The two clouds' pools, and the cluster that their nodes join."""

from dataclasses import dataclass

import pytest

from tests.support.eks import eks_cluster, node_group
from tests.support.kubernetes import deployment
from tests.support.stacks import cluster, pool, stack
from tests.support.waiting import until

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


class Site:
    """What a person with kubectl sees and does."""

    def __init__(self, kubernetes):
        self.api = kubernetes

    def nodes(self, selector="use=gpu"):
        found = self.api.call("GET", f"/api/v1/nodes?labelSelector={selector}")["items"]
        return {node["metadata"]["name"]: node for node in found}

    async def joined(self, count, selector="use=gpu"):
        await until(lambda: len(self.nodes(selector)) == count)
        return sorted(self.nodes(selector))

    def cordoned(self):
        return [name for name, node in self.nodes("").items() if node["spec"].get("unschedulable")]

    def cordons_from_now(self):
        """The cordoned nodes after each change. It misses none, however late it is read."""
        since = self.api.call("GET", "/api/v1/nodes")["metadata"]["resourceVersion"]
        cordoned = set(self.cordoned())

        def after(node):
            change = cordoned.add if node["spec"].get("unschedulable") else cordoned.discard
            change(node["metadata"]["name"])
            return sorted(cordoned)

        return map(after, self.api.changes("/api/v1/nodes", since))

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


def machines(world, cloud):
    return [each.machines for each in world.ledger.live(cloud.kind) if "gpus" in each.name]


def warnings(report):
    return " ".join(report.resources["gpus"].warnings)


async def draining(world):
    return await world.row_when("t", "gpus", lambda row: "to drain" in row.model_dump_json())
