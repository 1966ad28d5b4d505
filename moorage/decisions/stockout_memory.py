"""What recent stockouts mean for the order of candidates."""

from moorage.model.offering import Offering
from moorage.model.stockout_memory import Stockout, StockReport

FADES_AFTER = 45 * 60
"""Longer than one slow stockout takes, or the first would be forgotten before the second ends."""
_MESSAGE_LIMIT = 300


def recent(stockouts: list[Stockout], now: float) -> list[Stockout]:
    return [stockout for stockout in stockouts if now - stockout.at < FADES_AFTER]


def with_report(known: list[Stockout], report: StockReport, now: float) -> list[Stockout]:
    """A delivery clears its capacity pool's stockout."""
    others = [each for each in known if each.capacity_pool != report.capacity_pool]
    if report.message is None:
        return others
    earlier = sum(each.count for each in recent(known, now) if each not in others)
    message = report.message[:_MESSAGE_LIMIT]
    return [
        *others,
        Stockout(capacity_pool=report.capacity_pool, at=now, message=message, count=earlier + 1),
    ]


def reorder(offerings: list[Offering], stockouts: list[Stockout], now: float) -> list[Offering]:
    """Those lately found empty go last, the longest ago first. None is dropped."""
    emptied = {stockout.capacity_pool: stockout.at for stockout in recent(stockouts, now)}
    return sorted(
        offerings, key=lambda offering: emptied.get(offering.capacity_pool, float("-inf"))
    )
