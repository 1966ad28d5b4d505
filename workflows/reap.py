"""`Reap`: find expired stacks by their marks alone, and delete them."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import WorkflowAlreadyStartedError

from moorage.model.graph import SearchScope, RunOptions
from moorage.model.messages import FIND_EXPIRED, Expired, Reaping
from moorage.model.report import Report
from moorage.workflows._temporal import call, find_route


@workflow.defn(name="Reap")
class ReapWorkflow:
    @workflow.run
    async def run(self, search_scope: SearchScope, delete: bool) -> Reaping:
        reaping = await call(
            await find_route(""), FIND_EXPIRED, search_scope, "Look for expired marks"
        )
        if delete:
            await asyncio.gather(*(_delete(stack, reaping) for stack in reaping.stacks))
        return reaping


async def _delete(expired: Expired, reaping: Reaping) -> None:
    """`Down` looks at the expiry again once it has the lease, in case an `up` has just moved it."""
    try:
        expired.report = await workflow.execute_child_workflow(
            "Down",
            args=[expired.stack, RunOptions(timer="ttl", search_scope=expired.search_scope)],
            id=f"{expired.stack}/reap",
            result_type=Report,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            static_summary="Delete the expired stack",
        )
    except WorkflowAlreadyStartedError:
        reaping.warnings.append(f"`{expired.stack}` is already being reaped")
