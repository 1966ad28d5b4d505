"""Finding marked things in the cloud, with no help from the record."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from moorage.activities.kind import Territory
from moorage.activities.kubernetes.address import address_of, describe
from moorage.activities.registry import Registry, cloud_of, kinds_of
from moorage.activities.waiting import patiently
from moorage.contracts.blueprint import Reach, Scope
from moorage.contracts.faults import CloudError, Fault
from moorage.contracts.tasks import Expired, Reaping
from moorage.contracts.things import Handle
from moorage.spec.kinds.kubernetes import CLUSTER_KINDS


@dataclass(frozen=True)
class Unread:
    kind: str
    place: str
    fault: Fault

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
) -> Census:
    """Each place is asked apart, so that one that is down hides nothing in the others.

    `kinds` are retried and their faults kept. `other_kinds` adds one look at the rest, which the
    credentials may rightly not cover. Only the clusters of `reach` and of the stack `owner` are
    looked into, and only for `kinds`, as a worker often has no route to a cluster.
    """
    census = Census()

    async def look(name: str, place: str, territory: Territory) -> None:
        async def discover() -> list[Handle]:
            own = scope.model_copy(update={"project": min(territory.projects, default=None)})
            return await (await registry.open(name, own)).discover(territory, hint)

        try:
            found = await (patiently(discover) if name in kinds else discover())
            census.handles += [handle for handle in found if handle.mark]
        except CloudError as error:
            if name in kinds or error.fault.class_ != "denied":
                census.unread.append(Unread(name, place, error.fault))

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
    owned = [
        address_of(handle.name, handle.where)
        for handle in census.handles
        if handle.kind in CLUSTER_KINDS and handle.mark and handle.mark.stack == owner
    ]
    await asyncio.gather(
        *(
            look(name, describe(cluster), Territory(clusters=(cluster,)))
            for cluster in [*reach.clusters, *owned]
            for name in kinds_of("kubernetes") + scalers
            if name in kinds
        )
    )
    return census


async def find_expired(registry: Registry, reach: Reach, now: float) -> Reaping:
    scope = Scope(simulated=registry.simulated)
    kinds = kinds_of("gcp") + kinds_of("aws")
    census = await take_census(registry, scope, reach, hint=None, kinds=kinds, other_kinds=False)
    stacks: dict[str, list[Handle]] = {}
    for handle in census.handles:
        assert handle.mark
        stacks.setdefault(handle.mark.stack, []).append(handle)
    reaping = Reaping(warnings=[str(unread) for unread in census.unread])
    for stack, handles in sorted(stacks.items()):
        expires = latest_expiry(handles)
        if expires is not None and expires <= now:
            names = sorted(handle.name for handle in handles)
            reaping.stacks.append(Expired(stack=stack, expires=expires, names=names))
    asked = sum(len(reach.projects if cloud_of(k) == "gcp" else reach.regions) for k in kinds)
    if census.unread and len(census.unread) == asked:
        reaping.fault = census.unread[0].fault
    return reaping


def latest_expiry(handles: list[Handle]) -> float | None:
    return max((h.mark.expires for h in handles if h.mark and h.mark.expires), default=None)
