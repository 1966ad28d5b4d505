"""Finding a cloud's rate limit, which is unknown and shared with the account's other users."""

import math
import random
from collections import deque

from moorage.model.rate_limit import SharedRate, Turn, TurnRequest

FORGET_AFTER = 120
"""Seconds without a call after which a learned limit is dropped."""

_CUT = 0.7
_PROBE_AFTER = 24
"""Accepted calls after which the rate is back to where the cloud last throttled."""
_RELEASE_AFTER = 200
_SLOWEST_TOGETHER = 0.5
_PROBE_TOGETHER_AFTER = 32
"""Each probe ends in a throttle, so this keeps them to about 3% of a long queue."""


class Pace:
    """How far apart to send calls. It reads no clock.

    There is no gap until the cloud throttles twice in short order. From then each throttle cuts
    the rate, which climbs back with the cube of the calls accepted since: slowly near the limit,
    and fast once the limit seems to be gone.
    """

    def __init__(
        self, slowest: float, jitter: random.Random, probe_after: int = _PROBE_AFTER
    ) -> None:
        self._slowest, self._jitter, self._probe_after = slowest, jitter, probe_after
        self._base = math.inf
        self._streak = _RELEASE_AFTER
        self._accepted: deque[float] = deque(maxlen=1000)
        self._last_sent = self._last_cut = -math.inf

    def limit_to(self, rate: float, last_sent: float) -> None:
        """Go on from what another has learned."""
        self._base, self._streak, self._last_sent = max(rate, self._slowest), 0, last_sent

    @property
    def rate(self) -> float:
        return self._base * (1 + (1 / _CUT - 1) * (self._streak / self._probe_after) ** 3)

    @property
    def limited(self) -> bool:
        return self._base < math.inf

    @property
    def due(self) -> float:
        return self._last_sent + 1 / self.rate

    def forget_if_idle(self, now: float) -> None:
        if now - self._last_sent > FORGET_AFTER:
            self._base = math.inf

    def sent(self, now: float) -> None:
        self.forget_if_idle(now)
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


class Turns:
    """One pace for several workers. Each asks when to send its next call, so none collide."""

    def __init__(self, shared: SharedRate, now: float, jitter: random.Random) -> None:
        self.given = shared.given
        self._pace = Pace(_SLOWEST_TOGETHER, jitter, _PROBE_TOGETHER_AFTER)
        self._pace.limit_to(shared.rate, max(self.given.values(), default=now))
        self._rate = shared.rate

    def give(self, request: TurnRequest, now: float) -> None:
        pace = self._pace
        for _ in range(request.accepted):
            pace.accepted(now)
        if request.throttled is not None:
            # The cut counts from after the turns that are already given, which are at the old rate.
            pace.throttled(request.throttled, max(now, pace.due))
        self.given[request.worker] = turn = max(now, pace.due)
        pace.sent(turn)
        if pace.limited:
            self._rate = pace.rate

    def to_pass_on(self, now: float) -> SharedRate:
        given = {worker: turn for worker, turn in self.given.items() if now - turn < FORGET_AFTER}
        return SharedRate(rate=self._rate, given=given)


def seconds_until(turn: Turn, asked: float, now: float) -> float:
    """By the worker's clock. An answer that is dated outside its request shows a clock's skew."""
    skew = turn.answered - min(max(turn.answered, asked), now)
    return max(turn.at - skew - now, 0)
