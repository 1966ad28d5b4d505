"""Finding all that a stack owns, from its record and its labels, and what could not be read."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from moorage.activities.destroy.evidence import DeleteCheck
from moorage.activities.planning.inspector import Inspector
from moorage.activities.planning.mover import Mover
from moorage.activities.planning.unwanted import goes_with_cluster
from moorage.activities.providers.discovery import Discovery
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.polling import with_retries
from moorage.model.errors import RETRYABLE, CloudError, ErrorInfo, error_info
from moorage.model.graph import ResourceNode, RunOptions, StackGraph
from moorage.model.messages import DeleteTask, ObservedState
from moorage.model.state import Record, TrackedResource
from moorage.stackfile.resource import Resource


@dataclass
class Search:
    registry: Registry
    store: StateStore
    graph: StackGraph
    record: Record
    options: RunOptions
    discovery: Discovery = field(init=False)
    _inspected: dict[str, ObservedState] | None = None

    def for_another_plan(self) -> "Search":
        """From now on, what has been read is reused, as there may be a plan for each pool."""
        self._inspected = self._inspected or {}
        return self

    def _kinds(self) -> set[str]:
        recorded = {tracked.ref.kind for tracked in self.record.resources.values()}
        layouts = [each.layouts[c] for each in self.graph.portable.values() for c in each.clouds]
        nodes = [node for each in [self.graph.nodes, *layouts] for node in each.values()]
        return recorded | {kind for node in nodes for kind in node.kinds}

    async def run(self) -> None:
        """A `down` looks for every kind and name, as another install may have added some."""
        if self._inspected is not None:
            return
        graph, down = self.graph, self.options.down
        scope = graph.search_scope | self.record.search_scope | self.options.search_scope
        hint = None if down else graph.stack
        discovery = Discovery(self.registry, graph.identity, self._kinds(), hint)
        await discovery.search_clouds(scope, all_kinds=down or not self.record.resources)
        # A worker often has no route to a cluster, so only a `down` looks in for no known cause.
        await discovery.search_clusters(scope, graph.stack, all_kinds=down)
        discovery.refs = [
            r for r in discovery.refs if r.ownership and r.ownership.stack == graph.stack
        ]
        self.discovery = discovery

    async def inspector(self, mover: Mover, hidden: Collection[str] = ()) -> Inspector:
        """`hidden` holds the ids of further resources to take for absent."""
        record, graph = self.record, self.graph
        leftovers = [
            tracked for tracked in record.resources.values() if tracked.role == "pending_deletion"
        ]
        staying = await asyncio.gather(*map(self._will_be_kept, leftovers))
        pending_deletion = {
            t.ref.id for t, stays in zip(leftovers, staying, strict=True) if not stays
        }.union(hidden)
        unfinished = record.refs("abandoned", "kept", "pending_deletion")
        known = [*record.refs("current", "retired", "trial"), *unfinished, *self.discovery.refs]
        return Inspector(
            self.registry,
            graph.stack,
            graph.identity,
            known=[ref for ref in known if ref.id not in pending_deletion],
            recorded={ref.address for ref in record.refs("current")},
            pending_deletion=pending_deletion,
            overridden={h.id for h in record.refs("current") if record.is_overridden(h)},
            unfinished={h.address for h in [*unfinished, *record.refs("attempt", "provisional")]},
            given_up={ref.address for ref in record.refs("retired")},
            mover=mover,
            inspected=self._inspected,
        )

    async def _will_be_kept(self, leftover: TrackedResource) -> bool:
        """A leftover that has filled may stay, and then the plan must count it in."""
        identity, ref = self.graph.identity, leftover.ref
        task = DeleteTask(stack=self.record.stack, identity=identity, ref=ref, leftover=True)
        check = DeleteCheck(self.registry, self.store, task, self.record)
        try:
            return await with_retries(check.would_refuse)
        except CloudError:
            return False

    def could_hide(self, node: ResourceNode, spec: Resource) -> ErrorInfo | None:
        """A failed listing is not absence, unless another of its places may still deliver."""
        scope = self.registry.adapter(node.kind).search_scope(spec, self.graph.identity)
        places = {place for word in scope.places for place in scope[word]}
        unread = {u.place: u.error for u in self.discovery.unread if u.kind == node.kind}
        return unread[min(places)] if places and places <= unread.keys() else None

    def warnings(self, going: set[str]) -> list[str]:
        return [
            goes_with_cluster(f"what is in `{each.cluster.name}`", each.error)
            if each.cluster and each.cluster.address in going
            else str(each)
            for each in self.discovery.unread
        ]

    def unread(self, going: set[str]) -> ErrorInfo | None:
        """A failed listing of a kind that the stack could have. With no record, that is any."""
        for each in self.discovery.unread:
            outage = each.error.class_ in (*RETRYABLE, "timeout")
            is_known = each.kind in self._kinds() or not self._kinds()
            needed = is_known or (outage and not self.record.resources)
            if needed and not (each.cluster and each.cluster.address in going):
                return error_info(each.error.class_, str(each))
        return None
