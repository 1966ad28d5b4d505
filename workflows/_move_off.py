"""The end of a move by `keep`: the pods leave the old pool, and then it is deleted."""

import asyncio
from collections.abc import Collection

from temporalio.exceptions import ChildWorkflowError

from moorage.decisions.groups import users
from moorage.model.children import Deletion
from moorage.model.errors import error_info
from moorage.model.messages import DeleteTask, Done
from moorage.model.report import Operation
from moorage.model.resource import ResourceRef
from moorage.model.state import StateUpdate
from moorage.workflows._apply import Apply
from moorage.workflows._temporal import await_all
from moorage.workflows.delete import DeleteWorkflow


async def finish_moves(applied: Apply, skipped: Collection[str] = ()) -> None:
    """What cannot be deleted now stays in the record, and `keep` tries again."""
    keys = [key for key, existing in applied.primary.states.items() if existing.moved_from]
    await await_all([asyncio.create_task(_finish(applied, key, skipped)) for key in keys])


async def _finish(applied: Apply, key: str, skipped: Collection[str]) -> None:
    run, site = applied.run, applied.primary
    status, going = run.report.resources[key], site.states[key].moved_from
    successor = site.results[key].observed
    behind = [
        each for each in users(applied.nodes, key) if each in skipped or not site.is_ready(each)
    ]
    if successor is None or behind or not site.is_ready(key):
        names = ", ".join(f"`{ref.name}`" for ref in going)
        status.warnings.append(f"{names} stays until `{next(iter(behind), key)}` is up to date")
    else:
        trying = [
            Operation(address=ref.address, candidate=ref.candidate.as_json(), state="deleting")
            for ref in going
        ]
        working = status.model_copy(update={"trying": trying, "finished": None})
        await run.update_state(StateUpdate(statuses={key: working}))
        for ref in list(going):
            done = await _delete(applied, ref, successor.ref)
            status.warnings += done.warnings
            if done.error:
                status.warnings.append(f"`{ref.name}` stays for now: {done.error.message}")
            else:
                going.remove(ref)
    await run.show(key, status)


async def _delete(applied: Apply, ref: ResourceRef, successor: ResourceRef) -> Done:
    run, node = applied.run, applied.nodes[ref.key]
    task = DeleteTask(
        stack=run.stack,
        identity=run.graph.identity,
        ref=ref,
        timeout=node.timeout,
        mandate="policy",
        successor=successor,
        drain=node.keep is None or node.keep.drain,
    )
    deletion, summary = Deletion(route=run.route, task=task), f"Move off `{ref.name}`"
    try:
        return await run.child(DeleteWorkflow.run, deletion, node.key, summary)
    except ChildWorkflowError as error:
        return Done(error=error_info("internal", f"its workflow ended early: {error.cause}"))
