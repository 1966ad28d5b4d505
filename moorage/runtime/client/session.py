"""One command's use of Temporal, and its share of the work.

Against a cluster, or beside `moorage serve`, a command is only a client. Otherwise it runs workers,
but only for the stacks that it changes: a read-only command never resumes any writes.
"""

import asyncio
import contextlib
import uuid
from collections.abc import Coroutine, Mapping
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

from temporalio.client import Client
from temporalio.service import RPCError

from moorage.activities.providers.registry import Registry
from moorage.activities.state.recovery import if_found
from moorage.model.ids import TASK_QUEUE, record_id, stack_queue
from moorage.model.report import Report
from moorage.runtime.access.service import SealedService
from moorage.runtime.client.connection import await_server, require_worker
from moorage.runtime.client.stacks import Run, Stacks
from moorage.runtime.embedded.disk import DiskWatch
from moorage.runtime.embedded.server import EmbeddedServer
from moorage.runtime.errors import Unavailable
from moorage.runtime.gateway.embedded import WebUi
from moorage.runtime.worker.pool import WorkerPool

SERVING = "serving"
_WATCH_SECONDS = 0.5
_PURGE_SECONDS = 5
_LAST_TASK_SECONDS = 5
"""A record's tasks time out after this, so a longer wait for one would save nothing."""


def daemon_role(stack: str) -> str:
    """The role of a stack's background worker."""
    return f"keeping.{stack}"


class Session:
    def __init__(
        self, client: Client, environ: Mapping[str, str], server: EmbeddedServer | None
    ) -> None:
        self.client = client
        self.environ = environ
        self.server = server
        self.ui = WebUi(server) if server else None
        self.workers = WorkerPool(client, self._spawn, embedded=server is not None)
        self.stacks = Stacks(client, lambda stack: self._queue(stack_queue(stack)))
        self._wanted_queues: dict[str, Registry | None] = {}
        self._worked_on: set[str] = set()
        self._tasks: list[asyncio.Task[None]] = []
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        self._owner = asyncio.current_task()
        self._background = []
        if self.server and self.ui:
            self._background += [self._spawn(self._watch(self.server))]
            self._background += [self._spawn(self.ui.host(self.client))]
        if isinstance(self.client.service_client, SealedService):
            self._background += [self._spawn(self._purge_foreign_runs())]
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        self._owner = None
        for task in self._background:
            task.cancel()
        try:
            if error_type is None and TASK_QUEUE in self.workers.queues:
                await self._let_records_finish()
        finally:
            await self.workers.stop(*self.workers.queues)
        await asyncio.gather(*self._background, return_exceptions=True)
        if self.ui:
            self.ui.close()
        if self._failure:
            raise Unavailable(f"the work stopped: {self._failure}") from self._failure

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.environ)

    @property
    def is_client(self) -> bool:
        """Whether workers that outlive this command do the work."""
        return self.server is None or self.server.presence.others(SERVING)

    async def attend(self) -> None:
        """Make sure that a worker is running to answer queries to the stacks' records."""
        if self.server:
            self._serve_queue(TASK_QUEUE, None)
        else:
            await require_worker(self.client)

    def announce(self, stack: str) -> None:
        """Let other commands know that the stack's runs are not abandoned."""
        if self.server:
            self.server.presence.enter(f"working.{stack}")

    def work_on(self, stack: str) -> None:
        """Serve the stack's task queue, which resumes any of its unfinished work."""
        self._worked_on.add(stack)
        self._serve_queue(stack_queue(stack), self.registry)

    def private_queue(self) -> str:
        """A queue for reading the cloud, on which there is no write to resume."""
        queue = self._queue(f"{TASK_QUEUE}:look-{uuid.uuid4().hex[:8]}")
        self._serve_queue(queue, self.registry)
        return queue

    def is_unattended(self, stack: str) -> bool:
        """Whether no other process is working on the stack."""
        others = self.server and self.server.presence.others(f"working.{stack}")
        return not (others or self.is_client)

    def will_be_kept(self, stack: str) -> bool:
        """Whether a worker stays for the stack once this command has gone."""
        return self.is_client or bool(
            self.server and self.server.presence.others(daemon_role(stack))
        )

    async def open_runs(self, stack: str) -> list[Run]:
        """The runs in the stack's record, then any that stalled before they could register."""
        runs = {run.handle.id: run for run in await self.stacks.runs(stack)}
        query = "WorkflowType IN ('Up', 'Down', 'Reconcile') AND ExecutionStatus = 'Running'"
        async for found in self.client.list_workflows(query):
            if found.id not in runs and await found.memo_value("stack", None) == stack:
                handle = self.client.get_workflow_handle(found.id, result_type=Report)
                runs[found.id] = Run(self.stacks, stack, handle, joined=True)
        return list(runs.values())

    def link(self, run: Run, *, token: bool = False) -> str | None:
        """The run's page in the web UI. A cluster's is wherever `MOORAGE_UI_URL` says."""
        page = f"namespaces/{self.client.namespace}/workflows/{quote(run.handle.id, safe='')}"
        ui = self.ui.address if self.ui else self.environ.get("MOORAGE_UI_URL")
        if self.ui and token:
            page += f"?token={self.ui.token}"
        return f"{ui.rstrip('/')}/{page}" if ui else None

    def _queue(self, own: str) -> str:
        return TASK_QUEUE if self.is_client else own

    def _serve_queue(self, queue: str, registry: Registry | None) -> None:
        self._wanted_queues.setdefault(queue, registry)
        self._start_workers()

    def _start_workers(self) -> None:
        if self._wanted_queues.keys() - self.workers.queues and not self.is_client:
            for queue, registry in self._wanted_queues.items():
                self.workers.start(queue, registry)

    async def _let_records_finish(self) -> None:
        """A task that reaches a worker as it stops is lost, and the next command would wait it out.

        A stack's last activities give its record such tasks, so their workers stop first.
        """
        await self.workers.stop(*self.workers.queues - {TASK_QUEUE})
        with contextlib.suppress(TimeoutError, RPCError):
            async with asyncio.timeout(_LAST_TASK_SECONDS):
                for stack in self._worked_on:
                    while await self._record_has_task(stack):
                        await asyncio.sleep(0.01)

    async def _record_has_task(self, stack: str) -> bool:
        found = await if_found(self.client.get_workflow_handle(record_id(stack)).describe())
        return found is not None and found.raw_description.HasField("pending_workflow_task")

    async def _watch(self, server: EmbeddedServer) -> None:
        """Restart a server that dies, and take over from a `serve` that leaves."""
        disk = DiskWatch(server.log)
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            disk.check()
            if not server.is_running():
                server.revive()
                await await_server(server)
                if server.address != self.client.service_client.config.target_host:
                    raise Unavailable("the server died and lost its port; run the command again")
            self._start_workers()

    async def _purge_foreign_runs(self) -> None:
        """List workflows, which terminates unsigned ones.

        They could hold an id that a child needs.
        """
        while True:
            await asyncio.sleep(_PURGE_SECONDS)
            if self.workers.queues:
                with contextlib.suppress(RPCError):
                    async for _ in self.client.list_workflows("ExecutionStatus = 'Running'"):
                        pass

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        task.add_done_callback(self._ended)
        self._tasks.append(task)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        """Cancel the command if a background task fails, or it would wait for ever."""
        self._tasks.remove(task)
        with contextlib.suppress(asyncio.CancelledError):
            if (failure := task.exception()) and self._owner and not self._failure:
                self._failure = failure
                self._owner.cancel()
