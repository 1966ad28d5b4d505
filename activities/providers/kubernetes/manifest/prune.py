"""Deleting a manifest's objects, and nothing else with them."""

from collections.abc import Mapping

from moorage.activities.providers.kubernetes.client import Cluster, path_of
from moorage.activities.providers.kubernetes.objects import (
    FOUNDATIONS,
    OWNER,
    ObjectRef,
    is_deleting,
)
from moorage.model.base import Json

_WORTH_KEEPING = {
    "v1": ("persistentvolumeclaims", "services", "pods", "secrets", "configmaps"),
    "apps/v1": ("deployments", "statefulsets", "daemonsets"),
    "batch/v1": ("jobs", "cronjobs"),
}
_IN_EVERY_NAMESPACE = "kube-root-ca.crt"


async def prune(cluster: Cluster, objects: Mapping[ObjectRef, Json]) -> list[ObjectRef]:
    """Delete the next batch of objects, and return it. Namespaces and CRDs come last.

    A namespace or CRD that still has objects is released instead, as deleting it would delete them.
    """
    due = [obj for obj in objects if obj.kind not in FOUNDATIONS] or list(objects)
    for obj in due:
        if await _holds_something(cluster, obj, objects[obj]):
            await release(cluster, obj)
        else:
            await obj.delete(cluster, objects[obj])
    return due


async def release(cluster: Cluster, obj: ObjectRef) -> None:
    if path := await obj.path(cluster):
        await cluster.patch(path, {"metadata": {"annotations": {OWNER: None}}})


async def _holds_something(cluster: Cluster, obj: ObjectRef, live: Json) -> bool:
    if obj.kind not in FOUNDATIONS or is_deleting(live):
        return False
    for path in _collections(obj, live):
        for each in await cluster.items(path):
            metadata = each["metadata"]
            incidental = metadata.get("ownerReferences") or metadata["name"] == _IN_EVERY_NAMESPACE
            if not (incidental or is_deleting(each)):
                return True
    return False


def _collections(obj: ObjectRef, live: Json) -> list[str]:
    if obj.kind == "Namespace":
        kinds = _WORTH_KEEPING.items()
        return [path_of(api, plural, obj.name) for api, plurals in kinds for plural in plurals]
    spec = live["spec"]
    served = [version["name"] for version in spec["versions"] if version["served"]]
    return [path_of(f"{spec['group']}/{name}", spec["names"]["plural"]) for name in served[:1]]
