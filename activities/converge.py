"""Bringing one thing to ready: look, take the one step that the look calls for, look again."""

import asyncio
import contextlib
import time
from functools import partial
from typing import Any

from moorage.activities.delete import Deleter
from moorage.activities.destroy.gate import Destroyer
from moorage.activities.preemption import QuotaBroker
from moorage.activities.providers.base import ResourceAdapter, Territory
from moorage.activities.providers.desired import desired_from
from moorage.activities.providers.kubernetes.drain import drain
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.polling import Poller, with_retries
from moorage.decisions.budget import growth
from moorage.decisions.classify import first_delivered, name_is_taken
from moorage.decisions.destruction import SEE_THE_PLAN, Approval, Grounds, Preemption
from moorage.model.base import digest
from moorage.model.errors import TERMINAL, CloudError, ErrorInfo, error_info
from moorage.model.messages import ConvergeResult, ConvergeTask, Checkpoint, DeleteTask
from moorage.model.preemption import SIZE_FIELDS
from moorage.model.report import Operation, Working
from moorage.model.resource import Change, ResourceRef, Observation
from moorage.model.state import Progress
from moorage.model.stockouts import StockReport

_RESEND_AFTER = 150
"""Seconds after which a write that no read has shown is taken to be lost. IAM can lag over 60."""
_LONGEST_BETWEEN_LOOKS = 60
_LONGEST_BETWEEN_QUIET_LOOKS = 300


