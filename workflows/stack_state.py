"""One per stack: its lease, its record, its last report and its timers."""

import asyncio
import contextlib
from datetime import timedelta
from functools import partial

from temporalio import workflow
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError

from moorage.decisions import state as bookkeeping
from moorage.decisions import summaries
from moorage.decisions.backoff import RETRY_EXPIRY_AFTER, restore_interval
from moorage.model.children import Deletion
from moorage.model.graph import Timer, RunOptions
from moorage.model.ids import clean_up_id
from moorage.model.messages import AWAIT_CLOSED, DeleteTask
from moorage.model.preemption import Restoration, domain_of
from moorage.model.report import Report
from moorage.model.resource import ResourceRef
from moorage.model.state import (
    LeaseRequest,
    RunResult,
    StackState,
    Lease,
    StateUpdate,
    Progress,
    Record,
    RunRef,
    TrackedResource,
)
from moorage.workflows._temporal import call, now
from moorage.workflows.notify import notify
from moorage.workflows.preemption import take_turn

_HISTORY_LIMIT = 2000
"""Events. Every command that touches the stack replays this history, so it is kept short."""
_ROWS_PASSED_ON = 50


@workflow.defn(name="Record")
class RecordWorkflow:
    @workflow.init
    def __init__(self, state: StackState) -> None:
        self._state = state
        self._in_use = bool(state.report.run)
        self._clearing: set[str] = set()
        self._has_news = False

    @workflow.run
    async def run(self, state: StackState) -> None:
        duties = [self._guard_lease(), self._keep_run_informed(), self._warn(), self._tell_stuck()]
        running = [asyncio.create_task(duty) for duty in duties]
        while not (self._is_empty() or self._is_long()):
            for tracked in self._uncleared():
                await self._start_clean_up(tracked)
            for timer in [timer for timer, due in state.timers.items() if due <= now()]:
                await self._start_errand(timer)
            await self._await_work()
        for duty in running:
            duty.cancel()
        if not self._is_empty():
            workflow.continue_as_new(state)

    @workflow.update
    def claim(self, claim: LeaseRequest) -> Lease:
        state = self._state
        if claim.closed:
            self._take_back(claim.closed)
        if claim.run not in state.runs:
            state.runs.append(claim.run)
        if place := state.runs.index(claim.run):
            return Lease(ahead=state.runs[place - 1])
        state.route = claim.route
        self._clearing.clear()  # Someone may have terminated a clean-up; each run restarts them.
        return Lease(record=state.record)

    @workflow.update
    def finish(self, result: RunResult) -> Report:
        state = self._state
        if state.runs[:1] == [result.run]:
            bookkeeping.apply_result(state, result, now())
        self._leave(result.run)
        return bookkeeping.present(state, result.report)

    @workflow.signal
    def post(self, update: StateUpdate) -> None:
        bookkeeping.apply_update(self._state, update, now())

    @workflow.signal
    def progress(self, progress: Progress) -> None:
        bookkeeping.apply_progress(self._state, progress)
        self._has_news = True

    @workflow.signal
    def never_made(self, ref: ResourceRef) -> None:
        """The attempt has stopped, and knows that no create of its own can land late."""
        if tracked := self._state.record.find(ref):
            tracked.unacknowledged = False

    @workflow.signal
    def restart_clean_up(self, workflow_id: str) -> None:
        self._clearing.discard(workflow_id)

    @workflow.signal
    def expect(self, run: RunRef) -> None:
        self._state.record.expected = run

    @workflow.query
    def state(self) -> StackState:
        return self._state

    @workflow.query
    def report(self) -> Report:
        return bookkeeping.latest(self._state)

    @workflow.query
    def record(self) -> Record:
        return self._state.record

    @workflow.query
    def runs(self) -> list[RunRef]:
        return self._state.runs

    async def _await_work(self) -> None:
        alarms = dict(self._state.timers)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: (
                    self._state.timers != alarms
                    or bool(self._uncleared())
                    or self._is_empty()
                    or self._is_long()
                ),
                timeout=max(min(alarms.values()) - now(), 0.001) if alarms else None,
                timeout_summary=f"Until {min(alarms, key=alarms.__getitem__)}" if alarms else None,
            )

    async def _guard_lease(self) -> None:
        """Take the lease back from a run that was terminated, even if no other run comes."""
        runs = self._state.runs
        while True:
            await workflow.wait_condition(lambda: bool(runs))
            holder = runs[0]
            watching = asyncio.create_task(self._watch(holder))
            try:
                await workflow.wait_condition(partial(lambda run: run not in runs, holder))
            finally:
                watching.cancel()

    async def _watch(self, holder: RunRef) -> None:
        await workflow.sleep(2, summary="Most runs end by themselves")
        await call(self._state.route, AWAIT_CLOSED, holder, "Watch the run that holds the lease")
        self._take_back(holder)

    async def _keep_run_informed(self) -> None:
        """For its page in the web UI, at intervals that grow so that its history stays short."""
        while True:
            await workflow.wait_condition(lambda: self._has_news and bool(self._state.runs))
            age = now() - (self._state.report.started or now())
            await workflow.sleep(max(age / 10, 2), summary="Gather news for the run's page")
            self._has_news, report = False, self._state.report
            busy = {key: status for key, status in report.resources.items() if status.trying}
            if busy and report.finished is None:
                with contextlib.suppress(ApplicationError):
                    run = workflow.get_external_workflow_handle(report.run)
                    await run.signal("progress", dict(list(busy.items())[:_ROWS_PASSED_ON]))

    async def _warn(self) -> None:
        state = self._state
        while True:
            due = state.warn_at
            try:
                await workflow.wait_condition(
                    partial(lambda due: state.warn_at != due, due),
                    timeout=max(due - now(), 0.001) if due else None,
                    timeout_summary="Until the warning of expiry",
                )
            except TimeoutError:
                state.warn_at, stack = None, state.record.stack
                minutes = round(((state.record.expires or 0) - now()) / 60)
                lines = [f"{stack} expires in {max(minutes, 0)} min", "`moorage up` renews it"]
                await notify(state.webhook, stack, "expiring", lines)

    async def _tell_stuck(self) -> None:
        record = self._state.record

        def untold() -> list[TrackedResource]:
            """While a run goes on, it may yet find a use for what is kept, or a winner."""
            return [
                tracked
                for tracked in record.resources.values()
                if tracked.stuck and not tracked.told
                if tracked.role == "pending_deletion" or (tracked.ref.gpus and not self._state.runs)
            ]

        while True:
            await workflow.wait_condition(lambda: bool(untold()))
            lines = [f"{record.stack} has a loser that cannot be removed, and may be billed for"]
            for tracked in untold():
                tracked.told = True
                lines.append(f"{tracked.ref.name}: {tracked.stuck and tracked.stuck.message}")
            await notify(self._state.webhook, record.stack, "stuck", lines)

    def _take_back(self, run: RunRef) -> None:
        if self._state.runs[:1] == [run]:
            bookkeeping.apply_abandonment(self._state, run.workflow_id, now())
        self._leave(run)

    def _leave(self, run: RunRef) -> None:
        self._in_use = True
        if run in self._state.runs:
            self._state.runs.remove(run)

    def _uncleared(self) -> list[TrackedResource]:
        pending_deletion = (
            tracked
            for tracked in self._state.record.resources.values()
            if tracked.role == "pending_deletion"
        )
        return [
            tracked
            for tracked in pending_deletion
            if self._clean_up_id(tracked) not in self._clearing
        ]

    def _clean_up_id(self, tracked: TrackedResource) -> str:
        return clean_up_id(self._state.record.stack, tracked.ref, tracked.reprieves)

    async def _start_clean_up(self, tracked: TrackedResource) -> None:
        record, ref, clean_up = self._state.record, tracked.ref, self._clean_up_id(tracked)
        self._clearing.add(clean_up)
        was_stuck, tracked.stuck = tracked.stuck is not None, None
        task = DeleteTask(
            stack=record.stack,
            identity=record.identity,
            ref=ref,
            unacknowledged=tracked.unacknowledged,
            inherited=tracked.inherited,
        )
        removal = Deletion(route=self._state.route, task=task)
        await self._start("CleanUp", clean_up, f"Remove the loser `{ref.name}`", removal)
        if was_stuck:
            with contextlib.suppress(ApplicationError):
                await workflow.get_external_workflow_handle(clean_up).signal("hurry")

    async def _start_errand(self, timer: Timer) -> None:
        state = self._state
        if state.timers.pop(timer, None) is None:
            return
        if timer == "yields":
            await self._ask_for_nodes_back()
            return
        stack, options = state.record.stack, RunOptions(timer=timer)
        workflow_id = f"{stack}/{timer}"
        if timer == "ttl":
            state.timers[timer] = now() + RETRY_EXPIRY_AFTER  # Unless this one succeeds.
            await self._start("Down", workflow_id, "Delete the expired stack", stack, options)
            return
        # In case this errand never takes the lease, which is what sets the next alarm.
        state.timers[timer] = now() + (
            state.desired_stack.watch.every if state.desired_stack.watch else 60
        )
        if not state.runs:
            await self._start(
                "Up", workflow_id, f"Look after {timer}", state.desired_stack.document, options
            )

    async def _ask_for_nodes_back(self) -> None:
        state, identity = self._state, self._state.record.identity
        overrides = list(state.record.overrides.values())
        shrunk_for = now() - max(override.at for override in overrides)
        state.timers["yields"] = now() + restore_interval(shrunk_for)
        for domain in dict.fromkeys(domain_of(override.ref, identity) for override in overrides):
            restoration = Restoration(route=state.route, identity=identity, domain=domain)
            await take_turn(state.route, domain, "Restore", restoration, wait=False)

    async def _start(
        self, workflow_type: str, workflow_id: str, summary: str, *args: object
    ) -> None:
        """Nothing started here is waited for: each outlives this workflow's current run."""
        stack, route = self._state.record.stack, self._state.route
        with contextlib.suppress(WorkflowAlreadyStartedError):
            await workflow.start_child_workflow(
                workflow_type,
                args=args,
                id=workflow_id,
                task_queue=route.queue,
                task_timeout=timedelta(seconds=route.heartbeat),
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                memo={"stack": stack},
                static_summary=summaries.summary(summary),
            )

    def _is_empty(self) -> bool:
        state = self._state
        return self._in_use and not (
            state.runs or state.record.resources or state.desired_stack.document
        )

    def _is_long(self) -> bool:
        info = workflow.info()
        long = info.get_current_history_length() > _HISTORY_LIMIT
        return long or info.is_continue_as_new_suggested()
