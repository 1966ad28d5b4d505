"""Naming one object, and telling whose it is."""

from dataclasses import dataclass, field

from moorage.activities.providers.kubernetes.client import Cluster, path_of
from moorage.model.base import Json

OWNER = "moorage-owner"
"""An annotation: `STACK/NAMESPACE/NAME` of the inventory that lists the object."""
AUTOSCALED_BY = "moorage-autoscaled-by"
"""An annotation, by which an autoscaler claims a workload's `replicas`."""

FOUNDATIONS = ("Namespace", "CustomResourceDefinition")
"""Kinds that other objects cannot exist without."""
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job")


@dataclass(frozen=True)
class ObjectRef:
    """Two are equal if they mean the same object, in whichever version of its API."""

    group: str
    kind: str
    namespace: str
    name: str
    version: str = field(compare=False)

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def id(self) -> str:
        return "/".join([self.group, self.kind, self.namespace, self.name])

    def is_written_as(self, body: Json, namespace: str) -> bool:
        """Whether a manifest with this default namespace means it by `body`."""
        group, metadata = body["apiVersion"].rpartition("/")[0], body["metadata"]
        there = self.namespace in ("", metadata.get("namespace") or namespace)
        return there and (group, body["kind"], metadata["name"]) == (
            self.group,
            self.kind,
            self.name,
        )

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".lstrip("/")

    @classmethod
    async def of(cls, cluster: Cluster, body: Json, namespace: str) -> "ObjectRef":
        group, _, version = body["apiVersion"].rpartition("/")
        served = await cluster.served(body["apiVersion"], body["kind"]) or {"namespaced": True}
        namespace = (body["metadata"].get("namespace") or namespace) if served["namespaced"] else ""
        return cls(group, body["kind"], namespace, body["metadata"]["name"], version)

    async def path(self, cluster: Cluster) -> str | None:
        """None if the cluster has no such kind."""
        served = await cluster.served(self.api_version, self.kind)
        if served is None:
            return None
        return path_of(self.api_version, served["name"], self.namespace, self.name)

    async def read(self, cluster: Cluster) -> Json | None:
        path = await self.path(cluster)
        return await cluster.get(path) if path else None

    async def delete(self, cluster: Cluster, live: Json) -> None:
        """A workload stays until its pods have gone, so that its GPUs are free by then."""
        if not is_deleting(live) and (path := await self.path(cluster)):
            await cluster.delete(path, live, dependents_first=self.kind in WORKLOADS)


def annotation(live: Json, name: str) -> str:
    return str(live["metadata"].get("annotations", {}).get(name, ""))


def is_deleting(live: Json) -> bool:
    return "deletionTimestamp" in live["metadata"]


def condition(live: Json, name: str) -> Json:
    conditions = live.get("status", {}).get("conditions") or []
    return next((each for each in conditions if each.get("type") == name), {})


def holds(live: Json, name: str) -> bool:
    return condition(live, name).get("status") == "True"
