"""Starting a Deployment's new pods before its old ones go, without a write to the Deployment.

A surge pod is made from the old pod's ReplicaSet, less the label by which that selects its pods.
Services and PodDisruptionBudgets count it, and the ReplicaSet does not. Once it is Ready it gets
the label, and the old pod gets the lowest deletion cost, so the ReplicaSet adopts the one and
deletes the other. Raising `replicas` instead would fight an autoscaler, and outlive a kill.
"""

import copy

from moorage.activities.providers.kubernetes.address import host_of
from moorage.activities.providers.kubernetes.client import MANAGER, Cluster, path_of
from moorage.activities.providers.kubernetes.drain.pods import (
    controller_of,
    name_of,
    pods_on,
    tolerates_cordon,
)
from moorage.activities.providers.kubernetes.objects import (
    annotation,
    condition,
    holds,
    is_deleting,
)
from moorage.activities.providers.kubernetes.readiness import nodes_of
from moorage.model.base import Json

SURGE = "moorage-surge"
"""A surge pod's label: the pool that is being left."""
_REPLACES = "moorage-replaces"
"""A surge pod's annotation: the old pod's name."""
_ITS_HASH = "moorage-template-hash"
"""A surge pod's annotation: the value of the label that it lacks."""
_FORMER_COST = "moorage-former-deletion-cost"
"""An old pod's annotation, from when it is handed over."""

_HASH = "pod-template-hash"
_COST = "controller.kubernetes.io/pod-deletion-cost"
_LOWEST_COST = str(-(2**31))
_SHAREABLE = {"ReadWriteMany", "ReadOnlyMany"}


class CannotSurge(Exception):
    """The Deployment cannot run a new pod beside its old one. The message says why."""


def serves(pod: Json) -> bool:
    return holds(pod, "Ready") and not is_deleting(pod)


def is_handed_over(pod: Json) -> bool:
    return _FORMER_COST in pod["metadata"].get("annotations", {})


def replaced_by(surge_pod: Json) -> str:
    """The old pod, as `name_of` gives it."""
    return f"{surge_pod['metadata']['namespace']}/{annotation(surge_pod, _REPLACES)}"


def why_unready(pod: Json) -> str:
    scheduling = condition(pod, "PodScheduled")
    if scheduling.get("status") == "False":
        return f"cannot be scheduled: {scheduling.get('message')}"
    for container in pod["status"].get("containerStatuses", []):
        if reason := container.get("state", {}).get("waiting", {}).get("reason"):
            return f"is not Ready ({reason})"
    return "is not Ready"


