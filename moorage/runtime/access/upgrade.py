"""Trusting, once, what version 0.1 stored in a home with no key."""

import asyncio
import time
from collections import Counter
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock
from temporalio.api.enums.v1 import EventType, PendingWorkflowTaskState
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from moorage.runtime.access.files import UPGRADING
from moorage.runtime.access.keys import Keys, fingerprint
from moorage.runtime.access.messages import payloads_in

_NEEDED = "ExecutionStatus = 'Running' OR WorkflowType = 'Record'"
"""`status` queries a record even when it has ended."""
_SETTLING_SECONDS = 20
_LOOK_SECONDS = 0.5
_MESSAGES = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED: "signal",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED: "update",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED: "cancel",
}
_DELIVERIES = {
    EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED: 1,
    EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED: -1,
    EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_FAILED: -1,
    EventType.EVENT_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED: 1,
    EventType.EVENT_TYPE_EXTERNAL_WORKFLOW_EXECUTION_SIGNALED: -1,
    EventType.EVENT_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_FAILED: -1,
    EventType.EVENT_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED: 1,
    EventType.EVENT_TYPE_EXTERNAL_WORKFLOW_EXECUTION_CANCEL_REQUESTED: -1,
    EventType.EVENT_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_FAILED: -1,
}


async def adopt_old_runs(plain: Client, keys: Keys, folder: Path) -> None:
    """Every command waits here before it signs or works, so the histories stand still."""
    flag = folder / UPGRADING
    if not flag.exists():
        return
    async with AsyncFileLock(folder / "upgrade.lock"):
        if flag.exists():
            found = await _settled(plain)
            keys.nonces.adopt(found.runs, found.digests)
            flag.unlink()


async def _settled(client: Client) -> "_Inventory":
    """A server that was stopped in mid-run first delivers the starts and signals that it owes."""
    deadline, before = time.monotonic() + _SETTLING_SECONDS, None
    while True:
        found = _Inventory(client)
        async for listed in client.list_workflows(_NEEDED):
            await found.add(listed.id, listed.run_id)
        if (found.runs == before and not found.is_moving) or time.monotonic() > deadline:
            return found
        before = found.runs
        await asyncio.sleep(_LOOK_SECONDS)


class _Inventory:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.runs: dict[str, Counter[str]] = {}
        self.digests: set[bytes] = set()
        self.is_moving = False

    async def add(self, workflow_id: str, run: str) -> None:
        if run in self.runs:
            return
        handle = self._client.get_workflow_handle(workflow_id, run_id=run)
        try:
            described = (await handle.describe()).raw_description
            events = (await handle.fetch_history()).events
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:  # It has passed its retention.
                return
            raise
        contents = Counter(_MESSAGES[e.event_type] for e in events if e.event_type in _MESSAGES)
        contents.update(f"activity {each.activity_id}" for each in described.pending_activities)
        contents["events"] = len(events)
        self.runs[run] = contents
        for message in (described, *events):
            self.digests.update(map(fingerprint, payloads_in(message)))
        if not described.workflow_execution_info.HasField("close_time"):
            await self._follow(described, events)

    async def _follow(self, described: Any, events: Any) -> None:
        """The list of workflows can lag behind a child's start."""
        # Signals that arrive during a workflow task reach the history only when it times out.
        started = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
        owed = sum(_DELIVERIES.get(event.event_type, 0) for event in events)
        self.is_moving |= owed > 0 or described.pending_workflow_task.state == started
        for child in described.pending_children:
            if child.run_id:
                await self.add(child.workflow_id, child.run_id)
