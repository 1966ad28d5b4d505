"""Finding out whether there is anything to migrate. It imports little, as every start asks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import timedelta
from pathlib import Path

import filelock
from temporalio.client import Client, WorkflowExecution
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from moorage.model.ids import TASK_QUEUE, memo
from moorage.runtime.access.files import UPGRADING

_STORED = (
    "ExecutionStatus = 'Running'"
    " OR (WorkflowType = 'Record' AND ExecutionStatus != 'ContinuedAsNew')"
)
"""`status` queries a record even when it has ended."""
_LOCK = "moorage:migration"
_LOCK_LIMIT = timedelta(minutes=5)


async def migrate_home(plain: Client, owner: Client, folder: Path) -> None:
    """Only once, as the home gets its key. Later, anything unsigned would be a stranger's."""
    flag = folder / UPGRADING
    if flag.exists():
        async with filelock.AsyncFileLock(folder / "upgrade.lock"):
            if flag.exists():
                await _carry_over(plain, owner, await _old_workflows(plain))
                flag.unlink()


async def migrate_cluster(client: Client) -> None:
    """Every worker calls it before it starts. One that is killed halfway leaves it to the next."""
    if old := await _old_workflows(client):
        async with _one_at_a_time(client):
            await _carry_over(client, client, old)


async def _carry_over(reader: Client, writer: Client, old: list[WorkflowExecution]) -> None:
    from moorage.runtime.migration.restart import Restart

    await Restart(reader, writer).carry_over(old)


@contextlib.asynccontextmanager
async def _one_at_a_time(client: Client) -> AsyncIterator[None]:
    """The lock is a workflow id. No worker serves its queue, and it times out if we are killed."""
    while True:
        try:
            lock = await client.start_workflow(
                "Migration", id=_LOCK, task_queue=_LOCK, execution_timeout=_LOCK_LIMIT, memo=memo()
            )
            break
        except WorkflowAlreadyStartedError:
            await asyncio.sleep(1)
    try:
        yield
    finally:
        with contextlib.suppress(RPCError):
            ours = client.get_workflow_handle(_LOCK, run_id=lock.result_run_id)
            await ours.terminate(reason="the migration has ended")


async def _old_workflows(client: Client) -> list[WorkflowExecution]:
    """The latest run of each of moorage's workflow ids, unless its memo gives a format."""
    latest: dict[str, WorkflowExecution] = {}
    async for run in client.list_workflows(_STORED):
        if run.id not in latest or run.start_time > latest[run.id].start_time:
            latest[run.id] = run
    return [run for run in latest.values() if is_old(run)]


def is_old(run: WorkflowExecution) -> bool:
    is_ours = run.task_queue == TASK_QUEUE or run.task_queue.startswith(
        (f"{TASK_QUEUE}/", f"{TASK_QUEUE}:")
    )
    return is_ours and "format" not in run.raw_info.memo.fields
