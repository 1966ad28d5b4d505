"""Who must shrink so that a newcomer fits, as kube-scheduler decides it for pods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_PRIORITY_OFFSET = 2**31
"""Makes every victim count, so that fewer victims beat lower ones whatever their signs."""


@dataclass(frozen=True)
class Victim:
    id: str
    priority: int
    since: float
    spare: int
    """The nodes that it has agreed to give up."""
    each: Mapping[str, float]
    """What one node draws, by quota."""


Victims = list[tuple[Victim, int]]
"""Each with the nodes to take from it, the most important first."""


def victims(
    needs: Mapping[str, float], free: Mapping[str, float], priority: int, lenders: Sequence[Victim]
) -> Victims | None:
    """None if even all of them together are too small. A quota not in `free` has no limit.

    Everyone of lower priority is taken, and then each that is not needed is spared, the most
    important first. Last, those who are needed get back every node that is not.
    """
    lower = [lender for lender in lenders if lender.priority < priority and lender.spare > 0]
    lower.sort(key=lambda lender: (-lender.priority, lender.since, lender.id))
    slack = {
        quota: free[quota] - need + sum(each.spare * each.each.get(quota, 0) for each in lower)
        for quota, need in needs.items()
        if quota in free
    }
    if any(amount < 0 for amount in slack.values()):
        return None

    def give_back(lender: Victim, nodes: int) -> int:
        for quota in slack:
            slack[quota] -= nodes * lender.each.get(quota, 0)
        return nodes

    needed = []
    for lender in lower:
        if nodes_that_fit(slack, lender.each, lender.spare) == lender.spare:
            give_back(lender, lender.spare)
        else:
            needed.append(lender)
    return [
        (lender, lender.spare - give_back(lender, nodes_that_fit(slack, lender.each, lender.spare)))
        for lender in needed
    ]


def nodes_that_fit(free: Mapping[str, float], each: Mapping[str, float], most: int) -> int:
    limits = [int(free[quota] // draw) for quota, draw in each.items() if quota in free and draw]
    return max(min([most, *limits]), 0)


def harm(chosen: Victims) -> tuple[float, int, int, float]:
    """The scheduler's tie-breaks between candidates. Less is better."""
    if not chosen:
        return (float("-inf"), 0, 0, 0)
    top = chosen[0][0]
    total = sum(lender.priority + _PRIORITY_OFFSET for lender, _ in chosen)
    return (top.priority, total, len(chosen), -top.since)
