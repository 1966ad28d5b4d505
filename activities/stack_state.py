"""The activities that take and give up a stack's lease, and wait for other workflows."""

from temporalio import activity

from moorage.activities.state.leases import await_lease, await_turn
from moorage.activities.state.recovery import resume_clean_up
from moorage.activities.support.context import context
from moorage.activities.support.polling import Poller
from moorage.model.errors import CloudError, error_info
from moorage.model.messages import CleanUpWait, Done
from moorage.model.preemption import is_turn
from moorage.model.report import Report
from moorage.model.state import LeaseRequest, Record, RunRef, RunResult, TrackedResource


@activity.defn(name="claim")  # The name of its span, which dashboards may rely on.
async def acquire_lease(request: LeaseRequest) -> Record:
    return await await_lease(context().store, request)


@activity.defn(name="finish")  # As for `claim`.
async def release_lease(result: RunResult) -> Report:
    return await context().store.release_lease(result)


@activity.defn
async def await_closed(run: RunRef) -> Done:
    store = context().store
    await (await_turn(store, run) if is_turn(run.workflow_id) else store.await_closed(run))
    return Done()


@activity.defn
async def await_clean_up(task: CleanUpWait) -> Done:
    store, poller = context().store, Poller(task.timeout)
    while in_the_way := _in_the_way(record := await store.read(task.stack), task):
        for tracked in in_the_way:
            if tracked.stuck:
                message = f"`{tracked.ref.name}` could not be removed: {tracked.stuck.message}"
                return Done(error=error_info("conflict", message, tracked.stuck.advice))
        try:
            await poller.pause("room", f"`{in_the_way[0].ref.name}` to be removed")
        except CloudError as error:
            return Done(error=error.info)
        await resume_clean_up(store.client, task.stack)
    return Done(kept=[each for each in record.resources.values() if each.role == "kept"])


def _in_the_way(record: Record, task: CleanUpWait) -> list[TrackedResource]:
    if task.kind:
        return record.crowding(task.kind)
    return [
        tracked
        for tracked in record.resources.values()
        if tracked.role == "pending_deletion" and task.address in (None, tracked.ref.address)
    ]
