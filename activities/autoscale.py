"""The activity that an `Autoscaler` workflow keeps running."""

import asyncio

from temporalio import activity

from moorage.activities.providers.registry import Registry
from moorage.model.autoscaling import ACTIVITY, KIND, AutoscaleTask, AutoscalerCheckpoint

_BEATS_PER_TIMEOUT = 10


class Autoscaling:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    @activity.defn(name=ACTIVITY)
    async def autoscale(self, task: AutoscaleTask) -> None:
        """Carries on from the last heartbeat of the worker before."""
        details = activity.info().heartbeat_details
        checkpoint = AutoscalerCheckpoint.model_validate(details[0]) if details else task.checkpoint
        heart = asyncio.create_task(_beat(checkpoint))
        try:
            await self._registry.load(KIND)
            from moorage.activities.autoscaler.loop import Loop

            await Loop(self._registry, task.config, checkpoint).run()
        finally:
            heart.cancel()


async def _beat(checkpoint: AutoscalerCheckpoint) -> None:
    timeout = activity.info().heartbeat_timeout
    assert timeout
    while True:
        activity.heartbeat(checkpoint)
        await asyncio.sleep(timeout.total_seconds() / _BEATS_PER_TIMEOUT)
