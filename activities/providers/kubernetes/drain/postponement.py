"""What puts off a move that nothing forces."""

import asyncio

from moorage.activities.providers.kubernetes.connection import Kubernetes
from moorage.activities.providers.kubernetes.drain.cordons import PATIENCE, SILENT
from moorage.activities.providers.kubernetes.drain.pods import controller_of, name_of, pods_on
from moorage.activities.providers.kubernetes.errors import NoApiServer
from moorage.activities.providers.kubernetes.objects import annotation, is_deleting
from moorage.activities.providers.kubernetes.readiness import nodes_of
from moorage.activities.providers.registry import Registry
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import ResourceRef

_DO_NOT_DISRUPT = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}


async def postponement(registry: Registry, pool: ResourceRef) -> str:
    """Why the pool's pods should not be moved now, or nothing. It raises no `CloudError`."""
    try:
        kubernetes: Kubernetes = registry.client("kubernetes")
        cluster = kubernetes.cluster(pool.location)
        async with asyncio.timeout(PATIENCE):
            return postponed_by(await pods_on(cluster, await nodes_of(cluster, pool.name)))
    except NoApiServer:
        return ""
    except CloudError as error:
        return unreadable(error.info.message)
    except TimeoutError:
        return unreadable(SILENT)


def postponed_by(pods: list[Json]) -> str:
    """Why one of a pool's pods should not be moved now, or nothing."""
    for pod in sorted(pods, key=name_of):
        if is_deleting(pod):
            continue
        if job := controller_of(pod, "Job"):
            return f"the Job `{job}` runs on it"
        for name, value in _DO_NOT_DISRUPT.items():
            if annotation(pod, name) == value:
                return f'the pod `{name_of(pod)}` on it has `{name}: "{value}"`'
    return ""


def unreadable(cause: str) -> str:
    return f"its pods cannot be checked: {cause}"
