"""A Deployment or a StatefulSet as an autoscaling target."""

from moorage.activities.autoscaler.targets.base import Claim, Fleet, FleetStatus
from moorage.activities.providers.kubernetes.client import Cluster, path_of
from moorage.activities.providers.kubernetes.errors import NoSuchCluster
from moorage.activities.providers.kubernetes.objects import AUTOSCALED_BY, annotation
from moorage.model.autoscaling import KIND
from moorage.model.errors import CloudError
from moorage.model.location import Location
from moorage.model.resource import ResourceRef

_PLURALS = {"Deployment": "deployments", "StatefulSet": "statefulsets"}
_MANAGER = "moorage-autoscaler"
"""Differs from the manifests' field manager, or their next apply would undo these writes."""


def workload_ref(cluster: Location, namespace: str, kind: str, name: str) -> ResourceRef:
    return ResourceRef(
        kind=KIND, name=f"{kind}/{name}", location=cluster.replace(namespace=namespace)
    )


async def claimed_workloads(cluster: Cluster, namespace: str) -> list[ResourceRef]:
    """The workloads that have a claim, in one namespace or, given "", in all."""
    refs = []
    try:
        for kind, plural in _PLURALS.items():
            for live in await cluster.items(path_of("apps/v1", plural, namespace)):
                if claim := Claim.parse(annotation(live, AUTOSCALED_BY)):
                    place, name = live["metadata"]["namespace"], live["metadata"]["name"]
                    ref = workload_ref(cluster.location, place, kind, name)
                    refs.append(ref.with_ownership(claim.ownership))
    except CloudError as error:
        if not (isinstance(error, NoSuchCluster) or error.info.class_ == "not_ready"):
            raise
    return refs


class Workload(Fleet):
    def __init__(self, cluster: Cluster, ref: ResourceRef) -> None:
        self.cluster, self.namespace = cluster, ref.location.namespace
        self._kind, self._name = ref.name.split("/")
        self._path = path_of("apps/v1", _PLURALS[self._kind], self.namespace, self._name)

    async def observe(self) -> FleetStatus | None:
        try:
            live = await self.cluster.get(self._path)
        except NoSuchCluster:
            return None
        if live is None:
            return None
        ready = live.get("status", {}).get("readyReplicas", 0)
        claim = Claim.parse(annotation(live, AUTOSCALED_BY))
        return FleetStatus(live["spec"]["replicas"], ready, claim, live)

    async def other_scaler(self, status: FleetStatus) -> str | None:
        for owner in status.live["metadata"].get("ownerReferences", []):
            if owner.get("controller"):
                return f"its controller, {owner['kind']}/{owner['name']}"
        path = path_of("autoscaling/v2", "horizontalpodautoscalers", self.namespace)
        for each in await self.cluster.items(path):
            target = each["spec"]["scaleTargetRef"]
            if (target["kind"], target["name"]) == (self._kind, self._name):
                return f"HorizontalPodAutoscaler/{each['metadata']['name']}"
        return None

    async def claim(self, status: FleetStatus, claim: Claim | None) -> None:
        metadata = {
            "annotations": {AUTOSCALED_BY: str(claim) if claim else None},
            # If two autoscalers claim it at once, this makes one of them fail.
            "resourceVersion": status.live["metadata"]["resourceVersion"],
        }
        await self.cluster.patch(self._path, {"metadata": metadata}, _MANAGER)

    async def scale(self, status: FleetStatus, replicas: int) -> None:
        await self.cluster.patch(f"{self._path}/scale", {"spec": {"replicas": replicas}}, _MANAGER)
