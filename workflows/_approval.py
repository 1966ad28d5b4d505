"""Holding a plan that deletes, replaces or shrinks until a person approves it."""

import contextlib

from temporalio import workflow

from moorage.decisions.statuses import refused_statuses
from moorage.decisions.verdict import outcome
from moorage.handlers.approval import ApprovalHandlers
from moorage.model.errors import error_info
from moorage.model.messages import PlanResult
from moorage.model.plan import Plan
from moorage.model.report import ResourceStatus
from moorage.model.state import StateUpdate
from moorage.workflows._run import Run, RunEnded
from moorage.workflows._temporal import now

_APPROVAL_LIMIT = 24 * 3600


class RunWithApproval(Run, ApprovalHandlers):
    @property
    def is_approved(self) -> bool:
        return self.options.yes or self.approved_digest is not None

    async def plan_until_approved(self) -> PlanResult:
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
            self.report.resources = refused_statuses(plan, now())
            self.report.outcome = outcome(self.report.resources.values(), "failed")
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
                lambda: self.is_approved or self.another_run_waits,
                timeout=_APPROVAL_LIMIT,
                timeout_summary="Until the plan is approved",
            )
        if not self.is_approved:
            raise RunEnded
        report.outcome = None
        self.display("running")
        await self.update_state(StateUpdate(report=report))
