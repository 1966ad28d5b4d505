"""The activities. Each is the same for every kind, and gives faults back as values."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from moorage.activities.converge import Converger
from moorage.activities.delete import Deleter
from moorage.activities.diagnostics import check_up
from moorage.activities.labels import mark_all
from moorage.activities.notify import post_notice
from moorage.activities.offerings import choose
from moorage.activities.planning.inspector import inspect_again
from moorage.activities.planning.planner import Planner
from moorage.activities.preemption import QuotaBroker
from moorage.activities.prepare import prepare
from moorage.activities.providers.kubernetes.drain.cordons import lift_leftover_cordons
from moorage.activities.providers.kubernetes.nodes import view_clusters
from moorage.activities.providers.registry import Registry, WrongWorld
from moorage.activities.reap import find_expired
from moorage.activities.state.leases import await_lease, await_turn
from moorage.activities.state.store import StateStore
from moorage.model import messages
from moorage.model.clusters import Clusters, ClustersTask
from moorage.model.errors import CloudError
from moorage.model.graph import SearchScope
from moorage.model.messages import Done, Checkpoint
from moorage.model.notices import Notice
from moorage.model.preemption import DryRun, DryRunTask, Regrowth, Restoration, is_turn
from moorage.model.report import Report
from moorage.model.state import LeaseRequest, RunResult, Record, RunRef

_TRIES_ON_A_BUG = 4


class Verbs:
    def __init__(self, client: Client, registry: Registry) -> None:
        self._registry = registry
        self._store = StateStore(client)

    def all(self) -> list[Callable[..., Any]]:
        names = (verb.name for verb in vars(messages).values() if isinstance(verb, messages.Verb))
        return [getattr(self, name) for name in names if name != messages.ROUTE.name]

    @activity.defn
    async def prepare(self, request: messages.Request) -> messages.Prepared:
        async with _beating():
            return await prepare(self._registry, request)

    @activity.defn
    async def claim(self, claim: LeaseRequest) -> Record:
        async with _beating():
            return await await_lease(self._store, claim)

    @activity.defn
    async def finish(self, result: RunResult) -> Report:
        async with _beating():
            return await self._store.finish(result)

    @activity.defn
    async def await_closed(self, run: RunRef) -> Done:
        if is_turn(run.workflow_id):
            return await _done(await_turn(self._store, run))
        return await _done(self._store.await_closed(run))

    @activity.defn
    async def await_room(self, task: messages.RoomTask) -> Done:
        async with _beating():
            return await self._store.await_room(task)

    @activity.defn
    async def planned(self, task: messages.SurveyTask) -> messages.Survey:
        async with _beating():
            record = task.record or await self._store.read(task.graph.stack)
            planned = await Planner(self._registry, self._store, task, record).run()
            if task.record and not (task.options.down or planned.off_record or planned.error):
                lifting = lift_leftover_cordons(self._registry, self._store, record)
                planned.plan.warnings += await lifting
            return planned

    @activity.defn
    async def inspect(self, task: messages.InspectTask) -> messages.Inspection:
        async with _beating():
            return await inspect_again(self._registry, task)

    @activity.defn
    async def choose(self, task: messages.ChoicesTask) -> messages.Choices:
        async with _beating():
            return await choose(self._registry, self._store, task)

    @activity.defn
    async def converge(self, task: messages.ConvergeTask) -> messages.Convergence:
        checkpoint = _recall(task.checkpoint)
        # The try before this one may have died between a create and its next heartbeat.
        checkpoint.unacknowledged |= activity.info().attempt > 1 and not checkpoint.observed
        async with _beating(checkpoint):
            return await Converger(self._registry, self._store, task, checkpoint).run()

    @activity.defn
    async def remove(self, task: messages.RemoveTask) -> Done:
        checkpoint = _recall(Checkpoint())
        task.leftover = activity.info().workflow_type == "CleanUp"
        async with _beating(checkpoint):
            return await Deleter(self._registry, self._store, task, checkpoint).run()

    @activity.defn
    async def set_ownership(self, task: messages.MarkTask) -> Done:
        return await _done(mark_all(self._registry, self._store, task))

    @activity.defn
    async def check_up(self, task: messages.CheckupTask) -> messages.Checkup:
        async with _beating():
            return await check_up(self._registry.environ, task.clouds, activity.client().identity)

    @activity.defn
    async def view_clusters(self, task: ClustersTask) -> Clusters:
        async with _beating():
            record = await self._store.read(task.stack)
            return await view_clusters(self._registry, record, nodes=task.nodes)

    @activity.defn
    async def dry_run(self, task: DryRunTask) -> DryRun:
        async with _beating():
            return await QuotaBroker(self._registry, self._store).dry_run(task)

    @activity.defn
    async def next_refund(self, task: Restoration) -> Regrowth:
        async with _beating():
            return await QuotaBroker(self._registry, self._store).next_refund(task)

    @activity.defn
    async def notify(self, notice: Notice) -> Done:
        return await _done(post_notice(self._registry, notice))

    @activity.defn
    async def find_expired(self, search_scope: SearchScope) -> messages.Reaping:
        async with _beating():
            return await find_expired(self._registry, search_scope, time.time())


def _recall(default: Checkpoint) -> Checkpoint:
    details = activity.info().heartbeat_details
    return Checkpoint.model_validate(details[0]) if details else default


@contextlib.asynccontextmanager
async def _beating(*details: Checkpoint) -> AsyncIterator[None]:
    timeout = activity.info().heartbeat_timeout
    assert timeout

    async def beat() -> None:
        while True:
            await asyncio.sleep(timeout.total_seconds() / 5)
            activity.heartbeat(*details)

    heart = asyncio.create_task(beat())
    try:
        yield
    except (RPCError, WrongWorld):
        raise
    except Exception as error:
        # A fault of our own would otherwise be retried for ever, and look like a hang.
        if activity.info().attempt < _TRIES_ON_A_BUG:
            raise
        raise ApplicationError(repr(error), type="internal", non_retryable=True) from error
    finally:
        heart.cancel()


async def _done(work: Awaitable[None]) -> Done:
    async with _beating():
        try:
            await work
        except CloudError as error:
            return Done(error=error.info)
    return Done()
