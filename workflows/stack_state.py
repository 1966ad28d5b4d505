"""`Record`: one for each stack. It keeps the lease, the record, the last report and the timers."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, WorkflowAlreadyStartedError

from moorage.activities.spend import count_machines
from moorage.activities.stack_state import await_closed
from moorage.decisions import spend
from moorage.decisions.backoff import RETRY_EXPIRY_AFTER, expiry_interval, restore_interval
from moorage.decisions.state import take_lease_back
from moorage.handlers.runs import RunHandlers
from moorage.handlers.state import StateHandlers
from moorage.model.children import Deletion, ReconcileTask
from moorage.model.graph import Timer
from moorage.model.ids import clean_up_id, reconcile_id
from moorage.model.keep import Sighting
from moorage.model.messages import CountTask, DeleteTask
from moorage.model.preemption import Restoration, domain_of
from moorage.model.report import ResourceStatus
from moorage.model.state import RunRef, StackState, TrackedResource
from moorage.workflows._keeper import send_notices, show_health, start_runs, watch_health
from moorage.workflows._temporal import child_options, idle, ignore_failure, now, read_activity
from moorage.workflows.delete import CleanUpWorkflow
from moorage.workflows.notify import notify
from moorage.workflows.preemption import RestoreWorkflow, start_when_free
from moorage.workflows.reconcile import ReconcileWorkflow

In = TypeVar("In")

_HISTORY_LIMIT = 2000
"""Events. Every command that touches the stack replays this history, so it is kept short."""
_STATUSES_PASSED_ON = 50


@workflow.defn(name="Record")
class StackStateWorkflow(StateHandlers):
    @workflow.init
    def __init__(self, state: StackState) -> None:
        super().__init__(state)

    @workflow.run
    async def run(self, state: StackState) -> None:
        duties = [
            self._guard_lease(),
            self._pass_on_progress(),
            self._warn_of_expiry(),
            self._report_stuck(),
            watch_health(state),
            start_runs(state),
            send_notices(state),
            show_health(state),
        ]
        running = [asyncio.create_task(duty) for duty in duties]
        while not (self._is_empty() or self._is_long()):
            for tracked in self._without_clean_up():
                await self._start_clean_up(tracked)
            for timer in [timer for timer, due in state.timers.items() if due <= now()]:
                await self._fire(timer)
            await self._await_work()
        for duty in running:
            duty.cancel()
        if not self._is_empty():
            workflow.continue_as_new(state)

    async def _await_work(self) -> None:
        timers = dict(self._state.timers)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: (
                    self._state.timers != timers
                    or bool(self._without_clean_up())
                    or self._is_empty()
                    or self._is_long()
                ),
                timeout=max(min(timers.values()) - now(), 0.001) if timers else None,
                timeout_summary=f"Until {min(timers, key=timers.__getitem__)}" if timers else None,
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
        summary = "Watch the run that holds the lease"
        # A queued run watches the holder for itself, so it never waits for this.
        await read_activity(idle(self._state.route), await_closed, holder, summary)
        self._has_served_a_run = True
        take_lease_back(self._state, holder, now())

    async def _pass_on_progress(self) -> None:
        """For the run's page in the web UI, at intervals that grow so that histories stay short."""
        while True:
            await workflow.wait_condition(lambda: self._has_progress and bool(self._state.runs))
            age = now() - (self._state.report.started or now())
            await workflow.sleep(max(age / 10, 5), summary="Gather progress for the run's page")
            self._has_progress, report = False, self._state.report
            busy = [(key, _progress(each)) for key, each in report.resources.items() if each.trying]
            if busy and report.finished is None:
                with contextlib.suppress(ApplicationError):
                    run = workflow.get_external_workflow_handle(report.run)
                    await run.signal(RunHandlers.progress, dict(busy[:_STATUSES_PASSED_ON]))

    async def _warn_of_expiry(self) -> None:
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

    async def _report_stuck(self) -> None:
        record = self._state.record

        def untold() -> list[TrackedResource]:
            """A run, or `keep`, may yet find a use for what is kept, or a winner."""
            return [
                tracked
                for tracked in record.resources.values()
                if tracked.stuck and not (tracked.told or tracked.is_left_by_a_move)
                if tracked.role == "pending_deletion" or (tracked.ref.gpus and not self._state.runs)
            ]

        while True:
            await workflow.wait_condition(lambda: bool(untold()))
            lines = [f"{record.stack} has a leftover that cannot be removed, and may be billed for"]
            for tracked in untold():
                tracked.told = True
                lines.append(f"{tracked.ref.name}: {tracked.stuck and tracked.stuck.message}")
            await notify(self._state.webhook, record.stack, "stuck", lines)

    def _without_clean_up(self) -> list[TrackedResource]:
        return [
            tracked
            for tracked in self._state.record.resources.values()
            if tracked.role == "pending_deletion"
            and self._clean_up_id(tracked) not in self._clean_ups
        ]

    def _clean_up_id(self, tracked: TrackedResource) -> str:
        return clean_up_id(self._state.record.stack, tracked.ref, tracked.times_spared)

    async def _start_clean_up(self, tracked: TrackedResource) -> None:
        record, ref, clean_up = self._state.record, tracked.ref, self._clean_up_id(tracked)
        self._clean_ups.add(clean_up)
        was_stuck, tracked.stuck = tracked.stuck is not None, None
        task = DeleteTask(
            stack=record.stack,
            identity=record.identity,
            ref=ref,
            unacknowledged=tracked.unacknowledged,
            inherited=tracked.inherited,
            leftover=True,
        )
        deletion = Deletion(route=self._state.route, task=task)
        await self._start(
            CleanUpWorkflow.run, deletion, clean_up, f"Delete the leftover `{ref.name}`"
        )
        if was_stuck:
            with contextlib.suppress(ApplicationError):
                await workflow.get_external_workflow_handle(clean_up).signal(
                    CleanUpWorkflow.retry_now
                )

    async def _fire(self, timer: Timer) -> None:
        """The timer is set again first, in case its run never gets as far as doing that."""
        state, stack = self._state, self._state.record.stack
        if state.timers.pop(timer, None) is None:
            return
        if timer == "yields":
            await self._ask_for_nodes_back()
        elif timer == "budget":
            await self._check_budget()
        elif timer == "ttl":
            state.timers[timer] = now() + expiry_interval(now() - (state.record.expires or 0))
            task = ReconcileTask(stack=stack, timer=timer)
            await self._start(
                ReconcileWorkflow.run, task, reconcile_id(stack, timer), "Delete the expired stack"
            )
        else:
            desired = state.desired_stack
            state.timers[timer] = now() + (desired.watch.every if desired.watch else 60)
            task = ReconcileTask(stack=stack, timer=timer, document=desired.document)
            if not state.runs:
                await self._start(
                    ReconcileWorkflow.run, task, reconcile_id(stack, timer), "Check for drift"
                )

    async def _check_budget(self) -> None:
        state, stack = self._state, self._state.record.stack
        spend.note(state, now())  # With no timer, an embedded worker would leave meanwhile.
        count = CountTask(identity=state.record.identity, refs=spend.to_count(state.record))
        sightings: list[Sighting] = []
        with contextlib.suppress(ActivityError):
            sightings = await read_activity(
                idle(state.route), count_machines, count, "Count the machines that run"
            )
        spend.note_sightings(state, sightings, now())
        if spend.has_something_to_delete(state.record):
            state.timers["budget"] = now() + RETRY_EXPIRY_AFTER
            task, summary = ReconcileTask(stack=stack, timer="budget"), "Delete GPUs over budget"
            await self._start(ReconcileWorkflow.run, task, reconcile_id(stack, "budget"), summary)

    async def _ask_for_nodes_back(self) -> None:
        state, identity = self._state, self._state.record.identity
        overrides = list(state.record.overrides.values())
        state.timers["yields"] = now() + restore_interval(
            now() - max(each.at for each in overrides)
        )
        for domain in dict.fromkeys(domain_of(each.ref, identity) for each in overrides):
            restoration = Restoration(route=state.route, identity=identity, domain=domain)
            await start_when_free(state.route, domain, RestoreWorkflow.run, restoration, wait=False)

    async def _start(
        self, run: Callable[[Any, In], Awaitable[Any]], task: In, workflow_id: str, summary: str
    ) -> None:
        """Nothing started here is waited for: each outlives this workflow's current run."""
        with contextlib.suppress(WorkflowAlreadyStartedError):
            child = await workflow.start_child_workflow(
                run,
                task,
                id=workflow_id,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                **child_options(self._state.route, self._state.record.stack, summary),
            )
            ignore_failure(child)

    def _is_empty(self) -> bool:
        state = self._state
        has_content = state.runs or state.record.resources or state.desired_stack.document
        return self._has_served_a_run and not has_content

    def _is_long(self) -> bool:
        info = workflow.info()
        long = info.get_current_history_length() > _HISTORY_LIMIT
        return long or info.is_continue_as_new_suggested()


def _progress(status: ResourceStatus) -> ResourceStatus:
    """Only what the run shows. The attempts of a long wait would fill its history."""
    return ResourceStatus(
        kind=status.kind, state=status.state, waiting_for=status.waiting_for, trying=status.trying
    )
