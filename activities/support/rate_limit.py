"""Keeping calls under a rate limit that is unknown, and shared with the account's other users."""

import asyncio
import contextlib
import math
import random
import time
from collections import deque
from collections.abc import AsyncIterator

from moorage.model.errors import CloudError

_CUT = 0.7
_PROBE_AFTER = 24
"""Accepted calls after which the rate is back to where the cloud last throttled."""
_RELEASE_AFTER = 200
_FORGET_AFTER = 120
"""Seconds without a call after which a learned limit is dropped."""
_SLOWEST_READS = 1
_SLOWEST_WRITES = 0.3
_FIRST_FLIGHT = 2
_LONGEST_HOLD = 0.25
"""Seconds that a call waits for others to be answered, so that one that hangs blocks nothing."""


class Pace:
    """How far apart to send calls. It reads no clock.

    There is no gap until the cloud throttles twice in short order. From then each throttle cuts
    the rate, which climbs back with the cube of the calls accepted since: slowly near the limit,
    and fast once the limit seems to be gone.
    """

    def __init__(self, slowest: float, jitter: random.Random) -> None:
        self._slowest, self._jitter = slowest, jitter
        self._base = math.inf
        self._streak = _RELEASE_AFTER
        self._accepted: deque[float] = deque(maxlen=1000)
        self._last_sent = self._last_cut = -math.inf

    @property
    def rate(self) -> float:
        return self._base * (1 + (1 / _CUT - 1) * (self._streak / _PROBE_AFTER) ** 3)

    @property
    def limited(self) -> bool:
        return self._base < math.inf

    @property
    def due(self) -> float:
        return self._last_sent + 1 / self.rate

    def sent(self, now: float) -> None:
        if now - self._last_sent > _FORGET_AFTER:
            self._base = math.inf
        self._last_sent = now

    def accepted(self, now: float) -> None:
        self._accepted.append(now)
        self._streak += 1
        if self._streak >= _RELEASE_AFTER:
            self._base = math.inf

    def throttled(self, sent: float, now: float) -> None:
        if sent < self._last_cut:
            return  # It was sent at the old rate, which has already been cut.
        if self.limited or self._streak < _PROBE_AFTER:
            lately = sum(now - moment <= 1 for moment in self._accepted)
            too_fast = self.rate if self.limited else max(lately, 1)
            self._base, self._last_cut = max(too_fast * _CUT, self._slowest), now
            # Two workers that collide must not collide again in step.
            self._last_sent = now + self._jitter.uniform(-0.5, 0.5) / self._base
        self._streak = 0


class Lane:
    """The calls that share one limit, sent in the order that they came.

    A burst goes out in flights that double, so that a few calls find the limit and not all.
    """

    def __init__(self, *, write: bool) -> None:
        self.pace = Pace(_SLOWEST_WRITES if write else _SLOWEST_READS, random.Random())
        self._queue = asyncio.Lock()
        self._answered = asyncio.Event()
        self._flying, self._flight = 0, _FIRST_FLIGHT

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Held around one request."""
        async with self._queue:
            await self._await_room()
            while (early := self.pace.due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            self.pace.sent(sent := time.monotonic())
        self._flying += 1
        try:
            yield
        except CloudError as error:
            if error.info.class_ == "throttled":
                self.pace.throttled(sent, time.monotonic())
                self._flight = _FIRST_FLIGHT
            elif error.info.class_ != "transient":
                self.pace.accepted(time.monotonic())
            raise
        else:
            self.pace.accepted(time.monotonic())
        finally:
            self._flying -= 1
            self._answered.set()

    async def _await_room(self) -> None:
        if self._flying >= self._flight:
            self._answered.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_HOLD):
                    await self._answered.wait()
            self._flight = max(self._flight, self._flying + 2)


class Limiter:
    """The lanes of one connection: one worker, with one account or endpoint."""

    def __init__(self) -> None:
        self._lanes: dict[tuple[str, str, bool], Lane] = {}

    def lane(self, service: str, region: str, *, write: bool) -> Lane:
        if (service, region, write) not in self._lanes:
            self._lanes[service, region, write] = Lane(write=write)
        return self._lanes[service, region, write]
