"""Waiting for a stack's lease, or for a turn at a project's quota, but never for nothing."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.service import RPCError

from moorage.activities.state.recovery import if_found, record_options, state_if_cut_short
from moorage.activities.state.store import StateStore
from moorage.decisions.backoff import poll_interval
from moorage.decisions.statuses import only_waits_for_capacity
from moorage.handlers.runs import RunHandlers
from moorage.handlers.state import StateHandlers
from moorage.model.ids import SUPERSEDED
from moorage.model.report import Report
from moorage.model.state import Lease, LeaseRequest, Record, RunRef, StackState


async def await_lease(store: StateStore, request: LeaseRequest) -> Record:
    """Runs take turns, but one that only waits for capacity gives way to a person's."""

    async def supersede(ahead: RunRef) -> None:
        report = await store.report(request.stack) if request.supersedes else None
        if report and report.run == ahead.workflow_id and only_waits_for_capacity(report):
            await store.run(ahead).cancel(reason=SUPERSEDED)

    while True:
        lease = await _ask_for_lease(store, request)
        if lease.record:
            return lease.record
        assert lease.ahead
        with contextlib.suppress(RPCError):
            await store.run(lease.ahead).signal(RunHandlers.give_way)
        await _await_closed(store, lease.ahead, supersede)
        request = request.model_copy(update={"closed": lease.ahead})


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


async def _ask_for_lease(store: StateStore, request: LeaseRequest) -> Lease:
    """It asks again if the record was terminated before it could answer."""
    while True:
        state = await _first_state(store, request)
        record = await store.client.start_workflow(
            "Record",
            state,
            start_signal=StateHandlers.request_lease.__name__,
            start_signal_args=[request],
            **record_options(state),
        )
        if lease := await if_found(record.query(StateHandlers.lease, request.run)):
            return lease


async def _first_state(store: StateStore, request: LeaseRequest) -> StackState:
    """For a record that does not run now."""
    if state := await state_if_cut_short(store.client, request.stack):
        return state
    record = Record(stack=request.stack)
    if request.by_name:  # Another install may have brought the stack up again where it was.
        last = await store.read(request.stack)
        record.identity, record.search_scope = last.identity, last.search_scope
    return StackState(record=record, route=request.route, report=Report(stack=request.stack))
