"""The signals that approve a held plan."""

from typing import Any

from temporalio import workflow

from moorage.model.graph import RunOptions
from moorage.model.report import Report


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
