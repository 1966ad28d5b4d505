"""Finding what another install has made for the same key, in a race or by a move."""

import asyncio
from collections.abc import Collection
from typing import Any

from moorage.activities.providers.base import DesiredResource, ResourceAdapter
from moorage.activities.providers.desired import desired_from
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.polling import with_retries
from moorage.decisions.classify import first_delivered
from moorage.model.errors import CloudError
from moorage.model.graph import ResolvedResource
from moorage.model.resource import Observation, ResourceRef


async def first_to_deliver(
    adapter: ResourceAdapter[Any, Any],
    store: StateStore,
    desired: DesiredResource[Any],
    ours: Observation,
    addresses: Collection[str],
) -> Observation:
    """Our ready attempt, unless one at another of the addresses was ready before it."""
    others = set(addresses) - {ours.ref.address}
    rivals = [
        ref
        for ref in await adapter.discover_rivals(desired, ours.ref, others)
        if ref.ownership and (ref.ownership.stack, ref.key) == (desired.stack, desired.key)
        if ref.generation == ours.ref.generation
    ]
    if not rivals:
        return ours
    given_up = {ref.id for ref in (await store.read(desired.stack)).refs("pending_deletion")}
    observing = (adapter.observe(ref, desired) for ref in rivals if ref.id not in given_up)
    found = filter(None, await asyncio.gather(*observing))
    ready = [each for each in found if each.phase == "ready" and not each.changes]
    return min([ours, *ready], key=first_delivered)


async def successors(
    registry: Registry, resource: ResolvedResource, old: ResourceRef
) -> list[ResourceRef]:
    """What `keep` has made to take the place of `old`. Empty if the cloud cannot say."""

    async def search() -> list[ResourceRef]:
        adapter = await registry.open(old.kind, resource.identity)
        desired = desired_from(resource, registry.secrets, old.kind)
        offerings = await adapter.offerings(desired, old.generation + 1)
        return await adapter.discover_rivals(desired, old, [each.address for each in offerings])

    try:
        return [ref for ref in await with_retries(search) if ref.move]
    except CloudError:
        return []
