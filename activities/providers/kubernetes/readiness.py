"""Whether a pool's machines have become nodes that pods can use."""

from moorage.activities.providers.kubernetes.address import provider_of
from moorage.activities.providers.kubernetes.client import Cluster, path_of
from moorage.activities.providers.kubernetes.errors import NoApiServer
from moorage.activities.providers.kubernetes.objects import holds
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.model.resource import Observation

GPU = "nvidia.com/gpu"
POOL_LABELS = {"gke": "cloud.google.com/gke-nodepool", "eks": "eks.amazonaws.com/nodegroup"}


def gpus_of(node: Json) -> int:
    return int(node["status"].get("allocatable", {}).get(GPU, 0))


async def nodes_of(cluster: Cluster, pool: str) -> list[Json]:
    label = POOL_LABELS[provider_of(cluster.address)]
    return await cluster.items(path_of("v1", "nodes"), f"{label}={pool}")


async def await_schedulable(kubernetes: Kubernetes, observed: Observation, nodes: int) -> None:
    """Turn a ready pool back to pending until so many of its nodes can take its work."""
    if observed.phase != "ready" or observed.changes or not nodes:
        return
    cluster = kubernetes.cluster(observed.ref.where)
    try:
        cause = await _obstacle(cluster, observed.ref.name, nodes, bool(observed.ref.gpus))
    except NoApiServer:
        raise
    except CloudError as error:
        # Being shut out of the cluster is no reason to give up machines that were hard to get.
        cause = error_info("not_ready", error.info.message, error.info.advice)
    if cause:
        observed.phase, observed.error = "pending", cause
        observed.waiting_for = f"its nodes to take pods: {cause.message}"


async def _obstacle(cluster: Cluster, pool: str, desired: int, has_gpus: bool) -> ErrorInfo | None:
    ready = [node for node in await nodes_of(cluster, pool) if holds(node, "Ready")]
    if len(ready) < desired:
        return error_info("not_ready", "not all of them are Ready in Kubernetes")
    if not has_gpus or sum(gpus_of(node) > 0 for node in ready) >= desired:
        return None
    if provider_of(cluster.address) == "gke":
        advice = "GKE installs the driver unless the pool has `driver: none`."
        return error_info("not_ready", f"{GPU} is not allocatable, as no driver runs yet", advice)
    daemons = await cluster.items(path_of("apps/v1", "daemonsets"))
    if any("device-plugin" in each["metadata"]["name"] for each in daemons):
        advice = "Check that its pods run, and tolerate the group's taints."
        return error_info("not_ready", f"the device plugin has not made {GPU} allocatable", advice)
    return error_info(
        "not_ready",
        f"{GPU} is not allocatable, as NVIDIA's device plugin is not installed",
        "EKS does not install it. Add it as a kubernetes.manifest, as examples/vllm-eks.yaml does.",
    )
