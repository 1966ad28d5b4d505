"""What the two EKS kinds have in common. Both keep their mark in their tags."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar, TypeVar

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.ec2.preflight import Subnets
from moorage.activities.providers.aws.eks.edits import Edit
from moorage.activities.providers.aws.errors import accepting, classify
from moorage.activities.providers.base import Kind, Territory, Wanted
from moorage.activities.providers.read_back import ReadBack, label_edit
from moorage.activities.support.polling import patiently
from moorage.activities.support.recent import Recent
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.errors import CloudError, Fault
from moorage.model.graph import Scope
from moorage.model.references import REFERENCE
from moorage.model.resource import Change, Handle, Mark, Seen
from moorage.stackfile.kinds.aws.eks import EksResource

S = TypeVar("S", bound=EksResource)

_LONGEST_UPDATE = 2 * 3600


class EksKind(Kind[Aws, S]):
    noun: ClassVar[str]
    """As in the names of EKS's operations."""

    def __init__(self, cloud: Aws) -> None:
        super().__init__(cloud)
        self.subnets = Subnets(cloud)
        self._statuses = SharedListing[Json | None]()
        self._updates = Recent[str](_LONGEST_UPDATE)
        self.read_back = ReadBack()

    @abstractmethod
    def address(self, handle: Handle) -> Json:
        """The parameters that name it."""

    @abstractmethod
    async def edits(self, handle: Handle, live: Json, wanted: Wanted[S]) -> list[Edit]: ...

    def territory(self, spec: S, scope: Scope) -> Territory:
        regions = spec.regions() or []
        return Territory(regions=frozenset(r for r in regions if not REFERENCE.search(r)))

    async def call(self, handle: Handle, operation: str, /, **request: Any) -> Json:
        return await self.cloud.call("eks", handle.where["region"], operation, **request)

    async def describe(self, handle: Handle) -> Json | None:
        with accepting("not_found"):
            reply = await self.call(handle, f"Describe{self.noun}", **self.address(handle))
            return dict(reply[self.noun.lower()])
        return None

    async def read(self, handle: Handle) -> Json:
        if (live := await self.describe(handle)) is None:
            raise CloudError("not_found", f"`{handle.name}` no longer exists")
        return live

    async def marked(self, handles: Iterable[Handle]) -> list[Handle]:
        """EKS lists only names, so each mark costs a call. They are made in turn, to stay slow."""
        found = []
        for handle in handles:
            live = await patiently(partial(self.describe, handle))
            if mark := mark_of(live or {}):
                found.append(handle.marked(mark))
        return found

    async def cluster_names(self, region: str) -> list[Any]:
        return await self.cloud.collect("eks", region, "ListClusters", "clusters")

    async def group_names(self, region: str, cluster: str) -> list[Any]:
        listing = partial(self.cloud.collect, "eks", region, "ListNodegroups", "nodegroups")
        with accepting("not_found"):
            return await patiently(partial(listing, clusterName=cluster))
        return []

    async def watch(self, handle: Handle, within: float) -> str | None:
        live = await self._statuses.next(handle.address, lambda: self.describe(handle), within)
        return live["status"] if live else None

    async def poll(self, handle: Handle) -> None:
        """Learn which updates have succeeded, ahead of a read."""

        async def has_succeeded(update_id: str) -> bool:
            return bool((await self._update(handle, update_id))["status"] == "Successful")

        with accepting("not_found"):
            await self.read_back.poll(handle, has_succeeded)

    async def compare(self, seen: Seen, wanted: Wanted[S], edits: list[Edit], live: Json) -> None:
        seen.changes = [change for edit in edits for change in edit.changes]
        unverified = [name for edit in edits for name in edit.unverified]
        self.read_back.sift(seen, wanted, live.get("tags", {}), unverified)
        if seen.changes and seen.phase == "ready":
            seen.fault = await self._failed_update(seen.handle)

    async def update(self, wanted: Wanted[S], seen: Seen, changes: list[Change]) -> list[Change]:
        """EKS takes one update at a time."""
        live = await self.read(seen.handle)
        if live["status"] == "UPDATING":
            return []
        if labels := label_edit(changes):
            await self._retag(seen.handle, arn_of(live), labels.add, labels.remove)
            return [labels.change]
        fields = {change.field for change in changes}
        for edit in await self.edits(seen.handle, live, wanted):
            if edit.operation and any(change.field in fields for change in edit.changes):
                await self.send(seen.handle, edit)
                return edit.changes
        return []

    async def send(self, handle: Handle, edit: Edit) -> None:
        self._updates.take(handle.id)
        if edit.operation == "TagResource":
            await self._retag(handle, **edit.request)
        else:
            reply = await self.call(handle, edit.operation, **self.address(handle), **edit.request)
            self._updates.put(handle.id, reply["update"]["id"])
            self.read_back.updated(handle, edit.changes, reply["update"]["id"])

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        live = await self.read(handle)
        await self._retag(handle, arn_of(live), *tags.remarking(live.get("tags", {}), mark))

    async def delete(self, handle: Handle) -> None:
        with accepting("not_found"):
            await self.call(handle, f"Delete{self.noun}", **self.address(handle))

    async def _retag(self, handle: Handle, arn: str, add: tags.Tags, remove: list[str]) -> None:
        if remove:
            await self.call(handle, "UntagResource", resourceArn=arn, tagKeys=remove)
        if add:
            await self.call(handle, "TagResource", resourceArn=arn, tags=add)

    async def _update(self, handle: Handle, update_id: str) -> Json:
        request = self.address(handle)
        request["name"] = request.pop("clusterName", handle.name)
        reply = await self.call(handle, "DescribeUpdate", updateId=update_id, **request)
        return dict(reply["update"])

    async def _failed_update(self, handle: Handle) -> Fault | None:
        if not (update_id := self._updates.get(handle.id)):
            return None
        update = await self._update(handle, update_id)
        if update["status"] not in ("Failed", "Cancelled"):
            return None
        error: Json = next(iter(update.get("errors", [])), {})
        return classify(error.get("errorMessage", "EKS gave up"), code=error.get("errorCode"))


def mark_of(live: Json) -> Mark | None:
    return Mark.from_labels(live.get("tags", {}))


def arn_of(live: Json) -> str:
    return str(live.get("arn") or live["nodegroupArn"])


def health_fault(live: Json) -> Fault | None:
    """That nodes did not join is only a symptom if there is any other issue."""
    issues = live.get("health", {}).get("issues", [])
    issue = min(issues, key=lambda each: each.get("code") == "NodeCreationFailure", default=None)
    return classify(issue.get("message", ""), code=issue.get("code")) if issue else None
