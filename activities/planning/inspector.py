"""Looking at everything that could be one resource."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.desired import desired_from
from moorage.activities.providers.registry import Registry
from moorage.activities.support.polling import with_retries
from moorage.decisions.classify import Evidence, classify
from moorage.decisions.plan import labels_are_gone, plan_step
from moorage.model.errors import CloudError, ErrorInfo
from moorage.model.graph import ResourceNode, CloudIdentity, ResolvedResource
from moorage.model.messages import ObservedState, Inspection, InspectTask
from moorage.model.preemption import SIZE_FIELDS
from moorage.model.resource import ResourceRef, Observation
from moorage.stackfile.resource import Resource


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
    """The stack's things, from the record and from their marks."""
    recorded: Collection[str]
    """The addresses that the record calls current."""
    pending_deletion: Collection[str] = ()
    """Ids."""
    overridden: Collection[str] = ()
    """The ids of things whose size is another stack's to decide."""
    specs: Mapping[str, Resource] = field(default_factory=dict)
    unfinished: Collection[str] = ()
    """The addresses of this install's own attempts, which no run has called current."""

    async def look(
        self, refs: Sequence[ResourceRef], desired: DesiredResource[Any] | None = None
    ) -> Observations:
        observations = Observations()

        async def at(ref: ResourceRef) -> Observation | None:
            kind = await self.registry.open(ref.kind, self.identity)
            observed = await kind.observe(ref, desired)
            if observed is None and ref.address in self.recorded:  # One 404 is not believed.
                observed = await kind.observe(ref, desired)
            return observed

        distinct = list({ref.address: ref for ref in reversed(refs)}.values())[::-1]
        jobs = (with_retries(partial(at, ref)) for ref in distinct)
        results = await asyncio.gather(*jobs, return_exceptions=True)
        for ref, result in zip(distinct, results, strict=True):
            if isinstance(result, CloudError):
                observations.unread.append((ref, result.error))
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
        self, observed_state: ObservedState, going: Sequence[ResourceRef]
    ) -> None:
        for host in going:
            kind = self.registry.kind(host.kind)
            try:
                children = await with_retries(partial(kind.children, host))
            except CloudError as error:
                observed_state.error = error.info
                return
            observed_state.foreign_children += [
                t for t in children if not t.ownership or t.ownership.stack != self.stack
            ]
            observed_state.must_be_empty |= kind.must_be_empty

    async def inspect(
        self, node: ResourceNode, resource: ResolvedResource | None, *, replace: bool
    ) -> ObservedState:
        """Without `want`, whose inputs are not known yet, only existence is established."""
        try:
            return await self._inspect(node, resource, replace)
        except CloudError as error:
            return ObservedState(error=error.info, needs=node.needs)

    async def _inspect(
        self, node: ResourceNode, resource: ResolvedResource | None, replace: bool
    ) -> ObservedState:
        kind = await with_retries(partial(self.registry.open, node.kind, self.identity))
        known = [h for h in self.known if (h.key, h.kind) == (node.key, node.kind)]
        desired, known_refs = None, []
        handed_over = [
            *(resource.handed_over if resource else []),
            *await self._handed_over(node, known),
        ]
        if resource:
            resource = resource.model_copy(update={"handed_over": handed_over})
            desired = desired_from(resource, self.registry.secrets)
            await with_retries(partial(kind.require, desired, self.specs))
            known_refs = await with_retries(partial(kind.known_refs, desired, 1))
        observations = await self.look([*known_refs, *known], desired)
        inside = await self._own_children(observations.observed)
        evidence = Evidence(
            self.stack,
            observations.observed,
            known_refs,
            self.recorded,
            self.specs,
            inside,
            self.unfinished,
        )
        observed_state = classify(node, evidence, replace=replace)
        observed_state.inputs, observed_state.handed_over = (
            resource.digest if resource else None,
            handed_over,
        )
        if observed_state.current is None and (
            unlabelled := self.unlabelled(known, observations.observed)
        ):
            observed_state.error = labels_are_gone(unlabelled[0])
        if (
            desired
            and known_refs
            and not (
                observed_state.error or (observed_state.current and observed_state.current.fits)
            )
        ):
            observed_state.side_effects += await with_retries(
                partial(kind.side_effects, desired, known_refs[0])
            )
        old = observed_state.current
        replaced = [old.ref] if old and (replace or not old.can_stay) else []
        await self.note_foreign_children(observed_state, [*replaced, *observed_state.retired])

        addresses = {ref.address: ref for ref in known}
        for ref in (addresses[h.address] for h in observations.absent if h.address in addresses):
            # One that only a listing knows of has left parts behind, which clean-up sweeps.
            (
                observed_state.gone if ref.address in self.recorded else observed_state.leftovers
            ).append(ref)
        for ref, error in observations.unread:
            # Another place may still deliver, unless this one is known to hold something.
            if ref.address in addresses or not (observations.observed or observations.absent):
                observed_state.error = error
            else:
                observed_state.warnings.append(f"could not look for `{ref.name}`: {error.message}")
        if observed_state.current and desired:
            later = await with_retries(partial(kind.known_refs, desired, observed_state.generation))
            observed_state.name_taken = observed_state.current.ref.address in {
                h.address for h in later
            }
        elif observed_state.current:
            observed_state.name_taken = node.spec.get("name") is not None and node.parent is None
        return observed_state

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
        ask = partial(self.registry.kind(node.kind).handed_over, spec=self.specs[node.key])
        distinct = {ref.address: ref for ref in known}.values()
        found = [await with_retries(partial(ask, each, resources=self.specs)) for each in distinct]
        return [part for parts in found for part in parts]

    async def _own_children(self, hosts: list[Observation]) -> list[Observation]:
        if len(hosts) < 2:
            return []
        inside = [h for h in self.known if any(host.ref.holds(h) for host in hosts)]
        return (await self.look(inside)).observed


async def inspect_again(registry: Registry, task: InspectTask) -> Inspection:
    """For a resource whose inputs have become known, or have changed, since the survey."""
    resource, earlier = task.resource, task.earlier
    current = [earlier.current.ref] if earlier.current else []
    known = [*current, *earlier.resumable, *earlier.retired]
    recorded = {ref.address for ref in current}
    pending_deletion = {ref.id for ref in earlier.leftovers}
    inspector = Inspector(
        registry, resource.stack, resource.identity, known, recorded, pending_deletion
    )
    observed_state = await inspector.inspect(resource.node, resource, replace=task.replace)
    return Inspection(
        observed_state=observed_state,
        step=plan_step(resource.node, observed_state, replace=task.replace),
    )
