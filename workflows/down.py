"""`Down`: delete all that a stack owns, or let go of some of it."""

from typing import Any

from temporalio import workflow

from moorage.decisions.backoff import RETRY_EXPIRY_AFTER
from moorage.decisions.roles import still_kept
from moorage.decisions.statuses import finish_status
from moorage.decisions.verdict import outcome
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.messages import AWAIT_ROOM, MARK, LabelUpdate, LabelTask, CleanUpWait, PlanResult
from moorage.model.report import Report, ResourceStatus
from moorage.model.state import Intent, StateUpdate, Record, DesiredStack, TrackedResource
from moorage.workflows._run import Run, read_request
from moorage.workflows._teardown import Teardown
from moorage.workflows._temporal import call, change, now, post


@workflow.defn(name="Down")
class DownWorkflow:
    @workflow.init
    def __init__(self, stack: Any = None, options: Any = None) -> None:
        request = read_request(stack, options, name_will_do=True)
        request.options.down = True
        self._down = Down(request)

    @workflow.run
    async def run(self, stack: Any = None, options: Any = None) -> Report:
        """`stack` is its name, or the whole stack, which needs no stored record."""
        return await self._down.execute()

    @workflow.signal
    def progress(self, busy: dict[str, ResourceStatus]) -> None:
        self._down.hear(busy)

    @workflow.signal
    def give_way(self) -> None:
        """A deletion that has begun is seen through."""


class Down(Run):
    async def act(self, record: Record) -> None:
        planned = await self.planned(record)
        search_scope = record.search_scope | self.graph.search_scope | self.options.search_scope
        self.off_record = self.result.quiet = planned.off_record
        if planned.postponed:
            self.result.quiet, self.report.outcome = True, "ready"
            self.report.warnings.append("its expiry waits for a run that someone has started")
        elif planned.error:
            self.fail(planned.error)
            self._try_expiry_again()
        elif not (
            search_scope.projects or search_scope.regions or record.resources or self.graph.nodes
        ):
            advice = "Give its stack file, so that what it made can be found by its marks."
            self.fail(
                error_info("not_found", f"there is no record of a stack `{self.stack}`", advice)
            )
        elif self.options.timer and _is_renewed(planned):
            self.result.quiet, self.report.outcome = True, "ready"
            self._set_expiry(planned.expires)
            self.report.warnings.append("the stack has not expired after all")
        elif self.options.release:
            await self._release(planned)
        elif self.off_record:
            await self._delete(planned, StateUpdate())
        else:
            self.result.desired_stack = DesiredStack()  # Or a watch would put back what is deleted.
            # An expiry is tried again, should this run never end.
            expires = now() + RETRY_EXPIRY_AFTER if self.options.timer else record.expires
            intent = Intent(
                identity=self.graph.identity, search_scope=search_scope, expires=expires
            )
            intent.deleting, intent.mandate = True, self.mandate
            await self._delete(planned, StateUpdate(report=self.report, intent=intent))
            await self.give_quota_back(record)

    async def _delete(self, planned: PlanResult, update: StateUpdate) -> None:
        going = {}
        for step in planned.plan.steps:
            found, status = (
                planned.observed_states[step.key],
                ResourceStatus(kind=step.kind, state="waiting"),
            )
            update.resources += [TrackedResource(ref=ref, role="gone") for ref in found.gone]
            update.resources += [
                TrackedResource(ref=h, role="pending_deletion", mandate=self.mandate)
                for h in found.leftovers
            ]
            if step.error:
                finish_status(status, None, step.error, now()).state = "failed"
            else:
                going[step.key] = step.removes + (found.leftovers if self.off_record else [])
                status.waiting_for = "what needs it to be deleted"
            self.report.resources[step.key] = status
        await self.tell(update)

        needs = {key: found.needs for key, found in planned.observed_states.items()}
        await Teardown(self, going, needs).run()
        left = None if self.off_record else await self._await_clean_up(planned)
        self.report.outcome = outcome(self.report.resources.values(), "deleted")
        if error := planned.unread or left:
            self.fail(error)

        refused = {step.key for step in planned.plan.errors if step.action == "delete"}
        failed = {key for key, status in self.report.resources.items() if status.error}
        if self.report.error or failed - refused:
            self._try_expiry_again()
        else:
            self._set_expiry(None)

    async def _await_clean_up(self, planned: PlanResult) -> ErrorInfo | None:
        self.report.waiting_for = "losers of earlier runs to be removed"
        await self.tell(StateUpdate(report=self.report))
        room = await call(
            self.route, AWAIT_ROOM, CleanUpWait(stack=self.stack), "Wait for clean-up"
        )
        self.report.waiting_for = ""
        planned = {ref.id for step in planned.plan.steps for ref in step.removes}
        unplanned = (still_kept(tracked) for tracked in room.kept if tracked.ref.id not in planned)
        return room.error or next(unplanned, None)

    def _try_expiry_again(self) -> None:
        if self.options.timer:
            self._set_expiry(now() + RETRY_EXPIRY_AFTER)

    def _set_expiry(self, expires: float | None) -> None:
        self.result.sets_expiry, self.result.expires = not self.off_record, expires

    async def _release(self, planned: PlanResult) -> None:
        steps = {step.key: step for step in planned.plan.steps}
        for key in self.options.release:
            if key not in steps:
                owned = ", ".join(steps) or "nothing"
                return self.fail(
                    error_info("not_found", f"the stack has no `{key}`; it has {owned}")
                )
            if error := planned.observed_states[key].error:
                return self.fail(error)

        self.result.desired_stack = DesiredStack()  # Or a watch would make another in its place.
        refs = [ref for key in self.options.release for ref in steps[key].removes]
        updates = [LabelUpdate(ref=ref, ownership=None) for ref in refs]
        task = LabelTask(stack=self.stack, identity=self.graph.identity, updates=updates)
        if error := (await change(self.route, MARK, task, "Take the marks off")).error:
            return self.fail(error)
        for key in self.options.release:
            status = ResourceStatus(kind=steps[key].kind, outputs={"name": steps[key].name})
            self.report.resources[key] = finish_status(status, None, None, now())
            status.state, status.note = "released", "take it out of the stack file"
        refs += [h for key in self.options.release for h in planned.observed_states[key].unlabelled]
        resources = [TrackedResource(ref=ref, role="gone") for ref in refs]
        entries = dict.fromkeys(self.options.release)
        await post(
            self.stack,
            StateUpdate(resources=resources, entries=entries, statuses=self.report.resources),
        )
        self.result.quiet, self.report.outcome = True, "ready"
        return None


def _is_renewed(planned: PlanResult) -> bool:
    """A stack of which nothing is left has no expiry either, and counts as deleted."""
    return bool(planned.plan.steps) if planned.expires is None else planned.expires > now()
