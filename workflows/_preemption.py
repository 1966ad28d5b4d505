"""A placement's side of a preemption."""

import contextlib
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from moorage.model.children import ResourceTask
from moorage.model.preemption import DryRun, DryRunTask, Preemption, domain_of
from moorage.model.resource import ResourceRef
from moorage.workflows.preemption import take_turn


class Borrowing:
    def __init__(self, task: ResourceTask) -> None:
        self._task = task
        self._preempt: workflow.ChildWorkflowHandle[Any, None] | None = None
        self.victims: list[str] = []
        self.answer: DryRun | None = None

    async def ask(self, candidates: list[ResourceRef], refusals: dict[str, str]) -> None:
        resource, route = self._task.resource, self._task.route
        self.victims, self.answer = [], None
        task = DryRunTask(resource=resource, candidates=candidates, refusals=refusals)
        preemption = Preemption(route=route, task=task)
        domain = domain_of(candidates[0], resource.identity)
        self._preempt = await take_turn(route, domain, "Preempt", preemption)

    @property
    def is_answered(self) -> bool:
        return self.answer is not None or self._preempt is None or self._preempt.done()

    async def settle(self, *, placed: bool) -> None:
        """After a failure, stay until the victims are whole: an embedded worker ends with us."""
        preempt, self._preempt = self._preempt, None
        if preempt is None:
            return
        with contextlib.suppress(ApplicationError):
            await workflow.get_external_workflow_handle(
                preempt.id, run_id=preempt.first_execution_run_id
            ).signal("settled", placed)
        if not placed:
            await workflow.wait_condition(preempt.done)
