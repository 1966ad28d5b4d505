"""Finding out whether there is anything to migrate. It imports little, as every start asks."""

from pathlib import Path

from filelock import AsyncFileLock
from temporalio.client import Client, WorkflowExecution

from moorage.model.ids import TASK_QUEUE
from moorage.runtime.access.files import UPGRADING

_STORED = (
    "ExecutionStatus = 'Running'"
    " OR (WorkflowType = 'Record' AND ExecutionStatus != 'ContinuedAsNew')"
)
"""`status` queries a record even when it has ended."""


async def migrate_home(plain: Client, owner: Client, folder: Path) -> None:
    """Only once, as the home gets its key. Later, anything unsigned would be a stranger's."""
    flag = folder / UPGRADING
    if flag.exists():
        async with AsyncFileLock(folder / "upgrade.lock"):
            if flag.exists():
                await migrate(plain, owner)
                flag.unlink()


async def migrate(reader: Client, writer: Client) -> None:
    """Call it before any worker starts. It can be repeated, and run by several workers at once."""
    if old := await _old_workflows(reader):
        from moorage.runtime.migration.restart import Restart

        await Restart(reader, writer).carry_over(old)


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
