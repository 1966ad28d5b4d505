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

from moorage.activities.checkup import check_up
from moorage.activities.choices import choose
from moorage.activities.converge import Converger
from moorage.activities.inspection import inspect_again
from moorage.activities.kubernetes.cordons import lift_leftover_cordons
from moorage.activities.kubernetes.viewing import view_clusters
from moorage.activities.leases import await_lease, await_turn
from moorage.activities.lending import Lending
from moorage.activities.marking import mark_all
from moorage.activities.preparation import prepare
from moorage.activities.reaping import find_expired
from moorage.activities.records import Records
from moorage.activities.registry import Registry, WrongWorld
from moorage.activities.removal import Remover
from moorage.activities.survey import Surveyor
from moorage.activities.webhook import post_notice
from moorage.contracts import tasks
from moorage.contracts.blueprint import Reach
from moorage.contracts.clusters import Clusters, ClustersTask
from moorage.contracts.faults import CloudError
from moorage.contracts.notices import Notice
from moorage.contracts.priority import DryRun, DryRunTask, Refund, Restoration, is_turn
from moorage.contracts.record import Claim, Ending, Record, RunRef
from moorage.contracts.report import Report
from moorage.contracts.tasks import Done, Memory

_TRIES_ON_A_BUG = 4


class Verbs:
    def __init__(self, client: Client, registry: Registry) -> None:
        self._registry = registry
        self._records = Records(client)

    def all(self) -> list[Callable[..., Any]]:
        names = (verb.name for verb in vars(tasks).values() if isinstance(verb, tasks.Verb))
        return [getattr(self, name) for name in names if name != tasks.ROUTE.name]

    @activity.defn
    async def prepare(self, request: tasks.Request) -> tasks.Prepared:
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
    async def await_room(self, task: tasks.RoomTask) -> Done:
        async with _beating():
            return await self._records.await_room(task)

    @activity.defn
    async def survey(self, task: tasks.SurveyTask) -> tasks.Survey:
        async with _beating():
            record = task.record or await self._records.read(task.blueprint.stack)
            survey = await Surveyor(self._registry, self._records, task, record).run()
            if task.record and not (task.options.down or survey.off_record or survey.fault):
                lifting = lift_leftover_cordons(self._registry, self._records, record)
                survey.plan.warnings += await lifting
            return survey

    @activity.defn
    async def inspect(self, task: tasks.InspectTask) -> tasks.Inspection:
        async with _beating():
            return await inspect_again(self._registry, task)

    @activity.defn
    async def choose(self, task: tasks.ChoicesTask) -> tasks.Choices:
        async with _beating():
            return await choose(self._registry, self._records, task)

    @activity.defn
    async def converge(self, task: tasks.ConvergeTask) -> tasks.Convergence:
        memory = _recall(task.memory)
        # The try before this one may have died between a create and its next heartbeat.
        memory.unsettled |= activity.info().attempt > 1 and not memory.seen
        async with _beating(memory):
            return await Converger(self._registry, self._records, task, memory).run()

    @activity.defn
    async def remove(self, task: tasks.RemoveTask) -> Done:
        memory = _recall(Memory())
        task.loser = activity.info().workflow_type == "CleanUp"
        async with _beating(memory):
            return await Remover(self._registry, self._records, task, memory).run()

    @activity.defn
    async def mark(self, task: tasks.MarkTask) -> Done:
        return await _done(mark_all(self._registry, self._records, task))

    @activity.defn
    async def check_up(self, task: tasks.CheckupTask) -> tasks.Checkup:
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
    async def find_expired(self, reach: Reach) -> tasks.Reaping:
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
