"""The activities that choose whom to shrink for quota, and whom to restore."""

from temporalio import activity

from moorage.activities.planning.quota import QuotaBroker
from moorage.activities.support.context import context
from moorage.model.preemption import DryRun, DryRunTask, Regrowth, Restoration


@activity.defn
async def choose_victims(task: DryRunTask) -> DryRun:
    return await QuotaBroker(context().registry, context().store).dry_run(task)


@activity.defn
async def next_regrowth(task: Restoration) -> Regrowth:
    return await QuotaBroker(context().registry, context().store).next_regrowth(task)
