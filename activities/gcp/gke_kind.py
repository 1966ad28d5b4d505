"""What clusters and node pools do alike."""

from abc import abstractmethod

from moorage.activities.gcp.base import GoogleKind, S
from moorage.activities.gcp.cloud import Google, if_there
from moorage.activities.gcp.edits import Edit
from moorage.activities.gcp.gke import Gke, path_of
from moorage.activities.kind import Wanted
from moorage.activities.read_back import ReadBack, labels_to_add
from moorage.contracts.things import Change, Handle, Seen


class GkeKind(GoogleKind[S]):
    def __init__(self, cloud: Google) -> None:
        super().__init__(cloud)
        self.gke = Gke(cloud)
        self.read_back = ReadBack()

    @abstractmethod
    async def edits(self, handle: Handle, wanted: Wanted[S]) -> list[Edit]:
        """From a fresh read, as a request carries labels and taints whole."""

    @abstractmethod
    async def add_labels(self, handle: Handle, labels: dict[str, str]) -> None:
        """Put these beside its ownership labels."""

    def compare(
        self, seen: Seen, wanted: Wanted[S], edits: list[Edit], labels: dict[str, str]
    ) -> None:
        seen.changes = [change for edit in edits for change in edit.changes]
        unverified = [name for edit in edits for name in edit.unverified]
        self.read_back.sift(seen, wanted, labels, unverified)

    async def watch(self, handle: Handle, within: float) -> str | None:
        return await self.gke.status(handle, within)

    async def update(self, wanted: Wanted[S], seen: Seen, changes: list[Change]) -> list[Change]:
        """GKE takes one change at a time."""
        if labels := labels_to_add(changes):
            await self.add_labels(seen.handle, labels)
            return [change for change in changes if labels_to_add([change])]
        for edit in await self.edits(seen.handle, wanted):
            if any(change in changes for change in edit.changes):
                operation = await self.gke.update(seen.handle, edit.method, edit.request or {})
                self.read_back.updated(seen.handle, edit.changes, operation)
                return edit.changes
        return []

    async def delete(self, handle: Handle) -> None:
        method = "delete_node_pool" if "cluster" in handle.where else "delete_cluster"
        await if_there(self.gke.write(method, {"name": path_of(handle)}))
