import random
from functools import cache

import pytest

from moorage.model.graph import KeepPolicy
from moorage.replay import baselines
from moorage.replay.controller import replay
from moorage.replay.market import Market
from moorage.replay.trace import Span

END = 20_000
RETURNS = {"return_after": 3000, "trial": 1000}


def market(delay=300, end=END, price=0.4, **stock):
    spans = {zone: [Span(*span) for span in each] for zone, each in stock.items()}
    return Market(Span(0, end), spans, delay, price)


# A pool is its zone, and when it was requested and ended. None is on-demand.
STORIES = {
    "the first zone that has stock": (market(a=[], b=[(0, END)]), {}, [("b", 0, END)]),
    "a heal waits, and a refusal takes no time": (
        market(a=[(0, 1000)], b=[], c=[(0, END)]),
        {},
        [("a", 0, 1000), ("c", 1030, END)],
    ),
    "an attempt that loses its zone gives way": (
        market(a=[(0, 1000)], b=[(0, 1100)]),
        {},
        [("a", 0, 1000), ("b", 1030, 1100), (None, 1100, END)],
    ),
    "a refill that is first drops the attempt": (
        market(a=[(0, 1000), (1010, END)]),
        {},
        [("a", 0, 1000), ("a", 1010, END), (None, 1030, 1310)],
    ),
    "a refill that is second is billed until the heal": (
        market(a=[(0, 1000), (1100, END)]),
        {},
        [("a", 0, 1000), (None, 1030, END), ("a", 1100, 1330)],
    ),
    "without heal it waits for its zone": (
        market(a=[(0, 1000), (2000, 2100), (5000, END)], b=[(0, END)]),
        {"heal": None},
        [("a", 0, 1000), ("a", 2000, 2100), ("a", 5000, END)],
    ),
    "a recent refusal goes behind on-demand": (
        market(a=[(500, END)], b=[(0, 1000)]),
        {},
        [("b", 0, 1000), (None, 1030, END)],
    ),
    "both are billed in a trial": (
        market(a=[(100, END)]),
        RETURNS,
        [(None, 0, 4600), ("a", 3300, END)],
    ),
    "a refused return pauses": (
        market(a=[(3400, END)]),
        RETURNS,
        [(None, 0, 7600), ("a", 6300, END)],
    ),
    "a failed trial is dropped, and pauses": (
        market(a=[(100, 4000), (4100, END)]),
        RETURNS,
        [(None, 0, 8300), ("a", 3300, 4000), ("a", 7000, END)],
    ),
    "no return within a tier": (market(a=[(100, END)], b=[(0, END)]), RETURNS, [("b", 0, END)]),
}


@pytest.mark.parametrize(("cloud", "policy", "pools"), STORIES.values(), ids=STORIES)
def test_story(cloud, policy, pools):
    played = replay(cloud, KeepPolicy(**policy))
    assert [(pool.zone, pool.requested, pool.ended) for pool in played.pools] == pools


def test_staying_put_is_the_mean_over_zones():
    cloud = market(a=[(0, 5300), (6000, 6100)], b=[])
    assert baselines.staying_put(cloud) == pytest.approx((5000 / END / 2, 0.4 * 5400 / END / 2))


@pytest.mark.parametrize("seed", range(40))
def test_hindsight_is_the_least_bill_of_all_schedules(seed):
    chance, end = random.Random(seed), 24
    cuts = {zone: sorted(chance.sample(range(end + 1), 6)) for zone in "ab"}
    stock = {zone: list(zip(each[::2], each[1::2], strict=True)) for zone, each in cuts.items()}
    delay, price = chance.randrange(4), chance.choice([0, 0.4, 0.9, 1])
    offers = [(0, end, 1), *((*span, price) for spans in stock.values() for span in spans)]

    @cache
    def least(ready):
        bills = (
            rate * (until - ready + delay) + least(until)
            for start, stop, rate in offers
            if start <= ready - delay
            for until in range(ready + 1, stop + 1)
        )
        return min(bills, default=0)

    best = baselines.in_hindsight(market(delay, end, price, **stock))
    assert best == pytest.approx((1 - delay / end, least(delay) / end))
