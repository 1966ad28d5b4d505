"""What recent stockouts mean for the order of candidates."""

from moorage.model.resource import Offering
from moorage.model.stockouts import Stockout

FADES_AFTER = 45 * 60
"""Longer than one slow stockout takes, or the first would be forgotten before the second ends."""


def recent(stockouts: list[Stockout], now: float) -> list[Stockout]:
    return [stockout for stockout in stockouts if now - stockout.at < FADES_AFTER]


def reorder(options: list[Offering], stockouts: list[Stockout], now: float) -> list[Offering]:
    """Those lately found empty go last, the longest ago first. None is dropped."""
    emptied = {stockout.capacity_pool: stockout.at for stockout in recent(stockouts, now)}
    return sorted(options, key=lambda offering: emptied.get(offering.capacity_pool, float("-inf")))
