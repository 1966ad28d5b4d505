"""What clusters and node pools do alike."""

from abc import abstractmethod

from moorage.activities.gcp.base import GoogleKind, S
from moorage.activities.gcp.cloud import Google, if_there
from moorage.activities.gcp.gke import Gke, path_of
from moorage.activities.gcp.pool_changes import Edit
from moorage.activities.kind import Wanted
from moorage.contracts.things import Change, Handle, Seen


class GkeKind(GoogleKind[S]):
    def __init__(self, cloud: Google) -> None:
        super().__init__(cloud)
        self.gke = Gke(cloud)

    @abstractmethod
    async def edits(self, handle: Handle, wanted: Wanted[S]) -> list[Edit]:
        """From a fresh read, as a request carries labels and taints whole."""

    async def watch(self, handle: Handle, within: float) -> str | None:
        return await self.gke.status(handle, within)

    async def update(self, wanted: Wanted[S], seen: Seen, changes: list[Change]) -> list[Change]:
        """GKE takes one change at a time."""
        for edit in await self.edits(seen.handle, wanted):
            if any(change in changes for change in edit.changes):
                await self.gke.update(seen.handle, edit.method, edit.request or {})
                return edit.changes
        return []

    async def delete(self, handle: Handle) -> None:
        method = "delete_node_pool" if "cluster" in handle.where else "delete_cluster"
        await if_there(self.gke.write(method, {"name": path_of(handle)}))
