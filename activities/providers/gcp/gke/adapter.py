"""What clusters and node pools do alike."""

from abc import abstractmethod

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.capabilities import Machine, Shrink, Shrinkable, Surplus
from moorage.activities.providers.diff import Edit
from moorage.activities.providers.gcp.adapter import GoogleAdapter, S
from moorage.activities.providers.gcp.client import Google, none_if_absent
from moorage.activities.providers.gcp.compute import instance_groups
from moorage.activities.providers.gcp.compute.machine_types import MachineTypes
from moorage.activities.providers.gcp.gke.client import Gke, named, path_of
from moorage.activities.providers.read_back import LabelEdit, ReadBack, label_edit
from moorage.model.errors import CloudError
from moorage.model.resource import Change, Observation, ResourceRef


class GkeAdapter(GoogleAdapter[S], Shrinkable):
    shrink_permissions = "compute.instanceGroupManagers.update"

    def __init__(self, cloud: Google) -> None:
        super().__init__(cloud)
        self.gke = Gke(cloud)
        self.machine_types = MachineTypes(cloud)
        self.read_back = ReadBack()

    @abstractmethod
    async def edits(self, ref: ResourceRef, desired: DesiredResource[S]) -> list[Edit]:
        """The edits to make, from a fresh read, as a request replaces all labels and taints."""

    @abstractmethod
    async def edit_labels(self, ref: ResourceRef, edit: LabelEdit) -> None:
        """Change the set of labels that also holds its ownership labels."""

    def compare(
        self,
        observed: Observation,
        desired: DesiredResource[S],
        edits: list[Edit],
        labels: dict[str, str],
    ) -> None:
        observed.changes = [change for edit in edits for change in edit.changes]
        unverified = [name for edit in edits for name in edit.unverified]
        self.read_back.drop_accepted(observed, desired, labels, unverified)

    async def watch(self, ref: ResourceRef, within: float) -> str | None:
        return await self.gke.status(ref, within)

    async def update(
        self, desired: DesiredResource[S], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        """GKE takes one change at a time."""
        if labels := label_edit(changes):
            await self.edit_labels(observed.ref, labels)
            return [labels.change]
        if edit := await self._next_edit(desired, observed, changes):
            operation = await self.gke.update(observed.ref, edit.operation, edit.request)
            self.read_back.updated(observed.ref, edit.changes, operation)
        return edit.changes if edit else []

    async def shrink(
        self, desired: DesiredResource[S], observed: Observation, changes: list[Change]
    ) -> Shrink | None:
        """Growth can remove nodes too, as a resize evens out the zones."""
        if not any(change.field in ("nodes", "system_pool.nodes") for change in changes):
            return None
        edit = await self._next_edit(desired, observed, changes)
        if edit is None or edit.operation != "set_node_pool_size":
            return None
        path = edit.request.get("name", path_of(observed.ref))
        at = observed.ref.location
        location = at.replace(cluster=at.cluster or observed.ref.name)
        pool = ResourceRef(kind="gke.node_pool", name=path.rpartition("/")[2], location=location)
        return Shrink(pool, edit.changes[0])

    async def surplus(self, shrink: Shrink) -> list[Surplus]:
        pools = (await self.gke.cluster(shrink.pool) or {}).get("nodePools", [])
        if (pool := named(pools, shrink.pool.name)) is None:
            raise CloudError("not_ready", f"the pool `{shrink.pool.name}` cannot be seen")
        if pool.get("status") == "RECONCILING":  # Compute Engine would not wait for GKE.
            raise CloudError("conflict", f"GKE is still changing `{shrink.pool.name}`")
        return await instance_groups.surplus(self.cloud, pool, shrink.size)

    async def remove_nodes(self, shrink: Shrink, machines: list[Machine]) -> None:
        await instance_groups.delete_instances(self.cloud, machines)

    async def _next_edit(
        self, desired: DesiredResource[S], observed: Observation, changes: list[Change]
    ) -> Edit | None:
        edits = await self.edits(observed.ref, desired)
        return next((edit for edit in edits if any(c in changes for c in edit.changes)), None)

    async def delete(self, ref: ResourceRef) -> None:
        method = "delete_node_pool" if ref.location.cluster else "delete_cluster"
        await none_if_absent(self.gke.write(method, {"name": path_of(ref)}))
