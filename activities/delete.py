"""Deleting one thing, and making sure that it is gone."""

from functools import partial
from typing import Any

from moorage.activities.destroy.gate import Destroyer, Refused
from moorage.activities.providers.base import Kind
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import Records
from moorage.activities.support.polling import Waiter, patiently
from moorage.decisions.plan import labels_are_gone
from moorage.model.errors import CloudError
from moorage.model.messages import Done, Memory, RemoveTask
from moorage.model.report import Activity
from moorage.model.resource import Seen
from moorage.model.state import Progress, Thing

_RESEND_AFTER = 30


class Remover:
    def __init__(
        self, registry: Registry, records: Records, task: RemoveTask, memory: Memory
    ) -> None:
        self._registry, self._records, self._task, self._memory = registry, records, task, memory
        self._handle = task.handle
        self._waiter = Waiter(task.timeout, memory, self._announce)
        self._destroyer = Destroyer(registry, records, task.stack, self._waiter)
        self._tried = self._sent = False
        self._kind: Kind[Any, Any]

    async def run(self) -> Done:
        """A loser that may not be deleted is kept. For anything else, that is an error."""
        try:
            await self.remove()
        except Refused as refusal:
            if not self._task.loser:
                return Done(fault=refusal.fault)
            why, weighed = refusal.fault, refusal.weighed
            return Done(kept=[Thing(handle=self._handle, role="kept", stuck=why, weighed=weighed)])
        except CloudError as error:
            return Done(fault=error.fault, warnings=self._destroyer.warnings)
        return Done(warnings=self._destroyer.warnings, destroyed=self._destroyer.unrecorded)

    async def remove(self) -> None:
        opening = partial(self._registry.open, self._handle.kind, self._task.scope)
        self._kind = await patiently(opening)
        strays = self._registry.strays
        async with self._destroyer.lifting_cordons():
            await self._waiter.until_settled(self._step, strays, self._handle.address)

    async def _step(self) -> bool | None:
        seen = await self._kind.observe(self._handle, None)
        if seen is None:
            return await self._when_absent()
        if self._has_lost_its_labels(seen):
            raise Refused(labels_are_gone(self._handle))
        if not self._is_the_same_thing(seen):
            return True
        self._memory.seen = True
        if seen.phase == "deleting" or self._just_sent():
            await self._waiter.begin("making", "it to be deleted")
            await self._watch(seen)
            return None
        if self._may_yet_deliver(seen):
            await self._waiter.begin("conflict", "its creation to end, as it may yet deliver")
            await self._watch(seen, "conflict")
            return None
        if not self._tried and (doubt := self._registry.strays.doubt_left(self._handle.address)):
            await self._waiter.sit_out_strays(doubt)  # Or a late create would make it again.
            return None
        self._tried = True
        try:
            if not await self._destroyer.delete(seen, self._task):
                return None
        except CloudError as error:
            if error.fault.class_ != "conflict" or seen.phase != "pending" or seen.delivered:
                raise
            await self._waiter.begin("conflict", "its creation to end, as that cannot be cancelled")
            await self._watch(seen, "conflict")
            return None
        self._sent = True
        self._waiter.restart("sent")
        return None

    async def _when_absent(self) -> bool | None:
        may_land = self._task.unsettled and not self._memory.seen
        if may_land and self._waiter.waited("absent") < self._kind.lag:
            await self._waiter.pause("absent", "a create that may still land")
            return None
        await self._kind.sweep(self._handle)
        return True

    def _may_yet_deliver(self, seen: Seen) -> bool:
        """It is another install's attempt, or all its machines run and its status lags."""
        is_full = seen.in_use and not seen.is_short
        is_being_made = seen.phase == "pending" and not seen.delivered
        return is_being_made and (self._task.inherited or (self._task.loser and is_full))

    def _has_lost_its_labels(self, seen: Seen) -> bool:
        """A plan saw it with them, so to call it deleted would be false."""
        return bool(self._task.mandate) and seen.handle.mark is None and seen.phase != "deleting"

    def _is_the_same_thing(self, seen: Seen) -> bool:
        """The name may since have been given to something else, or to a later attempt."""
        ours, its = self._handle.mark, seen.handle.mark
        return bool(ours and its and (its.stack, its.stamp) == (ours.stack, ours.stamp))

    def _just_sent(self) -> bool:
        return self._sent and self._waiter.waited("sent") < _RESEND_AFTER

    async def _watch(self, seen: Seen, clock: str = "making") -> None:
        """Follow the shared listing until the status moves, or for as long again as so far."""
        until = min(self._waiter.waited(clock) * 2, self._task.timeout)
        while await self._kind.watch(seen.handle, self._waiter.interval(clock)) == seen.status:
            if self._waiter.waited(clock) >= until:
                return

    async def _announce(self, waiting_for: str, held_up: bool) -> None:
        activity = Activity(state="deleting", waiting_for=waiting_for)
        progress = Progress(handle=self._handle, activity=activity)
        await self._records.progress(self._task.stack, progress)
