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
from moorage.activities.delete import Remover
from moorage.activities.diagnostics import check_up
from moorage.activities.labels import mark_all
from moorage.activities.notify import post_notice
from moorage.activities.offerings import choose
from moorage.activities.planning.inspector import inspect_again
from moorage.activities.planning.planner import Surveyor
from moorage.activities.preemption import Lending
from moorage.activities.prepare import prepare
from moorage.activities.providers.kubernetes.drain.cordons import lift_leftover_cordons
from moorage.activities.providers.kubernetes.nodes import view_clusters
from moorage.activities.providers.registry import Registry, WrongWorld
from moorage.activities.reap import find_expired
from moorage.activities.state.leases import await_lease, await_turn
from moorage.activities.state.store import Records
from moorage.model import messages
from moorage.model.clusters import Clusters, ClustersTask
from moorage.model.errors import CloudError
from moorage.model.graph import Reach
from moorage.model.messages import Done, Memory
from moorage.model.notices import Notice
from moorage.model.preemption import DryRun, DryRunTask, Refund, Restoration, is_turn
from moorage.model.report import Report
from moorage.model.state import Claim, Ending, Record, RunRef

_TRIES_ON_A_BUG = 4


class Verbs:
    def __init__(self, client: Client, registry: Registry) -> None:
        self._registry = registry
        self._records = Records(client)

    def all(self) -> list[Callable[..., Any]]:
        names = (verb.name for verb in vars(messages).values() if isinstance(verb, messages.Verb))
        return [getattr(self, name) for name in names if name != messages.ROUTE.name]

    @activity.defn
    async def prepare(self, request: messages.Request) -> messages.Prepared:
        async with _beating():
            return await prepare(self._registry, request)

    @activity.defn
    async def claim(self, claim: Claim) -> Record:
        async with _beating():
            return await await_lease(self._records, claim)

    @activity.defn
    async def finish(self, ending: Ending) -> Report:
        async with _beating():
            return await self._records.finish(ending)

    @activity.defn
    async def await_closed(self, run: RunRef) -> Done:
        if is_turn(run.workflow_id):
            return await _done(await_turn(self._records, run))
        return await _done(self._records.await_closed(run))

    @activity.defn
    async def await_room(self, task: messages.RoomTask) -> Done:
        async with _beating():
            return await self._records.await_room(task)

    @activity.defn
    async def survey(self, task: messages.SurveyTask) -> messages.Survey:
        async with _beating():
            record = task.record or await self._records.read(task.blueprint.stack)
            survey = await Surveyor(self._registry, self._records, task, record).run()
            if task.record and not (task.options.down or survey.off_record or survey.fault):
                lifting = lift_leftover_cordons(self._registry, self._records, record)
                survey.plan.warnings += await lifting
            return survey

    @activity.defn
    async def inspect(self, task: messages.InspectTask) -> messages.Inspection:
        async with _beating():
            return await inspect_again(self._registry, task)

    @activity.defn
    async def choose(self, task: messages.ChoicesTask) -> messages.Choices:
        async with _beating():
            return await choose(self._registry, self._records, task)

    @activity.defn
    async def converge(self, task: messages.ConvergeTask) -> messages.Convergence:
        memory = _recall(task.memory)
        # The try before this one may have died between a create and its next heartbeat.
        memory.unsettled |= activity.info().attempt > 1 and not memory.seen
        async with _beating(memory):
            return await Converger(self._registry, self._records, task, memory).run()

    @activity.defn
    async def remove(self, task: messages.RemoveTask) -> Done:
        memory = _recall(Memory())
        task.loser = activity.info().workflow_type == "CleanUp"
        async with _beating(memory):
            return await Remover(self._registry, self._records, task, memory).run()

    @activity.defn
    async def mark(self, task: messages.MarkTask) -> Done:
        return await _done(mark_all(self._registry, self._records, task))

    @activity.defn
    async def check_up(self, task: messages.CheckupTask) -> messages.Checkup:
        async with _beating():
            return await check_up(self._registry.environ, task.clouds, activity.client().identity)

    @activity.defn
    async def view_clusters(self, task: ClustersTask) -> Clusters:
        async with _beating():
            record = await self._records.read(task.stack)
            return await view_clusters(self._registry, record, nodes=task.nodes)

    @activity.defn
    async def dry_run(self, task: DryRunTask) -> DryRun:
        async with _beating():
            return await Lending(self._registry, self._records).dry_run(task)

    @activity.defn
    async def next_refund(self, task: Restoration) -> Refund:
        async with _beating():
            return await Lending(self._registry, self._records).next_refund(task)

    @activity.defn
    async def notify(self, notice: Notice) -> Done:
        return await _done(post_notice(self._registry, notice))

    @activity.defn
    async def find_expired(self, reach: Reach) -> messages.Reaping:
        async with _beating():
            return await find_expired(self._registry, reach, time.time())


def _recall(default: Memory) -> Memory:
    details = activity.info().heartbeat_details
    return Memory.model_validate(details[0]) if details else default


@contextlib.asynccontextmanager
async def _beating(*details: Memory) -> AsyncIterator[None]:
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
            return Done(fault=error.fault)
    return Done()
