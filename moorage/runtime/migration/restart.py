"""Replacing each workflow of an earlier format with one of this format, or ending it."""

import json
import math
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
)
from temporalio.common import WorkflowIDConflictPolicy

from moorage.activities.state.recovery import if_found, record_options
from moorage.decisions import roles
from moorage.decisions.state import cancel_unfinished, take_lease_back
from moorage.model.autoscaling import AutoscalerCheckpoint, AutoscaleTask
from moorage.model.ids import memo
from moorage.model.messages import LabelTask
from moorage.model.notices import Notice
from moorage.model.state import RunRef, RunResult, StackState
from moorage.runtime.migration import format1
from moorage.runtime.migration.needed import is_old

_REASON = "moorage was upgraded"


class Restart:
    def __init__(self, reader: Client, writer: Client) -> None:
        """On an embedded server, `reader` sees the old unsigned workflows and `writer` signs."""
        self._reader, self._writer = reader, writer

    async def carry_over(self, old: Sequence[WorkflowExecution]) -> None:
        """Records go last, since each must name the restarted runs that hold its lease."""
        for listed in sorted(old, key=lambda run: run.workflow_type == "Record"):
            if run := await self._if_old(listed.id):  # The list can lag.
                events = await self._history(run.id, run.run_id)
                # A run that a person has just started gets its format from its first task.
                if await self._if_old(run.id):
                    await self._replace(run, events)

    async def _if_old(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        run = await if_found(self._reader.get_workflow_handle(workflow_id).describe())
        return run if run and is_old(run) else None

    async def _replace(self, run: WorkflowExecutionDescription, events: list[HistoryEvent]) -> None:
        if run.workflow_type == "Record":
            return await self._restart_record(run, format1.stack_state(events))
        if run.status != WorkflowExecutionStatus.RUNNING:
            return None
        match run.workflow_type:
            case "Up" | "Down":
                await self._restart_run(run, events)
            case "Autoscaler":
                await self._restart_autoscaler(run, events)
            case "Expiry":
                task = format1.upgraded(LabelTask, format1.arguments_of(events)[0])
                await self._start(run, [task], memo(task.stack))
            case "Notify":
                notice = format1.upgraded(Notice, format1.arguments_of(events)[0])
                await self._start(run, [notice], memo(notice.stack))
            case "Stockouts":
                await self._start(run, [format1.stockouts(events)], memo())
            case "Resource" | "Remove" | "CleanUp" | "Preempt" | "Restore":
                await self._terminate(run)  # A run or a record starts it again if it is needed.
            case "Plan" | "Reap" | "Doctor" | "Clusters" if _has_begun(events):
                await self._terminate(run)
        return None

    async def _restart_run(self, run: WorkflowExecution, events: list[HistoryEvent]) -> None:
        """It plans afresh. A plan that was held is held again, under the same digest."""
        options: Any
        stack, options, *_ = [*format1.arguments_of(events), None, None]
        if _was_cancelled(events) or (isinstance(options, dict) and options.get("errand")):
            return await self._terminate(run)  # A timer's run is started again by its timer.
        if self._reader is self._writer and not _has_begun(events):
            return None  # It is only an input so far, and needs no signature.
        if any(name == "consent" for name, _, _ in format1.messages_in(events)):
            options = (options or {}) | {"yes": True}
        if isinstance(options, dict) and (begun := _keys_begun(events)):
            # Its own work has outdated a saved plan, and what it replaced must not go again.
            replace = [key for key in options.get("replace") or [] if key not in begun]
            options = options | {"reviewed": None, "replace": replace}
        name = stack.get("name") if isinstance(stack, dict) else stack
        return await self._start(run, [stack, options], memo(name))

    async def _restart_autoscaler(
        self, run: WorkflowExecutionDescription, events: list[HistoryEvent]
    ) -> None:
        task = format1.upgraded(AutoscaleTask, format1.arguments_of(events)[0])
        for pending in run.raw_description.pending_activities:
            for beat in pending.heartbeat_details.payloads:
                task.checkpoint = format1.upgraded(AutoscalerCheckpoint, json.loads(beat.data))
        await self._start(run, [task], memo(task.stack) | {"config": task.config})

    async def _restart_record(self, run: WorkflowExecution, state: StackState) -> None:
        """If this stops halfway, the next migration finds the terminated record and goes on."""
        for holder in list(state.runs):
            await self._hand_over(state, holder)
        if state.warn_at and state.warn_at < time.time():
            state.warn_at = None
        await self._terminate(run)
        await self._writer.start_workflow("Record", state, **record_options(state))

    async def _hand_over(self, state: StackState, old: RunRef) -> None:
        """Give a run's place in the queue, and what it had half created, to its successor."""
        successor = await if_found(self._reader.get_workflow_handle(old.workflow_id).describe())
        is_running = successor is not None and successor.status == WorkflowExecutionStatus.RUNNING
        result = RunResult(stack=state.record.stack, run=old, report=state.report)
        if successor and is_running:
            if state.runs[0] == old:
                _credit_attempts(state, successor.run_id)
                result.stopped = "superseded"
                roles.settle_unfinished(state.record, result)
            state.runs[state.runs.index(old)] = old.model_copy(update={"run_id": successor.run_id})
            return
        if state.runs[0] == old and _was_cancelled(
            await self._history(old.workflow_id, old.run_id)
        ):
            _credit_attempts(state, old.run_id)
            result.stopped = "cancelled"
            roles.settle_unfinished(state.record, result)
            state.report.outcome, state.report.finished = "cancelled", time.time()
            cancel_unfinished(state.report, time.time())
        take_lease_back(state, old, time.time())

    async def _start(
        self, old: WorkflowExecution, args: list[Any], memo: dict[str, object]
    ) -> None:
        """In one step with the end of the old one, so that a crash here loses neither."""
        await self._writer.start_workflow(
            old.workflow_type,
            args=args,
            id=old.id,
            task_queue=old.task_queue,
            task_timeout=timedelta(seconds=10),
            id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
            memo=memo,
            static_summary=f"Restarted, as {_REASON}",
        )

    async def _terminate(self, run: WorkflowExecution) -> None:
        workflow = self._reader.get_workflow_handle(run.id, run_id=run.run_id)
        await if_found(workflow.terminate(reason=_REASON))

    async def _history(self, workflow_id: str, run_id: str) -> list[HistoryEvent]:
        workflow = self._reader.get_workflow_handle(workflow_id, run_id=run_id)
        history = await if_found(workflow.fetch_history())
        return list(history.events) if history else []


def _credit_attempts(state: StackState, run_id: str) -> None:
    """A cancel may delete only what the cancelled run began, and a successor is the same run."""
    for tracked in state.record.resources.values():
        if tracked.role == "attempt" and tracked.since >= (state.report.started or math.inf):
            tracked.started_by = run_id


def _keys_begun(events: Sequence[HistoryEvent]) -> set[str]:
    """The resources that a run has started a workflow for. Its id is `stack/key/number`."""
    started = (e.start_child_workflow_execution_initiated_event_attributes for e in events)
    children = [each for each in started if each.workflow_type.name in ("Resource", "Remove")]
    return {each.workflow_id.split("/")[1] for each in children}


def _has_begun(events: Sequence[HistoryEvent]) -> bool:
    return any(event.HasField("workflow_task_completed_event_attributes") for event in events)


def _was_cancelled(events: Sequence[HistoryEvent]) -> bool:
    return any(e.HasField("workflow_execution_cancel_requested_event_attributes") for e in events)
