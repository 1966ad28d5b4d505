"""How workflows reach activities and the stack's record."""

import asyncio
import contextlib
from collections.abc import Awaitable
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception
from temporalio.workflow import ActivityCancellationType

from moorage.decisions import summaries
from moorage.model.graph import Route
from moorage.model.ids import record_id
from moorage.model.messages import ROUTE, Done, In, Out, Verb
from moorage.model.state import StateUpdate

T = TypeVar("T")

# Activities keep their own deadlines and return the cloud's faults as values. Temporal's retries
# are for a worker that died, so they never run out.
_RETRY = RetryPolicy(
    initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=15)
)
_LINGER = 20
_FOR_EVER = timedelta(days=365)


async def find_route(stack: str) -> Route:
    route: Route = await workflow.execute_local_activity(
        ROUTE.name, stack, result_type=Route, start_to_close_timeout=timedelta(seconds=10)
    )
    return route


async def call(route: Route, verb: Verb[In, Out], task: In, summary: str) -> Out:
    """A cancel returns at once, and the activity goes on until its next heartbeat."""
    try:
        return await _start(route, verb, task, summary, ActivityCancellationType.TRY_CANCEL)
    except ActivityError as error:
        if is_cancelled_exception(error):
            raise asyncio.CancelledError from None
        raise


async def change(route: Route, verb: Verb[In, Out], task: In, summary: str) -> Out:
    """For an activity that writes. A cancel waits for it, or a write could land on the next run."""
    waiting = ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
    activity = _start(route, verb, task, summary, waiting)
    try:
        await workflow.wait_condition(activity.done)
    except asyncio.CancelledError:
        await stop(activity)
        raise
    return activity.result()


def _start(
    route: Route, verb: Verb[In, Out], task: In, summary: str, on_cancel: ActivityCancellationType
) -> "asyncio.Task[Out]":
    return workflow.start_activity(
        verb.name,
        task,
        result_type=verb.gives,
        task_queue=route.queue,
        start_to_close_timeout=_FOR_EVER,
        heartbeat_timeout=timedelta(seconds=route.heartbeat),
        retry_policy=_RETRY,
        cancellation_type=on_cancel,
        summary=summaries.summary(summary),
    )


async def post(stack: str, update: StateUpdate) -> None:
    """Once this returns the news is durable, so it is safe to act on it."""
    record = workflow.get_external_workflow_handle(record_id(stack))
    await asyncio.shield(record.signal("post", update))


async def despite_cancel(work: Awaitable[T]) -> T:
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            continue
    return task.result()


async def stop(*jobs: "asyncio.Task[Any]") -> None:
    """Cancel them, and see each one end."""
    for job in jobs:
        job.cancel()
    await despite_cancel(asyncio.gather(*jobs, return_exceptions=True))


async def linger_for(child: "asyncio.Future[Done]", summary: str) -> Done | None:
    """Stay a while for a child that can outlive the run: an embedded worker ends with the run."""
    with contextlib.suppress(TimeoutError):
        await workflow.wait_condition(child.done, timeout=_LINGER, timeout_summary=summary)
    return child.result() if child.done() and not child.exception() else None


def now() -> float:
    return workflow.time()
