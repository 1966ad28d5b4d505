"""Finding marked things in the cloud, with no help from the record."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from moorage.activities.providers.base import Territory
from moorage.activities.providers.kubernetes.address import Address, address_of, describe
from moorage.activities.providers.kubernetes.errors import NoApiServer
from moorage.activities.providers.registry import Registry, kinds_of
from moorage.activities.support.polling import patiently
from moorage.model.errors import CloudError, Fault
from moorage.model.graph import Reach, Scope
from moorage.model.resource import Handle
from moorage.stackfile.kinds.kubernetes import CLUSTER_KINDS


@dataclass(frozen=True)
class Unread:
    kind: str
    place: str
    fault: Fault
    cluster: Handle | None = None
    """The stack's own cluster, if that is the place."""

    def __str__(self) -> str:
        return f"{self.kind} could not be listed in {self.place}: {self.fault.message}"


@dataclass
class Census:
    handles: list[Handle] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)


async def take_census(
    registry: Registry,
    scope: Scope,
    reach: Reach,
    *,
    hint: str | None,
    kinds: Collection[str],
    other_kinds: bool,
    owner: str | None = None,
    in_every_cluster: bool = False,
) -> Census:
    """Each place is asked apart, so that one that is down hides nothing in the others.

    The faults of `kinds` are all kept. `other_kinds` adds a look at the rest, which the
    credentials may rightly not cover. Only the clusters of `reach` and of the stack `owner` are
    looked into. A worker often has no route to a cluster, so that is done only for `kinds`,
    unless `in_every_cluster` asks for the manifests of the owner's.
    """
    census = Census()

    async def look(
        name: str, place: str, territory: Territory, cluster: Handle | None = None
    ) -> None:
        async def discover() -> list[Handle]:
            own = scope.model_copy(update={"project": min(territory.projects, default=None)})
            return await (await registry.open(name, own)).discover(territory, hint)

        try:
            found = await patiently(discover)
            census.handles += [handle for handle in found if handle.mark]
        except CloudError as error:
            expected = error.fault.class_ == "denied" or isinstance(error, NoApiServer)
            if name in kinds or not expected:
                census.unread.append(Unread(name, place, error.fault, cluster))

    scalers = [name for name in kinds_of("autoscaler") if name in kinds]
    places = [("gcp", p, Territory(projects=frozenset([p]))) for p in reach.projects]
    places += [("aws", r, Territory(regions=frozenset([r]))) for r in reach.regions]
    await asyncio.gather(
        *(
            look(name, place, territory)
            for cloud, place, territory in places
            for name in kinds_of(cloud) + (scalers if cloud == "aws" else [])
            if name in kinds or other_kinds
        )
    )
    clusters: list[tuple[Address, Handle | None]] = [(each, None) for each in reach.clusters]
    clusters += [
        (address_of(handle.name, handle.where), handle)
        for handle in census.handles
        if handle.kind in CLUSTER_KINDS and handle.mark and handle.mark.stack == owner
    ]
    await asyncio.gather(
        *(
            look(name, describe(cluster), Territory(clusters=(cluster,)), own)
            for cluster, own in clusters
            for name in kinds_of("kubernetes") + scalers
            if name in kinds or (in_every_cluster and own)
        )
    )
    return census
