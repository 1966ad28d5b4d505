"""Bringing one resource to ready: observe, take the one step that is due, and observe again."""

import asyncio
import contextlib
import time
from functools import partial
from typing import Any

from temporalio import activity

from moorage.activities.delete import Deleter
from moorage.activities.destroy.gate import Destroyer
from moorage.activities.planning.quota import QuotaBroker
from moorage.activities.planning.rivals import first_to_deliver
from moorage.activities.pricing import add_price
from moorage.activities.providers.base import ResourceAdapter
from moorage.activities.providers.desired import desired_from
from moorage.activities.providers.kubernetes.drain import drain
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.context import context, resume_from
from moorage.activities.support.polling import with_retries
from moorage.activities.support.write_polling import WritePoller, run_was_cancelled
from moorage.decisions.budget import growth
from moorage.decisions.classify import name_is_taken
from moorage.decisions.destruction import SEE_THE_PLAN, Approval, Grounds, Handover, Preemption
from moorage.model.authority import Mandate
from moorage.model.base import digest
from moorage.model.errors import TERMINAL, CloudError, ErrorInfo, error_info
from moorage.model.excerpts import first_few
from moorage.model.messages import Checkpoint, ConvergeResult, ConvergeTask, DeleteTask
from moorage.model.preemption import SIZE_FIELDS
from moorage.model.report import Operation, Working
from moorage.model.resource import Change, Observation, ResourceRef
from moorage.model.state import Progress
from moorage.model.stockout_memory import StockReport

_RESEND_AFTER = 150
"""Seconds after which a write that no read has shown is taken to be lost. IAM can lag over 60."""
_LEAST_BETWEEN_LOOKS = 2
_LONGEST_BETWEEN_LOOKS = 60
_LONGEST_BETWEEN_QUIET_LOOKS = 300


@activity.defn
async def converge(task: ConvergeTask) -> ConvergeResult:
    checkpoint = resume_from(task.checkpoint)
    # A try that crashed may have sent a create after its last heartbeat.
    crashed = checkpoint.ended_attempt != activity.info().attempt - 1
    checkpoint.unacknowledged |= crashed and not checkpoint.observed
    return await Converger(context().registry, context().store, task, checkpoint).run()


