"""Waiting inside an activity: pauses, deadlines, and which errors are worth a retry."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from moorage.activities.support.probes import PROBE
from moorage.decisions.backoff import backoff, poll_interval, watch_interval
from moorage.model.base import digest
from moorage.model.errors import CONFLICT_WAIT, TERMINAL, CloudError, ErrorInfo, error_info
from moorage.model.messages import Checkpoint

T = TypeVar("T")

_TRIES_ON_INTERNAL = 4
_NOT_READY_LIMIT = 600
"""A new account that is not yet visible reads just like a mistyped one."""
_USUAL_LAG = 2
"""Seconds for which "not ready" is no news, as most new things take a moment to become visible."""
_OUTAGE_LIMIT = 120
_READ_LIMIT = 20
_QUICK_PAUSES = (0.2, 0.6)

_log = logging.getLogger(__name__)


def _jittered(pause: float) -> float:
    return pause * random.uniform(0.85, 1)


async def _no_report(waiting_for: str, held_up: bool) -> None:
    return


class Poller:
    """Each kind of wait has a clock of its own, and each clock a deadline.

    A deadline is only ever checked straight after an observation, so a run that slept through it
    first finds out whether what it waited for has happened.
    """

    def __init__(
        self,
        timeout: float,
        checkpoint: Checkpoint | None = None,
        announce: Callable[[str, bool], Awaitable[None]] = _no_report,
    ) -> None:
        self.timeout = timeout
        self._checkpoint = checkpoint or Checkpoint()
        self._announce = announce
        self._waiting_for = ""
        self.ran_out: str | None = None
        """The clock whose deadline ended the wait."""
        self._waits = contextlib.ExitStack()
        """Closing this ends the telemetry span of the current wait."""

    async def until(self, step: Callable[[], Awaitable[T | None]]) -> T:
        """Repeat `step` until it gives something. The step does its own pausing."""
        with self._waits:
            return await self._repeat(step)

    def waited(self, clock: str) -> float:
        return time.time() - self._checkpoint.clocks.setdefault(clock, time.time())

    def is_running(self, clock: str) -> bool:
        return clock in self._checkpoint.clocks

    def restart(self, clock: str) -> None:
        self._checkpoint.clocks.pop(clock, None)

    def interval(self, clock: str) -> float:
        return _jittered(poll_interval(self.waited(clock)))

    def watch_interval(self, clock: str) -> float:
        return _jittered(watch_interval(self.waited(clock)))

    def time_left(self, clock: str) -> float:
        return self.timeout - self.waited(clock)

    async def begin(self, clock: str, waiting_for: str, limit: float | None = None) -> None:
        """Report what is being waited for, or raise `timeout` if the deadline has passed."""
        limit = min(self.timeout, limit or self.timeout)
        if self.waited(clock) >= limit:
            self.ran_out = clock
            message = f"gave up after {duration(limit)} of waiting for {waiting_for}"
            raise CloudError("timeout", message)
        if waiting_for != self._waiting_for:
            self._waiting_for = waiting_for
            self._waits.close()
            self._waits.callback(PROBE.get().wait(clock, waiting_for))
            await self._report(waiting_for, held_up=clock != "making")

    async def pause(self, clock: str, waiting_for: str, limit: float | None = None) -> None:
        await self.begin(clock, waiting_for, limit)
        await asyncio.sleep(self.interval(clock))

    async def _report(self, waiting_for: str, *, held_up: bool) -> None:
        if self._checkpoint.announced != digest(waiting_for):
            self._checkpoint.announced = digest(waiting_for)
            await self._announce(waiting_for, held_up)

    async def _repeat(self, step: Callable[[], Awaitable[T | None]]) -> T:
        while True:
            try:
                result = await step()
            except CloudError as error:
                if error.info.class_ in TERMINAL:
                    raise
                if error.info.class_ in ("conflict", "not_ready"):
                    self._note_answer()
                elif self.is_running("outage"):
                    self._checkpoint.clocks["outage"] += error.queued
                failure = error.info
            except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
                _log.exception("a reply from the cloud could not be understood")
                failure = error_info("internal", repr(error))
            else:
                self._note_answer()
                if result is not None:
                    return result
                continue
            if self._is_usual_lag(failure):
                await asyncio.sleep(self.interval("not_ready"))
            else:
                await self._retry(failure, after=await self._delay_after(failure))

    def _is_usual_lag(self, error: ErrorInfo) -> bool:
        limit = min(_USUAL_LAG, self.timeout)
        return error.class_ == "not_ready" and self.waited("not_ready") < limit

    def _note_answer(self) -> None:
        """The cloud works, even if it says "not yet", so the next error begins a new outage."""
        self._checkpoint.failures = self._checkpoint.internal_in_a_row = 0
        self.restart("outage")

    async def _retry(self, error: ErrorInfo, *, after: float) -> None:
        await asyncio.sleep(after)

    async def _delay_after(self, error: ErrorInfo) -> float:
        """Raises if the error is not worth another try."""
        checkpoint, is_internal = self._checkpoint, error.class_ == "internal"
        checkpoint.internal_in_a_row = checkpoint.internal_in_a_row + 1 if is_internal else 0
        if error.class_ == "conflict":
            await self.begin("conflict", f"{CONFLICT_WAIT}: {error.message}")
            return self.interval("conflict")
        if error.class_ == "not_ready":
            awaited = f"something that it needs: {error.message}"
            await self.begin("not_ready", awaited, _NOT_READY_LIMIT)
            return self.interval("not_ready")
        checkpoint.failures += 1
        if error.class_ == "throttled":
            await self.begin("outage", "the cloud to stop throttling")
        elif self._should_retry(error):
            await self.begin("outage", f"the cloud to recover: {error.message}")
        else:
            raise CloudError(error.class_, error.message, error.advice)
        return backoff(checkpoint.failures) * random.uniform(0.5, 1)

    def _should_retry(self, error: ErrorInfo) -> bool:
        """Whether to retry. Errors are retried for longer once the resource is known to exist."""
        exists = self._checkpoint.observed
        if error.class_ == "internal":
            return self._checkpoint.internal_in_a_row < _TRIES_ON_INTERNAL * (2 if exists else 1)
        limit = self.timeout if exists else min(self.timeout, _OUTAGE_LIMIT)
        return error.class_ == "transient" and self.waited("outage") < limit


async def with_retries(read: Callable[[], Awaitable[T]], timeout: float = _READ_LIMIT) -> T:
    """One read, retried within the activity while its errors are retryable."""

    async def boxed() -> tuple[T]:
        return (await read(),)

    return (await Poller(timeout).until(boxed))[0]


async def with_quick_retries(read: Callable[[], Awaitable[T]]) -> T:
    """For one of a step's dozens of reads, which could otherwise seldom all succeed together."""
    for pause in _QUICK_PAUSES:
        try:
            return await read()
        except CloudError as error:
            if error.info.class_ not in ("transient", "throttled"):
                raise
        await asyncio.sleep(_jittered(pause))
    return await read()


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:g}s"
    return f"{seconds / 60:g}m" if seconds < 7200 else f"{seconds / 3600:g}h"
