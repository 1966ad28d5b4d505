"""`Up`: converge a stack."""

import asyncio
import contextlib
from typing import Any

from temporalio import workflow

from moorage.decisions.statuses import settle_row, skipped_row
from moorage.decisions.verdict import outcome
from moorage.model.errors import fault
from moorage.model.messages import Marking, MarkTask, Request, Survey
from moorage.model.plan import Plan
from moorage.model.report import Report, Row
from moorage.model.state import Entry, Intent, Post, Record, Standing, Thing
from moorage.workflows._apply import Rollout
from moorage.workflows._failover import Relocation
from moorage.workflows._run import Run, read_request, together
from moorage.workflows._teardown import Teardown
from moorage.workflows._temporal import now, post
from moorage.workflows.expiry import write_expiry

_APPROVAL_LIMIT = 24 * 3600


@workflow.defn(name="Up")
class UpWorkflow:
    @workflow.init
    def __init__(self, stack: Any = None, options: Any = None) -> None:
        self._up = Up(read_request(stack, options, name_will_do=False))

    @workflow.run
    async def run(self, stack: Any = None, options: Any = None) -> Report:
        return await self._up.execute()

    @workflow.signal
    def approve(self, digest: Any = None) -> None:
        """Let the held plan go. With a digest, only if that is the plan that is held."""
        report = self._up.report
        held = report.plan if report.outcome == "needs_approval" else None
        if held and digest in (None, held.digest):
            self._up.approved = held.digest

    @workflow.signal
    def progress(self, busy: dict[str, Row]) -> None:
        self._up.hear(busy)

    @workflow.signal
    def consent(self) -> None:
        """An `up --yes` has joined this run."""
        self._up.options.yes = True

    @workflow.signal
    def give_way(self) -> None:
        """Another run wants the stack: end if this one is only waiting, or only an errand."""
        self._up.in_the_way = True
        if self._up.options.errand:
            self._up.stop()


