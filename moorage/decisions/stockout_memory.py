"""What past stockouts mean for the order of candidates. A lost node counts as a stockout."""

from collections import defaultdict

from moorage.model.offering import Offering
from moorage.model.stockout_memory import Stockout, StockReport

FADES_AFTER = 45 * 60
"""Longer than one slow stockout takes, or the first would be forgotten before the second ends."""
HALF_LIFE = 7 * 24 * 3600
FORGOTTEN_AFTER = 6 * HALF_LIFE
POOLS_KEPT = 500
_MESSAGE_LIMIT = 300


def recent(stockouts: list[Stockout], now: float) -> list[Stockout]:
    return [each for each in stockouts if not each.cleared and now - each.at < FADES_AFTER]


def remembered(stockouts: list[Stockout], now: float) -> list[Stockout]:
    """`with_report` keeps the latest last, so the oldest are the ones to go."""
    return [each for each in stockouts if now - each.at < FORGOTTEN_AFTER][-POOLS_KEPT:]


def with_report(known: list[Stockout], report: StockReport, now: float) -> list[Stockout]:
    """A delivery clears its capacity pool's stockout, and leaves its weight."""
    pool = report.capacity_pool
    if not pool:
        return known
    if report.message is None:
        cleared = {"cleared": True, "message": ""}
        return [
            each.model_copy(update=cleared) if each.capacity_pool == pool else each
            for each in known
        ]
    earlier = [each for each in known if each.capacity_pool == pool]
    ongoing = recent(earlier, now)
    # A run that waits is refused every few minutes, which must not outweigh separate stockouts.
    added = min(((now - each.at) / FADES_AFTER for each in ongoing), default=1)
    latest = Stockout(
        capacity_pool=pool,
        at=now,
        message=report.message[:_MESSAGE_LIMIT],
        count=sum(each.count for each in ongoing) + 1,
        weight=sum(_weight(each, now) for each in earlier) + added,
    )
    return remembered([*(each for each in known if each.capacity_pool != pool), latest], now)


def reorder(offerings: list[Offering], stockouts: list[Stockout], now: float) -> list[Offering]:
    """Those lately found empty go last, the longest ago first. None is dropped."""
    emptied = {stockout.capacity_pool: stockout.at for stockout in recent(stockouts, now)}
    return sorted(
        _steadiest_first(offerings, remembered(stockouts, now), now),
        key=lambda offering: emptied.get(offering.capacity_pool, float("-inf")),
    )


def _steadiest_first(
    offerings: list[Offering], stockouts: list[Stockout], now: float
) -> list[Offering]:
    """The offerings of a tier trade places among themselves, and the others stay."""
    # Only whole stockouts beyond the first count, so that chance does not undo the file's order.
    weights = {each.capacity_pool: max(round(_weight(each, now)) - 1, 0) for each in stockouts}
    tiers = defaultdict[str, list[Offering]](list)
    for offering in sorted(offerings, key=lambda each: weights.get(each.capacity_pool, 0)):
        tiers[offering.tier].append(offering)
    return [tiers[each.tier].pop(0) if each.tier else each for each in offerings]


def _weight(stockout: Stockout, now: float) -> float:
    return stockout.weight * 2 ** (min(stockout.at - now, 0) / HALF_LIFE)