class Surge:
    """The surge pods for one pool. All its state is in the cluster."""

    def __init__(self, cluster: Cluster, pool: str) -> None:
        self._cluster, self._pool = cluster, pool

    async def pods(self) -> list[Json]:
        found = await self._cluster.items(path_of("v1", "pods"), f"{SURGE}={self._pool}")
        return [pod for pod in found if not is_deleting(pod)]

    async def start(self, old: Json) -> Json | None:
        """Create the pod's surge pod. None if it is no Deployment's. Raises `CannotSurge`."""
        replica_set = await self._controller(old, "ReplicaSet")
        deployment = replica_set and await self._controller(replica_set, "Deployment")
        if not (replica_set and deployment):
            return None
        if cause := await self._obstacle(deployment, replica_set):
            raise CannotSurge(f"`{name_of(deployment)}` got no new pod first, as {cause}")
        path = path_of("v1", "pods", old["metadata"]["namespace"])
        body = self._surge_pod(old, replica_set)
        return await self._cluster.request("POST", path, body, {"fieldManager": MANAGER})

    async def hand_over(self, surge_pod: Json) -> None:
        """Give the pod to its ReplicaSet, which deletes an unready pod or else the old one."""
        namespace = surge_pod["metadata"]["namespace"]
        path = path_of("v1", "pods", namespace, annotation(surge_pod, _REPLACES))
        old = await self._cluster.get(path)
        if old and serves(old) and not is_handed_over(old):
            costs = {_COST: _LOWEST_COST, _FORMER_COST: annotation(old, _COST)}
            await self._edit(old, annotations=costs)
        await self._edit(
            surge_pod,
            labels={SURGE: None, _HASH: annotation(surge_pod, _ITS_HASH)},
            annotations={_REPLACES: None, _ITS_HASH: None},
        )

    async def withdraw(self, surge_pod: Json) -> None:
        await self._cluster.delete(_path(surge_pod), surge_pod)

    async def undo(self) -> None:
        """Remove every trace. A surge pod that has outlived its old pod is handed over instead."""
        nodes = await nodes_of(self._cluster, self._pool)
        old = await pods_on(self._cluster, [node for node in nodes if holds(node, "Ready")])
        serving = {name_of(pod): pod for pod in old if serves(pod)}
        for pod in filter(is_handed_over, serving.values()):
            costs = {_COST: annotation(pod, _FORMER_COST) or None, _FORMER_COST: None}
            await self._edit(pod, annotations=costs)
        for pod in await self.pods():
            if replaced_by(pod) in serving or not serves(pod):
                await self.withdraw(pod)
            else:
                await self.hand_over(pod)

    async def _controller(self, obj: Json, kind: str) -> Json | None:
        if not (name := controller_of(obj, kind)):
            return None
        path = path_of("apps/v1", f"{kind.lower()}s", obj["metadata"]["namespace"], name)
        return await self._cluster.get(path)

    async def _obstacle(self, deployment: Json, replica_set: Json) -> str:
        spec = replica_set["spec"]["template"]["spec"]
        if deployment["spec"]["strategy"]["type"] == "Recreate":
            return "its strategy is Recreate"
        if spec.get("nodeName"):
            return "its pods name their node"
        if _HASH not in replica_set["spec"]["selector"].get("matchLabels", {}):
            return f"its ReplicaSet does not select by `{_HASH}`"
        namespace = deployment["metadata"]["namespace"]
        for volume in spec.get("volumes", []):
            if name := volume.get("persistentVolumeClaim", {}).get("claimName"):
                path = path_of("v1", "persistentvolumeclaims", namespace, name)
                claim = await self._cluster.get(path)
                if claim and _SHAREABLE.isdisjoint(claim["spec"]["accessModes"]):
                    return f"only one node can mount its volume `{name}`"
        return ""

    def _surge_pod(self, old: Json, replica_set: Json) -> Json:
        template = copy.deepcopy(replica_set["spec"]["template"])
        metadata, spec = template["metadata"], template["spec"]
        name, uid = replica_set["metadata"]["name"], replica_set["metadata"]["uid"]
        notes = {_REPLACES: old["metadata"]["name"], _ITS_HASH: metadata["labels"].pop(_HASH)}
        if tolerates_cordon(old):
            self._keep_off_pool(spec)
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "generateName": f"{name}-",
                "labels": metadata["labels"] | {SURGE: self._pool},
                "annotations": metadata.get("annotations", {}) | notes,
                "finalizers": metadata.get("finalizers", []),
                # An owner that is not its controller, so that it goes with the Deployment.
                "ownerReferences": [
                    {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid}
                ],
            },
            "spec": spec,
        }

    def _keep_off_pool(self, spec: Json) -> None:
        hosted = host_of(self._cluster.location)
        assert hosted
        elsewhere = {"key": hosted[1].pool_label, "operator": "NotIn", "values": [self._pool]}
        affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
        for term in required.setdefault("nodeSelectorTerms", [{}]):
            term.setdefault("matchExpressions", []).append(elsewhere)

    async def _edit(self, pod: Json, **metadata: Json) -> None:
        await self._cluster.patch(_path(pod), {"metadata": metadata})


def _path(pod: Json) -> str:
    return path_of("v1", "pods", pod["metadata"]["namespace"], pod["metadata"]["name"])
