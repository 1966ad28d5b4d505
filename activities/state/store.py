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
from moorage.activities.support.polling import Waiter
from moorage.model.authority import Destroyed
from moorage.model.errors import CloudError, fault
from moorage.model.ids import STOCKOUTS_ID, TASK_QUEUE, clean_up_id, record_id
from moorage.model.messages import Done, RoomTask
from moorage.model.preemption import Hold, turn_id
from moorage.model.report import Report
from moorage.model.resource import Handle
from moorage.model.state import Ending, Post, Progress, Record, RunRef, Thing
from moorage.model.stockouts import Sighting, Stockout


class Records:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def finish(self, ending: Ending) -> Report:
        try:
            report: Report = await self._record(ending.stack).execute_update(
                "finish", ending, result_type=Report
            )
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return ending.report  # An earlier try ended the record of an emptied stack.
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

    async def hold(self, domain: str) -> Hold | None:
        turn = self.client.get_workflow_handle(turn_id(domain))
        try:
            hold: Hold | None = await _query(
                turn, "hold", Hold | None, QueryRejectCondition.NOT_OPEN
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

    async def await_room(self, task: RoomTask) -> Done:
        waiter = Waiter(task.timeout)
        while in_the_way := _in_the_way(record := await self.read(task.stack), task):
            for thing in in_the_way:
                if thing.stuck:
                    message = f"`{thing.handle.name}` could not be removed: {thing.stuck.message}"
                    return Done(fault=fault("conflict", message, thing.stuck.advice))
            try:
                await waiter.pause("room", f"`{in_the_way[0].handle.name}` to be removed")
            except CloudError as error:
                return Done(fault=error.fault)
            await resume_clean_up(self.client, task.stack)
        return Done(kept=[thing for thing in record.things.values() if thing.role == "kept"])

    async def destroyed(self, stack: str, entries: list[Destroyed]) -> None:
        if entries:
            with contextlib.suppress(RPCError):  # Only the report depends on it.
                await self._record(stack).signal("post", Post(destroyed=entries))

    async def cordoned(self, stack: str, pool: Handle, *, remain: bool) -> None:
        with contextlib.suppress(RPCError):  # The nodes' annotations say so too.
            news = Post(cordoned={pool.address: pool if remain else None})
            await self._record(stack).signal("post", news)

    async def progress(self, stack: str, progress: Progress) -> None:
        with contextlib.suppress(RPCError):  # Only the display depends on it.
            await self._record(stack).signal("progress", progress)

    async def never_made(self, stack: str, handle: Handle) -> None:
        """A loser's clean-up has begun already. A stopped attempt's begins when its run ends."""
        with contextlib.suppress(RPCError):  # Clean-up finds that out too, after its pause.
            await self._record(stack).signal("never_made", handle)
        with contextlib.suppress(RPCError):
            await self.client.get_workflow_handle(clean_up_id(stack, handle)).signal("never_made")

    async def stockouts(self) -> list[Stockout]:
        """Empty if the memory cannot be read, as it only ever reorders."""
        handle = self.client.get_workflow_handle(STOCKOUTS_ID)
        with contextlib.suppress(RPCError, TimeoutError):
            async with asyncio.timeout(5):
                return await _query(handle, "stockouts", list[Stockout]) or []
        return []

    async def sight(self, sighting: Sighting) -> None:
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


def _in_the_way(record: Record, task: RoomTask) -> list[Thing]:
    if task.kind:
        return record.crowding(task.kind)
    doomed = [thing for thing in record.things.values() if thing.role == "doomed"]
    return [thing for thing in doomed if task.address in (None, thing.handle.address)]


async def _query(
    handle: WorkflowHandle[Any, Any],
    name: str,
    result_type: Any,
    reject: QueryRejectCondition | None = None,
) -> Any:
    try:
        return await handle.query(name, result_type=result_type, reject_condition=reject)
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise
