"""The messages of the workflows that hold a stack's lease: `Up`, `Down` and `Reconcile`."""

from typing import Any

from temporalio import workflow

from moorage.decisions import summaries
from moorage.model.graph import RunOptions
from moorage.model.report import Report, ResourceStatus


class RunHandlers:
    report: Report
    another_run_waits = False

    @workflow.signal
    def progress(self, busy: dict[str, ResourceStatus]) -> None:
        """Activities tell the stack's record what they wait for, and it passes that on."""
        for key, status in busy.items():
            if (own := self.report.resources.get(key)) and own.finished is None:
                own.state, own.waiting_for = status.state, status.waiting_for
                own.trying = status.trying
        workflow.set_current_details(summaries.details(self.report))

    @workflow.signal
    def give_way(self) -> None:
        """Another run wants the stack. One that waits for approval or only repairs drift ends."""
        self.another_run_waits = True


class ApprovalHandlers:
    report: Report
    options: RunOptions
    approved_digest: str | None = None

    @workflow.signal
    def approve(self, digest: Any = None) -> None:
        """Let the held plan go. With a digest, only if that is the plan."""
        plan = self.report.plan
        if plan is None and isinstance(digest, str):  # An upgrade has restarted a held run.
            self.approved_digest = digest
        elif plan and self.report.outcome == "needs_approval" and digest in (None, plan.digest):
            self.approved_digest = plan.digest

    @workflow.signal
    def approve_all(self) -> None:
        """An `up --yes` has joined this run."""
        self.options.yes = True
