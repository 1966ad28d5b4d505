"""Gathering, from the cloud and the record, what the rule for destroying needs to know."""

import time
from dataclasses import dataclass

from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import Records
from moorage.decisions.classify import first_delivered
from moorage.decisions.destruction import (
    SEE_THE_PLAN,
    Abandonment,
    Approval,
    Expiry,
    Grounds,
    authorize,
)
from moorage.model.authority import Authority
from moorage.model.errors import Fault, fault
from moorage.model.messages import RemoveTask
from moorage.model.resource import Handle, Seen
from moorage.model.state import Record, Thing


@dataclass(frozen=True)
class DeleteCheck:
    """Whether one task's resource may be deleted now, with everything that lives in it."""

    registry: Registry
    records: Records
    task: RemoveTask
    record: Record

    @classmethod
    async def prepare(
        cls, registry: Registry, records: Records, task: RemoveTask, seen: Seen
    ) -> "DeleteCheck":
        """Most losers are empty, and need no look at the record."""
        needed = task.loser and seen.in_use
        record = await records.read(task.stack) if needed else Record(stack=task.stack)
        return cls(registry, records, task, record)

    async def rule(self, seen: Seen) -> Authority | Fault:
        if self.task.mandate == "expiry" and await self.records.expects_a_run(self.task.stack):
            return fault("conflict", "its expiry waits for a run that someone has started")
        ruling = authorize(self._as_judged(seen), None, await self._grounds(seen))
        if isinstance(ruling, Fault) or not seen.in_use:
            return ruling
        for child in await self.registry.kind(seen.handle.kind).tenants(seen.handle):
            if why := await self._objection(child):
                return fault(why.class_, f"it holds `{child.name}`: {why.message}", why.advice)
        return ruling

    async def would_refuse(self) -> bool:
        seen = await self._observe(self.task.handle)
        if seen is None or not (seen.in_use and seen.delivered):
            return False
        return isinstance(await self.rule(seen), Fault)

    def _as_judged(self, seen: Seen) -> Seen:
        """An attempt at a kind with no machines and no data has nothing to lose."""
        ours = self.task.loser and not self.task.inherited
        if ours and self.registry.kind(seen.handle.kind).stateless:
            return seen.model_copy(update={"delivered": False})
        return seen

    async def _objection(self, child: Handle) -> Fault | None:
        if child.mark and child.mark.stack != self.task.stack:
            return fault("denied", f"it belongs to the stack `{child.mark.stack}`")
        if child.mark is None:
            if self._mandate(self.task.handle) != "approval":
                return fault("denied", "no stack owns it")
            if self.task.takes_along is None or child.name in self.task.takes_along:
                return None
            return fault("denied", "no stack owns it, and the plan did not name it", SEE_THE_PLAN)
        seen = await self._observe(child)
        if seen is None or not seen.in_use:
            return None
        ruling = authorize(seen, None, await self._grounds(seen))
        return ruling if isinstance(ruling, Fault) else None

    async def _grounds(self, seen: Seen) -> list[Grounds]:
        task, thing = self.task, self.record.find(seen.handle)
        mandate = self._mandate(seen.handle)
        grounds: list[Grounds] = []
        if task.loser and (thing is None or thing.role in ("doomed", "kept")):
            winners = await self._winners(seen) if seen.in_use else []
            grounds.append(Abandonment(winners, cancelled=mandate == "cancel"))
        elif task.loser:
            return []  # A later run has taken it over.
        if mandate == "approval":
            # A plan refuses to delete what it sees protected, unless the file lifts that.
            planned = task.handle.mark if seen.handle.id == task.handle.id else None
            lifts = not task.loser and bool(planned and planned.protect)
            grounds.append(Approval(lifts_protection=lifts))
        elif mandate == "expiry":
            grounds.append(Expiry(time.time()))
        return grounds

    def _mandate(self, handle: Handle) -> str | None:
        thing = self.record.find(handle)
        return thing.mandate if thing else self.task.mandate

    async def _winners(self, loser: Seen) -> list[Seen]:
        """Where a run ended with no winner, the racer that delivered first is the winner."""

        def may_stay(thing: Thing) -> bool:
            unwanted = thing.role in ("doomed", "kept") and thing.mandate is None
            return unwanted and thing.handle.could_beat(loser.handle)

        rivals = [thing.handle for thing in self.record.things.values() if may_stay(thing)]
        winners = [await self._observe(each) for each in self.record.winners(loser.handle)]
        if not any(winners):
            whole = [s for each in rivals if (s := await self._observe(each)) and not s.is_short]
            return [seen for seen in whole if first_delivered(seen) < first_delivered(loser)]
        return list(filter(None, winners))

    async def _observe(self, handle: Handle) -> Seen | None:
        kind = await self.registry.open(handle.kind, self.task.scope)
        seen = await kind.observe(handle, None)
        return seen if seen and seen.handle.id == handle.id else None
