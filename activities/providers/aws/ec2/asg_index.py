"""Which Auto Scaling group an instance is in, for a whole region, at the price of one listing.

A miss is answered from the same snapshot as a hit, so asking about unmanaged nodes costs nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from moorage.activities.providers.aws.tags import from_list
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.errors import CloudError

LIFETIME = 30
"""Seconds for which a snapshot answers."""
RETRY_AFTER = 2
"""Seconds before a failed refresh is repeated, so that retries do not worsen throttling."""
DISCOVERY_PREFIX = "k8s.io/cluster-autoscaler/"


def is_leaving(instance: Json) -> bool:
    return bool(instance["LifecycleState"].startswith(("Terminat", "Detach")))


@dataclass(frozen=True)
class Group:
    name: str
    tags: Mapping[str, str]
    instances: tuple[str, ...]
    in_service: int
    leaving: int
    """How many of the instances are being terminated or detached."""
    desired: int = 0

    @classmethod
    def described_by(cls, group: Json) -> Self:
        instances = group.get("Instances", [])
        return cls(
            name=group["AutoScalingGroupName"],
            tags=from_list(group.get("Tags", [])),
            instances=tuple(each["InstanceId"] for each in instances),
            in_service=sum(each["LifecycleState"] == "InService" for each in instances),
            leaving=sum(map(is_leaving, instances)),
            desired=group.get("DesiredCapacity", 0),
        )

    @property
    def node_group(self) -> str | None:
        """The EKS node group that it was made for."""
        return self.tags.get("eks:nodegroup-name")

    def serves(self, cluster: str) -> bool:
        """The tag that EKS writes outranks those that people copy from group to group."""
        if "eks:cluster-name" in self.tags:
            return self.tags["eks:cluster-name"] == cluster
        # Every cluster's groups have the tag `enabled`, so it names none of them.
        discovered = cluster != "enabled" and DISCOVERY_PREFIX + cluster in self.tags
        return discovered or f"kubernetes.io/cluster/{cluster}" in self.tags


@dataclass(frozen=True)
class Membership:
    group: Group | None
    """None for an instance in no group."""
    stale: bool

    @property
    def node_group(self) -> str | None:
        return self.group.node_group if self.group else None


@dataclass(frozen=True)
class Snapshot:
    groups: tuple[Group, ...]
    by_instance: Mapping[str, Group]
    stale: bool = False
    """The last refresh failed, and this is what was known before it."""

    @classmethod
    def of(cls, described: Iterable[Json]) -> Self:
        groups = tuple(map(Group.described_by, described))
        return cls(groups, {instance: group for group in groups for instance in group.instances})

    def of_cluster(self, cluster: str) -> list[Group]:
        return [group for group in self.groups if group.serves(cluster)]


class GroupIndex:
    def __init__(self, read: Callable[[], Awaitable[list[Json]]], clock: Callable[[], float]):
        self._read, self._clock = read, clock
        self._snapshot: Snapshot | None = None
        self._error: CloudError | None = None
        self._expires = float("-inf")
        self._changes = 0
        self._changes_covered = 0
        """How many of our own changes came before the last refresh began."""
        self._refresh: asyncio.Task[None] | None = None
        self._rounds = SharedListing[Snapshot | None]()

    async def group_of(self, instance_id: str) -> Membership:
        snapshot = await self.snapshot()
        return Membership(snapshot.by_instance.get(instance_id), snapshot.stale)

    async def snapshot(self, settles: Callable[[Snapshot], bool] = lambda _: True) -> Snapshot:
        """Raises only if no listing has ever succeeded.

        A caller that awaits a change passes `settles`. A cached snapshot that fails it is
        refreshed.
        """
        changes = self._changes
        outdated = self._snapshot and not self._error and not settles(self._snapshot)
        if outdated or self._clock() >= self._expires:
            await self._refreshed()
        while self._changes_covered < changes:
            await self._refreshed()
        if self._snapshot is None:
            assert self._error
            error = self._error.info
            raise CloudError(error.class_, error.message, error.advice)
        return self._snapshot

    async def next_snapshot(self, within: float) -> Snapshot | None:
        """From a listing that all who ask within that time share. None if it fails."""

        async def read() -> Snapshot | None:
            await self._refreshed()
            return None if self._error else self._snapshot

        return await self._rounds.next("groups", read, within)

    def invalidate(self) -> None:
        """Call this after changing a group. It also outdates a listing that is in progress."""
        self._changes += 1

    async def _refreshed(self) -> None:
        if self._refresh is None or self._refresh.done():
            self._refresh = asyncio.create_task(self._load())
        await asyncio.shield(self._refresh)

    async def _load(self) -> None:
        changes = self._changes
        try:
            self._snapshot, self._error = Snapshot.of(await self._read()), None
        except CloudError as error:
            self._error = error
            self._snapshot = replace(self._snapshot, stale=True) if self._snapshot else None
        self._changes_covered = changes
        self._expires = self._clock() + (RETRY_AFTER if self._error else LIFETIME)
