"""Objects in a cluster. The thing that the engine sees is their inventory."""

import asyncio
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from moorage.activities.providers.base import Kind, Territory, Wanted
from moorage.activities.providers.kubernetes.address import (
    address_in,
    cluster_of,
    describe,
    outside,
)
from moorage.activities.providers.kubernetes.client import path_of
from moorage.activities.providers.kubernetes.errors import NoSuchCluster
from moorage.activities.providers.kubernetes.manifest.apply import Placed
from moorage.activities.providers.kubernetes.manifest.inventory import INVENTORY_LABEL, Inventory
from moorage.activities.providers.kubernetes.manifest.prune import let_go, retire
from moorage.activities.providers.kubernetes.manifest.rollouts import Unready, unready
from moorage.activities.providers.kubernetes.objects import FOUNDATIONS, Ref, is_going
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import Scope
from moorage.model.references import references
from moorage.model.resource import Change, Handle, Mark, Seen
from moorage.stackfile.kinds.kubernetes import Manifest, OutsideCluster
from moorage.stackfile.names import default_name
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_KIND = "kubernetes.manifest"
_UNLISTED = {"objects": "not yet listed"}
"""The candidate of objects that await adoption, and so have no inventory."""


class ManifestKind(Kind[Kubernetes, Manifest]):
    def check(self, spec: Manifest) -> Iterator[Problem]:
        """Only the cluster knows its schemas."""
        return iter(())

    def territory(self, spec: Manifest, scope: Scope) -> Territory:
        if not isinstance(spec.cluster, OutsideCluster):
            return Territory()
        where = outside(spec.cluster, scope) | {"namespace": _inventory_namespace(spec)}
        return Territory() if any(references(where)) else Territory(clusters=(where,))

    def forecast(self, wanted: Wanted[Manifest], generation: int) -> Json:
        return {"name": _home(wanted).name, "namespace": wanted.spec.namespace}

    async def homes(self, wanted: Wanted[Manifest], generation: int) -> list[Handle]:
        return [_home(wanted)]

    async def require(self, wanted: Wanted[Manifest], resources: Mapping[str, Resource]) -> None:
        for placed in await self._find(wanted):
            placed.require_free(wanted.stack, adopt=wanted.spec.adopt)

    async def side_effects(self, wanted: Wanted[Manifest], handle: Handle) -> list[Change]:
        """A new manifest can take over objects, and remake them or lower their replicas."""
        existing = [placed for placed in await self._find(wanted) if placed.live]
        await asyncio.gather(*(placed.compare(wanted.stack) for placed in existing))
        return [change for placed in existing for change in placed.changes if change.destroys]

    async def handed_over(
        self, handle: Handle, spec: Manifest, resources: Mapping[str, Resource]
    ) -> list[str]:
        others = [
            other
            for other in resources.values()
            if isinstance(other, Manifest) and other is not spec and other.cluster == spec.cluster
        ]
        inventory = None
        with suppress(NoSuchCluster):
            inventory = await self._inventory(handle) if others else None
        dropped = [ref for ref in inventory.refs if not _lists(spec, ref)] if inventory else []
        return [ref.id for ref in dropped if any(_lists(other, ref) for other in others)]

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        found = await asyncio.gather(*map(self._inventories, territory.clusters))
        return [handle for handles in found for handle in handles if handle.mark]

    async def observe(self, handle: Handle, wanted: Wanted[Manifest] | None) -> Seen | None:
        try:
            inventory = await self._inventory(handle)
        except NoSuchCluster:
            return None
        if inventory is None:
            return await self._awaiting_adoption(handle, wanted)
        own = handle.model_copy(update={"candidate": {}}).marked(inventory.mark)
        seen = Seen(handle=own, phase="ready", delivered=True, inherits=inventory.inherits)
        if wanted and inventory.mark and inventory.mark.stack == wanted.stack:
            seen.outputs = self.forecast(wanted, 1)
            seen.changes = _moves(handle, _home(wanted))
            if not seen.changes:
                await self._compare(seen, inventory, wanted)
        return seen

    async def create(self, wanted: Wanted[Manifest], handle: Handle) -> None:
        """The objects follow as changes."""
        assert handle.mark
        await Inventory.create(self.cloud.cluster(handle.where), handle, handle.mark)

    async def update(
        self, wanted: Wanted[Manifest], seen: Seen, changes: list[Change]
    ) -> list[Change]:
        inventory = await self._inventory(seen.handle)
        if inventory is None:
            raise CloudError("not_found", f"the ConfigMap `{seen.handle.name}` no longer exists")
        everything = await self._compared(wanted, inventory.owner)
        due = [placed for placed in everything if placed.changes]
        if any(c.effect != "harmless" and c not in seen.changes for p in due for c in p.changes):
            return []  # The engine must first see it, as it may lack consent.
        due = [placed for placed in due if placed.ref.kind in FOUNDATIONS] or due
        await _require_kinds(due, everything)

        kept = [placed.ref for placed in everything]
        takes_over = any(placed.live and placed.owner != inventory.owner for placed in due)
        inventory = await inventory.write([*kept, *inventory.refs], inherits=takes_over)
        for placed in due:
            await placed.apply(inventory.owner)
        if due:
            return [change for placed in due for change in placed.changes]
        if not seen.changes_wait:
            return []  # Only an observation with nothing else to do has checked the rollout.
        dropped = await _dropped(inventory, kept, wanted)
        allowed = {ref: live for ref, live in dropped.items() if _pruning(ref) in changes}
        return list(map(_pruning, await retire(inventory.cluster, allowed)))

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        cluster, inventory = self.cloud.cluster(handle.where), await self._inventory(handle)
        if inventory is None:
            if mark:
                await Inventory.create(cluster, handle, mark)
        elif not inventory.is_ours:
            message = f"the ConfigMap `{handle.name}` is not an inventory"
            raise CloudError("already_exists", message, "Give the manifest another name.")
        elif mark:
            await inventory.remark(mark)
        else:
            for ref in await inventory.owned(inventory.refs):
                await let_go(cluster, ref)
            await inventory.delete()

    async def delete(self, handle: Handle) -> None:
        with suppress(NoSuchCluster):
            if inventory := await self._inventory(handle):
                await _empty(inventory)
                await inventory.delete()

    async def sweep(self, handle: Handle) -> None:
        """Strike what has been pruned off the list."""
        with suppress(NoSuchCluster):
            if (inventory := await self._inventory(handle)) and inventory.is_ours:
                await inventory.write(await inventory.owned(inventory.refs))

    async def _inventory(self, handle: Handle) -> Inventory | None:
        return await Inventory.read(self.cloud.cluster(handle.where), handle)

    async def _inventories(self, where: Mapping[str, str]) -> list[Handle]:
        cluster = self.cloud.cluster(where)
        path = path_of("v1", "configmaps", where.get("namespace", ""))
        try:
            found = await cluster.items(path, INVENTORY_LABEL)
        except CloudError as error:
            if isinstance(error, NoSuchCluster) or error.fault.class_ == "not_ready":
                return []
            raise
        return [
            Handle(
                kind=_KIND,
                name=live["metadata"]["name"],
                where=cluster.address | {"namespace": live["metadata"]["namespace"]},
                mark=Inventory(cluster, live).mark,
            )
            for live in found
        ]

    async def _find(self, wanted: Wanted[Manifest]) -> list[Placed]:
        cluster, spec = self.cloud.cluster(cluster_of(wanted)), wanted.spec
        return await asyncio.gather(
            *(Placed.find(cluster, b, spec.namespace) for b in spec.objects)
        )

    async def _compared(self, wanted: Wanted[Manifest], owner: str) -> list[Placed]:
        everything = await self._find(wanted)
        for placed in everything:
            placed.require_free(wanted.stack, adopt=wanted.spec.adopt)
        await asyncio.gather(*(placed.compare(owner) for placed in everything))
        return everything

    async def _compare(self, seen: Seen, inventory: Inventory, wanted: Wanted[Manifest]) -> None:
        everything = await self._compared(wanted, inventory.owner)
        kept = {placed.ref for placed in everything}
        dropped = await _dropped(inventory, kept, wanted)
        applies = [change for placed in everything for change in placed.changes]
        prunes = [_pruning(ref) for ref, live in dropped.items() if not is_going(live)]
        seen.changes, seen.note = applies + prunes, f"{len(kept)} object{'s' * (len(kept) > 1)}"
        if applies:
            return
        # What serves now is pruned only once what takes its place has rolled out.
        seen.changes_wait = bool(prunes)
        looks = (unready(p.cluster, p.ref, p.live, p.body) for p in everything if p.live)
        waits = [wait for wait in await asyncio.gather(*looks) if wait]
        waits += [] if prunes else [Unready(f"{ref} to be deleted") for ref in dropped]
        if worst := min(waits, key=_most_telling, default=None):
            seen.phase, seen.waiting_for, seen.fault = "pending", worst.waiting_for, worst.fault

    async def _awaiting_adoption(
        self, handle: Handle, wanted: Wanted[Manifest] | None
    ) -> Seen | None:
        """Were they taken over by a create, they would be deleted if that attempt failed."""
        if handle.mark:
            return None
        unlisted = handle.model_copy(update={"candidate": _UNLISTED})
        seen = Seen(handle=unlisted, phase="ready", delivered=True)
        if wanted is None:
            return seen if handle.candidate == _UNLISTED else None
        if not wanted.spec.adopt:
            return None
        everything = await self._compared(wanted, owner=wanted.stack)
        seen.changes = [change for placed in everything for change in placed.changes]
        seen.outputs = self.forecast(wanted, 1)
        return seen if any(placed.live for placed in everything) else None


