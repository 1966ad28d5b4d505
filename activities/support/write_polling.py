"""Waiting in an activity that writes: for late writes too, and with retries that Temporal shows."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from moorage.activities.support.pending_writes import PendingWrites
from moorage.activities.support.polling import Poller
from moorage.model.errors import ErrorInfo

T = TypeVar("T")


class RetryActivity(ApplicationError):
    """Ends one try of an activity, so that the web UI shows the retry count and the error.

    The next try starts at once and does the waiting, as only a running activity can answer a
    cancel with what it knows. A cancel that meets this error ends the activity with it, so its one
    detail says whether a create may have taken effect unseen.
    """

    def __init__(self, message: str, class_: str | None, unacknowledged: bool) -> None:
        super().__init__(
            message,
            unacknowledged,
            type=class_,
            next_retry_delay=timedelta(milliseconds=1),
            category=ApplicationErrorCategory.BENIGN,
        )


class WritePoller(Poller):
    _can_end_try: Callable[[], bool] | None = None

    async def until_written(
        self,
        step: Callable[[], Awaitable[T | None]],
        pending: PendingWrites,
        address: str,
        *,
        resumable: Callable[[], bool] = lambda: False,
    ) -> T:
        """As `until`, for steps that write. It ends only once no late write can undo what follows.

        While `resumable` says that the checkpoint holds all that the activity knows, a failed
        call is retried by Temporal. Only this worker knows of its unanswered writes, so those are
        retried here.
        """
        self._can_end_try = lambda: resumable() and not pending.until_none_lands(address)
        try:
            with pending.of(address):
                await asyncio.sleep(max(self._checkpoint.resume_at - time.time(), 0))
                while True:
                    result = await self.until(step)
                    if not (seconds := pending.until_no_duplicate(address)):
                        return result
                    await self._await_late_writes(seconds)
        except asyncio.CancelledError:
            if run_was_cancelled():
                if seconds := pending.until_none_lands(address):
                    await self._await_late_writes(seconds)
                await asyncio.sleep(pending.until_visible(address))
            raise

    async def _await_late_writes(self, seconds: float) -> None:
        self._waiting_for = "an unanswered request, which may still land"
        await self._report(self._waiting_for, held_up=True)
        await asyncio.sleep(seconds)

    async def _retry(self, error: ErrorInfo, *, after: float) -> None:
        if not (self._can_end_try and self._can_end_try()):
            return await super()._retry(error, after=after)
        self._checkpoint.resume_at = time.time() + after
        self._checkpoint.ended_attempt = activity.info().attempt
        activity.heartbeat(self._checkpoint)
        raise RetryActivity(error.message, error.class_, self._checkpoint.unacknowledged)


def run_was_cancelled() -> bool:
    """A worker that stops cancels its activities too, and must not be held up."""
    details = activity.cancellation_details() if activity.in_activity() else None
    return details is not None and details.cancel_requested
