"""One install of moorage, in this process, against a simulated cloud."""

import contextlib

from moorage.activities.providers.registry import Registry
from moorage.model.graph import RunOptions
from moorage.model.ids import TASK_QUEUE
from moorage.runtime.client.stacks import Stacks
from moorage.runtime.worker.build import build_worker
from moorage.sim import Scenario
from tests.support.waiting import until


class World:
    def __init__(self, temporal, sim, environ=None, heartbeat=5):
        self.temporal, self.sim, self.ledger = temporal, sim, sim.ledger
        self.environ, self._heartbeat = environ or {}, heartbeat
        self._exits = contextlib.AsyncExitStack()

    async def __aenter__(self):
        self.client = await self.temporal.namespace()
        self.stacks = Stacks(self.client)
        await self.start_worker()
        return self

    async def start_worker(self):
        registry = Registry(self.sim.environment() | self.environ)
        worker = build_worker(
            self.client, TASK_QUEUE, registry, embedded=False, heartbeat=self._heartbeat
        )
        await self._exits.enter_async_context(worker)

    async def __aexit__(self, *exception):
        await self.stop()

    async def stop(self):
        await self._exits.aclose()

    async def other_install(self):
        """The same cloud, and none of this install's state: a fresh CI runner."""
        return await self._exits.enter_async_context(World(self.temporal, self.sim, self.environ))

    def set(self, **scenario):
        """Change parts of the running scenario, spelled as in a scenario file."""
        given = Scenario.model_validate(scenario)
        for name in scenario:
            part = getattr(given, name)
            if name in ("durations", "gcp", "aws"):
                for field in part.model_fields_set:
                    setattr(getattr(self.sim.scenario, name), field, getattr(part, field))
            else:
                setattr(self.sim.scenario, name, part)

    async def start(self, stack, **options):
        return await self.stacks.up(stack, RunOptions(**options))

    async def up(self, stack, **options):
        return await (await self.start(stack, **options)).result()

    async def ready(self, stack, **options):
        report = await self.up(stack, **options)
        assert report.outcome == "ready", explain(report)
        return report

    async def down(self, stack, **options):
        return await (await self.stacks.down(stack, RunOptions(**options))).result()

    async def plan(self, stack, **options):
        return await self.stacks.plan(stack, RunOptions(**options))

    async def report_when(self, name, condition):
        async def look():
            report = await self.stacks.status(name)
            return report if report and condition(report) else None

        return await until(look)

    async def row_when(self, name, key, condition):
        report = await self.report_when(
            name, lambda report: key in report.resources and condition(report.resources[key])
        )
        return report.resources[key]

    async def cleaned(self, name):
        return await self.report_when(name, lambda report: report.finished and not report.cleanup)

    def names(self, kind=None):
        return sorted(resource.name for resource in self.ledger.live(kind))

    def gpu_pools(self):
        """Every live pool that asks for GPUs, whether or not it has them."""
        pools = self.ledger.live("gke.node_pool")
        return [pool for pool in pools if pool.body["config"].get("accelerators")]


def explain(report):
    rows = {key: (row.state, row.error, row.note) for key, row in report.resources.items()}
    return f"{report.outcome} {report.error} {rows}"


def outcomes(report, key="gpus"):
    return [attempt.outcome for attempt in report.resources[key].attempts]


def actions(plan):
    return {step.key: step.action for step in plan.pending}
