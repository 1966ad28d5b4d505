"""`Down`: delete all that a stack owns, or let go of some of it."""

from typing import Any

from temporalio import workflow

from moorage.contracts.faults import fault
from moorage.contracts.record import Intent, Post, Record, Standing, Thing
from moorage.contracts.report import Report, Row
from moorage.contracts.tasks import AWAIT_ROOM, MARK, Marking, MarkTask, RoomTask, Survey
from moorage.decisions.pacing import RETRY_EXPIRY_AFTER
from moorage.decisions.rows import settle_row
from moorage.decisions.verdict import outcome
from moorage.workflows.calling import call, change, now, post
from moorage.workflows.run import Run, read_request
from moorage.workflows.teardown import Teardown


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
    def progress(self, busy: dict[str, Row]) -> None:
        self._down.hear(busy)

    @workflow.signal
    def give_way(self) -> None:
        """A deletion that has begun is seen through."""


class Down(Run):
    async def act(self, record: Record) -> None:
        survey = await self.survey(record)
        reach = record.reach | self.blueprint.reach | self.options.reach
        if survey.fault:
            self.fail(survey.fault)
            self._try_expiry_again()
        elif not (reach.projects or reach.regions or record.things or self.blueprint.nodes):
            advice = "Give its stack file, so that what it made can be found by its marks."
            self.fail(fault("not_found", f"there is no record of a stack `{self.stack}`", advice))
        elif self.options.errand and _is_renewed(survey):
            self.ending.quiet, self.report.outcome = True, "ready"
            self.ending.sets_expiry, self.ending.expires = True, survey.expires
            self.report.warnings.append("the stack has not expired after all")
        elif self.options.release:
            await self._release(survey)
        else:
            intent = Intent(
                scope=self.blueprint.scope, reach=reach, expires=record.expires, deleting=True
            )
            await self._delete(survey, intent)
            await self.give_quota_back(record)

    async def _delete(self, survey: Survey, intent: Intent) -> None:
        self.ending.standing = Standing()  # Or a watch would put back what is deleted.
        news, going = Post(report=self.report, intent=intent), {}
        if self.options.errand:
            intent.expires = now() + RETRY_EXPIRY_AFTER  # Should this run never end.
        for step in survey.plan.steps:
            found, row = survey.findings[step.key], Row(kind=step.kind, state="waiting")
            news.things += [Thing(handle=handle, role="gone") for handle in found.gone]
            news.things += [Thing(handle=handle, role="doomed") for handle in found.losers]
            if step.error:
                settle_row(row, None, step.error, now()).state = "failed"
            else:
                going[step.key] = step.removes
                row.waiting_for = "what needs it to be deleted"
            self.report.resources[step.key] = row
        await post(self.stack, news)

        needs = {key: found.needs for key, found in survey.findings.items()}
        await Teardown(self, going, needs).run()
        self.report.waiting_for = "losers of earlier runs to be removed"
        await post(self.stack, Post(report=self.report))
        room = await call(self.route, AWAIT_ROOM, RoomTask(stack=self.stack), "Wait for clean-up")
        self.report.waiting_for = ""
        self.report.outcome = outcome(self.report.resources.values(), "deleted")
        if why := survey.unread or room.fault:
            self.fail(why)

        refused = {step.key for step in survey.plan.errors if step.action == "delete"}
        failed = {key for key, row in self.report.resources.items() if row.error}
        if self.report.error or failed - refused:
            self._try_expiry_again()
        else:
            self.ending.sets_expiry = True

    def _try_expiry_again(self) -> None:
        if self.options.errand:
            self.ending.sets_expiry, self.ending.expires = True, now() + RETRY_EXPIRY_AFTER

    async def _release(self, survey: Survey) -> None:
        steps = {step.key: step for step in survey.plan.steps}
        for key in self.options.release:
            if key not in steps:
                owned = ", ".join(steps) or "nothing"
                return self.fail(fault("not_found", f"the stack has no `{key}`; it has {owned}"))
            if why := survey.findings[key].fault:
                return self.fail(why)

        self.ending.standing = Standing()  # Or a watch would make another in its place.
        handles = [handle for key in self.options.release for handle in steps[key].removes]
        markings = [Marking(handle=handle, mark=None) for handle in handles]
        task = MarkTask(stack=self.stack, scope=self.blueprint.scope, markings=markings)
        if why := (await change(self.route, MARK, task, "Take the marks off")).fault:
            return self.fail(why)
        for key in self.options.release:
            row = Row(kind=steps[key].kind, outputs={"name": steps[key].name})
            self.report.resources[key] = settle_row(row, None, None, now())
            row.state, row.note = "released", "take it out of the stack file"
        things = [Thing(handle=handle, role="gone") for handle in handles]
        entries = dict.fromkeys(self.options.release)
        await post(self.stack, Post(things=things, entries=entries, rows=self.report.resources))
        self.ending.quiet, self.report.outcome = True, "ready"
        return None


def _is_renewed(survey: Survey) -> bool:
    """A stack of which nothing is left has no expiry either, and counts as deleted."""
    return bool(survey.plan.steps) if survey.expires is None else survey.expires > now()
