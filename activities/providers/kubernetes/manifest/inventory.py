"""The ConfigMap that carries a manifest's mark and lists its objects.

An object is listed before it is applied, so whatever a crash leaves behind can be found.
"""

import asyncio
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from moorage.activities.providers.kubernetes.client import Cluster, path_of
from moorage.activities.providers.kubernetes.objects import OWNER, Ref, annotation
from moorage.model.base import Json
from moorage.model.resource import Handle, Mark

INVENTORY_LABEL = "moorage-inventory"


@dataclass(frozen=True)
class Inventory:
    cluster: Cluster
    live: Json

    @classmethod
    async def read(cls, cluster: Cluster, handle: Handle) -> "Inventory | None":
        live = await cluster.get(
            path_of("v1", "configmaps", handle.where["namespace"], handle.name)
        )
        return cls(cluster, live) if live else None

    @staticmethod
    async def create(cluster: Cluster, handle: Handle, mark: Mark) -> None:
        metadata = {"name": handle.name, "labels": mark.labels() | {INVENTORY_LABEL: "true"}}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        await cluster.request("POST", path_of("v1", "configmaps", handle.where["namespace"]), body)

    @property
    def mark(self) -> Mark | None:
        return Mark.from_labels(self.live["metadata"].get("labels", {}))

    @property
    def is_ours(self) -> bool:
        """False for a ConfigMap that merely has the name."""
        return INVENTORY_LABEL in self.live["metadata"].get("labels", {})

    @property
    def owner(self) -> str:
        """What its objects have in their `OWNER` annotation."""
        stack = self.mark.stack if self.mark else ""
        return "{}/{namespace}/{name}".format(stack, **self.live["metadata"])

    @property
    def refs(self) -> list[Ref]:
        return [Ref(**each) for each in json.loads(self.live.get("data", {}).get("objects", "[]"))]

    @property
    def inherits(self) -> bool:
        """Whether it has taken over an object that it did not make."""
        return "inherits" in self.live.get("data", {})

    async def owned(self, refs: Iterable[Ref]) -> dict[Ref, Json]:
        """Those that exist and are still its own: a name can pass to someone else."""
        refs = list(refs)
        found = await asyncio.gather(*(ref.read(self.cluster) for ref in refs))
        pairs = zip(refs, found, strict=True)
        return {ref: live for ref, live in pairs if live and annotation(live, OWNER) == self.owner}

    async def write(self, refs: Iterable[Ref], *, inherits: bool = False) -> "Inventory":
        listed = [asdict(ref) for ref in dict.fromkeys(refs)]
        if listed == [asdict(ref) for ref in self.refs] and (self.inherits or not inherits):
            return self
        data = {"objects": json.dumps(listed, indent=1)}
        return await self._patch({}, data | ({"inherits": "true"} if inherits else {}))

    async def remark(self, mark: Mark) -> None:
        await self._patch({"labels": dict.fromkeys(Mark.label_keys()) | mark.labels()}, {})

    async def delete(self) -> None:
        await self.cluster.delete(self._path, self.live)

    async def _patch(self, metadata: Json, data: Json) -> "Inventory":
        unchanged = {"resourceVersion": self.live["metadata"]["resourceVersion"]}
        patch = {"metadata": metadata | unchanged, "data": data}
        return Inventory(self.cluster, await self.cluster.patch(self._path, patch))

    @property
    def _path(self) -> str:
        metadata = self.live["metadata"]
        return path_of("v1", "configmaps", metadata["namespace"], metadata["name"])
