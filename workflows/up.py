"""`Up`: make the cloud match a stack file."""

import contextlib
from collections.abc import Iterator
from typing import Any

from temporalio import workflow

from moorage.decisions.statuses import refused_statuses
from moorage.decisions.verdict import outcome
from moorage.handlers.runs import ApprovalHandlers
from moorage.model.errors import error_info
from moorage.model.messages import LabelTask, LabelUpdate, PlanResult
from moorage.model.plan import Plan
from moorage.model.report import Report, ResourceStatus
from moorage.model.state import DesiredStack, StateUpdate
from moorage.workflows._apply import Apply, apply_plan
from moorage.workflows._input import read_request
from moorage.workflows._run import Run, RunEnded
from moorage.workflows._teardown import delete_retired
from moorage.workflows._temporal import now
from moorage.workflows.expiry import write_expiry

_APPROVAL_LIMIT = 24 * 3600


@workflow.defn(name="Up")
class UpWorkflow(Run, ApprovalHandlers):
    @workflow.init
    def __init__(self, stack: Any = None, options: Any = None) -> None:
        super().__init__(read_request(stack, options, name_will_do=False))
        self.approved_digest = self.options.reviewed

    @workflow.run
    async def run(self, stack: Any = None, options: Any = None) -> Report:
        async with self.reporting():
            await self.prepare()
            await self.acquire_lease()
            planned = await self._plan_until_approved()
            with self._renewing_expiry() as expires:
                applied = await apply_plan(self, planned, expires, approved=self._is_approved)
                await delete_retired(applied)
                if planned.plan.needs_consent:
                    await self.restore_preempted()
                self._conclude()
            await self._label_with_expiry(applied)
        return self.report

    @property
    def _is_approved(self) -> bool:
        return self.options.yes or self.approved_digest is not None

    async def _plan_until_approved(self) -> PlanResult:
        """The cloud may change while a plan is held, so an approval is followed by a new plan."""
        while True:
            planned = await self.plan()
            self._require_sound(planned)
            if not self._needs_approval(planned.plan):
                return planned
            await self._await_approval(planned.plan)

    def _require_sound(self, planned: PlanResult) -> None:
        plan, reviewed = planned.plan, self.options.reviewed
        if planned.error:
            raise self.fail(planned.error)
        if plan.errors:
            self.report.outcome, self.report.resources = "failed", refused_statuses(plan, now())
            raise RunEnded
        if reviewed and reviewed != plan.digest:
            message = "the cloud or the stack has changed since the plan was saved"
            self.report.outcome = "needs_approval"
            self.report.error = error_info("conflict", message, "Review a new plan.")
            raise RunEnded

    def _needs_approval(self, plan: Plan) -> bool:
        if self.options.yes or self.approved_digest == plan.digest:
            return False
        return plan.needs_consent or (self.approved_digest is not None and bool(plan.pending))

    async def _await_approval(self, plan: Plan) -> None:
        report = self.report
        report.outcome, self.approved_digest = "needs_approval", None
        report.resources = {s.key: ResourceStatus(kind=s.kind, note=s.note) for s in plan.steps}
        self.display("needs_approval")
        await self.announce("needs_approval")
        await self.update_state(StateUpdate(report=report))
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self._is_approved or self.another_run_waits,
                timeout=_APPROVAL_LIMIT,
                timeout_summary="Until the plan is approved",
            )
        if not self._is_approved:
            raise RunEnded
        report.outcome = None
        self.display("running")
        await self.update_state(StateUpdate(report=report))

    @contextlib.contextmanager
    def _renewing_expiry(self) -> Iterator[int | None]:
        """Gives an expiry that holds if the run never ends, and cannot fall due before it does."""
        nodes, ttl = self.graph.nodes.values(), self.graph.ttl
        longest = max((node.timeout + node.placement.wait for node in nodes), default=0)
        self.result.sets_expiry = True
        try:
            yield None if ttl is None else int(now() + longest + ttl)
        finally:
            self.result.expires = None if ttl is None else int(now() + ttl) + 1

    def _conclude(self) -> None:
        self.result.desired_stack = DesiredStack(document=self.document, watch=self.graph.watch)
        self.report.outcome = outcome(self.report.resources.values(), "ready")

    async def _label_with_expiry(self, applied: Apply) -> None:
        expires = int(self.result.expires or 0) or None
        refs = [each.observed.ref for each in applied.home.results.values() if each.observed]
        if self.report.outcome != "ready":
            refs += [old for existing in applied.home.states.values() for old in existing.retired]
        updates = [
            LabelUpdate(ref=ref, ownership=ref.ownership.model_copy(update={"expires": expires}))
            for ref in refs
            if ref.ownership and ref.ownership.expires != expires
        ]
        if updates:
            await self.update_state(StateUpdate(intent=applied.intent(expires)))
            identity = self.graph.identity
            task = LabelTask(stack=self.stack, identity=identity, updates=updates, only_expiry=True)
            self.report.warnings += await write_expiry(task)
