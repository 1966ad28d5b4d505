"""`Down`: delete all that a stack owns, or release some of it."""

from typing import Any

from temporalio import workflow

from moorage.activities.labels import write_labels
from moorage.decisions.statuses import finish_status
from moorage.model.errors import error_info
from moorage.model.messages import LabelTask, LabelUpdate, PlanResult
from moorage.model.report import Report, ResourceStatus
from moorage.model.state import StateUpdate, TrackedResource
from moorage.workflows._input import read_request
from moorage.workflows._run import Run
from moorage.workflows._teardown import delete_stack
from moorage.workflows._temporal import now, write_activity


@workflow.defn(name="Down")
class DownWorkflow(Run):
    @workflow.init
    def __init__(self, stack: Any = None, options: Any = None) -> None:
        super().__init__(read_request(stack, options, name_will_do=True))
        self.options.down = True

    @workflow.run
    async def run(self, stack: Any = None, options: Any = None) -> Report:
        """`stack` is its name, or the whole stack, which needs no stored record."""
        async with self.reporting():
            await self.prepare()
            await self.acquire_lease()
            planned = await self.plan()
            self._require_known(planned)
            if self.options.release:
                await self._release(planned)
            elif await delete_stack(self, planned, expires=self.record.expires):
                self.result.sets_expiry = True
        return self.report

    def _require_known(self, planned: PlanResult) -> None:
        if planned.error:
            raise self.fail(planned.error)
        scope = self.record.search_scope | self.options.search_scope
        if not (scope.places or self.record.resources or self.graph.nodes):
            message = f"there is no record of a stack `{self.stack}`"
            advice = "Give its stack file, so that its resources can be found by their labels."
            raise self.fail(error_info("not_found", message, advice))

    async def _release(self, planned: PlanResult) -> None:
        keys, steps = self.options.release, {step.key: step for step in planned.plan.steps}
        for key in keys:
            if key not in steps:
                message = f"the stack has no `{key}`; it has {', '.join(steps) or 'nothing'}"
                raise self.fail(error_info("not_found", message))
            if error := planned.states[key].error:
                raise self.fail(error)

        self.result.stops_watch = True  # Or it would create another in its place.
        refs = [ref for key in keys for ref in steps[key].removes]
        updates = [LabelUpdate(ref=ref, ownership=None) for ref in refs]
        task = LabelTask(stack=self.stack, identity=self.graph.identity, updates=updates)
        done = await write_activity(self.route, write_labels, task, "Remove the ownership labels")
        if done.error:
            raise self.fail(done.error)
        for key in keys:
            status = ResourceStatus(kind=steps[key].kind, outputs={"name": steps[key].name})
            self.report.resources[key] = finish_status(status, None, None, now())
            status.state, status.note = "released", "take it out of the stack file"
        refs += [ref for key in keys for ref in planned.states[key].unlabelled]
        update = StateUpdate(
            resources=[TrackedResource(ref=ref, role="gone") for ref in refs],
            entries=dict.fromkeys(keys),
            statuses=self.report.resources,
        )
        await self.update_state(update)
        self.result.quiet, self.report.outcome = True, "ready"