class Converger:
    def __init__(
        self, registry: Registry, store: StateStore, task: ConvergeTask, checkpoint: Checkpoint
    ) -> None:
        self._registry, self._store, self._task, self._checkpoint = (
            registry,
            store,
            task,
            checkpoint,
        )
        self._ref = task.ref
        self._stack = task.resource.stack
        self._poller = Poller(task.resource.node.timeout, checkpoint, self._announce)
        self._destroyer = Destroyer(registry, store, self._stack, self._poller)
        self._observed: Observation | None = None
        self._created = False
        self._sent: list[Change] = []
        self._told = ""
        self._kind: ResourceAdapter[Any, Any]

    async def run(self) -> ConvergeResult:
        try:
            pinned = self._ref.candidate if self._task.mode == "redeploy" else None
            self._desired = desired_from(self._task.resource, self._registry.secrets, pinned)
            resource = self._task.resource
            self._kind = await with_retries(
                partial(self._registry.open, resource.node.kind, resource.identity)
            )
        except CloudError as error:
            return self._result(error.info)
        try:
            pending_writes = self._registry.pending_writes
            async with self._destroyer.lifting_cordons():
                result = await self._poller.until_settled(
                    self._step, pending_writes, self._ref.address
                )
        except CloudError as error:
            early = (
                self._observed.error
                if self._observed and self._observed.phase == "pending"
                else None
            )
            explains = _is_timeout(error) and self._poller.ran_out != drain.CLOCK
            result = self._result(early if early and explains else error.info)
            result.stops_placement = self._poller.ran_out == "not_ready"
        except asyncio.CancelledError:
            await self._vouch_if_never_made()
            raise
        return await self._conclude(result)

    async def _step(self) -> ConvergeResult | None:
        observed = await self._kind.observe(self._ref, self._desired)
        if observed is None:
            await self._when_absent()
            return None
        self._poller.restart("absent")
        self._check_ownership(observed)
        if self._is_in_the_way(observed):
            await self._poller.begin("conflict", f"the old `{observed.ref.name}` to go")
            await self._remove(DeleteTask(**self._place(), ref=observed.ref, leftover=True))
            return None
        self._observed, self._checkpoint.observed, self._checkpoint.unacknowledged = (
            observed,
            True,
            False,
        )
        if observed.phase == "deleting":
            raise CloudError("not_found", f"`{observed.ref.name}` is being deleted by someone else")
        if observed.phase == "failed":
            return self._when_failed(observed)

        changes = self._in_place(observed, await self._own_changes(observed))
        unsent = [change for change in changes if _id(change) not in self._checkpoint.sent]
        if unsent and (
            observed.phase == "ready" or (observed.delivered and not observed.changes_wait)
        ):
            await self._update(observed, unsent)
        elif observed.phase == "pending":
            return await self._when_pending(observed)
        elif changes:
            await self._when_changes_do_not_show(observed, changes)
        else:
            return self._result(None)
        return None

    async def _when_absent(self) -> None:
        name = self._ref.name
        if self._task.mode != "make" or self._checkpoint.observed:
            # One 404 may be a stale read.
            if self._poller.waited("absent") > self._kind.lag / 10:
                raise CloudError("not_found", f"`{name}` was deleted while the run waited for it")
            return await self._poller.pause("absent", f"`{name}` to be visible")
        if self._created and self._poller.waited("unseen") < _RESEND_AFTER:
            return await self._poller.pause("making", f"`{name}` to be visible{self._told}")
        if self._checkpoint.unacknowledged or self._created:
            await self._check_still_wanted()
        await self._mind_hold(self._ref)
        if not self._task.new_target:
            await self._destroyer.check_create(self._desired, self._ref, self._grounds())
        return await self._create()

    async def _check_still_wanted(self) -> None:
        """Clean-up may have deleted what an earlier create made, before a cancel is heard here."""
        attempts = (await self._store.read(self._stack)).refs("attempt")
        if all(attempt.id != self._ref.id for attempt in attempts):
            raise CloudError("not_found", f"`{self._ref.name}` has been given up")

    async def _mind_hold(self, ref: ResourceRef) -> None:
        if self._task.mode != "resize" and self._kind.quota_usage(ref):
            await QuotaBroker(self._registry, self._store).mind_hold(ref, self._task.resource)

    async def _create(self) -> None:
        was_unsettled = self._checkpoint.unacknowledged
        self._checkpoint.asked = self._checkpoint.unacknowledged = True
        try:
            await self._kind.create(self._desired, self._ref)
        except CloudError as error:
            if error.info.class_ != "already_exists":
                may_have_landed = error.info.class_ in ("transient", "internal")
                self._checkpoint.unacknowledged = was_unsettled or may_have_landed
                raise
            self._told = f": {error}"
        self._created = True
        self._poller.restart("unseen")

    def _check_ownership(self, observed: Observation) -> None:
        ownership = observed.ref.ownership
        if ownership is None or (ownership.stack, ownership.key) != (self._stack, self._ref.key):
            self._checkpoint.observed = self._checkpoint.asked = self._checkpoint.unacknowledged = (
                False
            )
            taken = name_is_taken(observed.ref)
            raise CloudError(taken.class_, taken.message, taken.advice)

    def _is_in_the_way(self, observed: Observation) -> bool:
        """It is what another run left at this address, and will never be of use."""
        if self._task.mode != "make" or self._checkpoint.observed:
            return False
        other_candidate = observed.ref.candidate != self._ref.candidate
        dead = observed.phase == "deleting" or (observed.phase == "failed" and other_candidate)
        return dead and observed.ref.uid != self._ref.uid

    def _when_failed(self, observed: Observation) -> ConvergeResult:
        self._ref = self._ref.with_ownership(observed.ref.ownership)
        error = observed.error or error_info(
            "internal", f"it is {observed.status}, and the cloud gives no reason"
        )
        result = self._result(error)
        result.retry = not error.is_capacity_error and error.class_ not in TERMINAL
        return result

    async def _own_changes(self, observed: Observation) -> list[Change]:
        """While a pool is preempted, its size is the preemptor's to change, and only its size."""
        sizes = [change for change in observed.changes if change.field in SIZE_FIELDS]
        if self._task.mode == "resize":
            # A restoration works from a stored spec, so it only grows.
            return [c for c in sizes if self._task.approved or c.effect == "harmless"]
        if sizes and (await self._store.read(self._stack)).is_overridden(observed.ref):
            return [change for change in observed.changes if change not in sizes]
        return observed.changes

    def _in_place(self, observed: Observation, changes: list[Change]) -> list[Change]:
        """What this attempt has just made is as near to the file as the cloud will make it."""
        unfit = [change for change in changes if change.effect == "replace"]
        is_new = self._task.mode == "make" and (self._is_own_work(observed) or not observed.in_use)
        if unfit and not is_new:
            message = f"the plan did not foresee that a change of {unfit[0].field} needs a new one"
            raise CloudError("invalid", message, SEE_THE_PLAN)
        return [change for change in changes if change not in unfit]

    def _is_own_work(self, observed: Observation) -> bool:
        task = self._task
        return task.mode == "make" and not task.inherited and observed.ref.id == task.ref.id

    def _grounds(self) -> list[Grounds]:
        task, node = self._task, self._task.resource.node
        if task.mode == "resize":
            return [Preemption(node.yield_terms, node.yields.down_to)] if node.yields else []
        return [Approval(task.approved_fields)] if task.approved else []

    async def _update(self, observed: Observation, changes: list[Change]) -> None:
        grounds = self._grounds()
        if self._is_own_work(observed):  # What a create could not ask for is part of the create.
            grounds.append(Approval([change.field for change in changes if not change.destroys]))
        if any(change.suspends for change in changes):
            self._destroyer.check(observed, changes, grounds)
            for ref in self._task.attached:
                await self._remove(DeleteTask(**self._place(), ref=ref, mandate="approval"))
        if more := growth(
            observed.ref.gpus, changes, max(self._task.resource.node.gpus, default=0)
        ):
            await self._mind_hold(observed.ref.model_copy(update={"gpus": more}))
        sent = await self._destroyer.update(self._desired, observed, changes, grounds)
        if sent is None:
            return
        self._sent += sent
        self._checkpoint.sent += [_id(change) for change in sent]
        self._poller.restart("unseen")
        if not sent:
            await self._poller.pause("making", "its turn to be changed")

    async def _when_changes_do_not_show(self, observed: Observation, changes: list[Change]) -> None:
        if observed.error:
            error = observed.error
            raise CloudError(
                error.class_, f"the update was rolled back: {error.message}", error.advice
            )
        if self._poller.waited("unseen") > _RESEND_AFTER:
            self._checkpoint.sent = []
        fields = ", ".join(change.field for change in changes)
        await self._poller.pause("making", f"{fields} to read back")

    async def _when_pending(self, observed: Observation) -> ConvergeResult | None:
        strategy, waited = self._task.resource.node.strategy, self._poller.waited("making")
        short = observed.error is not None and observed.error.is_capacity_error
        if observed.error and observed.error.class_ in TERMINAL:
            return self._result(observed.error)
        if short and self._task.mode in ("keep", "resize") and waited >= strategy.wait:
            return self._result(observed.error)
        if short and "shortage" in self._task.return_early:
            return self._result(observed.error, stalled=True)
        patience = strategy.patience if "patience" in self._task.return_early else None
        if patience is not None and waited >= patience:
            return self._result(None, stalled=True)

        await self._poller.begin("making", observed.waiting_for)
        until_next_look = min(
            _LONGEST_BETWEEN_QUIET_LOOKS
            if observed.quiet
            else min(waited / 2, _LONGEST_BETWEEN_LOOKS),
            self._poller.time_left("making"),
            float("inf") if patience is None else patience - waited,
        )
        await self._watch(observed, time.time() + until_next_look)
        return None

    async def _watch(self, observed: Observation, next_look: float) -> None:
        """Follow the shared listing, which is cheap, until a closer look is worth its calls."""
        with contextlib.suppress(CloudError):
            while (
                await self._kind.watch(observed.ref, self._poller.interval("making"))
                == observed.status
            ):
                if time.time() >= next_look:
                    return

    async def _conclude(self, result: ConvergeResult) -> ConvergeResult:
        task, cause = self._task, result.error
        if task.capacity_pool and cause and cause.class_ == "stockout":
            await self._store.sight(
                StockReport(capacity_pool=task.capacity_pool, message=cause.message)
            )
        result.warnings = self._destroyer.warnings
        if result.stalled:
            return result
        if cause and task.mode == "make" and self._works_anyway():
            result.keeps = result.stops_placement = (
                True  # Another candidate would only run beside it.
            )
        if cause is None and task.capacity_pool:
            await self._store.sight(StockReport(capacity_pool=task.capacity_pool))
        if cause and cause.class_ == "quota":
            crowd = (await self._store.read(self._stack)).crowding(self._ref.kind)
            result.crowded = any(tracked.ref.address != self._ref.address for tracked in crowd)
        try:
            await self._tidy(result)
        except CloudError as error:
            if task.mode != "make":
                result.cleanup_warning = f"tidying up after the change failed: {error}"
            elif result.leaves == "nothing":
                result.leaves = "something"  # So that clean-up sweeps again.
        return result

    def _works_anyway(self) -> bool:
        """As a manifest does whose rollout failed, or a pool whose GPUs have no driver."""
        observed = self._observed
        stands = self._checkpoint.observed and "absent" not in self._checkpoint.clocks
        if observed is None or self._kind.stateless or not stands:
            return False
        return observed.in_use and observed.delivered and not observed.is_short

    async def _tidy(self, result: ConvergeResult) -> None:
        task, observed = self._task, self._observed
        delete_orphans, timeout = (
            partial(self._kind.delete_orphans, self._ref),
            task.resource.node.timeout,
        )
        if task.mode != "make":
            if observed and result.error and result.error.is_capacity_error:
                rollback = partial(self._destroyer.rollback, observed, task.planned or self._sent)
                await with_retries(rollback, timeout)
            await with_retries(delete_orphans, timeout)
        elif result.leaves == "nothing" and self._checkpoint.asked:
            await with_retries(delete_orphans)
        elif observed and result.error is None and task.rivals:
            result.observed = await with_retries(partial(self._first_to_deliver, observed))

    async def _first_to_deliver(self, ours: Observation) -> Observation:
        """Another install may be racing the same candidates, and both must pick the same one."""
        scope: Territory = self._kind.search_scope(self._desired.spec, self._task.resource.identity)
        rivals = [
            ref
            for ref in await self._kind.discover(scope, self._stack)
            if ref.address in self._task.rivals and ref.address != ours.ref.address
            if ref.ownership and (ref.ownership.stack, ref.key) == (self._stack, self._ref.key)
            if ref.generation == self._ref.generation
        ]
        if not rivals:
            return ours
        pending_deletion = {
            ref.id for ref in (await self._store.read(self._stack)).refs("pending_deletion")
        }
        observations = [
            self._kind.observe(h, self._desired) for h in rivals if h.id not in pending_deletion
        ]
        ready = [
            s
            for s in await asyncio.gather(*observations)
            if s and s.phase == "ready" and not s.changes
        ]
        return min([ours, *ready], key=first_delivered)

    async def _vouch_if_never_made(self) -> None:
        """Spares clean-up the pause that it leaves for a create to land late."""
        if self._task.mode == "make" and not (
            self._checkpoint.observed or self._checkpoint.unacknowledged
        ):
            await self._store.never_made(self._stack, self._ref)

    def _result(self, error: ErrorInfo | None, *, stalled: bool = False) -> ConvergeResult:
        checkpoint = self._checkpoint
        return ConvergeResult(
            ref=self._ref,
            observed=self._observed,
            error=error,
            stalled=stalled,
            leaves="something"
            if checkpoint.observed
            else "unknown"
            if checkpoint.unacknowledged
            else "nothing",
            checkpoint=checkpoint,
        )

    def _place(self) -> dict[str, Any]:
        resource = self._task.resource
        return {
            "stack": resource.stack,
            "identity": resource.identity,
            "timeout": resource.node.timeout,
        }

    async def _remove(self, task: DeleteTask) -> None:
        await Deleter(self._registry, self._store, task, Checkpoint()).remove()

    async def _announce(self, waiting_for: str, held_up: bool) -> None:
        doing: Working = "creating" if self._task.mode == "make" else "updating"
        activity = Operation(state="waiting" if held_up else doing, waiting_for=waiting_for)
        await self._store.progress(self._stack, Progress(ref=self._ref, activity=activity))


def _id(change: Change) -> str:
    return digest([change.field, change.after])


def _is_timeout(error: CloudError) -> bool:
    return error.info.class_ == "timeout"
