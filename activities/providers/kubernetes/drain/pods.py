"""The pods that a drain must move."""

import asyncio

from moorage.activities.providers.kubernetes.client import Cluster, path_of, selector_of
from moorage.activities.providers.kubernetes.objects import annotation, holds, is_deleting
from moorage.activities.providers.kubernetes.readiness import GPU
from moorage.model.base import Json

_MIRROR = "kubernetes.io/config.mirror"
_CORDON_TAINT = "node.kubernetes.io/unschedulable"


def name_of(obj: Json) -> str:
    """`NAMESPACE/NAME`, or a node's name."""
    metadata = obj["metadata"]
    return "/".join(metadata[part] for part in ("namespace", "name") if part in metadata)


async def pods_on(cluster: Cluster, nodes: list[Json]) -> list[Json]:
    """The nodes' pods, except DaemonSet, mirror and finished ones, as in `kubectl drain`."""

    async def of(node: Json) -> list[Json]:
        pods = await cluster.items(path_of("v1", "pods"), fields=f"spec.nodeName={name_of(node)}")
        # Only its kubelet can confirm that a pod has stopped, and a dead node has none.
        return [p for p in pods if _must_move(p) and (holds(node, "Ready") or not is_deleting(p))]

    return [pod for pods in await asyncio.gather(*map(of, nodes)) for pod in pods]


async def budget_over(cluster: Cluster, pods: list[Json]) -> tuple[str, str] | None:
    """The names of one of these pods and of a PodDisruptionBudget that covers it."""
    names = set(map(name_of, pods))
    for namespace in sorted({pod["metadata"]["namespace"] for pod in pods}):
        for budget in await cluster.items(path_of("policy/v1", "poddisruptionbudgets", namespace)):
            if (selector := budget["spec"].get("selector")) is not None:
                covered = await cluster.items(
                    path_of("v1", "pods", namespace), selector_of(selector)
                )
                if both := names.intersection(map(name_of, covered)):
                    return min(both), name_of(budget)
    return None


def controller_of(obj: Json, kind: str) -> str:
    """The name of the object's controller, if that is of this kind."""
    owners = obj["metadata"].get("ownerReferences", [])
    return next((o["name"] for o in owners if o["kind"] == kind and o.get("controller")), "")


def gpus_used(pod: Json) -> int:
    limits = (each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"])
    return sum(int(each.get(GPU, 0)) for each in limits)


def tolerates_cordon(pod: Json) -> bool:
    return any(
        each.get("key", _CORDON_TAINT) == _CORDON_TAINT
        and each.get("effect") in (None, "NoSchedule")
        for each in pod["spec"].get("tolerations", [])
    )


def _must_move(pod: Json) -> bool:
    finished = pod["status"].get("phase") in ("Succeeded", "Failed")
    return not (controller_of(pod, "DaemonSet") or finished or annotation(pod, _MIRROR))
