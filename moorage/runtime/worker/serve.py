"""Working for every stack, until stopped."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import NoReturn

from temporalio.client import Client
from temporalio.service import RPCError

from moorage.model.ids import TASK_QUEUE, stack_queue
from moorage.runtime.access.service import SealedService
from moorage.runtime.client.session import SERVING, Session
from moorage.runtime.migration.needed import migrate_cluster

_LISTING_SECONDS = 1
_RUNNING = "ExecutionStatus = 'Running'"


async def begin_serving(session: Session) -> None:
    # An embedded home has already been migrated, when it was opened.
    if not isinstance(session.client.service_client, SealedService):
        await migrate_cluster(session.client)
    session.workers.start(TASK_QUEUE, session.registry)
    if session.server:
        session.server.presence.enter(SERVING)


async def keep_serving(session: Session) -> NoReturn:
    """Embedded, each stack has a queue of its own, which is served while anything of it runs."""
    while True:
        if session.server:
            with contextlib.suppress(RPCError):  # The server may be restarting.
                wanted = set(map(stack_queue, await _stacks(session.client, _RUNNING)))
                for queue in wanted:
                    session.workers.start(queue, session.registry)
                await session.workers.stop(*session.workers.queues - wanted - {TASK_QUEUE})
        await asyncio.sleep(_LISTING_SECONDS)


@contextlib.asynccontextmanager
async def serving_runs(session: Session, queue: str) -> AsyncIterator[None]:
    """Work on each stack that has a run on `queue`, as they appear."""

    async def poll() -> NoReturn:
        while True:
            await asyncio.sleep(_LISTING_SECONDS)
            with contextlib.suppress(RPCError):
                for stack in await _stacks(session.client, f"{_RUNNING} AND TaskQueue = '{queue}'"):
                    session.work_on(stack)

    polling = asyncio.create_task(poll())
    try:
        yield
    finally:
        polling.cancel()


async def _stacks(client: Client, query: str) -> set[str]:
    return {await run.memo_value("stack", "") async for run in client.list_workflows(query)} - {""}
