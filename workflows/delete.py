"""Deleting one resource: for a run that waits for it, or as clean-up that outlives the run."""

import contextlib

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from moorage.activities.delete import delete
from moorage.handlers.state import StateHandlers
from moorage.model.children import Deletion
from moorage.model.ids import record_id
from moorage.model.messages import Done
from moorage.model.report import Operation
from moorage.model.state import Progress, StateUpdate, TrackedResource
from moorage.workflows._temporal import update_state, write_activity

_RETRY_STUCK_AFTER = 300


@workflow.defn(name="Remove")
class DeleteWorkflow:
    @workflow.run
    async def run(self, deletion: Deletion) -> Done:
        return await delete_and_record(deletion)


@workflow.defn(name="CleanUp")
class CleanUpWorkflow:
    """It ends only once the leftover is gone or kept, as one that is left may be billed for."""

    def __init__(self) -> None:
        self._retry_now = False

    @workflow.run
    async def run(self, deletion: Deletion) -> None:
        done = await delete_and_record(deletion)
        if done.error is None:
            return
        operation = Operation(state="deleting", waiting_for="another try")
        progress = Progress(ref=deletion.task.ref, operation=operation, stuck=done.error)
        with contextlib.suppress(ApplicationError):
            record = workflow.get_external_workflow_handle(record_id(deletion.task.stack))
            await record.signal(StateHandlers.progress, progress)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self._retry_now,
                timeout=_RETRY_STUCK_AFTER,
                timeout_summary="Until another try",
            )
        workflow.continue_as_new(deletion)

    @workflow.signal
    def retry_now(self) -> None:
        """A new run has begun, perhaps because someone has fixed what was wrong."""
        self._retry_now = True


async def delete_and_record(deletion: Deletion) -> Done:
    task = deletion.task
    done = await write_activity(deletion.route, delete, task, f"Delete `{task.ref.name}`")
    if done.error is None:
        with contextlib.suppress(ApplicationError):  # The record of an emptied stack has ended.
            resources = done.kept or [TrackedResource(ref=task.ref, role="gone")]
            await update_state(task.stack, StateUpdate(resources=resources))
    return done
