"""Deleting one resource, and making sure that it is gone."""

from collections.abc import Callable
from functools import partial
from typing import Any

from temporalio import activity

from moorage.activities.destroy.gate import Destroyer, Refused
from moorage.activities.providers.base import ResourceAdapter
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.context import context, resume_from
from moorage.activities.support.polling import with_retries
from moorage.activities.support.write_polling import WritePoller
from moorage.decisions.plan import labels_are_gone
from moorage.model.errors import CloudError
from moorage.model.messages import Checkpoint, DeleteTask, Done
from moorage.model.report import Operation
from moorage.model.resource import Observation
from moorage.model.state import Progress, TrackedResource

_RESEND_AFTER = 30


@activity.defn
async def delete(task: DeleteTask) -> Done:
    return await Deleter(context().registry, context().store, task, resume_from(Checkpoint())).run()


class Deleter:
    def __init__(
        self, registry: Registry, store: StateStore, task: DeleteTask, checkpoint: Checkpoint
    ) -> None:
        self._registry, self._store = registry, store
        self._task, self._ref, self._checkpoint = task, task.ref, checkpoint
        self._poller = WritePoller(task.timeout, checkpoint, self._announce)
        self._destroyer = Destroyer(registry, store, task.stack, self._poller, checkpoint)
        self._adapter: ResourceAdapter[Any, Any]

    async def run(self) -> Done:
        """A leftover that may not be deleted is kept. For anything else, that is an error."""
        try:
            await self.remove(resumable=lambda: not self._destroyer.is_draining)
        except Refused as refusal:
            if not self._task.leftover:
                return Done(error=refusal.info)
            kept = TrackedResource(ref=self._ref, role="kept", stuck=refusal.info)
            kept.rejected_grounds = refusal.rejected_grounds
            return Done(kept=[kept])
        except CloudError as error:
            return Done(error=error.info, warnings=self._destroyer.warnings)
        return Done(warnings=self._destroyer.warnings, destroyed=self._checkpoint.destroyed)

    async def remove(self, resumable: Callable[[], bool] = lambda: False) -> None:
        opening = partial(self._registry.open, self._ref.kind, self._task.identity)
        self._adapter = await with_retries(opening)
        pending, address = self._registry.pending_writes, self._ref.address
        async with self._destroyer.lifting_cordons():
            await self._poller.until_written(self._step, pending, address, resumable=resumable)

    async def _step(self) -> bool | None:
        observed = await self._adapter.observe(self._ref, None)
        if observed is None:
            return await self._when_absent()
        if self._has_lost_its_labels(observed):
            raise Refused(labels_are_gone(self._ref))
        if not self._is_the_same_resource(observed):
            return True
        self._checkpoint.observed = True
        if not observed.delete_failed:
            self._poller.waited("deletable")
        elif self._failure_is_new():
            raise _undeletable(observed)
        if observed.phase == "deleting" or self._just_sent():
            await self._poller.begin("making", "it to be deleted")
            await self._watch(observed)
        elif self._may_yet_deliver(observed):
            await self._poller.begin("conflict", "its creation to end, as it may yet deliver")
            await self._watch(observed, "conflict")
        else:
            await self._send(observed)
        return None

    async def _send(self, observed: Observation) -> None:
        try:
            if await self._destroyer.delete(observed, self._task):
                self._poller.restart("sent")
                self._poller.waited("sent")
        except CloudError as error:
            if error.info.class_ != "conflict" or observed.phase != "pending" or observed.delivered:
                raise
            await self._poller.begin("conflict", "its creation to end, as that cannot be cancelled")
            await self._watch(observed, "conflict")

    async def _when_absent(self) -> bool | None:
        """An attempt that could not say how it ended may still have a create on its way."""
        self._poller.restart("sent")
        may_land = self._task.unacknowledged and not self._checkpoint.observed
        if may_land and self._poller.waited("absent") < self._adapter.lag:
            await self._poller.pause("absent", "a create that may still land")
            return None
        await self._adapter.delete_orphans(self._ref)
        return True

    def _may_yet_deliver(self, observed: Observation) -> bool:
        """It is another install's attempt, or all its machines run and its status lags."""
        is_full = observed.in_use and not observed.is_short
        is_being_created = observed.phase == "pending" and not observed.delivered
        return is_being_created and (self._task.inherited or (self._task.leftover and is_full))

    def _has_lost_its_labels(self, observed: Observation) -> bool:
        """A plan saw it with them, so to call it deleted would be false."""
        is_bare = observed.ref.ownership is None and observed.phase != "deleting"
        return bool(self._task.mandate) and is_bare

    def _is_the_same_resource(self, observed: Observation) -> bool:
        """The name may since have been given to something else, or to a later attempt."""
        ours, its = self._ref.ownership, observed.ref.ownership
        return bool(ours and its and (its.stack, its.uid) == (ours.stack, ours.uid))

    def _failure_is_new(self) -> bool:
        """A failure from before this delete is worth one more try, as its cause may have gone."""
        poller = self._poller
        return poller.is_running("deletable") or (
            poller.is_running("sent") and not self._just_sent()
        )

    def _just_sent(self) -> bool:
        return self._poller.is_running("sent") and self._poller.waited("sent") < _RESEND_AFTER

    async def _watch(self, observed: Observation, clock: str = "making") -> None:
        """Follow the shared listing until the status moves, or for as long again as so far."""
        poller, watch = self._poller, self._adapter.watch
        until = min(poller.waited(clock) * 2, self._task.timeout)
        while await watch(observed.ref, poller.watch_interval(clock)) == observed.status:
            if poller.waited(clock) >= until:
                return

    async def _announce(self, waiting_for: str, held_up: bool) -> None:
        operation = Operation(state="deleting", waiting_for=waiting_for)
        await self._store.progress(self._task.stack, Progress(ref=self._ref, operation=operation))


def _undeletable(observed: Observation) -> CloudError:
    error = observed.error
    cause = error.message if error else "it gives no reason"
    return CloudError(
        "denied" if error and error.class_ == "denied" else "invalid",
        f"the cloud could not delete `{observed.ref.name}`: {cause}",
        "remove what stands in the way, and run the command again",
    )
