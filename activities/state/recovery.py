"""Starting again the workflows that a stack relies on, after someone has terminated them."""

import contextlib
from collections.abc import Awaitable
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from moorage.model.ids import TASK_QUEUE, clean_up_id, record_id
from moorage.model.state import StackState, Record

T = TypeVar("T")

CUT_SHORT = (
    WorkflowExecutionStatus.TERMINATED,
    WorkflowExecutionStatus.CANCELED,
    WorkflowExecutionStatus.FAILED,
)


async def _if_found(call: Awaitable[T]) -> T | None:
    """The answer, or None if there is no such workflow."""
    try:
        return await call
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


async def status_of(workflow: WorkflowHandle[Any, Any]) -> WorkflowExecutionStatus | None:
    found = await _if_found(workflow.describe())
    return found.status if found else None


async def last_state(client: Client, stack: str) -> StackState | None:
    """A closed workflow still answers queries. None if it has gone meanwhile."""
    record = client.get_workflow_handle(record_id(stack))
    return await _if_found(record.query("state", result_type=StackState))


def record_options(state: StackState) -> dict[str, Any]:
    """How to start a stack's `Record`, unless it runs."""
    stack = state.record.stack
    return {
        "id": record_id(stack),
        "task_queue": TASK_QUEUE,
        "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
        "task_timeout": timedelta(seconds=state.route.heartbeat),
        "memo": {"stack": stack},
        "static_summary": f"The record of {stack}",
    }


async def resume_record(client: Client, stack: str) -> None:
    """A record that was terminated carries on from its last state, so nothing is forgotten."""
    status = await status_of(client.get_workflow_handle(record_id(stack)))
    if status in CUT_SHORT and (state := await last_state(client, stack)):
        await client.start_workflow("Record", state, **record_options(state))


async def resume_clean_up(client: Client, stack: str) -> None:
    """Whoever waits for a stack's losers to go calls this, or it could wait for ever."""
    with contextlib.suppress(RPCError):  # The record may have just ended, with nothing left.
        await resume_record(client, stack)
        workflow = client.get_workflow_handle(record_id(stack))
        record: Record = await workflow.query("record", result_type=Record)
        for tracked in record.resources.values():
            if tracked.role == "pending_deletion":
                clean_up = clean_up_id(stack, tracked.ref, tracked.reprieves)
                if await status_of(client.get_workflow_handle(clean_up)) in CUT_SHORT:
                    await workflow.signal("restart_clean_up", clean_up)
