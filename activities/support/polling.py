"""Waiting inside an activity: pauses, deadlines, and which faults are worth sitting out."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio import activity

from moorage.activities.support.pending_writes import PendingWrites
from moorage.activities.support.probes import PROBE
from moorage.decisions.backoff import backoff, poll_interval
from moorage.model.errors import TERMINAL, CloudError, ErrorInfo
from moorage.model.messages import Checkpoint

T = TypeVar("T")

_TRIES_ON_INTERNAL = 4
_NOT_READY_LIMIT = 600
"""A new account that is not yet visible reads just like a mistyped one."""
_OUTAGE_LIMIT = 120
_SURVEY_LIMIT = 20

_log = logging.getLogger(__name__)


async def _say_nothing(waiting_for: str, held_up: bool) -> None:
    return


class Poller:
    """Each kind of wait has a clock of its own, and each clock a deadline.

    A deadline is only ever checked straight after a look at the cloud, so a run that slept through
    it first finds out whether what it waited for has happened.
    """

    def __init__(
        self,
        timeout: float,
        checkpoint: Checkpoint | None = None,
        announce: Callable[[str, bool], Awaitable[None]] = _say_nothing,
    ) -> None:
        self.timeout = timeout
        self._checkpoint = checkpoint or Checkpoint()
        self._announce = announce
        self._said = ""
        self.ran_out: str | None = None
        """The clock whose deadline ended the wait."""
        self._failures = 0
        self._internal_in_a_row = 0
        self._waits = contextlib.ExitStack()
        """Closing it ends the probe's view of the current wait."""

    async def until(self, step: Callable[[], Awaitable[T | None]]) -> T:
        """Repeat `step` until it gives something. It does its own pausing."""
        with self._waits:
            return await self._repeat(step)

    async def until_settled(
        self, step: Callable[[], Awaitable[T | None]], pending_writes: PendingWrites, address: str
    ) -> T:
        """As `until`, for steps that write. Neither a result nor a cancel counts until no stray
        write can undo what comes next."""
        try:
            with pending_writes.of(address):
                while True:
                    result = await self.until(step)
                    if not (seconds := pending_writes.time_left(address)):
                        return result
                    await self.sit_out_strays(seconds)
        except asyncio.CancelledError:
            if _run_was_cancelled():
                if seconds := pending_writes.doubt_left(address):
                    await self.sit_out_strays(seconds)
                await asyncio.sleep(pending_writes.lag_left(address))
            raise

    async def sit_out_strays(self, seconds: float) -> None:
        self._said = "an unanswered request, which may still land"
        await self._announce(self._said, True)
        await asyncio.sleep(seconds)

    async def _repeat(self, step: Callable[[], Awaitable[T | None]]) -> T:
        while True:
            try:
                result = await step()
            except CloudError as error:
                if error.info.class_ in TERMINAL:
                    raise
                if "outage" in self._checkpoint.clocks:
                    self._checkpoint.clocks["outage"] += error.queued
                await self._endure(error.info)
            except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
                _log.exception("a reply from the cloud could not be understood")
                await self._endure(CloudError("internal", repr(error)).error)
            else:
                self._failures = self._internal_in_a_row = 0
                self._checkpoint.clocks.pop("outage", None)
                if result is not None:
                    return result

    def waited(self, clock: str) -> float:
        return time.time() - self._checkpoint.clocks.setdefault(clock, time.time())

    def restart(self, clock: str) -> None:
        self._checkpoint.clocks.pop(clock, None)

    def interval(self, clock: str) -> float:
        return poll_interval(self.waited(clock)) * random.uniform(0.85, 1)

    def time_left(self, clock: str) -> float:
        return self.timeout - self.waited(clock)

    async def begin(self, clock: str, waiting_for: str, limit: float | None = None) -> None:
        """Say what is awaited, unless time is up."""
        limit = min(self.timeout, limit or self.timeout)
        if self.waited(clock) >= limit:
            self.ran_out = clock
            message = f"gave up after {duration(limit)} of waiting for {waiting_for}"
            raise CloudError("timeout", message)
        if waiting_for != self._said:
            self._said = waiting_for
            self._waits.close()
            self._waits.callback(PROBE.get().wait(clock, waiting_for))
            await self._announce(waiting_for, clock != "making")

    async def pause(self, clock: str, waiting_for: str, limit: float | None = None) -> None:
        await self.begin(clock, waiting_for, limit)
        await asyncio.sleep(self.interval(clock))

    async def _endure(self, error: ErrorInfo) -> None:
        self._internal_in_a_row = self._internal_in_a_row + 1 if error.class_ == "internal" else 0
        if error.class_ == "conflict":
            return await self.pause("conflict", f"the cloud to allow it: {error.message}")
        if error.class_ == "not_ready":
            awaited = f"something that it needs: {error.message}"
            return await self.pause("not_ready", awaited, _NOT_READY_LIMIT)
        self._failures += 1
        if error.class_ == "throttled":
            await self.begin("outage", "the cloud to stop throttling")
        elif self._may_pass(error):
            await self.begin("outage", f"the cloud to recover: {error.message}")
        else:
            raise CloudError(error.class_, error.message, error.advice)
        return await asyncio.sleep(backoff(self._failures) * random.uniform(0.5, 1))

    def _may_pass(self, error: ErrorInfo) -> bool:
        if error.class_ not in ("transient", "internal"):
            return False
        # Failing to look at something says nothing against it, so that is borne for longer.
        if self._checkpoint.observed and error.class_ == "transient":
            return self.time_left("outage") > 0
        if error.class_ == "internal":
            return self._internal_in_a_row < _TRIES_ON_INTERNAL * (
                2 if self._checkpoint.observed else 1
            )
        return self.waited("outage") < min(self.timeout, _OUTAGE_LIMIT)


async def with_retries(read: Callable[[], Awaitable[T]], timeout: float = _SURVEY_LIMIT) -> T:
    """One read, retried while its faults may pass."""

    async def boxed() -> tuple[T]:
        return (await read(),)

    return (await Poller(timeout).until(boxed))[0]


def _run_was_cancelled() -> bool:
    """A worker that stops cancels its activities too, and must not be held up."""
    error = activity.cancellation_details() if activity.in_activity() else None
    return error is not None and error.cancel_requested


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:g}s"
    return f"{seconds / 60:g}m" if seconds < 7200 else f"{seconds / 3600:g}h"
