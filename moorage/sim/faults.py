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
        self._generators: dict[tuple[int, str, str], random.Random] = {}
        self._buckets: dict[tuple[str, str, bool], tuple[float, float]] = {}
        self._answers: dict[str, tuple[float, Reply]] = {}

    def failure(self, call: str, place: str, target: str) -> Failure | None:
        """The failure to inject into an operation, if any. Call it once, on accepting the call."""
        fault = self._consume_fault("fail", call, place, target)
        return fault.fail if fault else None

    def error(self, action: Action) -> Refusal | None:
        if (fault := self._consume_fault_for("error", action)) and fault.error:
            return Refusal.of(fault.error)
        return self._outage(self._scenario.chaos.errors, action)

    def error_after(self, action: Action) -> Refusal | None:
        """The error to answer a write with, although the write was applied."""
        if not action.write:
            return None
        if (fault := self._consume_fault_for("error_after", action)) and fault.error_after:
            return Refusal.of(fault.error_after)
        return self._outage(self._scenario.chaos.errors_after_writes, action)

    def maybe_stale(self, request: Request, action: Action, fresh: Reply) -> Reply:
        """Simulate a lagging replica, which repeats its last answer to the same read."""
        chaos, now = self._scenario.chaos, self._clock.now
        if action.write or not (chaos.stale_reads or any(f.stale for f in self._scenario.faults)):
            return fresh
        read = repr((action.name, action.region, request.path, request.query, request.body))
        cached_at, cached = self._answers.get(read, (-math.inf, fresh))
        fault = self._consume_fault_for("stale", action) if cached != fresh else None
        lag = (
            fault.stale if fault else chaos.seconds * bool(self._chance(chaos.stale_reads, action))
        )
        if now - cached_at < lag:
            return cached
        self._answers[read] = (now, fresh)
        return fresh

    def throttles(self, action: Action) -> bool:
        return self._over_rate(action) or bool(self._chance(self._scenario.chaos.throttles, action))

    def loses_reply(self, action: Action) -> bool:
        return bool(
            self._consume_fault_for("lose_reply", action)
            or self._chance(self._scenario.chaos.lost_replies, action)
        )

    def delay(self, action: Action) -> float:
        if fault := self._consume_fault_for("delay", action):
            return fault.delay
        return self._random_seconds(self._scenario.chaos.slow_replies, action)

    def lateness(self, action: Action) -> float:
        if not action.write:
            return 0
        if fault := self._consume_fault_for("land_after", action):
            return fault.land_after
        return self._random_seconds(self._scenario.chaos.late_writes, action)

    def _outage(self, share: float, action: Action) -> Refusal | None:
        if generator := self._chance(share, action):
            status, message = generator.choice(OUTAGES)
            return Refusal(status, None, message)
        return None

    def _consume_fault_for(self, effect: Effect, action: Action) -> Fault | None:
        return self._consume_fault(effect, action.name, action.place, action.target)

    def _consume_fault(self, effect: Effect, call: str, place: str, target: str) -> Fault | None:
        for fault in self._scenario.faults:
            if fault.times and getattr(fault, effect) and fault.matches(call, place, target):
                if fault.times != "always":
                    fault.times -= 1
                return fault
        return None

    def _chance(self, share: float, action: Action) -> random.Random | None:
        """A random generator with probability `share`, or else None.

        Each call and target has its own, so that concurrent calls do not change the outcome.
        """
        if not share:
            return None
        key = (self._scenario.chaos.seed, action.name, action.target)
        if key not in self._generators:
            self._generators[key] = random.Random(repr(key))
        return self._generators[key] if self._generators[key].random() < share else None

    def _random_seconds(self, share: float, action: Action) -> float:
        generator = self._chance(share, action)
        return generator.uniform(0, self._scenario.chaos.seconds) if generator else 0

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