class Converger:
    def __init__(
        self, registry: Registry, store: StateStore, task: ConvergeTask, checkpoint: Checkpoint
    ) -> None:
        self._registry, self._store = registry, store
        self._task, self._checkpoint = task, checkpoint
        self._ref, self._stack, self._node = task.ref, task.resource.stack, task.resource.node
        self._poller = WritePoller(self._node.timeout, checkpoint, self._announce)
        self._destroyer = Destroyer(registry, store, self._stack, self._poller, checkpoint)
        self._observed: Observation | None = None
        self._create_reply = ""
        self._not_ready_advice: str | None = None
        self._adapter: ResourceAdapter[Any, Any]

    async def run(self) -> ConvergeResult:
        try:
            return await self._run()
        except asyncio.CancelledError:
            if not run_was_cancelled():
                raise
            # The attempt needs to know whether a create may still land.
            return self._result(None).model_copy(update={"stopped": True})

    async def _run(self) -> ConvergeResult:
        resource, ref, registry = self._task.resource, self._ref, self._registry
        try:
            pinned = ref.candidate if self._task.mode == "redeploy" else None
            self._desired = desired_from(resource, registry.secrets, ref.kind, pinned)
            self._adapter = await with_retries(partial(registry.open, ref.kind, resource.identity))
        except CloudError as error:
            return self._result(error.info)
        try:
            async with self._destroyer.lifting_cordons():
                result = await self._poller.until_written(
                    self._step_noting_advice,
                    registry.pending_writes,
                    ref.address,
                    resumable=lambda: not self._destroyer.is_draining,
                )
        except CloudError as error:
            result = self._result(self._cause_of(error.info))
            result.stops_placement = self._poller.ran_out == "not_ready"
        return await self._conclude(result)

    def _cause_of(self, error: ErrorInfo) -> ErrorInfo:
        """A shortage that showed while it was pending says more than a timeout does."""
        if self._poller.ran_out == "not_ready" and self._not_ready_advice:
            return error_info(error.class_, error.message, self._not_ready_advice)
        last, timed_out = self._observed, error.class_ == "timeout"
        early = last.error if last and last.phase == "pending" else None
        if last and last.queued and not early:
            early = error_info("stockout", error.message, "Raise `timeout` to queue for longer.")
        return early if early and timed_out and self._poller.ran_out != drain.CLOCK else error

    async def _step_noting_advice(self) -> ConvergeResult | None:
        """A wait that runs out keeps the cloud's words, but not the advice that came with them."""
        try:
            return await self._step()
        except CloudError as error:
            if error.info.class_ == "not_ready":
                self._not_ready_advice = error.info.advice
            raise

    async def _step(self) -> ConvergeResult | None:
        observed = await self._adapter.observe(self._ref, self._desired)
        if observed is None:
            await self._when_absent()
            return None
        self._poller.restart("absent")
        self._check_ownership(observed)
        if self._is_in_the_way(observed):
            await self._poller.begin("conflict", f"the old `{observed.ref.name}` to go")
            await self._remove(observed.ref, None)
            return None
        self._observed = observed
        self._checkpoint.observed, self._checkpoint.unacknowledged = True, False
        if observed.phase == "deleting":
            raise CloudError("not_found", f"`{observed.ref.name}` is being deleted by someone else")
        if observed.phase == "failed":
            return self._when_failed(observed)

        changes = self._in_place(observed, await self._own_changes(observed))
        unsent = [change for change in changes if _id(change) not in self._checkpoint.sent]
        takes_changes = observed.delivered and not observed.changes_wait
        if unsent and (observed.phase == "ready" or takes_changes):
            await self._update(observed, unsent)
        elif observed.phase == "pending":
            return await self._when_pending(observed)
        elif changes:
            await self._when_changes_do_not_show(observed, changes)
        else:
            return self._result(None)
        return None

    async def _when_absent(self) -> None:
        name, poller = self._ref.name, self._poller
        if self._task.mode != "create" or self._checkpoint.observed:
            if poller.waited("absent") > self._adapter.lag / 10:  # One 404 may be a stale read.
                raise CloudError("not_found", f"`{name}` was deleted while the run waited for it")
            return await poller.pause("absent", f"`{name}` to be visible")
        if self._checkpoint.created and poller.waited("unseen") < _RESEND_AFTER:
            return await poller.pause("making", f"`{name}` to be visible{self._create_reply}")
        if awaited := await self._adapter.awaited_start(self._ref):
            poller.restart("start")  # So that it never runs out.
            await poller.begin("start", awaited)
            return await asyncio.sleep(poller.interval("booked"))
        await self._respect_quota_hold(self._ref)
        if not self._task.new_target:
            await self._destroyer.check_create(self._desired, self._ref, self._grounds())
        return await self._create()

    async def _respect_quota_hold(self, ref: ResourceRef) -> None:
        if self._task.mode != "resize":
            await QuotaBroker(self._registry, self._store).respect_hold(ref, self._task.resource)

    async def _create(self) -> None:
        checkpoint = self._checkpoint
        was_unacknowledged = checkpoint.unacknowledged
        checkpoint.asked = checkpoint.unacknowledged = True
        try:
            await self._adapter.create(self._desired, self._ref)
        except CloudError as error:
            if error.info.class_ != "already_exists":
                may_have_landed = error.info.class_ in ("transient", "internal")
                checkpoint.unacknowledged = was_unacknowledged or may_have_landed
                raise
            self._create_reply = f": {error}"
        checkpoint.created = True
        self._poller.restart("unseen")

    def _check_ownership(self, observed: Observation) -> None:
        owner, checkpoint = observed.ref.ownership, self._checkpoint
        if owner is None or (owner.stack, owner.key) != (self._stack, self._ref.key):
            checkpoint.observed = checkpoint.asked = checkpoint.unacknowledged = False
            taken = name_is_taken(observed.ref)
            raise CloudError(taken.class_, taken.message, taken.advice)

    def _is_in_the_way(self, observed: Observation) -> bool:
        """Whether it is what another run left at this address, and will never be of use."""
        if self._task.mode != "create" or self._checkpoint.observed:
            return False
        other_candidate = observed.ref.candidate != self._ref.candidate
        dead = observed.phase == "deleting" or (observed.phase == "failed" and other_candidate)
        return dead and observed.ref.uid != self._ref.uid

    def _when_failed(self, observed: Observation) -> ConvergeResult:
        self._ref = self._ref.with_ownership(observed.ref.ownership)
        unexplained = f"it is {observed.status}, and the cloud gives no reason"
        error = observed.error or error_info("internal", unexplained)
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
        """What this attempt has just created is as near to the file as the cloud will make it."""
        unfit = [change for change in changes if change.effect == "replace"]
        is_new = self._is_own_work(observed) or (
            self._task.mode == "create" and not observed.in_use
        )
        if unfit and not is_new:
            message = f"the plan did not foresee that a change of {unfit[0].field} needs a new one"
            raise CloudError("invalid", message, SEE_THE_PLAN)
        return [change for change in changes if change not in unfit]

    def _is_own_work(self, observed: Observation) -> bool:
        task = self._task
        return task.mode == "create" and not task.inherited and observed.ref.id == task.ref.id

    def _grounds(self) -> list[Grounds]:
        task, node = self._task, self._node
        if task.mode == "resize":
            return [Preemption(node.yield_terms, node.yields.down_to)] if node.yields else []
        if task.is_move:
            return [Handover()]
        return [Approval(task.approved_fields)] if task.approved else []

    async def _update(self, observed: Observation, changes: list[Change]) -> None:
        grounds = self._grounds()
        if self._is_own_work(observed):  # What a create could not ask for is part of the create.
            grounds.append(Approval([change.field for change in changes if not change.destroys]))
        if going := [ref for ref in self._task.attached if any(c.takes_off(ref) for c in changes)]:
            self._destroyer.check(observed, changes, grounds)
            for child in going:
                await self._remove(child, "policy" if self._task.is_move else "approval")
        if more := growth(observed.ref.gpus, changes, max(self._node.gpus, default=0)):
            await self._respect_quota_hold(observed.ref.model_copy(update={"gpus": more}))
        sent = await self._destroyer.update(self._desired, observed, changes, grounds)
        if sent is None:
            return
        self._checkpoint.sent += [_id(change) for change in sent]
        self._checkpoint.growth += [change for change in sent if change.field == "nodes"]
        self._poller.restart("unseen")
        if not sent:
            await self._poller.pause("making", "its turn to be changed")

    async def _when_changes_do_not_show(self, observed: Observation, changes: list[Change]) -> None:
        if error := observed.error:
            message = f"the update was rolled back: {error.message}"
            raise CloudError(error.class_, message, error.advice)
        if self._poller.waited("unseen") > _RESEND_AFTER:
            self._checkpoint.sent = []
        fields = first_few([change.field for change in changes])
        await self._poller.pause("making", f"{fields} to read back")

    async def _when_pending(self, observed: Observation) -> ConvergeResult | None:
        task, policy, waited = self._task, self._node.placement, self._poller.waited("making")
        error = observed.error
        short = error is not None and error.is_capacity_error
        if error and error.class_ in TERMINAL:
            return self._result(error)
        if short and task.mode in ("keep", "resize") and waited >= policy.wait:
            return self._result(error)
        if short and "shortage" in task.return_early:
            return self._result(error, stalled=True)
        patience = policy.patience if "patience" in task.return_early else None
        if patience is not None and waited >= patience:
            return self._result(None, stalled=True)

        await self._poller.begin("making", observed.waiting_for)
        busy = min(max(waited / 2, _LEAST_BETWEEN_LOOKS), _LONGEST_BETWEEN_LOOKS)
        until_next_look = min(
            _LONGEST_BETWEEN_QUIET_LOOKS if observed.quiet else busy,
            self._poller.time_left("making"),
            float("inf") if patience is None else patience - waited,
        )
        await self._watch(observed, time.time() + until_next_look)
        return None

    async def _watch(self, observed: Observation, next_look: float) -> None:
        """Follow the shared listing, which is cheap, until an observation is worth its calls."""
        watch, interval = self._adapter.watch, partial(self._poller.watch_interval, "making")
        with contextlib.suppress(CloudError):
            while await watch(observed.ref, interval()) == observed.status:
                if time.time() >= next_look:
                    return

    async def _conclude(self, result: ConvergeResult) -> ConvergeResult:
        task, error, pool = self._task, result.error, self._task.capacity_pool
        if pool and error and error.class_ == "stockout":
            await self._store.report_stock(StockReport(capacity_pool=pool, message=error.message))
        result.warnings = self._destroyer.warnings
        if result.stalled:
            return result
        if error and task.mode == "create" and self._works_anyway():
            result.keeps = result.stops_placement = True  # Another would only run beside it.
        if error is None and pool:
            await self._store.report_stock(StockReport(capacity_pool=pool))
        if error and error.class_ == "quota":
            crowd = (await self._store.read(self._stack)).crowding(self._ref.kind)
            result.crowded = any(tracked.ref.address != self._ref.address for tracked in crowd)
        try:
            await self._clean_up(result)
        except CloudError as failure:
            if task.mode != "create":
                result.cleanup_warning = f"tidying up after the change failed: {failure}"
            elif result.leaves == "nothing":
                result.leaves = "something"  # So that clean-up looks for orphans again.
        if result.observed:
            await add_price(self._registry, self._desired.spec, result.observed)
        return result

    def _works_anyway(self) -> bool:
        """As a manifest does whose rollout failed, or a pool whose GPUs have no driver."""
        last = self._observed
        exists = self._checkpoint.observed and not self._poller.is_running("absent")
        if last is None or self._adapter.stateless or not exists:
            return False
        return last.in_use and last.delivered and not last.is_short

    async def _clean_up(self, result: ConvergeResult) -> None:
        task, last, timeout = self._task, self._observed, self._node.timeout
        delete_orphans = partial(self._adapter.delete_orphans, self._ref)
        if task.mode != "create":
            if last and result.error and result.error.is_capacity_error:
                changes = task.planned or self._checkpoint.growth
                await with_retries(partial(self._destroyer.rollback, last, changes), timeout)
            await with_retries(delete_orphans, timeout)
        elif result.leaves == "nothing" and self._checkpoint.asked:
            await with_retries(delete_orphans)
        elif last and result.error is None and task.rivals:
            race = (self._adapter, self._store, self._desired, last, task.rivals)
            result.observed = await with_retries(partial(first_to_deliver, *race))

    def _result(self, error: ErrorInfo | None, *, stalled: bool = False) -> ConvergeResult:
        checkpoint = self._checkpoint
        result = ConvergeResult(
            ref=self._ref,
            observed=self._observed,
            error=error,
            stalled=stalled,
            checkpoint=checkpoint,
        )
        if checkpoint.observed or not checkpoint.unacknowledged:
            result.leaves = "something" if checkpoint.observed else "nothing"
        return result

    async def _remove(self, ref: ResourceRef, mandate: Mandate | None) -> None:
        task = DeleteTask(
            stack=self._stack,
            identity=self._task.resource.identity,
            ref=ref,
            timeout=self._node.timeout,
            mandate=mandate,
            leftover=mandate is None,
        )
        await Deleter(self._registry, self._store, task, Checkpoint()).remove()

    async def _announce(self, waiting_for: str, held_up: bool) -> None:
        doing: Working = "creating" if self._task.mode == "create" else "updating"
        operation = Operation(state="waiting" if held_up else doing, waiting_for=waiting_for)
        await self._store.progress(self._stack, Progress(ref=self._ref, operation=operation))


def _id(change: Change) -> str:
    return digest([change.field, change.after])
