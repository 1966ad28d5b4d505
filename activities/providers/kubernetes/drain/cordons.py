"""Cordons that moorage can tell from a person's, even after a crash."""

import asyncio
import contextlib
from collections.abc import Collection

from moorage.activities.providers.kubernetes.client import MANAGER, path_of
from moorage.activities.providers.kubernetes.connection import Kubernetes
from moorage.activities.providers.kubernetes.drain.pods import name_of
from moorage.activities.providers.kubernetes.drain.surge import SURGE, Surge
from moorage.activities.providers.kubernetes.errors import NoSuchCluster
from moorage.activities.providers.kubernetes.objects import annotation
from moorage.activities.providers.kubernetes.readiness import nodes_of
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import ResourceRef
from moorage.model.state import Record

CORDONED_BY = "moorage-cordoned-by"
"""An annotation: the stack whose drain cordoned the node."""
PATIENCE = 10
"""Seconds for which an API server may be silent before it counts as unreachable."""
SILENT = "its cluster's API server did not answer"
TRIES = 3


def is_cordoned(node: Json) -> bool:
    return bool(node["spec"].get("unschedulable"))


def is_ours(node: Json) -> bool:
    """The annotation outlives `kubectl uncordon`, so the cordon's field manager must agree."""
    return bool(annotation(node, CORDONED_BY)) and any(
        entry.get("manager") == MANAGER
        and "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
        for entry in node["metadata"].get("managedFields", [])
    )


class Cordons:
    """The cordons on one pool. The stack's record lists the pool while any may remain."""

    def __init__(
        self, registry: Registry, store: StateStore, stack: str, pool: ResourceRef
    ) -> None:
        kubernetes: Kubernetes = registry.client("kubernetes")
        self.cluster, self.pool = kubernetes.cluster(pool.location), pool
        self._store, self._stack = store, stack
        self._ours: set[str] = set()
        """The nodes that moorage may have cordoned, in this run or a killed one."""
        self._recorded = False

    async def nodes(self) -> list[Json]:
        try:
            async with asyncio.timeout(PATIENCE):
                nodes = await nodes_of(self.cluster, self.pool.name)
        except TimeoutError:
            raise CloudError("transient", SILENT) from None
        self._ours |= {name_of(node) for node in nodes if is_ours(node)}
        return nodes

    async def put(self, nodes: list[Json]) -> None:
        if nodes and not self._recorded:
            await self._store.cordoned(self._stack, self.pool, remain=True)
            self._recorded = True
        for name in (name_of(node) for node in nodes if not is_cordoned(node)):
            self._ours.add(name)  # Before the call, whose reply may be lost.
            try:
                await self._write(name, self._stack)
            except CloudError as error:
                if error.info.class_ != "not_found":
                    raise

    async def lift(self, but: Collection[str] = (), *, surged: bool = False) -> list[str]:
        """Lift moorage's cordons, but no one else's. Returns warnings of what may remain.

        A surge lasts only as long as the cordons, so it is undone with them.
        """
        warnings = await self._undo_surge() if surged and (self._recorded or self._ours) else []
        left = self._ours.difference(but)

        async def lift_one(name: str) -> None:
            for _ in range(TRIES):
                with contextlib.suppress(CloudError):
                    node = await self.cluster.get(path_of("v1", "nodes", name=name))
                    if node and is_ours(node):
                        await self._write(name, None)
                    left.remove(name)
                    return
                await asyncio.sleep(0.5)

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await asyncio.gather(*map(lift_one, sorted(left)))
        if left:
            warnings.append(self._warning(f"run `kubectl uncordon {' '.join(sorted(left))}`"))
        if self._recorded and not warnings:
            await self._store.cordoned(self._stack, self.pool, remain=False)
        return warnings

    async def lift_leftovers(self) -> list[str]:
        """Lift the cordons that a killed drain left. A repeated drain cordons its nodes again."""
        self._recorded = True
        try:
            with contextlib.suppress(NoSuchCluster):
                await self.nodes()
        except CloudError as error:
            return [self._warning(str(error))]
        return await self.lift(surged=True)

    async def _undo_surge(self) -> list[str]:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                for _ in range(TRIES):
                    with contextlib.suppress(CloudError):
                        with contextlib.suppress(NoSuchCluster):
                            await Surge(self.cluster, self.pool.name).undo()
                        return []
                    await asyncio.sleep(0.5)
        return [f"pods labelled `{SURGE}={self.pool.name}` may remain until the next run"]

    async def _write(self, name: str, stack: str | None) -> None:
        patch = {
            "metadata": {"annotations": {CORDONED_BY: stack}},
            "spec": {"unschedulable": True if stack else None},
        }
        await self.cluster.patch(path_of("v1", "nodes", name=name), patch)

    def _warning(self, detail: str) -> str:
        return f"nodes of `{self.pool.name}` may still be cordoned: {detail}"


async def lift_leftover_cordons(registry: Registry, store: StateStore, record: Record) -> list[str]:
    """Lift the cordons of each pool that the record lists, and return any warnings."""
    pools = [Cordons(registry, store, record.stack, pool) for pool in record.cordoned.values()]
    return [warning for cordons in pools for warning in await cordons.lift_leftovers()]
