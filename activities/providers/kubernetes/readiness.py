"""Whether a pool's machines have become nodes that pods can use."""

from moorage.activities.providers.kubernetes.address import provider_of
from moorage.activities.providers.kubernetes.client import Cluster, path_of
from moorage.activities.providers.kubernetes.errors import NoApiServer
from moorage.activities.providers.kubernetes.objects import holds
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.model.base import Json
from moorage.model.errors import CloudError, Fault, fault
from moorage.model.resource import Seen

GPU = "nvidia.com/gpu"
POOL_LABELS = {"gke": "cloud.google.com/gke-nodepool", "eks": "eks.amazonaws.com/nodegroup"}


def gpus_of(node: Json) -> int:
    return int(node["status"].get("allocatable", {}).get(GPU, 0))


async def nodes_of(cluster: Cluster, pool: str) -> list[Json]:
    label = POOL_LABELS[provider_of(cluster.address)]
    return await cluster.items(path_of("v1", "nodes"), f"{label}={pool}")


async def await_schedulable(kubernetes: Kubernetes, seen: Seen, nodes: int) -> None:
    """Turn a ready pool back to pending until so many of its nodes can take its work."""
    if seen.phase != "ready" or seen.changes or not nodes:
        return
    cluster = kubernetes.cluster(seen.handle.where)
    try:
        why = await _obstacle(cluster, seen.handle.name, nodes, bool(seen.handle.gpus))
    except NoApiServer:
        raise
    except CloudError as error:
        # Being shut out of the cluster is no reason to give up machines that were hard to get.
        why = fault("not_ready", error.fault.message, error.fault.advice)
    if why:
        seen.phase, seen.fault = "pending", why
        seen.waiting_for = f"its nodes to take pods: {why.message}"


async def _obstacle(cluster: Cluster, pool: str, wanted: int, has_gpus: bool) -> Fault | None:
    ready = [node for node in await nodes_of(cluster, pool) if holds(node, "Ready")]
    if len(ready) < wanted:
        return fault("not_ready", "not all of them are Ready in Kubernetes")
    if not has_gpus or sum(gpus_of(node) > 0 for node in ready) >= wanted:
        return None
    if provider_of(cluster.address) == "gke":
        advice = "GKE installs the driver unless the pool has `driver: none`."
        return fault("not_ready", f"{GPU} is not allocatable, as no driver runs yet", advice)
    daemons = await cluster.items(path_of("apps/v1", "daemonsets"))
    if any("device-plugin" in each["metadata"]["name"] for each in daemons):
        advice = "Check that its pods run, and tolerate the group's taints."
        return fault("not_ready", f"the device plugin has not made {GPU} allocatable", advice)
    return fault(
        "not_ready",
        f"{GPU} is not allocatable, as NVIDIA's device plugin is not installed",
        "EKS does not install it. Add it as a kubernetes.manifest, as examples/vllm-eks.yaml does.",
    )
