"""Talking to the workflows that remember things: a stack's record and the shared stockouts."""

import asyncio
import contextlib
from typing import Any

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowQueryRejectedError,
)
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from moorage.activities.state.recovery import resume_clean_up, status_of
from moorage.activities.support.polling import Poller
from moorage.model.authority import Destroyed
from moorage.model.errors import CloudError, error_info
from moorage.model.ids import STOCKOUTS_ID, TASK_QUEUE, clean_up_id, record_id
from moorage.model.messages import Done, CleanUpWait
from moorage.model.preemption import QuotaHold, turn_id
from moorage.model.report import Report
from moorage.model.resource import ResourceRef
from moorage.model.state import RunResult, StateUpdate, Progress, Record, RunRef, TrackedResource
from moorage.model.stockouts import StockReport, Stockout


class StateStore:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def finish(self, result: RunResult) -> Report:
        try:
            report: Report = await self._record(result.stack).execute_update(
                "finish", result, result_type=Report
            )
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return result.report  # An earlier try ended the record of an emptied stack.
        return report

    async def await_closed(self, run: RunRef) -> None:
        try:
            await self.run(run).result(follow_runs=False)
        except WorkflowFailureError:
            return
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    async def read(self, stack: str) -> Record:
        record: Record | None = await _query(self._record(stack), "record", Record)
        return record or Record(stack=stack)

    async def every(self) -> list[Record]:
        query = "WorkflowType = 'Record' AND ExecutionStatus = 'Running'"
        stacks = [run.id.rpartition(":")[0] async for run in self.client.list_workflows(query)]
        return await asyncio.gather(*map(self.read, dict.fromkeys(stacks)))

    async def hold(self, domain: str) -> QuotaHold | None:
        turn = self.client.get_workflow_handle(turn_id(domain))
        try:
            hold: QuotaHold | None = await _query(
                turn, "hold", QuotaHold | None, QueryRejectCondition.NOT_OPEN
            )
        except WorkflowQueryRejectedError:
            return None
        return hold

    async def report(self, stack: str) -> Report | None:
        report: Report | None = await _query(self._record(stack), "report", Report)
        return report

    async def expects_a_run(self, stack: str) -> bool:
        run = (await self.read(stack)).expected
        return run is not None and await status_of(self.run(run)) == WorkflowExecutionStatus.RUNNING

    async def await_room(self, task: CleanUpWait) -> Done:
        poller = Poller(task.timeout)
        while in_the_way := _in_the_way(record := await self.read(task.stack), task):
            for tracked in in_the_way:
                if tracked.stuck:
                    message = f"`{tracked.ref.name}` could not be removed: {tracked.stuck.message}"
                    return Done(error=error_info("conflict", message, tracked.stuck.advice))
            try:
                await poller.pause("room", f"`{in_the_way[0].ref.name}` to be removed")
            except CloudError as error:
                return Done(error=error.info)
            await resume_clean_up(self.client, task.stack)
        return Done(
            kept=[tracked for tracked in record.resources.values() if tracked.role == "kept"]
        )

    async def destroyed(self, stack: str, entries: list[Destroyed]) -> None:
        if entries:
            with contextlib.suppress(RPCError):  # Only the report depends on it.
                await self._record(stack).signal("post", StateUpdate(destroyed=entries))

    async def cordoned(self, stack: str, pool: ResourceRef, *, remain: bool) -> None:
        with contextlib.suppress(RPCError):  # The nodes' annotations say so too.
            update = StateUpdate(cordoned={pool.address: pool if remain else None})
            await self._record(stack).signal("post", update)

    async def progress(self, stack: str, progress: Progress) -> None:
        with contextlib.suppress(RPCError):  # Only the display depends on it.
            await self._record(stack).signal("progress", progress)

    async def never_made(self, stack: str, ref: ResourceRef) -> None:
        """A loser's clean-up has begun already. A stopped attempt's begins when its run ends."""
        with contextlib.suppress(RPCError):  # Clean-up finds that out too, after its pause.
            await self._record(stack).signal("never_made", ref)
        with contextlib.suppress(RPCError):
            await self.client.get_workflow_handle(clean_up_id(stack, ref)).signal("never_made")

    async def stockouts(self) -> list[Stockout]:
        """Empty if the memory cannot be read, as it only ever reorders."""
        ref = self.client.get_workflow_handle(STOCKOUTS_ID)
        with contextlib.suppress(RPCError, TimeoutError):
            async with asyncio.timeout(5):
                return await _query(ref, "stockouts", list[Stockout]) or []
        return []

    async def sight(self, sighting: StockReport) -> None:
        with contextlib.suppress(RPCError):
            if sighting.message is None:
                await self.client.get_workflow_handle(STOCKOUTS_ID).signal("sight", sighting)
                return
            await self.client.start_workflow(
                "Stockouts",
                [],
                id=STOCKOUTS_ID,
                task_queue=TASK_QUEUE,
                start_signal="sight",
                start_signal_args=[sighting],
            )

    def _record(self, stack: str) -> WorkflowHandle[Any, Any]:
        return self.client.get_workflow_handle(record_id(stack))

    def run(self, run: RunRef) -> WorkflowHandle[Any, Any]:
        return self.client.get_workflow_handle(run.workflow_id, run_id=run.run_id or None)


def _in_the_way(record: Record, task: CleanUpWait) -> list[TrackedResource]:
    if task.kind:
        return record.crowding(task.kind)
    pending_deletion = [
        tracked for tracked in record.resources.values() if tracked.role == "pending_deletion"
    ]
    return [tracked for tracked in pending_deletion if task.address in (None, tracked.ref.address)]


async def _query(
    ref: WorkflowHandle[Any, Any],
    name: str,
    result_type: Any,
    reject: QueryRejectCondition | None = None,
) -> Any:
    try:
        return await ref.query(name, result_type=result_type, reject_condition=reject)
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise
