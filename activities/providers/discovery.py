"""Finding marked things in the cloud, with no help from the record."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from moorage.activities.providers.base import Territory
from moorage.activities.providers.kubernetes.address import Address, address_of, describe
from moorage.activities.providers.kubernetes.errors import NoApiServer
from moorage.activities.providers.registry import Registry, kinds_of
from moorage.activities.support.polling import with_retries
from moorage.model.errors import CloudError, ErrorInfo
from moorage.model.graph import SearchScope, CloudIdentity
from moorage.model.resource import ResourceRef
from moorage.stackfile.kinds.kubernetes import CLUSTER_KINDS


@dataclass(frozen=True)
class FailedListing:
    kind: str
    place: str
    error: ErrorInfo
    cluster: ResourceRef | None = None
    """The stack's own cluster, if that is the place."""

    def __str__(self) -> str:
        return f"{self.kind} could not be listed in {self.place}: {self.error.message}"


@dataclass
class Discovery:
    refs: list[ResourceRef] = field(default_factory=list)
    unread: list[FailedListing] = field(default_factory=list)


async def discover(
    registry: Registry,
    identity: CloudIdentity,
    search_scope: SearchScope,
    *,
    hint: str | None,
    kinds: Collection[str],
    other_kinds: bool,
    owner: str | None = None,
    in_every_cluster: bool = False,
) -> Discovery:
    """Each place is asked apart, so that one that is down hides nothing in the others.

    The faults of `kinds` are all kept. `other_kinds` adds a look at the rest, which the
    credentials may rightly not cover. Only the clusters of `reach` and of the stack `owner` are
    looked into. A worker often has no route to a cluster, so that is done only for `kinds`,
    unless `in_every_cluster` asks for the manifests of the owner's.
    """
    discovery = Discovery()

    async def look(
        name: str, place: str, scope: Territory, cluster: ResourceRef | None = None
    ) -> None:
        async def discover() -> list[ResourceRef]:
            own = identity.model_copy(update={"project": min(scope.projects, default=None)})
            return await (await registry.open(name, own)).discover(scope, hint)

        try:
            found = await with_retries(discover)
            discovery.refs += [ref for ref in found if ref.ownership]
        except CloudError as error:
            expected = error.info.class_ == "denied" or isinstance(error, NoApiServer)
            if name in kinds or not expected:
                discovery.unread.append(FailedListing(name, place, error.info, cluster))

    scalers = [name for name in kinds_of("autoscaler") if name in kinds]
    places = [("gcp", p, Territory(projects=frozenset([p]))) for p in search_scope.projects]
    places += [("aws", r, Territory(regions=frozenset([r]))) for r in search_scope.regions]
    await asyncio.gather(
        *(
            look(name, place, scope)
            for cloud, place, scope in places
            for name in kinds_of(cloud) + (scalers if cloud == "aws" else [])
            if name in kinds or other_kinds
        )
    )
    clusters: list[tuple[Address, ResourceRef | None]] = [
        (each, None) for each in search_scope.clusters
    ]
    clusters += [
        (address_of(ref.name, ref.where), ref)
        for ref in discovery.refs
        if ref.kind in CLUSTER_KINDS and ref.ownership and ref.ownership.stack == owner
    ]
    await asyncio.gather(
        *(
            look(name, describe(cluster), Territory(clusters=(cluster,)), own)
            for cluster, own in clusters
            for name in kinds_of("kubernetes") + scalers
            if name in kinds or (in_every_cluster and own)
        )
    )
    return discovery
