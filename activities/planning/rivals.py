"""Agreeing on a winner with another install that races the same candidates."""

import asyncio
from collections.abc import Collection
from typing import Any

from moorage.activities.providers.base import DesiredResource, ResourceAdapter
from moorage.activities.state.store import StateStore
from moorage.decisions.classify import first_delivered
from moorage.model.resource import Observation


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
