"""What the ledger shows of pools that lose machines, or that `keep` moves."""

from tests.chaos.readings import HOSTS, labels, staying

_AT_ONCE = 0.5
"""Seconds within which an interruption shows in its pool's count."""


def pools_of(key, resources):
    return [each for each in resources if each.kind in HOSTS and labels(each).get("key") == key]


def in_service(pool, time):
    return next((count for at, count in reversed(pool.history) if at <= time), 0)


def changes(pool):
    """The time of each change in the number of its machines in service, and the difference."""
    counts = [0, *(count for _, count in pool.history)]
    return [(at, count - was) for (at, count), was in zip(pool.history, counts, strict=False)]


def has_been_short(pool):
    """Since it was first whole: it lost machines, or had to wait for more."""
    has_fallen = any(change < 0 for _, change in changes(pool))
    return bool(pool.filled) and (not pool.is_whole or has_fallen or len(pool.filled) > 1)


def allows(spec, older, newer):
    """Whether the file lets `keep` put the newer pool beside the older, and then delete either."""
    keep = spec.get("keep", {})
    match labels(newer).get("move"):
        case "heal":
            return keep.get("heal") is not False and has_been_short(older)
        case "return":
            return "return" in keep
    return False


def is_moving(resources):
    """Whether a pool that a move has made stands beside another of its key."""
    standing = staying(resources)
    made = [each for each in standing if each.kind in HOSTS and "move" in labels(each)]
    return any(len(pools_of(labels(each)["key"], standing)) > 1 for each in made)


def dips(pools, least, interruptions):
    """The times at which the pools together fell below `least`, other than by an interruption."""
    return [
        at
        for pool in pools
        for at, change in changes(pool)
        if change < 0 and sum(in_service(each, at) for each in pools) < least
        if not any(e.number == pool.number and abs(e.time - at) < _AT_ONCE for e in interruptions)
    ]
