"""Looking at everything that could be one resource."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from moorage.activities.providers.base import Wanted
from moorage.activities.providers.desired import wanted_from
from moorage.activities.providers.registry import Registry
from moorage.activities.support.polling import patiently
from moorage.decisions.classify import Evidence, triage
from moorage.decisions.plan import labels_are_gone, plan_step
from moorage.model.errors import CloudError, Fault
from moorage.model.graph import Node, Scope, Want
from moorage.model.messages import Finding, Inspection, InspectTask
from moorage.model.preemption import SIZE_FIELDS
from moorage.model.resource import Handle, Seen
from moorage.stackfile.resource import Resource


@dataclass
class Looks:
    seen: list[Seen] = field(default_factory=list)
    absent: list[Handle] = field(default_factory=list)
    unread: list[tuple[Handle, Fault]] = field(default_factory=list)


@dataclass(frozen=True)
class Inspector:
    registry: Registry
    stack: str
    scope: Scope
    known: Sequence[Handle]
    """The stack's things, from the record and from their marks."""
    recorded: Collection[str]
    """The addresses that the record calls current."""
    doomed: Collection[str] = ()
    """Ids."""
    overridden: Collection[str] = ()
    """The ids of things whose size is another stack's to decide."""
    specs: Mapping[str, Resource] = field(default_factory=dict)
    unfinished: Collection[str] = ()
    """The addresses of this install's own attempts, which no run has called current."""

    async def look(self, handles: Sequence[Handle], wanted: Wanted[Any] | None = None) -> Looks:
        looks = Looks()

        async def at(handle: Handle) -> Seen | None:
            kind = await self.registry.open(handle.kind, self.scope)
            seen = await kind.observe(handle, wanted)
            if seen is None and handle.address in self.recorded:  # One 404 is not believed.
                seen = await kind.observe(handle, wanted)
            return seen

        distinct = list({handle.address: handle for handle in reversed(handles)}.values())[::-1]
        jobs = (patiently(partial(at, handle)) for handle in distinct)
        results = await asyncio.gather(*jobs, return_exceptions=True)
        for handle, result in zip(distinct, results, strict=True):
            if isinstance(result, CloudError):
                looks.unread.append((handle, result.fault))
            elif isinstance(result, BaseException):
                raise result
            elif result is None:
                looks.absent.append(handle)
            elif result.handle.id not in self.doomed:
                if result.handle.id in self.overridden:
                    result.changes = [c for c in result.changes if c.field not in SIZE_FIELDS]
                looks.seen.append(result)
        return looks

    async def note_lodgers(self, finding: Finding, going: Sequence[Handle]) -> None:
        for host in going:
            kind = self.registry.kind(host.kind)
            try:
                tenants = await patiently(partial(kind.tenants, host))
            except CloudError as error:
                finding.fault = error.fault
                return
            finding.lodgers += [t for t in tenants if not t.mark or t.mark.stack != self.stack]
            finding.must_be_empty |= kind.must_be_empty

    async def inspect(self, node: Node, want: Want | None, *, replace: bool) -> Finding:
        """Without `want`, whose inputs are not known yet, only existence is established."""
        try:
            return await self._inspect(node, want, replace)
        except CloudError as error:
            return Finding(fault=error.fault, needs=node.needs)

    async def _inspect(self, node: Node, want: Want | None, replace: bool) -> Finding:
        kind = await patiently(partial(self.registry.open, node.kind, self.scope))
        known = [h for h in self.known if (h.key, h.kind) == (node.key, node.kind)]
        wanted, homes = None, []
        handed_over = [*(want.handed_over if want else []), *await self._handed_over(node, known)]
        if want:
            want = want.model_copy(update={"handed_over": handed_over})
            wanted = wanted_from(want, self.registry.secrets)
            await patiently(partial(kind.require, wanted, self.specs))
            homes = await patiently(partial(kind.homes, wanted, 1))
        looks = await self.look([*homes, *known], wanted)
        inside = await self._own_tenants(looks.seen)
        evidence = Evidence(
            self.stack, looks.seen, homes, self.recorded, self.specs, inside, self.unfinished
        )
        finding = triage(node, evidence, replace=replace)
        finding.inputs, finding.handed_over = want.digest if want else None, handed_over
        if finding.current is None and (unlabelled := self.unlabelled(known, looks.seen)):
            finding.fault = labels_are_gone(unlabelled[0])
        if wanted and homes and not (finding.fault or (finding.current and finding.current.fits)):
            finding.side_effects += await patiently(partial(kind.side_effects, wanted, homes[0]))
        old = finding.current
        replaced = [old.handle] if old and (replace or not old.can_stay) else []
        await self.note_lodgers(finding, [*replaced, *finding.retired])

        addresses = {handle.address: handle for handle in known}
        for handle in (addresses[h.address] for h in looks.absent if h.address in addresses):
            # One that only a listing knows of has left parts behind, which clean-up sweeps.
            (finding.gone if handle.address in self.recorded else finding.losers).append(handle)
        for handle, why in looks.unread:
            # Another place may still deliver, unless this one is known to hold something.
            if handle.address in addresses or not (looks.seen or looks.absent):
                finding.fault = why
            else:
                finding.warnings.append(f"could not look for `{handle.name}`: {why.message}")
        if finding.current and wanted:
            later = await patiently(partial(kind.homes, wanted, finding.generation))
            finding.name_taken = finding.current.handle.address in {h.address for h in later}
        elif finding.current:
            finding.name_taken = node.spec.get("name") is not None and node.parent is None
        return finding

    def unlabelled(self, known: Sequence[Handle], looks: Sequence[Seen]) -> list[Handle]:
        """Those that the record calls current, and that someone has stripped of their labels."""
        bare = {s.handle.address for s in looks if not s.handle.mark and s.phase != "deleting"}
        return [h for h in known if h.address in bare and h.address in self.recorded]

    async def _handed_over(self, node: Node, known: Sequence[Handle]) -> list[str]:
        if node.key not in self.specs:
            return []
        ask = partial(self.registry.kind(node.kind).handed_over, spec=self.specs[node.key])
        distinct = {handle.address: handle for handle in known}.values()
        found = [await patiently(partial(ask, each, resources=self.specs)) for each in distinct]
        return [part for parts in found for part in parts]

    async def _own_tenants(self, hosts: list[Seen]) -> list[Seen]:
        if len(hosts) < 2:
            return []
        inside = [h for h in self.known if any(host.handle.holds(h) for host in hosts)]
        return (await self.look(inside)).seen


async def inspect_again(registry: Registry, task: InspectTask) -> Inspection:
    """For a resource whose inputs have become known, or have changed, since the survey."""
    want, earlier = task.want, task.earlier
    current = [earlier.current.handle] if earlier.current else []
    known = [*current, *earlier.resumable, *earlier.retired]
    recorded = {handle.address for handle in current}
    doomed = {handle.id for handle in earlier.losers}
    inspector = Inspector(registry, want.stack, want.scope, known, recorded, doomed)
    finding = await inspector.inspect(want.node, want, replace=task.replace)
    return Inspection(finding=finding, step=plan_step(want.node, finding, replace=task.replace))
