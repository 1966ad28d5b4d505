"""Whether a pool's machines have become nodes that pods can use."""

from functools import partial

from moorage.activities.providers.kubernetes.address import host_of
from moorage.activities.providers.kubernetes.client import Cluster, path_of
from moorage.activities.providers.kubernetes.errors import NoApiServer
from moorage.activities.providers.kubernetes.objects import holds
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.model.resource import Observation

GPU = "nvidia.com/gpu"


def gpus_of(node: Json) -> int:
    return int(node["status"].get("allocatable", {}).get(GPU, 0))


async def nodes_of(cluster: Cluster, pool: str) -> list[Json]:
    hosted = host_of(cluster.location)
    assert hosted
    return await cluster.items(path_of("v1", "nodes"), f"{hosted[1].pool_label}={pool}")


async def await_schedulable(cluster: Cluster, observed: Observation, nodes: int) -> None:
    """Turn a ready pool back to pending until so many of its nodes can take its work."""
    if observed.phase != "ready" or observed.changes or not nodes:
        return
    try:
        obstacle = await _obstacle(cluster, observed.ref.name, nodes, bool(observed.ref.gpus))
    except NoApiServer:
        raise
    except CloudError as error:
        # An unreachable cluster must not fail the pool, which would delete scarce machines.
        obstacle = error_info("not_ready", error.info.message, error.info.advice)
    if obstacle:
        observed.phase, observed.error = "pending", obstacle
        observed.waiting_for = f"its nodes to take pods: {obstacle.message}"


async def _obstacle(cluster: Cluster, pool: str, needed: int, has_gpus: bool) -> ErrorInfo | None:
    ready = [node for node in await nodes_of(cluster, pool) if holds(node, "Ready")]
    if len(ready) < needed:
        return error_info("not_ready", "not all of them are Ready in Kubernetes")
    if not has_gpus or sum(gpus_of(node) > 0 for node in ready) >= needed:
        return None
    hosted = host_of(cluster.location)
    assert hosted
    return await hosted[1].why_no_gpus(partial(cluster.items, path_of("apps/v1", "daemonsets")))
