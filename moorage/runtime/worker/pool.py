"""The workers of one process, by task queue."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from temporalio.client import Client

from moorage.activities.providers.registry import Registry

if TYPE_CHECKING:
    from temporalio.worker import Worker

_STOP_SECONDS = 10

Spawn = Callable[[Coroutine[Any, Any, None]], object]


class WorkerPool:
    def __init__(self, client: Client, spawn: Spawn, *, embedded: bool) -> None:
        self._client = client
        self._spawn = spawn
        self._embedded = embedded
        self._workers: dict[str, Worker] = {}
        self.heartbeat: float | None = None
        """For the workers started from now on. None leaves it to `build_worker`."""

    @property
    def queues(self) -> set[str]:
        return set(self._workers)

    def is_polling(self, queue: str) -> bool:
        return queue in self._workers and self._workers[queue].is_running

    def start(self, queue: str, registry: Registry | None) -> None:
        from moorage.runtime.worker.build import build_worker  # A client skips this slow import.

        if queue not in self._workers:
            worker = build_worker(
                self._client, queue, registry, embedded=self._embedded, heartbeat=self.heartbeat
            )
            self._workers[queue] = worker
            self._spawn(worker.run())

    async def stop(self, *queues: str) -> None:
        """Hands unfinished activities back to the server. Past the limit, they time out there."""
        stops = [asyncio.create_task(self._workers.pop(queue).shutdown()) for queue in queues]
        if stops:
            await asyncio.wait(stops, timeout=_STOP_SECONDS)
