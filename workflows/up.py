"""`Up`: make the cloud match a stack file."""

import contextlib
from collections.abc import Iterator
from typing import Any

from temporalio import workflow

from moorage.decisions.verdict import outcome
from moorage.model.messages import LabelTask, LabelUpdate
from moorage.model.report import Report
from moorage.model.state import DesiredStack, StateUpdate
from moorage.workflows._apply import Apply, apply_plan
from moorage.workflows._approval import RunWithApproval
from moorage.workflows._input import read_request
from moorage.workflows._move_off import finish_moves
from moorage.workflows._teardown import delete_retired, release_pools
from moorage.workflows._temporal import now
from moorage.workflows.expiry import write_expiry


@workflow.defn(name="Up")
class UpWorkflow(RunWithApproval):
    @workflow.init
    def __init__(self, stack: Any = None, options: Any = None) -> None:
        super().__init__(read_request(stack, options, name_will_do=False))
        self.approved_digest = self.options.reviewed

    @workflow.run
    async def run(self, stack: Any = None, options: Any = None) -> Report:
        async with self.reporting():
            await self.prepare()
            await self.acquire_lease()
            planned = await self.plan_until_approved()
            self.result.unfinished_document = self.document
            with self._renewing_expiry() as expires:
                applied = await apply_plan(self, planned, expires, approved=self.is_approved)
                if applied.needs_a_new_plan:
                    applied = await self._apply_a_new_plan(applied)
                await finish_moves(applied)
                await release_pools(applied)
                await delete_retired(applied)
                if self.report.plan and self.report.plan.needs_consent:
                    await self.restore_preempted()
                self._conclude()
            await self._label_with_expiry(applied)
        return self.report

    async def _apply_a_new_plan(self, first: Apply) -> Apply:
        """It needs approval as any plan does. The report's plan goes on showing what is done."""
        assert self.report.plan
        done = {s.key: s for s in self.report.plan.pending if first.primary.is_ready(s.key)}
        await self.prepare()
        await self.acquire_lease()  # It has the lease, and gets the record as it is now.
        self.options.replace = [key for key in self.options.replace if key not in done]
        planned = await self.plan_until_approved()
        steps = [done.get(step.key, step) for step in planned.plan.steps]
        self.report.plan = planned.plan.model_copy(update={"steps": steps})
        self.report.warnings.append("a pool was moved or deleted meanwhile, so it planned again")
        return await apply_plan(self, planned, self._safe_expiry(), approved=self.is_approved)

    def _safe_expiry(self) -> int | None:
        """One that holds if the run never ends, and cannot fall due before it does."""
        nodes, ttl = self.graph.nodes.values(), self.graph.ttl
        longest = max((n.timeout + n.placement.longest_wait(now()) for n in nodes), default=0)
        return None if ttl is None else int(now() + longest + ttl)

    @contextlib.contextmanager
    def _renewing_expiry(self) -> Iterator[int | None]:
        ttl, self.result.sets_expiry = self.graph.ttl, True
        try:
            yield self._safe_expiry()
        finally:
            self.result.expires = None if ttl is None else int(now() + ttl) + 1

    def _conclude(self) -> None:
        self.result.unfinished_document = None
        self.result.desired_stack = DesiredStack(document=self.document, watch=self.graph.watch)
        self.report.outcome = outcome(self.report.resources.values(), "ready")

    async def _label_with_expiry(self, applied: Apply) -> None:
        expires = int(self.result.expires or 0) or None
        refs = [each.observed.ref for each in applied.primary.results.values() if each.observed]
        for existing in applied.primary.states.values():
            refs += [*existing.moved_from, *filter(None, [existing.trial])]
            refs += existing.retired if self.report.outcome != "ready" else []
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
