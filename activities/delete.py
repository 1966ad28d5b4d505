"""Deleting one thing, and making sure that it is gone."""

from functools import partial
from typing import Any

from moorage.activities.destroy.gate import Destroyer, Refused
from moorage.activities.providers.base import ResourceAdapter
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.polling import Poller, with_retries
from moorage.decisions.plan import labels_are_gone
from moorage.model.errors import CloudError
from moorage.model.messages import Done, Checkpoint, DeleteTask
from moorage.model.report import Operation
from moorage.model.resource import Observation
from moorage.model.state import Progress, TrackedResource

_RESEND_AFTER = 30


class Deleter:
    def __init__(
        self, registry: Registry, store: StateStore, task: DeleteTask, checkpoint: Checkpoint
    ) -> None:
        self._registry, self._store, self._task, self._checkpoint = (
            registry,
            store,
            task,
            checkpoint,
        )
        self._ref = task.ref
        self._poller = Poller(task.timeout, checkpoint, self._announce)
        self._destroyer = Destroyer(registry, store, task.stack, self._poller)
        self._tried = self._sent = False
        self._kind: ResourceAdapter[Any, Any]

    async def run(self) -> Done:
        """A loser that may not be deleted is kept. For anything else, that is an error."""
        try:
            await self.remove()
        except Refused as refusal:
            if not self._task.leftover:
                return Done(error=refusal.info)
            cause, weighed = refusal.info, refusal.weighed
            return Done(
                kept=[TrackedResource(ref=self._ref, role="kept", stuck=cause, weighed=weighed)]
            )
        except CloudError as error:
            return Done(error=error.info, warnings=self._destroyer.warnings)
        return Done(warnings=self._destroyer.warnings, destroyed=self._destroyer.unrecorded)

    async def remove(self) -> None:
        opening = partial(self._registry.open, self._ref.kind, self._task.identity)
        self._kind = await with_retries(opening)
        pending_writes = self._registry.pending_writes
        async with self._destroyer.lifting_cordons():
            await self._poller.until_settled(self._step, pending_writes, self._ref.address)

    async def _step(self) -> bool | None:
        observed = await self._kind.observe(self._ref, None)
        if observed is None:
            return await self._when_absent()
        if self._has_lost_its_labels(observed):
            raise Refused(labels_are_gone(self._ref))
        if not self._is_the_same_thing(observed):
            return True
        self._checkpoint.observed = True
        if observed.phase == "deleting" or self._just_sent():
            await self._poller.begin("making", "it to be deleted")
            await self._watch(observed)
            return None
        if self._may_yet_deliver(observed):
            await self._poller.begin("conflict", "its creation to end, as it may yet deliver")
            await self._watch(observed, "conflict")
            return None
        if not self._tried and (
            doubt := self._registry.pending_writes.doubt_left(self._ref.address)
        ):
            await self._poller.sit_out_strays(doubt)  # Or a late create would make it again.
            return None
        self._tried = True
        try:
            if not await self._destroyer.delete(observed, self._task):
                return None
        except CloudError as error:
            if error.info.class_ != "conflict" or observed.phase != "pending" or observed.delivered:
                raise
            await self._poller.begin("conflict", "its creation to end, as that cannot be cancelled")
            await self._watch(observed, "conflict")
            return None
        self._sent = True
        self._poller.restart("sent")
        return None

    async def _when_absent(self) -> bool | None:
        may_land = self._task.unacknowledged and not self._checkpoint.observed
        if may_land and self._poller.waited("absent") < self._kind.lag:
            await self._poller.pause("absent", "a create that may still land")
            return None
        await self._kind.delete_orphans(self._ref)
        return True

    def _may_yet_deliver(self, observed: Observation) -> bool:
        """It is another install's attempt, or all its machines run and its status lags."""
        is_full = observed.in_use and not observed.is_short
        is_being_made = observed.phase == "pending" and not observed.delivered
        return is_being_made and (self._task.inherited or (self._task.leftover and is_full))

    def _has_lost_its_labels(self, observed: Observation) -> bool:
        """A plan saw it with them, so to call it deleted would be false."""
        return (
            bool(self._task.mandate)
            and observed.ref.ownership is None
            and observed.phase != "deleting"
        )

    def _is_the_same_thing(self, observed: Observation) -> bool:
        """The name may since have been given to something else, or to a later attempt."""
        ours, its = self._ref.ownership, observed.ref.ownership
        return bool(ours and its and (its.stack, its.uid) == (ours.stack, ours.uid))

    def _just_sent(self) -> bool:
        return self._sent and self._poller.waited("sent") < _RESEND_AFTER

    async def _watch(self, observed: Observation, clock: str = "making") -> None:
        """Follow the shared listing until the status moves, or for as long again as so far."""
        until = min(self._poller.waited(clock) * 2, self._task.timeout)
        while await self._kind.watch(observed.ref, self._poller.interval(clock)) == observed.status:
            if self._poller.waited(clock) >= until:
                return

    async def _announce(self, waiting_for: str, held_up: bool) -> None:
        activity = Operation(state="deleting", waiting_for=waiting_for)
        progress = Progress(ref=self._ref, activity=activity)
        await self._store.progress(self._task.stack, progress)
