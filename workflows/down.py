"""`Down`: delete all that a stack owns, or let go of some of it."""

from typing import Any

from temporalio import workflow

from moorage.decisions.backoff import RETRY_EXPIRY_AFTER
from moorage.decisions.roles import still_kept
from moorage.decisions.statuses import settle_row
from moorage.decisions.verdict import outcome
from moorage.model.errors import Fault, fault
from moorage.model.messages import AWAIT_ROOM, MARK, Marking, MarkTask, RoomTask, Survey
from moorage.model.report import Report, Row
from moorage.model.state import Intent, Post, Record, Standing, Thing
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
    def progress(self, busy: dict[str, Row]) -> None:
        self._down.hear(busy)

    @workflow.signal
    def give_way(self) -> None:
        """A deletion that has begun is seen through."""


class Down(Run):
    async def act(self, record: Record) -> None:
        survey = await self.survey(record)
        reach = record.reach | self.blueprint.reach | self.options.reach
        self.off_record = self.ending.quiet = survey.off_record
        if survey.postponed:
            self.ending.quiet, self.report.outcome = True, "ready"
            self.report.warnings.append("its expiry waits for a run that someone has started")
        elif survey.fault:
            self.fail(survey.fault)
            self._try_expiry_again()
        elif not (reach.projects or reach.regions or record.things or self.blueprint.nodes):
            advice = "Give its stack file, so that what it made can be found by its marks."
            self.fail(fault("not_found", f"there is no record of a stack `{self.stack}`", advice))
        elif self.options.errand and _is_renewed(survey):
            self.ending.quiet, self.report.outcome = True, "ready"
            self._set_expiry(survey.expires)
            self.report.warnings.append("the stack has not expired after all")
        elif self.options.release:
            await self._release(survey)
        elif self.off_record:
            await self._delete(survey, Post())
        else:
            self.ending.standing = Standing()  # Or a watch would put back what is deleted.
            # An expiry is tried again, should this run never end.
            expires = now() + RETRY_EXPIRY_AFTER if self.options.errand else record.expires
            intent = Intent(scope=self.blueprint.scope, reach=reach, expires=expires)
            intent.deleting, intent.mandate = True, self.mandate
            await self._delete(survey, Post(report=self.report, intent=intent))
            await self.give_quota_back(record)

    async def _delete(self, survey: Survey, news: Post) -> None:
        going = {}
        for step in survey.plan.steps:
            found, row = survey.findings[step.key], Row(kind=step.kind, state="waiting")
            news.things += [Thing(handle=handle, role="gone") for handle in found.gone]
            news.things += [
                Thing(handle=h, role="doomed", mandate=self.mandate) for h in found.losers
            ]
            if step.error:
                settle_row(row, None, step.error, now()).state = "failed"
            else:
                going[step.key] = step.removes + (found.losers if self.off_record else [])
                row.waiting_for = "what needs it to be deleted"
            self.report.resources[step.key] = row
        await self.tell(news)

        needs = {key: found.needs for key, found in survey.findings.items()}
        await Teardown(self, going, needs).run()
        left = None if self.off_record else await self._await_clean_up(survey)
        self.report.outcome = outcome(self.report.resources.values(), "deleted")
        if why := survey.unread or left:
            self.fail(why)

        refused = {step.key for step in survey.plan.errors if step.action == "delete"}
        failed = {key for key, row in self.report.resources.items() if row.error}
        if self.report.error or failed - refused:
            self._try_expiry_again()
        else:
            self._set_expiry(None)

    async def _await_clean_up(self, survey: Survey) -> Fault | None:
        self.report.waiting_for = "losers of earlier runs to be removed"
        await self.tell(Post(report=self.report))
        room = await call(self.route, AWAIT_ROOM, RoomTask(stack=self.stack), "Wait for clean-up")
        self.report.waiting_for = ""
        planned = {handle.id for step in survey.plan.steps for handle in step.removes}
        unplanned = (still_kept(thing) for thing in room.kept if thing.handle.id not in planned)
        return room.fault or next(unplanned, None)

    def _try_expiry_again(self) -> None:
        if self.options.errand:
            self._set_expiry(now() + RETRY_EXPIRY_AFTER)

    def _set_expiry(self, expires: float | None) -> None:
        self.ending.sets_expiry, self.ending.expires = not self.off_record, expires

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
        handles += [h for key in self.options.release for h in survey.findings[key].unlabelled]
        things = [Thing(handle=handle, role="gone") for handle in handles]
        entries = dict.fromkeys(self.options.release)
        await post(self.stack, Post(things=things, entries=entries, rows=self.report.resources))
        self.ending.quiet, self.report.outcome = True, "ready"
        return None


def _is_renewed(survey: Survey) -> bool:
    """A stack of which nothing is left has no expiry either, and counts as deleted."""
    return bool(survey.plan.steps) if survey.expires is None else survey.expires > now()
