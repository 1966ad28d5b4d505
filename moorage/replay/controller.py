"""Drives the controller's own decisions through a trace, in place of the workflows."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from moorage.decisions import keep
from moorage.decisions.moves import destinations
from moorage.decisions.stockout_memory import reorder, with_report
from moorage.model.candidate import Candidate, CapacityType
from moorage.model.graph import KeepPolicy
from moorage.model.keep import KeepStep, Upkeep
from moorage.model.offering import Offering
from moorage.model.resource import MoveReason, ResourceRef
from moorage.model.stockout_memory import Stockout, StockReport
from moorage.replay.market import Market, Pool


@dataclass(frozen=True)
class Replay:
    pools: list[Pool]
    """In the order requested. One that lost a node ended then, and its refill is another."""
    moves: Counter[MoveReason]


def replay(market: Market, policy: KeepPolicy) -> Replay:
    return _Controller(market, policy).run()


class _Controller:
    def __init__(self, market: Market, policy: KeepPolicy) -> None:
        self._market, self._policy, self._now = market, policy, market.span.start
        zones = [*market.stock, None]
        self._offerings = {zone: _offering(zone, rank) for rank, zone in enumerate(zones)}
        self._upkeep = Upkeep()
        self._memory: list[Stockout] = []
        self._current: Pool | None = None
        self._attempt: Pool | None = None
        self._trial: Pool | None = None
        self._untried: Iterator[Offering] = iter(())
        self._reason: MoveReason | None = None
        self._pools: list[Pool] = []
        self._moves = Counter[MoveReason]()

    def run(self) -> Replay:
        self._place(None)
        while True:
            self._now, happen = min(self._events(), key=lambda event: event[0])
            if self._now >= self._market.span.end:
                break
            happen()
        pools = [pool for pool in self._pools if pool.requested < pool.ended]
        return Replay(sorted(pools, key=lambda pool: pool.requested), self._moves)

    def _events(self) -> Iterator[tuple[float, Callable[[], None]]]:
        """What may happen next. Of those at one instant, the first listed comes first."""
        if self._trial and not self._upkeep.trial_failed:
            yield self._trial.ended, partial(self._fail_trial, self._trial)
        if self._current:
            yield self._current.ended, partial(self._lose, self._current)
            if self._upkeep.condition != "whole":
                yield self._current.ready, self._refill
        if self._attempt:
            yield self._attempt.ended, partial(self._fail_attempt, self._attempt)
            yield self._attempt.ready, partial(self._deliver, self._attempt)
        elif due := keep.next_step(self._policy, self._upkeep):
            yield max(due.at, self._now), partial(self._take, due.step)

    def _take(self, step: KeepStep) -> None:
        keep.note_try(self._upkeep, step, self._now)
        if step in ("heal", "try_return"):
            self._place("heal" if step == "heal" else "return")
        elif self._trial:
            if step == "take_over":
                self._move_to(self._trial)
            else:
                self._delete(self._trial)
            self._trial = None
            keep.note_trial(self._upkeep, self._now, is_running=False)

    def _place(self, reason: MoveReason | None) -> None:
        offerings = list(self._offerings.values())
        if reason and self._current:
            leaving = self._offerings[self._current.zone].candidate
            offerings = destinations(offerings, leaving, reason)
        self._reason, self._untried = reason, iter(reorder(offerings, self._memory, self._now))
        self._try_next()

    def _try_next(self) -> None:
        self._attempt = None
        for offering in self._untried:
            pool = self._market.next_pool(offering.capacity_pool or None, self._now)
            if pool.requested == self._now:
                self._attempt = pool
                self._pools.append(pool)
                return
            self._report(pool, "refused")

    def _fail_attempt(self, attempt: Pool) -> None:
        self._report(attempt, "refused")
        self._try_next()

    def _deliver(self, attempt: Pool) -> None:
        self._report(attempt, None)
        self._attempt = None
        if self._reason == "return":
            self._trial = attempt
            keep.note_trial(self._upkeep, self._now, is_running=True)
        else:
            self._move_to(attempt)

    def _move_to(self, pool: Pool) -> None:
        self._delete(self._current)
        self._current = pool
        keep.note_placed(self._upkeep, self._reason, self._now)
        if self._reason:
            self._moves[self._reason] += 1

    def _lose(self, current: Pool) -> None:
        if self._upkeep.condition == "whole":
            self._report(current, "lost")
        keep.note_condition(self._upkeep, "no_capacity", self._now)
        self._current = self._market.next_pool(current.zone, self._now)
        self._pools.append(self._current)

    def _refill(self) -> None:
        keep.note_condition(self._upkeep, "whole", self._now)
        self._delete(self._attempt)
        self._attempt = None

    def _fail_trial(self, trial: Pool) -> None:
        self._report(trial, "lost")
        keep.note_trial_failure(self._upkeep)

    def _delete(self, pool: Pool | None) -> None:
        if pool:
            pool.ended = min(pool.ended, self._now)

    def _report(self, pool: Pool, message: str | None) -> None:
        report = StockReport(capacity_pool=pool.zone or "", message=message)
        self._memory = with_report(self._memory, report, self._now)


def _offering(zone: str | None, rank: int) -> Offering:
    """The zones are those of one candidate, so they share a tier."""
    capacity = CapacityType.SPOT if zone else CapacityType.ON_DEMAND
    candidate = Candidate(zones=(zone,) if zone else (), capacity=capacity)
    ref = ResourceRef(kind="replay", name=str(rank), location={}, candidate=candidate)
    return Offering(ref=ref, rank=rank, tier=capacity.value, capacity_pool=zone or "")
