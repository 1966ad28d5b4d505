"""Deleting things in the reverse of the order that made them."""

import asyncio
from collections.abc import Mapping

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from moorage.decisions.statuses import settle_row, skipped_row
from moorage.model.children import Removal
from moorage.model.errors import Fault, fault
from moorage.model.messages import Done, RemoveTask
from moorage.model.report import Activity, Row
from moorage.model.resource import Handle
from moorage.model.state import Entry, Post
from moorage.workflows._run import Run, together
from moorage.workflows._temporal import now


class Teardown:
    def __init__(
        self,
        run: Run,
        going: Mapping[str, list[Handle]],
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
        row = self._run.report.resources[key]
        replaced = row.state == "ready"
        if blocker := next((user for user in users if not self._removed[user]), None):
            note = f"kept, as `{blocker}` still needs it"
            if replaced:
                row.warnings.append(f"the old one is {note}")
            await self._run.show(key, row if replaced else skipped_row(row.kind, note, now()))
            self._removed[key] = False
            return

        handles = self._going[key]
        trying = [Activity(address=handle.address, state="deleting") for handle in handles]
        working = {"trying": trying, "started": row.started or now(), "finished": None}
        await self._run.tell(Post(rows={key: row.model_copy(update=working)}))
        row.started = row.started or now()
        whys = await asyncio.gather(*(self._remove(key, handle) for handle in handles))
        why = next((why for why in whys if why), None)
        await self._conclude(key, row, why, replaced)
        self._removed[key] = why is None

    async def _remove(self, key: str, handle: Handle) -> Fault | None:
        run = self._run
        with_cluster = any(each.holds(handle) for its in self._going.values() for each in its)
        steps = run.report.plan.steps if run.report.plan else []
        task = RemoveTask(
            stack=run.stack,
            scope=run.blueprint.scope,
            handle=handle,
            mandate=run.mandate,
            off_record=run.off_record,
            takes_along=[name for step in steps if step.key == key for name in step.takes_along],
            drain=not (run.options.down or with_cluster),  # Or the pods have nowhere to go.
        )
        if node := run.blueprint.nodes.get(key):
            task.timeout = node.timeout
        elif entry := self._entries.get(key):
            task.timeout = entry.timeout or task.timeout
        removal = Removal(route=run.route, task=task)
        try:
            done = await run.child("Remove", key, f"Delete `{handle.name}`", removal, Done)
        except ChildWorkflowError as error:
            return fault("internal", f"its workflow ended early: {error.cause}")
        run.report.resources[key].warnings += done.warnings
        run.report.destroyed += done.destroyed
        return done.fault

    async def _conclude(self, key: str, row: Row, why: Fault | None, replaced: bool) -> None:
        news = Post(rows={key: row})
        if why:
            settle_row(row, None, why, now()).state = "failed"
        elif not replaced:
            settle_row(row, None, None, now()).state = "deleted"
            news.entries[key] = None
        await self._run.tell(news)
