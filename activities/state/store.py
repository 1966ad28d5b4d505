"""Reading and updating the stacks' records, quota holds, stockouts and rate limits."""

import asyncio
import contextlib
import time
from typing import Any

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowQueryRejectedError,
)
from temporalio.common import QueryRejectCondition
from temporalio.exceptions import TemporalError
from temporalio.service import RPCError

from moorage.activities.state.recovery import if_found, status_of
from moorage.decisions import spend
from moorage.handlers.preemption import QuotaHandlers
from moorage.handlers.rate_limit import RateLimitHandlers
from moorage.handlers.state import StateHandlers
from moorage.handlers.stockout_memory import StockoutHandlers
from moorage.model.authority import Destroyed
from moorage.model.errors import ErrorInfo
from moorage.model.ids import STOCKOUTS_ID, TASK_QUEUE, memo, rate_limit_id, record_id
from moorage.model.preemption import QuotaHold, turn_id
from moorage.model.rate_limit import SharedRate, Turn, TurnRequest
from moorage.model.report import Report
from moorage.model.resource import ResourceRef
from moorage.model.state import Progress, Record, RunRef, RunResult, StateUpdate
from moorage.model.stockout_memory import Stockout, StockReport


class StateStore:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def read(self, stack: str) -> Record:
        return await if_found(self._record(stack).query(StateHandlers.record)) or Record(
            stack=stack
        )

    async def every(self) -> list[Record]:
        query = "WorkflowType = 'Record' AND ExecutionStatus = 'Running'"
        stacks = [run.id.rpartition(":")[0] async for run in self.client.list_workflows(query)]
        return await asyncio.gather(*map(self.read, dict.fromkeys(stacks)))

    async def report(self, stack: str) -> Report | None:
        return await if_found(self._record(stack).query(StateHandlers.report))

    async def release_lease(self, result: RunResult) -> Report:
        """The report is read first, as the next run may replace it once the lease is free."""
        record = self._record(result.stack)
        report = await if_found(record.query(StateHandlers.final_report, result))
        # An earlier try may have ended the record of an emptied stack.
        await if_found(record.signal(StateHandlers.release_lease, result))
        return report or result.report

    async def expects_a_run(self, stack: str) -> bool:
        run = (await self.read(stack)).expected
        return run is not None and await status_of(self.run(run)) == WorkflowExecutionStatus.RUNNING

    async def spent_budget(self, stack: str) -> ErrorInfo | None:
        """None if the record cannot be read, as that must not leave a service overloaded."""
        with contextlib.suppress(RPCError, TimeoutError):
            async with asyncio.timeout(5):
                return spend.refusal((await self.read(stack)).spend, time.time())
        return None

    async def destroyed(self, stack: str, entries: list[Destroyed]) -> None:
        if entries:
            with contextlib.suppress(RPCError):  # Only the report depends on it.
                update = StateUpdate(destroyed=entries)
                await self._record(stack).signal(StateHandlers.update_state, update)

    async def cordoned(self, stack: str, pool: ResourceRef, *, remain: bool) -> None:
        with contextlib.suppress(RPCError):  # The nodes' annotations say so too.
            update = StateUpdate(cordoned={pool.address: pool if remain else None})
            await self._record(stack).signal(StateHandlers.update_state, update)

    async def progress(self, stack: str, progress: Progress) -> None:
        with contextlib.suppress(RPCError):  # Only the display depends on it.
            await self._record(stack).signal(StateHandlers.progress, progress)

    async def hold(self, domain: str) -> QuotaHold | None:
        turn, not_open = (
            self.client.get_workflow_handle(turn_id(domain)),
            QueryRejectCondition.NOT_OPEN,
        )
        try:
            return await if_found(turn.query(QuotaHandlers.hold, reject_condition=not_open))
        except WorkflowQueryRejectedError:
            return None

    async def stockouts(self) -> list[Stockout]:
        """Empty if they cannot be read, as they only ever reorder the offerings."""
        with contextlib.suppress(RPCError, TimeoutError):
            async with asyncio.timeout(5):
                workflow = self.client.get_workflow_handle(STOCKOUTS_ID)
                return await workflow.query(StockoutHandlers.stockouts)
        return []

    async def report_stock(self, report: StockReport) -> None:
        with contextlib.suppress(RPCError):
            if report.message is None:
                workflow = self.client.get_workflow_handle(STOCKOUTS_ID)
                await workflow.signal(StockoutHandlers.report_stock, report)
                return
            await self.client.start_workflow(
                "Stockouts",
                [],
                id=STOCKOUTS_ID,
                task_queue=TASK_QUEUE,
                memo=memo(),
                start_signal=StockoutHandlers.report_stock.__name__,
                start_signal_args=[report],
            )

    async def ask_for_turn(self, lane: str, rate: float, request: TurnRequest) -> Turn | None:
        """None if there is no answer in time, as a write must not wait on a busy server."""
        with contextlib.suppress(TemporalError, TimeoutError):
            async with asyncio.timeout(5):
                limit = await self.client.start_workflow(
                    "RateLimit",
                    SharedRate(rate=rate),
                    id=rate_limit_id(lane),
                    task_queue=TASK_QUEUE,
                    memo=memo(),
                    start_signal=RateLimitHandlers.ask_for_turn.__name__,
                    start_signal_args=[request],
                )
                return await limit.query(RateLimitHandlers.turn, request.worker)
        return None

    def run(self, run: RunRef) -> WorkflowHandle[Any, Any]:
        return self.client.get_workflow_handle(run.workflow_id, run_id=run.run_id or None)

    async def await_closed(self, run: RunRef) -> None:
        with contextlib.suppress(WorkflowFailureError):
            await if_found(self.run(run).result(follow_runs=False))

    def _record(self, stack: str) -> WorkflowHandle[Any, Any]:
        return self.client.get_workflow_handle(record_id(stack))
