"""One resource of a run: keep and change what stands, or place a new one."""

import asyncio

from temporalio import workflow

from moorage.decisions.destruction import SEE_THE_PLAN
from moorage.decisions.statuses import finish_status
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.messages import (
    CONVERGE,
    INSPECT,
    MARK,
    REMOVE,
    ConvergeTask,
    InspectTask,
    LabelUpdate,
    LabelTask,
    DeleteTask,
)
from moorage.model.preemption import DryRun
from moorage.model.report import Operation, Working
from moorage.model.resource import Observation
from moorage.model.state import Entry, StateUpdate, TrackedResource
from moorage.workflows._placement import Placement
from moorage.workflows._preemption import Borrowing
from moorage.workflows._search_attributes import set_attributes
from moorage.workflows._temporal import call, change, now, post


@workflow.defn(name="Resource")
class ResourceWorkflow:
    @workflow.init
    def __init__(self, task: ResourceTask) -> None:
        self._task = task
        self._stack, self._key = task.resource.stack, task.resource.node.key
        self._borrowing = Borrowing(task)

    @workflow.signal
    def yielding(self, victims: list[str]) -> None:
        self._borrowing.victims = victims

    @workflow.signal
    def granted(self, answer: DryRun) -> None:
        self._borrowing.answer = answer

    @workflow.run
    async def run(self, task: ResourceTask) -> ResourceResult:
        task.status.started = task.status.started or now()
        set_attributes(task.route, self._stack, task.resource.node.kind, "running")
        try:
            result = await self._converge()
        except asyncio.CancelledError:
            task.status.state, task.status.finished = "cancelled", now()
            task.status.trying, task.status.waiting_for, task.status.waits_until = [], "", None
            result = ResourceResult(status=task.status)
        set_attributes(task.route, self._stack, task.resource.node.kind, result.status.state)
        return result

    async def _converge(self) -> ResourceResult:
        task = self._task
        await self._sweep_after_the_gone()
        if error := await self._refresh() or await self._take_ownership():
            return ResourceResult(status=finish_status(task.status, None, error, now()))
        current = task.observed_state.current
        if current and current.can_stay and not task.replace:
            return await self._keep(current)
        return await Placement(task, self._borrowing).run()

    async def _sweep_after_the_gone(self) -> None:
        """Deleted by hand, or by a cancelled run, a thing leaves parts. Litter fails no run."""
        task = self._task
        while task.observed_state.gone:
            ref = task.observed_state.gone.pop()
            request = DeleteTask(
                stack=self._stack,
                identity=task.resource.identity,
                ref=ref,
                timeout=task.resource.node.timeout,
                inherited=True,  # If it is there after all, it stays: this has no mandate.
            )
            await change(task.route, REMOVE, request, f"Clear what `{ref.name}` left")

    async def _refresh(self) -> ErrorInfo | None:
        task = self._task
        if not (task.stale and (task.observed_state.current or task.resource.node.adopt)):
            return None
        again = InspectTask(
            resource=task.resource, earlier=task.observed_state, replace=task.replace
        )
        inspection = await call(task.route, INSPECT, again, f"Look at `{self._key}` again")
        observed_state, step = inspection.observed_state, inspection.step
        observed_state.ownership = observed_state.ownership or task.observed_state.ownership
        task.observed_state, task.stale = observed_state, False
        task.pending_deletion += observed_state.leftovers
        if resources := [TrackedResource(ref=ref, role="gone") for ref in observed_state.gone] + [
            TrackedResource(ref=ref, role="pending_deletion") for ref in observed_state.leftovers
        ]:
            await post(self._stack, StateUpdate(resources=resources))
        foreseen = task.approved and task.approved_fields is None
        if step.action == "replace" and not foreseen and not step.error:
            return error_info(
                "invalid", f"the plan did not foresee that {step.reason}", SEE_THE_PLAN
            )
        return step.error

    async def _take_ownership(self) -> ErrorInfo | None:
        task = self._task
        current, ownership = task.observed_state.current, task.observed_state.ownership
        if current is None or current.ref.ownership == ownership:
            return None
        task.status.state = "updating"
        await post(self._stack, StateUpdate(statuses={self._key: task.status}))
        label_update = LabelUpdate(ref=current.ref, ownership=ownership)
        request = LabelTask(
            stack=self._stack, identity=task.resource.identity, updates=[label_update]
        )
        done = await change(task.route, MARK, request, f"Mark `{current.ref.name}`")
        current.ref = current.ref.with_ownership(ownership)
        return done.error

    async def _keep(self, current: Observation) -> ResourceResult:
        task, ref = self._task, current.ref
        doing: Working = "updating" if current.changes else "waiting"
        task.status.trying = [Operation(address=ref.address, state=doing)]
        resources = [TrackedResource(ref=ref, role="current")]
        await post(self._stack, StateUpdate(resources=resources, statuses={self._key: task.status}))

        request = ConvergeTask(
            resource=task.resource,
            ref=ref,
            mode="keep",
            approved=task.approved,
            approved_fields=task.approved_fields,
            planned=current.changes,
            attached=task.attached,
        )
        result = await change(task.route, CONVERGE, request, f"Update `{ref.name}`")
        observed, error = result.observed or current, result.error
        task.note_untidy(result.cleanup_warning)
        task.status.warnings += result.warnings
        if error and error.is_capacity_error and not result.cleanup_warning:
            error.advice = error.advice or (
                f"It keeps what it had. `up --replace {self._key}` places it afresh."
            )
        if error is None:
            entry = Entry.of(task.resource, task.digest, observed.revisit)
            resources = [TrackedResource(ref=observed.ref, role="current")]
            await post(self._stack, StateUpdate(resources=resources, entries={self._key: entry}))
        return ResourceResult(
            status=finish_status(task.status, observed, error, now()), observed=observed
        )
