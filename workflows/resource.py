"""One resource of a run: keep and change what stands, or place a new one."""

import asyncio

from temporalio import workflow

from moorage.decisions.destruction import SEE_THE_PLAN
from moorage.decisions.statuses import settle_row
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.errors import Fault, fault
from moorage.model.messages import (
    CONVERGE,
    INSPECT,
    MARK,
    REMOVE,
    ConvergeTask,
    InspectTask,
    Marking,
    MarkTask,
    RemoveTask,
)
from moorage.model.preemption import DryRun
from moorage.model.report import Activity, Working
from moorage.model.resource import Seen
from moorage.model.state import Entry, Post, Thing
from moorage.workflows._placement import Placement
from moorage.workflows._preemption import Borrowing
from moorage.workflows._search_attributes import set_attributes
from moorage.workflows._temporal import call, change, now, post


@workflow.defn(name="Resource")
class ResourceWorkflow:
    @workflow.init
    def __init__(self, task: ResourceTask) -> None:
        self._task = task
        self._stack, self._key = task.want.stack, task.want.node.key
        self._borrowing = Borrowing(task)

    @workflow.signal
    def yielding(self, victims: list[str]) -> None:
        self._borrowing.victims = victims

    @workflow.signal
    def granted(self, answer: DryRun) -> None:
        self._borrowing.answer = answer

    @workflow.run
    async def run(self, task: ResourceTask) -> ResourceResult:
        task.row.started = task.row.started or now()
        set_attributes(task.route, self._stack, task.want.node.kind, "running")
        try:
            result = await self._converge()
        except asyncio.CancelledError:
            task.row.state, task.row.finished = "cancelled", now()
            task.row.trying, task.row.waiting_for, task.row.waits_until = [], "", None
            result = ResourceResult(row=task.row)
        set_attributes(task.route, self._stack, task.want.node.kind, result.row.state)
        return result

    async def _converge(self) -> ResourceResult:
        task = self._task
        await self._sweep_after_the_gone()
        if why := await self._refresh() or await self._take_ownership():
            return ResourceResult(row=settle_row(task.row, None, why, now()))
        current = task.finding.current
        if current and current.can_stay and not task.replace:
            return await self._keep(current)
        return await Placement(task, self._borrowing).run()

    async def _sweep_after_the_gone(self) -> None:
        """Deleted by hand, or by a cancelled run, a thing leaves parts. Litter fails no run."""
        task = self._task
        while task.finding.gone:
            handle = task.finding.gone.pop()
            request = RemoveTask(
                stack=self._stack,
                scope=task.want.scope,
                handle=handle,
                timeout=task.want.node.timeout,
                inherited=True,  # If it is there after all, it stays: this has no mandate.
            )
            await change(task.route, REMOVE, request, f"Clear what `{handle.name}` left")

    async def _refresh(self) -> Fault | None:
        task = self._task
        if not (task.stale and (task.finding.current or task.want.node.adopt)):
            return None
        again = InspectTask(want=task.want, earlier=task.finding, replace=task.replace)
        inspection = await call(task.route, INSPECT, again, f"Look at `{self._key}` again")
        finding, step = inspection.finding, inspection.step
        finding.mark = finding.mark or task.finding.mark
        task.finding, task.stale = finding, False
        task.doomed += finding.losers
        if things := [Thing(handle=handle, role="gone") for handle in finding.gone] + [
            Thing(handle=handle, role="doomed") for handle in finding.losers
        ]:
            await post(self._stack, Post(things=things))
        foreseen = task.consent and task.approved is None
        if step.action == "replace" and not foreseen and not step.error:
            return fault("invalid", f"the plan did not foresee that {step.reason}", SEE_THE_PLAN)
        return step.error

    async def _take_ownership(self) -> Fault | None:
        task = self._task
        current, mark = task.finding.current, task.finding.mark
        if current is None or current.handle.mark == mark:
            return None
        task.row.state = "updating"
        await post(self._stack, Post(rows={self._key: task.row}))
        marking = Marking(handle=current.handle, mark=mark)
        request = MarkTask(stack=self._stack, scope=task.want.scope, markings=[marking])
        done = await change(task.route, MARK, request, f"Mark `{current.handle.name}`")
        current.handle = current.handle.marked(mark)
        return done.fault

    async def _keep(self, current: Seen) -> ResourceResult:
        task, handle = self._task, current.handle
        doing: Working = "updating" if current.changes else "waiting"
        task.row.trying = [Activity(address=handle.address, state=doing)]
        things = [Thing(handle=handle, role="current")]
        await post(self._stack, Post(things=things, rows={self._key: task.row}))

        request = ConvergeTask(
            want=task.want,
            handle=handle,
            mode="keep",
            consent=task.consent,
            approved=task.approved,
            planned=current.changes,
            attached=task.attached,
        )
        result = await change(task.route, CONVERGE, request, f"Update `{handle.name}`")
        seen, why = result.seen or current, result.fault
        task.note_untidy(result.untidy)
        task.row.warnings += result.warnings
        if why and why.is_shortage and not result.untidy:
            why.advice = why.advice or (
                f"It keeps what it had. `up --replace {self._key}` places it afresh."
            )
        if why is None:
            entry = Entry.of(task.want, task.digest, seen.revisit)
            things = [Thing(handle=seen.handle, role="current")]
            await post(self._stack, Post(things=things, entries={self._key: entry}))
        return ResourceResult(row=settle_row(task.row, seen, why, now()), seen=seen)
