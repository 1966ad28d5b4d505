"""A placement's side of a preemption."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from moorage.handlers.preemption import PreemptorHandlers, QuotaHandlers
from moorage.model.children import ResourceTask
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.offering import Offering
from moorage.model.placement import Preempted
from moorage.model.preemption import DryRunTask, Preemption, Shortfall, domain_of
from moorage.workflows.preemption import PreemptWorkflow, start_when_free


class Preemptor:
    def __init__(
        self,
        task: ResourceTask,
        inbox: PreemptorHandlers,
        show_waiting: Callable[[str], Awaitable[None]],
    ) -> None:
        self._task, self._inbox, self._show_waiting = task, inbox, show_waiting
        self._preempt: workflow.ChildWorkflowHandle[Any, None] | None = None

    async def ask(self, refused: list[tuple[Offering, ErrorInfo]]) -> Preempted:
        """Have other stacks shrunk for whichever offering harms them least."""
        resource, route, inbox = self._task.resource, self._task.route, self._inbox
        await self._show_waiting("its turn to preempt")
        inbox.victims, inbox.preemption = [], None
        refs = [offering.ref for offering, _ in refused]
        refusals = {offering.address: error for offering, error in refused}
        task = DryRunTask(resource=resource, candidates=refs, refusals=refusals)
        domain, preemption = (
            domain_of(refs[0], resource.identity),
            Preemption(route=route, task=task),
        )
        self._preempt = await start_when_free(route, domain, PreemptWorkflow.run, preemption)

        await workflow.wait_condition(lambda: self._is_answered() or bool(inbox.victims))
        if not self._is_answered():
            await self._show_waiting(f"{', '.join(inbox.victims)} to yield")
            await workflow.wait_condition(self._is_answered)
        if (answer := self._inbox.preemption) is None:
            error = error_info("internal", "the preemption ended early")
            return Preempted(
                None, [Shortfall(candidate=ref.candidate, error=error) for ref in refs]
            )
        self._task.status.warnings += answer.warnings
        return Preempted(answer.ref, answer.shortfalls)

    def warnings(self) -> list[str]:
        victims = self._inbox.victims if self._preempt else []
        return [f"took quota from {', '.join(victims)}"] if victims else []

    async def release_quota(self, *, placed: bool) -> None:
        """After a failure, wait for the victims to regrow: an embedded worker ends with the run."""
        preempt, self._preempt = self._preempt, None
        if preempt is None:
            return
        run = workflow.get_external_workflow_handle(
            preempt.id, run_id=preempt.first_execution_run_id
        )
        with contextlib.suppress(ApplicationError):
            await run.signal(QuotaHandlers.settled, placed)
        if not placed:
            await workflow.wait_condition(preempt.done)

    def _is_answered(self) -> bool:
        return self._inbox.preemption is not None or self._preempt is None or self._preempt.done()
