"""Observing everything that could be one resource, and deciding its action."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from moorage.activities.planning.mover import Mover
from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.capabilities import HasChildren
from moorage.activities.providers.desired import desired_from
from moorage.activities.providers.registry import Registry
from moorage.activities.support.polling import with_retries
from moorage.decisions.action import decide
from moorage.decisions.classify import Evidence, classify, select_current
from moorage.decisions.followers import ClusterRegions
from moorage.decisions.plan import labels_are_gone
from moorage.model.base import digest
from moorage.model.errors import CloudError, ErrorInfo
from moorage.model.graph import CloudIdentity, ResolvedResource, ResourceNode
from moorage.model.messages import ObservedState
from moorage.model.preemption import SIZE_FIELDS
from moorage.model.resource import Observation, ResourceRef
from moorage.stackfile.kinds import MODELS
from moorage.stackfile.resource import Resource

ByKind = Mapping[str, DesiredResource[Any]]
"""A resource and its alternatives."""


@dataclass
class Observations:
    observed: list[Observation] = field(default_factory=list)
    absent: list[ResourceRef] = field(default_factory=list)
    unread: list[tuple[ResourceRef, ErrorInfo]] = field(default_factory=list)


@dataclass(frozen=True)
class Inspector:
    registry: Registry
    stack: str
    identity: CloudIdentity
    known: Sequence[ResourceRef]
    """The stack's resources, from the record and from their ownership labels."""
    recorded: Collection[str]
    """The addresses that the record calls current."""
    pending_deletion: Collection[str] = ()
    """Ids."""
    overridden: Collection[str] = ()
    """The ids of the pools whose size is another stack's to decide."""
    specs: Mapping[str, Resource] = field(default_factory=dict)
    unfinished: Collection[str] = ()
    """The addresses of this install's own attempts, which no run has called current."""
    given_up: Collection[str] = ()
    """The addresses that the record calls retired."""
    mover: Mover | None = None
    inspected: dict[str, ObservedState] | None = None
    """If given, it keeps each answer, for a plan that is made again with less room."""

    async def observe(
        self, refs: Sequence[ResourceRef], desired: ByKind | None = None
    ) -> Observations:
        observations = Observations()

        async def at(ref: ResourceRef) -> Observation | None:
            adapter = await self.registry.open(ref.kind, self.identity)
            read = partial(adapter.observe, ref, desired.get(ref.kind) if desired else None)
            observed = await read()
            if observed is None and ref.address in self.recorded:  # One 404 may be a stale read.
                observed = await read()
            return observed

        distinct = list({ref.address: ref for ref in reversed(refs)}.values())[::-1]
        jobs = (with_retries(partial(at, ref)) for ref in distinct)
        results = await asyncio.gather(*jobs, return_exceptions=True)
        for ref, result in zip(distinct, results, strict=True):
            if isinstance(result, CloudError):
                observations.unread.append((ref, result.info))
            elif isinstance(result, BaseException):
                raise result
            elif result is None:
                observations.absent.append(ref)
            elif result.ref.id not in self.pending_deletion:
                if result.ref.id in self.overridden:
                    result.changes = [c for c in result.changes if c.field not in SIZE_FIELDS]
                observations.observed.append(result)
        return observations

    async def note_foreign_children(
        self, existing: ObservedState, going: Sequence[ResourceRef]
    ) -> None:
        for parent in going:
            if not isinstance(adapter := self.registry.adapter(parent.kind), HasChildren):
                continue
            try:
                children = await with_retries(partial(adapter.children, parent))
            except CloudError as error:
                existing.error = error.info
                return
            existing.foreign_children += [
                ref for ref in children if not ref.ownership or ref.ownership.stack != self.stack
            ]
            existing.must_be_empty |= adapter.must_be_empty

    async def inspect(
        self,
        node: ResourceNode,
        resource: ResolvedResource | None,
        *,
        replace: bool,
        new_parent: str | None = None,
        clusters: Sequence[ObservedState] | None = None,
    ) -> ObservedState:
        """Without `resource`, whose inputs are not known yet, only existence is established.

        `clusters` are those that it follows.
        """
        if unread := next((each.error for each in clusters or () if each.error), None):
            return ObservedState(error=unread, needs=node.needs)
        regions = None if clusters is None else ClusterRegions.of(clusters)
        inspect = partial(self._inspect, node, resource, replace, new_parent, regions)
        try:
            if self.inspected is None or self.mover is None or regions is not None:
                return await inspect()
            inputs = resource.digest if resource else None
            room = self.mover.over_limit.get(node.key), node.key in self.mover.deleting_first
            asked = digest([node.key, node.kind, node.digest, inputs, replace, new_parent, room])
            if asked not in self.inspected:
                self.inspected[asked] = await inspect()
            return self.inspected[asked].model_copy(deep=True)
        except CloudError as error:
            return ObservedState(error=error.info, needs=node.needs)

    async def _inspect(
        self,
        node: ResourceNode,
        resource: ResolvedResource | None,
        replace: bool,
        new_parent: str | None,
        clusters: ClusterRegions | None,
    ) -> ObservedState:
        for kind in node.kinds:
            await with_retries(partial(self.registry.open, kind, self.identity))
        known = [ref for ref in self.known if ref.key == node.key and ref.kind in node.kinds]
        handed_over = await self._handed_over(node, known)
        handed_over += resource.handed_over if resource else []
        desired = await self._desired(resource, handed_over) if resource else {}
        named = await self._known_refs(desired, 1)
        observations = await self.observe([*named, *known], desired)
        observed = observations.observed
        inside = await self._own_children(observed)
        mover, warnings = self.mover or Mover(self.registry), list[str]()
        evidence = Evidence(
            self.stack,
            observed,
            named,
            self.recorded,
            self.specs,
            inside,
            self.unfinished,
            self.given_up,
            await mover.step_for(node, observed, self.recorded, warnings),
            clusters,
        )

        current = select_current(node, evidence)
        unlabelled = self.unlabelled(known, observed)
        if isinstance(current, ErrorInfo):
            error = labels_are_gone(unlabelled[0]) if unlabelled else current
            return ObservedState(error=error, needs=node.needs)
        name_taken, move = await self._is_name_taken(node, desired, current), None
        if current and resource and current.ref.id not in self.overridden:
            move = await mover.move_for(
                resource, current, observed, warnings, name_taken=name_taken
            )
        action = decide(
            current,
            requested=replace,
            new_parent=new_parent,
            name_taken=name_taken,
            move=move,
            needs_room=node.key in mover.deleting_first,
            redeploys=current is not None and MODELS[current.ref.kind].redeploys,
        )
        existing = classify(node, evidence, current, action)
        existing.inputs, existing.handed_over = resource.digest if resource else None, handed_over
        existing.warnings += warnings

        if current is None and unlabelled:
            existing.error = labels_are_gone(unlabelled[0])
        if named and not (existing.error or (current and current.fits)):
            side_effects = self.registry.adapter(named[0].kind).side_effects
            creating = partial(side_effects, desired[named[0].kind], named[0])
            existing.side_effects += await with_retries(creating)
        replaced = [current.ref] if current and action.verb == "replace" else []
        await self.note_foreign_children(existing, [*replaced, *existing.retired])
        self._note_missing(existing, known, observations)
        return existing

    async def _desired(self, resource: ResolvedResource, handed_over: list[str]) -> ByKind:
        """Raises if it needs something outside the stack that is not there."""
        resource = resource.model_copy(update={"handed_over": handed_over})
        secrets = self.registry.secrets
        desired = {kind: desired_from(resource, secrets, kind) for kind in resource.node.kinds}
        for kind, each in desired.items():
            await with_retries(partial(self.registry.adapter(kind).require, each, self.specs))
        return desired

    async def _known_refs(self, desired: ByKind, generation: int) -> list[ResourceRef]:
        refs: list[ResourceRef] = []
        for kind, each in desired.items():
            refs += await with_retries(
                partial(self.registry.adapter(kind).known_refs, each, generation)
            )
        return refs

    async def _is_name_taken(
        self, node: ResourceNode, desired: ByKind, current: Observation | None
    ) -> bool:
        """Whether a replacement could need the address that the current resource has."""
        if current is None:
            return False
        if not desired:
            return node.spec.get("name") is not None and node.parent is None
        later = await self._known_refs(desired, current.ref.generation + 1)
        return any(ref.address == current.ref.address for ref in later)

    def _note_missing(
        self, existing: ObservedState, known: list[ResourceRef], observations: Observations
    ) -> None:
        by_address = {ref.address: ref for ref in known}
        for absent in observations.absent:
            if ref := by_address.get(absent.address):
                # If only a listing knows of it, it has left orphans, which clean-up deletes.
                (existing.gone if ref.address in self.recorded else existing.leftovers).append(ref)
        for ref, error in observations.unread:
            # Another place may still deliver, unless this one is known to hold something.
            if ref.address in by_address or not (observations.observed or observations.absent):
                existing.error = error
            else:
                existing.warnings.append(f"could not look for `{ref.name}`: {error.message}")

    def unlabelled(
        self, known: Sequence[ResourceRef], observations: Sequence[Observation]
    ) -> list[ResourceRef]:
        """Those that the record calls current, and that someone has stripped of their labels."""
        bare = {
            s.ref.address for s in observations if not s.ref.ownership and s.phase != "deleting"
        }
        return [h for h in known if h.address in bare and h.address in self.recorded]

    async def _handed_over(self, node: ResourceNode, known: Sequence[ResourceRef]) -> list[str]:
        if node.key not in self.specs:
            return []
        ask = partial(self.registry.adapter(node.kind).handed_over, spec=self.specs[node.key])
        distinct = {ref.address: ref for ref in known}.values()
        found = [await with_retries(partial(ask, each, resources=self.specs)) for each in distinct]
        return [part for parts in found for part in parts]

    async def _own_children(self, parents: list[Observation]) -> list[Observation]:
        if len(parents) < 2:
            return []
        inside = [h for h in self.known if any(parent.ref.holds(h) for parent in parents)]
        return (await self.observe(inside)).observed
