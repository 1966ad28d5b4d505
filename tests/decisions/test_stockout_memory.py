import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.decisions.stockout_memory import (
    FORGOTTEN_AFTER,
    POOLS_KEPT,
    recent,
    remembered,
    reorder,
    with_report,
)
from moorage.model.offering import Offering
from moorage.model.resource import ResourceRef
from moorage.model.stockout_memory import Stockout, StockReport

HOUR, DAY = 3600, 86400


def offerings(tiers):
    """The pools a, b, c and so on, each in the tier of its letter. A dash is no tier."""
    ref = ResourceRef(kind="k", name="n", location={})
    return [
        Offering(ref=ref, capacity_pool=pool, tier=tier.strip("-"))
        for pool, tier in zip("abcdef", tiers, strict=False)
    ]


def memory(reports):
    """A capital letter is a delivery."""
    known = []
    for at, pool in reports:
        report = StockReport(capacity_pool=pool.lower(), message=None if pool.isupper() else "out")
        known = with_report(known, report, at)
    return known


TWICE = [(0, "a"), (HOUR, "a")]
ORDERS = {
    "a recent stockout goes behind every tier": ("ssd", [(0, "a")], 60, "bca"),
    "one stockout is chance": ("ssd", [(0, "a")], HOUR, "abc"),
    "a delivery clears it at once": ("ssd", [(0, "a"), (10, "A")], 20, "abc"),
    "two go to the back of their tier": ("ssd", TWICE, DAY, "bac"),
    "a delivery leaves the weight": ("ssd", [*TWICE, (HOUR + 1, "A")], HOUR + 2, "bac"),
    "no tier, no change": ("---", TWICE, DAY, "abc"),
    "a tier keeps its places": ("sdsd", TWICE, DAY, "cbad"),
    "fewer go first": ("sss", [*TWICE, (HOUR, "b"), (2 * HOUR, "b"), (3 * HOUR, "a")], DAY, "cba"),
    "retries are one stockout": ("ss", [(at, "a") for at in range(0, 600, 15)], DAY, "ab"),
    "two fade in days": ("ss", TWICE, 7 * DAY, "ab"),
    "many last weeks": ("ss", [(n * HOUR, "a") for n in range(20)], 21 * DAY, "ba"),
    "all is forgotten": ("ss", [(n * HOUR, "a") for n in range(300)], 56 * DAY, "ab"),
}


@pytest.mark.parametrize(("tiers", "reports", "now", "order"), ORDERS.values(), ids=ORDERS)
def test_order(tiers, reports, now, order):
    ordered = reorder(offerings(tiers), memory(reports), now)
    assert "".join(each.capacity_pool for each in ordered) == order


def test_a_report_with_no_pool_is_ignored():
    assert memory([(0, "")]) == []


def test_a_delivery_restarts_the_count_that_capacity_shows():
    assert recent(memory([(0, "a"), (1, "A")]), 2) == []
    assert [each.count for each in memory([(0, "a"), (1, "a"), (2, "A"), (3, "a")])] == [1]


def test_the_state_is_bounded_in_size_and_age():
    known = memory((at, f"pool-{at}") for at in range(POOLS_KEPT + 5))

    assert (len(known), known[0].capacity_pool) == (POOLS_KEPT, "pool-5")
    assert remembered(known, FORGOTTEN_AFTER + DAY) == []


def test_a_released_entry_loads_as_one_stockout():
    stored = Stockout.model_validate({"market": "a", "at": 0, "message": "out", "count": 3})
    assert (recent([stored], 60), stored.weight) == ([stored], 1)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.text("sd-", min_size=1, max_size=6),
    st.lists(st.tuples(st.integers(0, DAY), st.sampled_from("abcdefABC"))).map(sorted),
)
def test_old_stockouts_only_swap_offerings_of_one_tier(tiers, reports):
    listed = offerings(tiers)
    ordered = reorder(listed, memory(reports), DAY + HOUR)

    assert sorted(ordered, key=lambda each: each.capacity_pool) == listed
    for was, now in zip(listed, ordered, strict=True):
        assert was.tier == now.tier if was.tier else was == now