def _home(wanted: Wanted[Manifest]) -> Handle:
    name = wanted.spec.name or f"moorage-{default_name(wanted.stack, wanted.key, limit=55)}"
    where = cluster_of(wanted) | {"namespace": _inventory_namespace(wanted.spec)}
    return Handle(kind=_KIND, name=name, where=where)


def _inventory_namespace(spec: Manifest) -> str:
    """It is written first, so it cannot be in a namespace that the manifest makes."""
    made = [body["metadata"]["name"] for body in spec.objects if body["kind"] == "Namespace"]
    return "default" if spec.namespace in made else spec.namespace


def _moves(handle: Handle, home: Handle) -> list[Change]:
    if handle.address == home.address:
        return []
    before, after = (
        f"{each.where['namespace']}/{each.name} in {describe(address_in(each.where))}"
        for each in (handle, home)
    )
    return [Change(field="inventory", before=before, after=after, effect="replace")]


def _lists(spec: Manifest, ref: Ref) -> bool:
    return any(ref.is_written_as(body, spec.namespace) for body in spec.objects)


async def _dropped(
    inventory: Inventory, kept: Collection[Ref], wanted: Wanted[Manifest]
) -> dict[Ref, Json]:
    unlisted = [ref for ref in inventory.refs if ref not in kept]
    return await inventory.owned(ref for ref in unlisted if ref.id not in wanted.handed_over)


def _pruning(ref: Ref) -> Change:
    return Change(field=str(ref), before="present", effect="disruptive", deletes=True)


def _most_telling(wait: Unready) -> tuple[bool, bool]:
    return (wait.fault is None, wait.fault is None or wait.fault.class_ != "invalid")


async def _require_kinds(due: list[Placed], everything: list[Placed]) -> None:
    """A kind that the manifest itself defines is worth waiting for. Any other is a slip."""
    defined = [
        placed.live["spec"]["names"]["kind"]
        for placed in everything
        if placed.live and placed.ref.kind == "CustomResourceDefinition"
    ]
    for placed in due:
        ref = placed.ref
        if not await ref.path(placed.cluster):
            raise CloudError(
                "not_ready" if ref.kind in defined else "invalid",
                f"the cluster has no kind {ref.kind} in {ref.api_version}",
                "Check the spelling, or install its CustomResourceDefinition first.",
            )


async def _empty(inventory: Inventory) -> None:
    owned = await inventory.owned(inventory.refs)
    await retire(inventory.cluster, owned)
    if left := await inventory.owned(owned):
        raise CloudError("conflict", f"{next(iter(left))} is still being deleted")
