"""The messages of the workflows that hold a stack's lease: `Up`, `Down` and `Reconcile`."""

from temporalio import workflow

from moorage.decisions import summaries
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
