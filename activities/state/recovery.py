"""Starting again the workflows that a stack relies on, after someone has terminated them."""

import contextlib
from collections.abc import Awaitable
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from moorage.handlers.state import StateHandlers
from moorage.model.ids import TASK_QUEUE, clean_up_id, memo, record_id
from moorage.model.state import StackState

T = TypeVar("T")

_CUT_SHORT = (
    WorkflowExecutionStatus.TERMINATED,
    WorkflowExecutionStatus.CANCELED,
    WorkflowExecutionStatus.FAILED,
)


async def if_found(call: Awaitable[T]) -> T | None:
    """The answer, or None if there is no such workflow."""
    try:
        return await call
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


async def status_of(workflow: WorkflowHandle[Any, Any]) -> WorkflowExecutionStatus | None:
    found = await if_found(workflow.describe())
    return found.status if found else None


async def state_if_cut_short(client: Client, stack: str) -> StackState | None:
    """The last state of a record that was terminated. A closed workflow still answers queries."""
    record = client.get_workflow_handle(record_id(stack))
    is_cut_short = await status_of(record) in _CUT_SHORT
    return await if_found(record.query(StateHandlers.state)) if is_cut_short else None


def record_options(state: StackState) -> dict[str, Any]:
    """How to start a stack's `Record`, unless it runs."""
    stack = state.record.stack
    return {
        "id": record_id(stack),
        "task_queue": TASK_QUEUE,
        "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
        "task_timeout": timedelta(seconds=state.route.heartbeat),
        "memo": memo(stack),
        "static_summary": f"The record of {stack}",
    }


async def resume_record(client: Client, stack: str) -> None:
    if state := await state_if_cut_short(client, stack):
        await client.start_workflow("Record", state, **record_options(state))


async def restart_watch(client: Client, stack: str) -> None:
    """Have the record look at the lease's holder again, in case its watch is on a dead worker."""
    with contextlib.suppress(RPCError):  # The watch has ended, or is between tries.
        record = await client.get_workflow_handle(record_id(stack)).describe()
        for pending in record.raw_description.pending_activities:
            if pending.activity_type.name == "await_closed":
                watch = client.get_async_activity_handle(
                    workflow_id=record.id, run_id=record.run_id, activity_id=pending.activity_id
                )
                await watch.fail(ApplicationError("a run has ended unnoticed"))


async def resume_clean_up(client: Client, stack: str) -> None:
    """Whoever waits for a stack's leftovers to go calls this, or it could wait for ever."""
    with contextlib.suppress(RPCError):  # The record may have just ended, with nothing left.
        await resume_record(client, stack)
        workflow = client.get_workflow_handle(record_id(stack))
        for tracked in (await workflow.query(StateHandlers.record)).resources.values():
            if tracked.role == "pending_deletion":
                clean_up = clean_up_id(stack, tracked.ref, tracked.times_spared)
                if await status_of(client.get_workflow_handle(clean_up)) in _CUT_SHORT:
                    await workflow.signal(StateHandlers.restart_clean_up, clean_up)
