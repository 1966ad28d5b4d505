"""What clusters and node pools do alike."""

from abc import abstractmethod

from moorage.activities.gcp.base import GoogleKind, S
from moorage.activities.gcp.cloud import Google, if_there
from moorage.activities.gcp.edits import Edit
from moorage.activities.gcp.gke import Gke, path_of
from moorage.activities.kind import Wanted
from moorage.activities.read_back import LabelEdit, ReadBack, label_edit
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
    async def edit_labels(self, handle: Handle, edit: LabelEdit) -> None:
        """Change the set of labels that also holds its ownership labels."""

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
        if labels := label_edit(changes):
            await self.edit_labels(seen.handle, labels)
            return [labels.change]
        for edit in await self.edits(seen.handle, wanted):
            if any(change in changes for change in edit.changes):
                operation = await self.gke.update(seen.handle, edit.method, edit.request or {})
                self.read_back.updated(seen.handle, edit.changes, operation)
                return edit.changes
        return []

    async def delete(self, handle: Handle) -> None:
        method = "delete_node_pool" if "cluster" in handle.where else "delete_cluster"
        await if_there(self.gke.write(method, {"name": path_of(handle)}))
