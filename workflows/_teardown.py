"""Deleting things in the reverse of the order that made them."""

import asyncio
from collections.abc import Mapping

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from moorage.decisions.statuses import finish_status, skipped_status
from moorage.model.children import Deletion
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.messages import Done, DeleteTask
from moorage.model.report import Operation, ResourceStatus
from moorage.model.resource import ResourceRef
from moorage.model.state import Entry, StateUpdate
from moorage.workflows._run import Run, together
from moorage.workflows._temporal import now


class Teardown:
    def __init__(
        self,
        run: Run,
        going: Mapping[str, list[ResourceRef]],
        needs: Mapping[str, list[str]],
        entries: Mapping[str, Entry] = {},
    ) -> None:
        """A key in `needs` that is not `going` stays, and so does everything that it needs."""
        self._run, self._going, self._needs, self._entries = run, going, needs, entries
        self._removed = {key: False for key in needs if key not in going}

    async def run(self) -> None:
        await together([asyncio.create_task(self._remove_key(key)) for key in self._going])

    async def _remove_key(self, key: str) -> None:
        users = [other for other, needs in self._needs.items() if key in needs]
        await workflow.wait_condition(lambda: all(user in self._removed for user in users))
        status = self._run.report.resources[key]
        replaced = status.state == "ready"
        if blocker := next((user for user in users if not self._removed[user]), None):
            note = f"kept, as `{blocker}` still needs it"
            if replaced:
                status.warnings.append(f"the old one is {note}")
            await self._run.show(
                key, status if replaced else skipped_status(status.kind, note, now())
            )
            self._removed[key] = False
            return

        refs = self._going[key]
        trying = [Operation(address=ref.address, state="deleting") for ref in refs]
        working = {"trying": trying, "started": status.started or now(), "finished": None}
        await self._run.tell(StateUpdate(statuses={key: status.model_copy(update=working)}))
        status.started = status.started or now()
        errors = await asyncio.gather(*(self._remove(key, ref) for ref in refs))
        error = next((error for error in errors if error), None)
        await self._conclude(key, status, error, replaced)
        self._removed[key] = error is None

    async def _remove(self, key: str, ref: ResourceRef) -> ErrorInfo | None:
        run = self._run
        with_cluster = any(each.holds(ref) for its in self._going.values() for each in its)
        steps = run.report.plan.steps if run.report.plan else []
        task = DeleteTask(
            stack=run.stack,
            identity=run.graph.identity,
            ref=ref,
            mandate=run.mandate,
            off_record=run.off_record,
            takes_along=[name for step in steps if step.key == key for name in step.takes_along],
            drain=not (run.options.down or with_cluster),  # Or the pods have nowhere to go.
        )
        if node := run.graph.nodes.get(key):
            task.timeout = node.timeout
        elif entry := self._entries.get(key):
            task.timeout = entry.timeout or task.timeout
        removal = Deletion(route=run.route, task=task)
        try:
            done = await run.child("Remove", key, f"Delete `{ref.name}`", removal, Done)
        except ChildWorkflowError as error:
            return error_info("internal", f"its workflow ended early: {error.cause}")
        run.report.resources[key].warnings += done.warnings
        run.report.destroyed += done.destroyed
        return done.error

    async def _conclude(
        self, key: str, status: ResourceStatus, error: ErrorInfo | None, replaced: bool
    ) -> None:
        update = StateUpdate(statuses={key: status})
        if error:
            finish_status(status, None, error, now()).state = "failed"
        elif not replaced:
            finish_status(status, None, None, now()).state = "deleted"
            update.entries[key] = None
        await self._run.tell(update)