class Up(Run):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._document = request.document
        self.approved = self.options.reviewed
        self.in_the_way = False
        self.ending.quiet = self.options.errand is not None

    async def act(self, record: Record) -> None:
        survey = await self.survey(record)
        if self.options.errand:
            return await self._run_errand(survey, record)
        while self._is_sound(survey) and not self._has_consent(survey.plan):
            if not await self._await_approval(survey.plan):
                return None
            survey = await self.survey(record)
        if self.report.outcome is None:
            await self._apply_in_full(survey, record)
        return None

    def _is_sound(self, survey: Survey) -> bool:
        plan, reviewed = survey.plan, self.options.reviewed
        if survey.fault:
            self.fail(survey.fault)
        elif plan.errors:
            self.report.outcome = "failed"
            for step in plan.steps:
                row = skipped_row(step.kind, "nothing was started", now())
                if step.error:
                    row = settle_row(Row(kind=step.kind), None, step.error, now())
                    row.state = "failed"
                self.report.resources[step.key] = row
        elif reviewed and reviewed != plan.digest:
            message = "the cloud or the stack has changed since the plan was saved"
            self.report.outcome = "needs_approval"
            self.report.error = fault("conflict", message, "Review a new plan.")
        return self.report.outcome is None

    def _has_consent(self, plan: Plan) -> bool:
        unchanged_since_approval = self.approved == plan.digest
        asks = plan.needs_consent or (self.approved is not None and bool(plan.pending))
        return self.options.yes or unchanged_since_approval or not asks

    async def _await_approval(self, plan: Plan) -> bool:
        report = self.report
        report.outcome, self.approved = "needs_approval", None
        report.resources = {step.key: Row(kind=step.kind, note=step.note) for step in plan.steps}
        self.display("needs_approval")
        report.warnings += await self.announce("needs_approval")
        await post(self.stack, Post(report=report))
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: bool(self.approved or self.options.yes or self.in_the_way),
                timeout=_APPROVAL_LIMIT,
                timeout_summary="Until the plan is approved",
            )
        if not (self.approved or self.options.yes):
            return False
        report.outcome = None
        self.display("running")
        await post(self.stack, Post(report=report))
        return True

    async def _apply_in_full(self, survey: Survey, record: Record) -> None:
        nodes, ttl = self.blueprint.nodes.values(), self.blueprint.ttl
        # Stands if the run never ends, and so must not fall due while it is still going.
        longest = max((node.timeout + node.strategy.wait for node in nodes), default=0)
        expires = None if ttl is None else int(now() + longest + ttl)
        self.ending.sets_expiry = True
        try:
            rollout = await self._roll_out(survey, record, expires, leave=set())
            await self._remove_what_is_left_over(rollout, record)
            if any(step.needs_consent for step in survey.plan.steps):
                await self.give_quota_back(record)
            self.ending.standing = Standing(document=self._document, watch=self.blueprint.watch)
            self.report.outcome = outcome(self.report.resources.values(), "ready")
        finally:
            self.ending.expires = None if ttl is None else int(now() + ttl) + 1
        await self._write_expiry(rollout)

    async def _run_errand(self, survey: Survey, record: Record) -> None:
        """Nobody is there to consent, so whatever needs it is left, and reported as drift."""
        plan, watch = survey.plan, self.blueprint.watch
        if survey.fault:
            return self.fail(survey.fault)
        due = {
            key for key, entry in record.entries.items() if (entry.revisit or now() + 1) <= now()
        }
        doable = {
            step.key
            for step in plan.pending
            if step.action in ("create", "update") and not (step.needs_consent or plan.errors)
            if step.key in due or (watch and watch.repair)
        }
        self.report.outcome = "ready"
        if doable:
            self.ending.quiet, self.report.outcome = False, None
            leave = {step.key for step in plan.pending} - doable
            await self._roll_out(survey, record, int(record.expires or 0) or None, leave)
            self.report.outcome = outcome(self.report.resources.values(), "ready")
        mended = {key for key in doable if self.report.resources[key].state == "ready"}
        if repaired := sorted(mended - due):
            self.report.warnings.append(f"`watch` repaired drift in {', '.join(repaired)}")
        if left := [step for step in plan.pending if step.key not in mended]:
            self.ending.drift = plan.model_copy(update={"steps": left})
        return None

    async def _roll_out(
        self, survey: Survey, record: Record, expires: int | None, leave: set[str]
    ) -> Rollout:
        rollout = Rollout(self, survey, record, expires)
        self.report.resources = {}
        rollout.settle_at_once(leave)
        for step in survey.plan.steps:
            if step.key not in rollout.nodes and step.removes and step.key not in leave:
                row = Row(kind=step.kind, state="waiting", waiting_for="the rest to be ready")
                self.report.resources[step.key] = row
        self.display()
        await post(self.stack, self._opening(rollout, record, expires))

        unsettled = [key for key in rollout.nodes if key not in rollout.home.results]
        moves = Relocation.for_new_hosts(rollout)
        jobs = [rollout.settle(unsettled, rollout.home), *(move.run() for move in moves)]
        try:
            await together([asyncio.create_task(job) for job in jobs])
        except asyncio.CancelledError:
            for move in moves:
                move.withdraw_verdicts()
            raise
        return rollout

    def _opening(self, rollout: Rollout, record: Record, expires: int | None) -> Post:
        """Bring the record into line with the survey, which is how a lost one is rebuilt."""
        blueprint = self.blueprint
        intent = Intent(
            scope=blueprint.scope, reach=blueprint.reach, expires=expires, webhook=self.webhook
        )
        news = Post(report=self.report, intent=intent)
        outputs = {key: result.row.outputs for key, result in rollout.home.results.items()}
        for key, entry in record.entries.items():
            if key not in rollout.steps:
                news.entries[key] = None
            elif key in rollout.nodes and entry.digest != rollout.nodes[key].digest:
                news.entries[key] = entry.model_copy(update={"digest": ""})
        approved = self.options.yes or self.approved is not None
        mandate = self.mandate if approved else None
        for key, found in rollout.home.findings.items():
            news.things += [Thing(handle=handle, role="gone") for handle in found.gone]
            news.things += [Thing(handle=h, role="doomed", mandate=mandate) for h in found.losers]
            news.things += [Thing(handle=handle, role="retired") for handle in found.retired]
            news.things += [
                Thing(handle=h, role="attempt", inherited=True) for h in found.resumable
            ]
            if found.current and found.current.handle.mark:
                news.things.append(Thing(handle=found.current.handle, role="current"))
            if found.current and key in outputs and rollout.steps[key].action == "none":
                want, digest = blueprint.want(key, outputs), blueprint.nodes[key].digest
                news.entries[key] = Entry.of(want, digest, found.current.revisit)
        return news

    async def _remove_what_is_left_over(self, rollout: Rollout, record: Record) -> None:
        """Nothing that works goes until what takes its place is ready."""
        rows, findings = self.report.resources, rollout.home.findings
        leftover = {key: found.retired for key, found in findings.items() if found.retired}
        going = {}
        for key, handles in leftover.items():
            successors = [key, *rollout.descendants(key)] if key in rollout.nodes else rollout.nodes
            if all(rows[successor].state == "ready" for successor in successors):
                going[key] = handles
            elif key in rollout.nodes:
                names = ", ".join(f"`{handle.name}`" for handle in handles)
                rows[key].warnings.append(f"{names} stays until what replaces it is all ready")
            else:
                rows[key] = skipped_row(rows[key].kind, "kept until the rest is ready", now())
        needs = {
            key: rollout.nodes[key].needs if key in rollout.nodes else findings[key].needs
            for key in leftover
        }
        await Teardown(self, going, needs, record.entries).run()

    async def _write_expiry(self, rollout: Rollout) -> None:
        expires = int(self.ending.expires or 0) or None
        standing = [result.seen.handle for result in rollout.home.results.values() if result.seen]
        if self.report.outcome != "ready":
            standing += [old for found in rollout.home.findings.values() for old in found.retired]
        markings = [
            Marking(handle=handle, mark=handle.mark.model_copy(update={"expires": expires}))
            for handle in standing
            if handle.mark and handle.mark.expires != expires
        ]
        if markings:
            scope, reach = self.blueprint.scope, self.blueprint.reach
            intent = Intent(scope=scope, reach=reach, expires=expires, webhook=self.webhook)
            await post(self.stack, Post(intent=intent))
            task = MarkTask(stack=self.stack, scope=scope, markings=markings, only_expiry=True)
            self.report.warnings += await write_expiry(task)
