"""The cloud in a replay: what becomes of a pool that is requested, and what pools add up to."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from moorage.model.candidate import CapacityType
from moorage.replay.trace import Span

_NEVER = Span(math.inf, math.inf)


@dataclass
class Pool:
    zone: str | None
    """None for on-demand, which the trace does not limit."""
    requested: float
    ready: float
    ended: float

    @property
    def capacity(self) -> CapacityType:
        return CapacityType.SPOT if self.zone else CapacityType.ON_DEMAND

    @property
    def was_ready(self) -> bool:
        return self.ready < self.ended


class Score(NamedTuple):
    availability: float
    """The share of the time in which some pool was whole."""
    cost: float
    """As a share of always on-demand."""


@dataclass(frozen=True)
class Market:
    span: Span
    stock: dict[str, list[Span]]
    """When each zone has enough spot nodes for the pool."""
    delay: float
    spot_price: float

    @property
    def seconds(self) -> float:
        return self.span.end - self.span.start

    def next_pool(self, zone: str | None, now: float) -> Pool:
        """The earliest pool that the zone can give, ending when the zone takes a node back."""
        spans = self.stock[zone] if zone else [self.span]
        index = bisect_right(spans, now, key=lambda span: span.end)
        start, end = spans[index] if index < len(spans) else _NEVER
        requested = max(start, now)
        return Pool(zone, requested, requested + self.delay, end)

    def gaps(self, pools: Sequence[Pool]) -> Iterator[Span]:
        """When no pool was ready."""
        reached = self.span.start
        for ready, ended in sorted((pool.ready, pool.ended) for pool in pools if pool.was_ready):
            if ready > reached:
                yield Span(reached, ready)
            reached = max(reached, ended)
        if reached < self.span.end:
            yield Span(reached, self.span.end)

    def score(self, pools: Sequence[Pool]) -> Score:
        unavailable = sum(gap.end - gap.start for gap in self.gaps(pools))
        billed = sum(
            (pool.ended - pool.requested) * (self.spot_price if pool.zone else 1) for pool in pools
        )
        return Score(1 - unavailable / self.seconds, billed / self.seconds)
