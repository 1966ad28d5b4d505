"""The activity that an `Autoscaler` workflow keeps running."""

from temporalio import activity
from temporalio.exceptions import ApplicationError

from moorage.activities.support.context import context, resume_from
from moorage.model.autoscaling import KIND, AutoscaleTask


@activity.defn
async def autoscale(task: AutoscaleTask) -> None:
    """Carries on from the last heartbeat of the worker before."""
    registry, checkpoint = context().registry, resume_from(task.checkpoint)
    activity.heartbeat(checkpoint)
    try:
        await registry.load(KIND)
        from moorage.activities.autoscaler.loop import Loop

        await Loop(registry, task.config, checkpoint).run()
    except Exception as error:  # No run waits for it, so it is retried for as long as it takes.
        raise ApplicationError(repr(error)) from error
