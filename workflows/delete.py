"""Deleting one thing: for a run that waits for it, or as clean-up that outlives the run."""

import asyncio
import contextlib

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from moorage.model.children import Deletion
from moorage.model.ids import record_id
from moorage.model.messages import REMOVE, Done
from moorage.model.report import Operation
from moorage.model.state import StateUpdate, Progress, TrackedResource
from moorage.workflows._temporal import change, post, stop

_RETRY_STUCK_AFTER = 300


@workflow.defn(name="Remove")
class RemoveWorkflow:
    @workflow.run
    async def run(self, removal: Deletion) -> Done:
        return await remove(removal)


@workflow.defn(name="CleanUp")
class CleanUpWorkflow:
    """It ends only once the loser is gone or is kept: one that is left may fill, and be billed."""

    def __init__(self) -> None:
        self._hurry = self._never_made = False

    @workflow.run
    async def run(self, removal: Deletion) -> None:
        done = await self._remove(removal)
        if done.error is None:
            return
        activity = Operation(state="deleting", waiting_for="another try")
        progress = Progress(ref=removal.task.ref, activity=activity, stuck=done.error)
        with contextlib.suppress(ApplicationError):
            record = workflow.get_external_workflow_handle(record_id(removal.task.stack))
            await record.signal("progress", progress)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self._hurry, timeout=_RETRY_STUCK_AFTER, timeout_summary="Until another try"
            )
        workflow.continue_as_new(removal)

    @workflow.signal
    def hurry(self) -> None:
        """A new run has begun, perhaps because someone has mended what was wrong."""
        self._hurry = True

    @workflow.signal
    def never_made(self) -> None:
        """The attempt has stopped, and knows that no create of its own can land late."""
        self._never_made = True

    async def _remove(self, removal: Deletion) -> Done:
        if removal.task.unacknowledged:
            warily = asyncio.create_task(remove(removal))
            await workflow.wait_condition(lambda: warily.done() or self._never_made)
            if warily.done():
                return warily.result()
            await stop(warily)
            removal.task.unacknowledged = False
        return await remove(removal)


async def remove(removal: Deletion) -> Done:
    task = removal.task
    done = await change(removal.route, REMOVE, task, f"Delete `{task.ref.name}`")
    if done.error is None:
        # The record of an emptied stack has ended, and needs no telling.
        with contextlib.suppress(ApplicationError):
            resources = done.kept or [TrackedResource(ref=task.ref, role="gone")]
            await post(task.stack, StateUpdate(resources=resources))
    return done
