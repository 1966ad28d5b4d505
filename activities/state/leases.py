"""Waiting for a stack's lease, or for a turn at a project's quota, but never for nothing."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import Any

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WithStartWorkflowOperation, WorkflowExecutionStatus
from temporalio.service import RPCError

from moorage.activities.state.recovery import CUT_SHORT, last_state, record_options, status_of
from moorage.activities.state.store import StateStore
from moorage.decisions.backoff import poll_interval
from moorage.decisions.statuses import only_waits_for_capacity
from moorage.model.ids import SUPERSEDED, record_id
from moorage.model.report import Report
from moorage.model.state import LeaseRequest, StackState, Lease, Record, RunRef


async def await_lease(store: StateStore, claim: LeaseRequest) -> Record:
    """Runs take turns, but one that only waits for capacity gives way to a person's."""

    async def supersede(ahead: RunRef) -> None:
        report = await store.report(claim.stack) if claim.supersedes else None
        if report and report.run == ahead.workflow_id and only_waits_for_capacity(report):
            await store.run(ahead).cancel(reason=SUPERSEDED)

    while True:
        lease = await _ask_for_lease(store, claim)
        if lease.record:
            return lease.record
        assert lease.ahead
        with contextlib.suppress(RPCError):
            await store.run(lease.ahead).signal("give_way")
        await _await_closed(store, lease.ahead, supersede)
        claim = claim.model_copy(update={"closed": lease.ahead})


async def await_turn(store: StateStore, holder: RunRef) -> None:
    """Embedded, the holder may work for a stack that no command serves, and would never end.

    Ending it is safe: its victims' records say what they are owed.
    """
    info = activity.info()
    assert info.heartbeat_timeout
    patience = info.heartbeat_timeout.total_seconds()

    async def end_if_unserved(run: RunRef) -> None:
        found = await store.run(run).describe()
        for pending in found.raw_description.pending_activities:
            queue = pending.activity_options.task_queue.name
            unclaimed = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
            waited = time.time() - pending.scheduled_time.ToSeconds()
            if unclaimed and queue != info.task_queue and waited > patience:
                exact = RunRef(workflow_id=run.workflow_id, run_id=found.run_id)
                await store.run(exact).terminate(reason=f"no worker serves `{queue}`")
                return

    await _await_closed(store, holder, end_if_unserved)


async def _await_closed(
    store: StateStore, run: RunRef, meanwhile: Callable[[RunRef], Awaitable[None]]
) -> None:
    closing, began = asyncio.create_task(store.await_closed(run)), time.monotonic()
    try:
        while True:
            await asyncio.wait([closing], timeout=poll_interval(time.monotonic() - began))
            if closing.done():
                return closing.result()
            with contextlib.suppress(RPCError):  # It may have just ended.
                await meanwhile(run)
    finally:
        closing.cancel()


async def _ask_for_lease(store: StateStore, claim: LeaseRequest) -> Lease:
    state = await _first_state(store, claim)
    start: WithStartWorkflowOperation[Any, None] = WithStartWorkflowOperation(
        "Record", state, **record_options(state)
    )
    lease: Lease = await store.client.execute_update_with_start_workflow(
        "claim", claim, result_type=Lease, start_workflow_operation=start
    )
    return lease


async def _first_state(store: StateStore, claim: LeaseRequest) -> StackState:
    """For a record that does not run now."""
    client, record = store.client, Record(stack=claim.stack)
    status = await status_of(client.get_workflow_handle(record_id(claim.stack)))
    if status in CUT_SHORT and (state := await last_state(client, claim.stack)):
        return state
    if status == WorkflowExecutionStatus.COMPLETED and claim.by_name:
        # Another install may have brought the stack up again where it was.
        last = await store.read(claim.stack)
        record.identity, record.search_scope = last.identity, last.search_scope
    return StackState(record=record, route=claim.route, report=Report(stack=claim.stack))
