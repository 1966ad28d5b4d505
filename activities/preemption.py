"""Reading who could yield quota, and who is owed some. Nothing here writes."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from moorage.activities.providers.desired import wanted_from
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import Records
from moorage.activities.support.polling import patiently
from moorage.decisions.destruction import Preemption, authorize
from moorage.decisions.preemption import Lender, Victims, harm, nodes_that_fit, victims
from moorage.model.base import Json
from moorage.model.errors import CloudError, Fault, fault
from moorage.model.graph import Blueprint, Scope, Want
from moorage.model.preemption import (
    Amounts,
    Cut,
    DryRun,
    DryRunTask,
    Override,
    Refund,
    Restoration,
    Shortfall,
    domain_of,
)
from moorage.model.resource import Change, Handle
from moorage.model.state import Record, Thing


@dataclass
class _Offer:
    lender: Lender
    handle: Handle
    want: Want
    nodes: int
    earlier: Override | None


@dataclass
class _Market:
    offers: dict[str, _Offer] = field(default_factory=dict)
    errors: list[Fault] = field(default_factory=list)
    """Of those that could not be read. They are never victims."""


@dataclass(frozen=True)
class Lending:
    registry: Registry
    records: Records

    async def dry_run(self, task: DryRunTask) -> DryRun:
        """One pass, in which an error and "does not fit" stay apart."""
        market, result = await self._market(task), DryRun()
        workable: list[tuple[Victims, Handle, Amounts]] = []
        for handle in task.candidates:
            try:
                workable.append(await self._try(handle, task, market))
            except CloudError as error:
                result.shortfalls.append(Shortfall(candidate=handle.candidate, fault=error.fault))
        if workable:
            chosen, result.handle, result.needs = min(workable, key=lambda each: harm(each[0]))
            result.cuts = [_cut(market.offers[lender.id], n, task.want) for lender, n in chosen]
        return result

    async def forecast(
        self, blueprint: Blueprint, key: str, outputs: Mapping[str, Json], generation: int
    ) -> list[str]:
        """For a plan: who would be shrunk, if no candidate fits as things stand."""
        try:
            want = blueprint.want(key, await self._with_parent(blueprint, key, outputs))
            kind = await self.registry.open(want.node.kind, want.scope)
            options = await kind.options(wanted_from(want, self.registry.secrets), generation)
        except (CloudError, KeyError):
            return []
        # Pre-flight may know only the limit, so those that it lets through are weighed as well.
        if any(not (option.refusal or kind.draws(option.handle)) for option in options):
            return []
        over = [o.handle for o in options if not o.refusal or o.refusal.class_ == "quota"]
        refusals = {o.handle.address: o.refusal.message for o in options if o.refusal}
        task = DryRunTask(want=want, candidates=over, refusals=refusals)
        cuts = (await self.dry_run(task)).cuts if over else []
        return [
            f"{_name(cut.override.want)} from {cut.nodes_before} to {cut.override.nodes} nodes"
            for cut in cuts
        ]

    async def _with_parent(
        self, blueprint: Blueprint, key: str, outputs: Mapping[str, Json]
    ) -> Mapping[str, Json]:
        """A parent that is still to be made is taken to land on its first choice."""
        parent = blueprint.nodes[key].parent
        if parent is None:
            return outputs
        theirs = wanted_from(blueprint.want(parent, outputs), self.registry.secrets)
        home = (await self.registry.kind(theirs.spec.kind).homes(theirs, 1))[0]
        return {**outputs, parent: {"name": home.name, **home.where, **outputs.get(parent, {})}}

    async def next_refund(self, task: Restoration) -> Refund:
        """The highest priority first, then the longest waiting."""
        owed = [
            override.model_copy(update={"want": _latest_want(record, key) or override.want})
            for record in await self._records_of(task.scope)
            for key, override in record.overrides.items()
            if domain_of(override.handle, record.scope) == task.domain
            if override.handle.address not in task.tried
        ]
        for override in sorted(owed, key=lambda each: (-each.want.node.priority, each.at)):
            with contextlib.suppress(CloudError):
                if refund := await self._refund(override):
                    return refund
        return Refund()

    async def _refund(self, override: Override) -> Refund | None:
        """Counted from the pool's real size, as a resize may have failed either way."""
        if override.is_only_notice:  # Its preemption was ended from outside before any node went.
            return Refund(override=override, nodes=override.had, grows=False)
        want = override.want
        kind = await self.registry.open(override.handle.kind, want.scope)
        seen = await patiently(partial(kind.observe, override.handle, None))
        if seen is None:
            return None
        nodes, owed = seen.outputs["nodes"], override.had
        if not want.node.spec.get("autoscaling"):
            owed = min(owed, want.node.spec.get("nodes", 1))
        free = await self._headroom(override.handle, want.scope)
        # Where the room is unknown, asking for it is how to find out.
        known = {quota: room for quota, room in free.items() if room is not None}
        more = nodes_that_fit(known, override.each, owed - nodes)
        if not (more or nodes >= owed or override.in_grace):
            return None
        settled = override.model_copy(update={"had": owed, "in_grace": False})
        return Refund(override=settled, nodes=nodes + more, grows=more > 0)

    async def mind_hold(self, handle: Handle, want: Want) -> None:
        """Wait rather than take quota that is being freed for someone else."""
        hold = await self.records.hold(domain_of(handle, want.scope))
        if hold is None or hold.by == _name(want) or hold.until < time.time():
            return
        needs = self.registry.kind(handle.kind).draws(handle)
        if shared := needs.keys() & hold.amounts.keys():
            free = await self._headroom(handle, want.scope)
            if any((free[q] or 0) - hold.amounts[q] < needs[q] for q in shared if q in free):
                raise CloudError("conflict", f"the quota is held for `{hold.by}`")

    async def _try(
        self, handle: Handle, task: DryRunTask, market: _Market
    ) -> tuple[Victims, Handle, Amounts]:
        needs = self.registry.kind(handle.kind).draws(handle)
        want, refusal = task.want, task.refusals.get(handle.address, "")
        room = await self._headroom(handle, want.scope)
        # A quota whose room is unknown is taken to be full, but only if GPUs were what lacked.
        if None in room.values() and "gpu" not in refusal.lower():
            raise CloudError("quota", refusal)
        free = {quota: amount or 0 for quota, amount in room.items()}
        lenders = [offer.lender for offer in market.offers.values()]
        chosen = victims(needs, free, want.node.priority, lenders)
        if chosen is not None:
            return chosen, handle, needs
        if market.errors:
            message = "; ".join(why.message for why in market.errors)
            class_ = market.errors[0].class_
            raise CloudError("internal" if market.errors[0].is_shortage else class_, message)
        quota = next(q for q in needs if q in free and free[q] < needs[q])
        spare = sum(lender.spare * lender.each.get(quota, 0) for lender in lenders)
        message = (
            f"{quota} has {free[quota]:g} free of the {needs[quota]:g} needed, "
            f"and stacks of lower priority yield {spare:g}"
        )
        raise CloudError("quota", message)

    async def _market(self, task: DryRunTask) -> _Market:
        market, want = _Market(), task.want
        domains = {domain_of(handle, want.scope) for handle in task.candidates}

        async def read(record: Record, thing: Thing, theirs: Want) -> None:
            try:
                if offer := await self._offer(record, thing, theirs):
                    market.offers[offer.lender.id] = offer
            except CloudError as error:
                message = f"`{_name(theirs)}` could not be read: {error}"
                market.errors.append(fault(error.fault.class_, message))

        await asyncio.gather(
            *(
                read(record, thing, theirs)
                for record in await self._records_of(want.scope)
                for address, thing in record.things.items()
                if thing.role == "current" and (task.among is None or address in task.among)
                if (theirs := _latest_want(record, thing.handle.key)) and theirs.node.yields
                if theirs.node.priority < want.node.priority and record.stack != want.stack
                if domain_of(thing.handle, record.scope) in domains
            )
        )
        return market

    async def _offer(self, record: Record, thing: Thing, want: Want) -> _Offer | None:
        kind = await self.registry.open(thing.handle.kind, want.scope)
        # With no spec to compare with, a pool whose nodes cannot be counted would pass as read.
        wanted = wanted_from(want, self.registry.secrets)
        seen = await patiently(partial(kind.observe, thing.handle, wanted))
        if seen is None or seen.handle.id != thing.handle.id or not seen.outputs.get("nodes"):
            return None
        assert want.node.yields
        nodes, down_to = seen.outputs["nodes"], want.node.yields.down_to
        cut = Change(field="nodes", before=nodes, after=down_to, effect="disruptive")
        if isinstance(authorize(seen, cut, [Preemption(want.node.yield_terms, down_to)]), Fault):
            return None
        lender = Lender(
            id=thing.handle.address,
            priority=want.node.priority,
            since=thing.since,
            spare=max(nodes - down_to, 0),
            each={quota: total / nodes for quota, total in kind.draws(seen.handle).items()},
        )
        return _Offer(lender, seen.handle, want, nodes, record.overrides.get(want.node.key))

    async def _headroom(self, handle: Handle, scope: Scope) -> dict[str, float | None]:
        kind = await self.registry.open(handle.kind, scope)
        return await patiently(partial(kind.headroom, handle))

    async def _records_of(self, scope: Scope) -> list[Record]:
        records = await self.records.every()
        return [record for record in records if record.scope.simulated == scope.simulated]


def _cut(offer: _Offer, taken: int, preemptor: Want) -> Cut:
    assert offer.want.node.yields
    override = Override(
        handle=offer.handle,
        want=offer.want,
        nodes=offer.nodes - taken,
        had=max(offer.nodes, offer.earlier.had if offer.earlier else 0),
        each=dict(offer.lender.each),
        by=_name(preemptor),
        priority=preemptor.node.priority,
        at=time.time() + offer.want.node.yields.grace,
    )
    return Cut(override=override, nodes_before=offer.nodes, earlier=offer.earlier)


def _latest_want(record: Record, key: str) -> Want | None:
    return record.entries[key].want if key in record.entries else None


def _name(want: Want) -> str:
    return f"{want.stack}/{want.node.key}"
