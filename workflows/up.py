"""`Up`: converge a stack."""

import asyncio
import contextlib
from typing import Any

from temporalio import workflow

from moorage.decisions.statuses import finish_status, skipped_status
from moorage.decisions.verdict import outcome
from moorage.model.errors import error_info
from moorage.model.messages import LabelUpdate, LabelTask, Request, PlanResult
from moorage.model.plan import Plan
from moorage.model.report import Report, ResourceStatus
from moorage.model.state import Entry, Intent, StateUpdate, Record, DesiredStack, TrackedResource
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
            self._up.approved_fields = held.digest

    @workflow.signal
    def progress(self, busy: dict[str, ResourceStatus]) -> None:
        self._up.hear(busy)

    @workflow.signal
    def approved(self) -> None:
        """An `up --yes` has joined this run."""
        self._up.options.yes = True

    @workflow.signal
    def give_way(self) -> None:
        """Another run wants the stack: end if this one is only waiting, or only an errand."""
        self._up.in_the_way = True
        if self._up.options.timer:
            self._up.stop()


class Up(Run):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._document = request.document
        self.approved_fields = self.options.reviewed
        self.in_the_way = False
        self.result.quiet = self.options.timer is not None

    async def act(self, record: Record) -> None:
        planned = await self.planned(record)
        if self.options.timer:
            return await self._run_errand(planned, record)
        while self._is_sound(planned) and not self._has_consent(planned.plan):
            if not await self._await_approval(planned.plan):
                return None
            planned = await self.planned(record)
        if self.report.outcome is None:
            await self._apply_in_full(planned, record)
        return None

    def _is_sound(self, planned: PlanResult) -> bool:
        plan, reviewed = planned.plan, self.options.reviewed
        if planned.error:
            self.fail(planned.error)
        elif plan.errors:
            self.report.outcome = "failed"
            for step in plan.steps:
                status = skipped_status(step.kind, "nothing was started", now())
                if step.error:
                    status = finish_status(ResourceStatus(kind=step.kind), None, step.error, now())
                    status.state = "failed"
                self.report.resources[step.key] = status
        elif reviewed and reviewed != plan.digest:
            message = "the cloud or the stack has changed since the plan was saved"
            self.report.outcome = "needs_approval"
            self.report.error = error_info("conflict", message, "Review a new plan.")
        return self.report.outcome is None

    def _has_consent(self, plan: Plan) -> bool:
        unchanged_since_approval = self.approved_fields == plan.digest
        asks = plan.needs_consent or (self.approved_fields is not None and bool(plan.pending))
        return self.options.yes or unchanged_since_approval or not asks

    async def _await_approval(self, plan: Plan) -> bool:
        report = self.report
        report.outcome, self.approved_fields = "needs_approval", None
        report.resources = {
            step.key: ResourceStatus(kind=step.kind, note=step.note) for step in plan.steps
        }
        self.display("needs_approval")
        report.warnings += await self.announce("needs_approval")
        await post(self.stack, StateUpdate(report=report))
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: bool(self.approved_fields or self.options.yes or self.in_the_way),
                timeout=_APPROVAL_LIMIT,
                timeout_summary="Until the plan is approved",
            )
        if not (self.approved_fields or self.options.yes):
            return False
        report.outcome = None
        self.display("running")
        await post(self.stack, StateUpdate(report=report))
        return True

    async def _apply_in_full(self, planned: PlanResult, record: Record) -> None:
        nodes, ttl = self.graph.nodes.values(), self.graph.ttl
        # Stands if the run never ends, and so must not fall due while it is still going.
        longest = max((node.timeout + node.strategy.wait for node in nodes), default=0)
        expires = None if ttl is None else int(now() + longest + ttl)
        self.result.sets_expiry = True
        try:
            rollout = await self._roll_out(planned, record, expires, leave=set())
            await self._remove_what_is_left_over(rollout, record)
            if any(step.needs_consent for step in planned.plan.steps):
                await self.give_quota_back(record)
            self.result.desired_stack = DesiredStack(
                document=self._document, watch=self.graph.watch
            )
            self.report.outcome = outcome(self.report.resources.values(), "ready")
        finally:
            self.result.expires = None if ttl is None else int(now() + ttl) + 1
        await self._write_expiry(rollout)

    async def _run_errand(self, planned: PlanResult, record: Record) -> None:
        """Nobody is there to consent, so whatever needs it is left, and reported as drift."""
        plan, watch = planned.plan, self.graph.watch
        if planned.error:
            return self.fail(planned.error)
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
            self.result.quiet, self.report.outcome = False, None
            leave = {step.key for step in plan.pending} - doable
            await self._roll_out(planned, record, int(record.expires or 0) or None, leave)
            self.report.outcome = outcome(self.report.resources.values(), "ready")
        mended = {key for key in doable if self.report.resources[key].state == "ready"}
        if repaired := sorted(mended - due):
            self.report.warnings.append(f"`watch` repaired drift in {', '.join(repaired)}")
        if left := [step for step in plan.pending if step.key not in mended]:
            self.result.drift = plan.model_copy(update={"steps": left})
        return None

    async def _roll_out(
        self, planned: PlanResult, record: Record, expires: int | None, leave: set[str]
    ) -> Rollout:
        rollout = Rollout(self, planned, record, expires)
        self.report.resources = {}
        rollout.settle_at_once(leave)
        for step in planned.plan.steps:
            if step.key not in rollout.nodes and step.removes and step.key not in leave:
                status = ResourceStatus(
                    kind=step.kind, state="waiting", waiting_for="the rest to be ready"
                )
                self.report.resources[step.key] = status
        self.display()
        await post(self.stack, self._opening(rollout, record, expires))

        unacknowledged = [key for key in rollout.nodes if key not in rollout.known_ref.results]
        moves = Relocation.for_new_hosts(rollout)
        jobs = [rollout.settle(unacknowledged, rollout.known_ref), *(move.run() for move in moves)]
        try:
            await together([asyncio.create_task(job) for job in jobs])
        except asyncio.CancelledError:
            for move in moves:
                move.withdraw_verdicts()
            raise
        return rollout

    def _opening(self, rollout: Rollout, record: Record, expires: int | None) -> StateUpdate:
        """Bring the record into line with the survey, which is how a lost one is rebuilt."""
        graph = self.graph
        intent = Intent(
            identity=graph.identity,
            search_scope=graph.search_scope,
            expires=expires,
            webhook=self.webhook,
        )
        update = StateUpdate(report=self.report, intent=intent)
        outputs = {key: result.status.outputs for key, result in rollout.known_ref.results.items()}
        for key, entry in record.entries.items():
            if key not in rollout.steps:
                update.entries[key] = None
            elif key in rollout.nodes and entry.digest != rollout.nodes[key].digest:
                update.entries[key] = entry.model_copy(update={"digest": ""})
        approved_fields = self.options.yes or self.approved_fields is not None
        mandate = self.mandate if approved_fields else None
        for key, found in rollout.known_ref.observed_states.items():
            update.resources += [TrackedResource(ref=ref, role="gone") for ref in found.gone]
            update.resources += [
                TrackedResource(ref=h, role="pending_deletion", mandate=mandate)
                for h in found.leftovers
            ]
            update.resources += [TrackedResource(ref=ref, role="retired") for ref in found.retired]
            update.resources += [
                TrackedResource(ref=h, role="attempt", inherited=True) for h in found.resumable
            ]
            if found.current and found.current.ref.ownership:
                update.resources.append(TrackedResource(ref=found.current.ref, role="current"))
            if found.current and key in outputs and rollout.steps[key].action == "none":
                resource, digest = graph.resource(key, outputs), graph.nodes[key].digest
                update.entries[key] = Entry.of(resource, digest, found.current.revisit)
        return update

    async def _remove_what_is_left_over(self, rollout: Rollout, record: Record) -> None:
        """Nothing that works goes until what takes its place is ready."""
        statuses, observed_states = self.report.resources, rollout.known_ref.observed_states
        leftover = {key: found.retired for key, found in observed_states.items() if found.retired}
        going = {}
        for key, refs in leftover.items():
            successors = [key, *rollout.descendants(key)] if key in rollout.nodes else rollout.nodes
            if all(statuses[successor].state == "ready" for successor in successors):
                going[key] = refs
            elif key in rollout.nodes:
                names = ", ".join(f"`{ref.name}`" for ref in refs)
                statuses[key].warnings.append(f"{names} stays until what replaces it is all ready")
            else:
                statuses[key] = skipped_status(
                    statuses[key].kind, "kept until the rest is ready", now()
                )
        needs = {
            key: rollout.nodes[key].needs if key in rollout.nodes else observed_states[key].needs
            for key in leftover
        }
        await Teardown(self, going, needs, record.entries).run()

    async def _write_expiry(self, rollout: Rollout) -> None:
        expires = int(self.result.expires or 0) or None
        status = [
            result.observed.ref for result in rollout.known_ref.results.values() if result.observed
        ]
        if self.report.outcome != "ready":
            status += [
                old for found in rollout.known_ref.observed_states.values() for old in found.retired
            ]
        updates = [
            LabelUpdate(ref=ref, ownership=ref.ownership.model_copy(update={"expires": expires}))
            for ref in status
            if ref.ownership and ref.ownership.expires != expires
        ]
        if updates:
            identity, search_scope = self.graph.identity, self.graph.search_scope
            intent = Intent(
                identity=identity, search_scope=search_scope, expires=expires, webhook=self.webhook
            )
            await post(self.stack, StateUpdate(intent=intent))
            task = LabelTask(stack=self.stack, identity=identity, updates=updates, only_expiry=True)
            self.report.warnings += await write_expiry(task)
