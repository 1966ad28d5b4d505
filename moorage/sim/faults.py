"""Decides which calls go wrong: by the scenario's faults, its chaos and its rate limits."""

import math
import random

from moorage.sim.clock import Clock
from moorage.sim.rules import Effect, Failure, Fault
from moorage.sim.scenario import Scenario
from moorage.sim.settings import covers
from moorage.sim.wire import Action, Refusal, Reply, Request

OUTAGES = (
    (500, "Internal error encountered."),
    (502, "Bad Gateway"),
    (503, "The service is currently unavailable."),
    (504, "The request timed out."),
)


class Faults:
    def __init__(self, scenario: Scenario, clock: Clock) -> None:
        self._scenario = scenario
        self._clock = clock
        self._dice: dict[tuple[int, str, str], random.Random] = {}
        self._buckets: dict[tuple[str, str, bool], tuple[float, float]] = {}
        self._answers: dict[str, tuple[float, Reply]] = {}

    def failure(self, call: str, place: str, target: str) -> Failure | None:
        """For a cloud to ask, once it has accepted a call: is the work to end badly?"""
        fault = self._strike("fail", call, place, target)
        return fault.fail if fault else None

    def error(self, action: Action) -> Refusal | None:
        if (fault := self._strike_action("error", action)) and fault.error:
            return Refusal.of(fault.error)
        return self._outage(self._scenario.chaos.errors, action)

    def error_after(self, action: Action) -> Refusal | None:
        """What a write that was carried out is answered with all the same."""
        if not action.write:
            return None
        if (fault := self._strike_action("error_after", action)) and fault.error_after:
            return Refusal.of(fault.error_after)
        return self._outage(self._scenario.chaos.errors_after_writes, action)

    def perhaps_stale(self, request: Request, action: Action, fresh: Reply) -> Reply:
        """A lagging replica repeats what the same read was told a moment ago."""
        chaos, now = self._scenario.chaos, self._clock.now
        if action.write or not (chaos.stale_reads or any(f.stale for f in self._scenario.faults)):
            return fresh
        read = repr((action.name, action.region, request.path, request.query, request.body))
        told_at, told = self._answers.get(read, (-math.inf, fresh))
        fault = self._strike_action("stale", action) if told != fresh else None
        lag = (
            fault.stale if fault else chaos.seconds * bool(self._chance(chaos.stale_reads, action))
        )
        if now - told_at < lag:
            return told
        self._answers[read] = (now, fresh)
        return fresh

    def throttles(self, action: Action) -> bool:
        return self._over_rate(action) or bool(self._chance(self._scenario.chaos.throttles, action))

    def loses_reply(self, action: Action) -> bool:
        return bool(
            self._strike_action("lose_reply", action)
            or self._chance(self._scenario.chaos.lost_replies, action)
        )

    def delay(self, action: Action) -> float:
        if fault := self._strike_action("delay", action):
            return fault.delay
        return self._random_seconds(self._scenario.chaos.slow_replies, action)

    def lateness(self, action: Action) -> float:
        if not action.write:
            return 0
        if fault := self._strike_action("land_after", action):
            return fault.land_after
        return self._random_seconds(self._scenario.chaos.late_writes, action)

    def _outage(self, share: float, action: Action) -> Refusal | None:
        if dice := self._chance(share, action):
            status, message = dice.choice(OUTAGES)
            return Refusal(status, None, message)
        return None

    def _strike_action(self, effect: Effect, action: Action) -> Fault | None:
        return self._strike(effect, action.name, action.place, action.target)

    def _strike(self, effect: Effect, call: str, place: str, target: str) -> Fault | None:
        for fault in self._scenario.faults:
            if fault.times and getattr(fault, effect) and fault.matches(call, place, target):
                if fault.times != "always":
                    fault.times -= 1
                return fault
        return None

    def _chance(self, share: float, action: Action) -> random.Random | None:
        """The dice, if they came up. Each call and target has its own, whatever runs beside it."""
        if not share:
            return None
        key = (self._scenario.chaos.seed, action.name, action.target)
        if key not in self._dice:
            self._dice[key] = random.Random(repr(key))
        return self._dice[key] if self._dice[key].random() < share else None

    def _random_seconds(self, share: float, action: Action) -> float:
        dice = self._chance(share, action)
        return dice.uniform(0, self._scenario.chaos.seconds) if dice else 0

    def _over_rate(self, action: Action) -> bool:
        """A token bucket that holds one second's worth of calls."""
        rates = [
            rate
            for limit in self._scenario.rate_limits
            if covers(limit.service, action.service) and covers(limit.place, action.region)
            if (rate := limit.writes if action.write else limit.reads)
        ]
        if not rates:
            return False
        rate, now = min(rates), self._clock.now
        key, burst = (action.service, action.region, action.write), max(rate, 1)
        tokens, counted_at = self._buckets.get(key, (burst, now))
        tokens = min(burst, tokens + (now - counted_at) * rate)
        self._buckets[key] = (tokens - 1 if tokens >= 1 else tokens, now)
        return tokens < 1
