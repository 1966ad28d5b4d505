"""`Resource`: one resource of a run. It keeps and updates what exists, or places a new one."""

import asyncio

from temporalio import workflow

from moorage.activities.converge import converge
from moorage.activities.delete import delete
from moorage.activities.labels import write_labels
from moorage.activities.plan import inspect_again
from moorage.activities.stack_state import await_clean_up
from moorage.decisions.destruction import SEE_THE_PLAN
from moorage.decisions.statuses import finish_status
from moorage.handlers.preemption import PreemptorHandlers
from moorage.model.action import Action
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.messages import (
    CleanUpWait,
    ConvergeTask,
    DeleteTask,
    InspectTask,
    LabelTask,
    LabelUpdate,
)
from moorage.model.report import Operation, Working
from moorage.model.resource import Observation, ResourceRef
from moorage.model.state import Entry, StateUpdate, TrackedResource
from moorage.workflows._heal_empty import EmptyPoolPlacement
from moorage.workflows._move import MovePlacement
from moorage.workflows._placement import Placement
from moorage.workflows._temporal import (
    now,
    read_activity,
    set_attributes,
    update_state,
    write_activity,
)


@workflow.defn(name="Resource")
class ResourceWorkflow(PreemptorHandlers):
    @workflow.init
    def __init__(self, task: ResourceTask) -> None:
        self._task = task
        self._stack, self._node = task.resource.stack, task.resource.node
        self._placement: Placement | None = None
        self._plan_is_stale = False

    @workflow.run
    async def run(self, task: ResourceTask) -> ResourceResult:
        task.status.started = task.status.started or now()
        set_attributes(task.route, self._stack, self._node.kind, "running")
        try:
            result = await self._converge()
        except asyncio.CancelledError:
            finish_status(task.status, None, None, now()).state = "cancelled"
            abandoned = self._placement.abandoned if self._placement else []
            result = ResourceResult(status=task.status, abandoned=abandoned)
        result.plan_is_stale = self._plan_is_stale
        set_attributes(task.route, self._stack, self._node.kind, result.status.state)
        return result

    async def _converge(self) -> ResourceResult:
        task = self._task
        await self._delete_orphans()
        if error := await self._refresh() or await self._take_ownership():
            return ResourceResult(status=finish_status(task.status, None, error, now()))
        if task.existing.current and task.existing.action.keeps_current:
            return await self._keep(task.existing.current)
        self._placement = _placement_for(task.existing.action)(task, self)
        return await self._placement.run()

    async def _delete_orphans(self) -> None:
        """A resource that was deleted by hand can leave parts behind. Failures here are ignored."""
        task = self._task
        while task.existing.gone:
            ref = task.existing.gone.pop()
            request = DeleteTask(
                stack=self._stack,
                identity=task.resource.identity,
                ref=ref,
                timeout=self._node.timeout,
                inherited=True,  # If it is there after all, it stays: this has no mandate.
            )
            await write_activity(task.route, delete, request, f"Delete what `{ref.name}` left")

    async def _refresh(self) -> ErrorInfo | None:
        """Observe and decide again, if the resources that it depends on have changed."""
        task = self._task
        if not (task.stale and (task.existing.current or self._node.adopt)):
            return None
        again = InspectTask(resource=task.resource, earlier=task.existing, replace=task.replace)
        found = await read_activity(
            task.route, inspect_again, again, f"Observe `{self._node.key}` again"
        )
        existing, step = found.existing, found.step
        kept = self._kept_pool()
        if kept and not (existing.error or any(ref.id == kept.id for ref in existing.working)):
            self._plan_is_stale = True
            return error_info("not_found", f"`{kept.name}` has been deleted or replaced")
        existing.ownership = existing.ownership or task.existing.ownership
        task.existing, task.stale = existing, False
        task.pending_deletion += existing.leftovers
        if resources := [
            *(TrackedResource(ref=ref, role="gone") for ref in existing.gone),
            *(TrackedResource(ref=ref, role="pending_deletion") for ref in existing.leftovers),
        ]:
            await update_state(self._stack, StateUpdate(resources=resources))
        foreseen = existing.action.move or (task.approved and task.approved_fields is None)
        if existing.action.verb == "replace" and not (foreseen or step.error):
            return error_info(
                "invalid", f"the plan did not foresee that {step.reason}", SEE_THE_PLAN
            )
        return step.error

    def _kept_pool(self) -> ResourceRef | None:
        """What the plan keeps, if it is of a kind that `keep` replaces under another name."""
        task, node, current = self._task, self._node, self._task.existing.current
        is_kept = task.existing.action.keeps_current and not task.provisional
        return current.ref if current and is_kept and node.keep and not node.redeploys else None

    async def _take_ownership(self) -> ErrorInfo | None:
        task = self._task
        current, ownership = task.existing.current, task.existing.ownership
        if current is None or current.ref.ownership == ownership:
            return None
        task.status.state = "updating"
        await update_state(self._stack, StateUpdate(statuses={self._node.key: task.status}))
        updates = [LabelUpdate(ref=current.ref, ownership=ownership)]
        request = LabelTask(stack=self._stack, identity=task.resource.identity, updates=updates)
        done = await write_activity(
            task.route, write_labels, request, f"Label `{current.ref.name}`"
        )
        current.ref = current.ref.with_ownership(ownership)
        return done.error

    async def _await_room(self) -> ErrorInfo | None:
        """A leftover counts as full under the limits, since it may fill before it is deleted."""
        task = self._task
        for ref in task.in_the_way:
            task.status.state, task.status.waiting_for = "waiting", "leftovers to be removed"
            await update_state(self._stack, StateUpdate(statuses={self._node.key: task.status}))
            wait = CleanUpWait(stack=self._stack, address=ref.address, timeout=self._node.timeout)
            done = await read_activity(task.route, await_clean_up, wait, "Wait for room to grow")
            if any(each.ref.id == ref.id for each in done.kept):
                message = f"`{ref.name}` has filled and is kept, so the limits leave no room"
                return error_info("quota", message, "Run `moorage up` again to plan with it.")
            if done.error:
                return done.error
        return None

    async def _keep(self, current: Observation) -> ResourceResult:
        task, key, ref = self._task, self._node.key, current.ref
        if error := await self._await_room():
            status = finish_status(task.status, current, error, now())
            return ResourceResult(status=status, observed=current)
        doing: Working = "updating" if current.changes else "waiting"
        task.status.trying = [Operation(address=ref.address, state=doing)]
        resources = [TrackedResource(ref=ref, role="current")]
        await update_state(
            self._stack, StateUpdate(resources=resources, statuses={key: task.status})
        )

        request = ConvergeTask(
            resource=task.resource,
            ref=ref,
            mode="keep",
            approved=task.approved,
            approved_fields=task.approved_fields,
            planned=current.changes,
            attached=task.attached,
        )
        result = await write_activity(task.route, converge, request, f"Update `{ref.name}`")
        observed, error, entry = result.observed or current, result.error, None
        self._plan_is_stale = bool(error and error.class_ == "not_found" and self._kept_pool())
        task.note_failed_cleanup(result.cleanup_warning)
        task.status.warnings += result.warnings
        is_lacking = error is not None and error.is_capacity_error
        if error and is_lacking and not (error.advice or result.cleanup_warning):
            error.advice = f"It keeps what it had. `up --replace {key}` places it afresh."
        if error is None:
            entry = Entry.of(task.resource, task.digest, observed.revisit)
            resources = [TrackedResource(ref=observed.ref, role="current")]
            update = StateUpdate(resources=resources, entries={key: entry})
            if task.costing:
                update.rates[ref.address] = task.costing.rate.as_seen(observed, now())
            await update_state(self._stack, update)
        status = finish_status(task.status, observed, error, now())
        if is_lacking and self._node.keep and current.is_degraded and observed.is_degraded:
            status.state = "degraded"
        return ResourceResult(status=status, observed=observed, entry=entry)


def _placement_for(action: Action) -> type[Placement]:
    if action.move is None:
        return Placement
    return EmptyPoolPlacement if action.deletes_first else MovePlacement
