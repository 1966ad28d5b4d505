"""How many GPUs a run can hold at once, and each resource's share of a limit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from moorage.model.graph import ResourceNode
from moorage.model.messages import ObservedState
from moorage.model.plan import Step
from moorage.model.resource import Change, Observation


@dataclass(frozen=True)
class Demand:
    """One resource's GPUs. All but `wanted` include what it holds until it is replaced."""

    desired: int
    least: int
    """Enough for the smallest candidate."""
    roomy: int
    """Enough for any one candidate."""
    racing: int
    peak: int


def demand(node: ResourceNode | None, observed_state: ObservedState, step: Step) -> Demand:
    leaving = sum(ref.gpus for ref in observed_state.retired)
    held = observed_state.current.ref.gpus if observed_state.current else 0
    if node is None or not node.gpus:
        return Demand(held, *[held + leaving] * 4)
    if observed_state.current and step.action != "replace":
        added = _added(held, observed_state.current.changes, max(node.gpus))
        second_fleet = held if node.redeploys and observed_state.current.changes else 0
        return Demand(held + added, *[held + max(added, 0) + second_fleet + leaving] * 4)

    base = leaving + (0 if step.deletes_first else held)
    gpus, old = node.gpus, observed_state.current
    if old and observed_state.name_taken and node.can_redeploy(old):
        gpus = [redeployed(each, old) for each in gpus]
    largest_first = sorted(gpus, reverse=True)
    if node.redeploys and node.regions:  # One name, so one at a time in each region.
        largest_first = largest_first[: len(node.regions)]
    return Demand(
        desired=gpus[0],
        least=base + min(gpus),
        roomy=base + max(gpus),
        racing=base + sum(largest_first[: node.strategy.race]),
        peak=base + sum(largest_first),
    )


def redeployed(gpus: int, old: Observation) -> int:
    """What a candidate of this size comes to when it takes the place of `old`."""
    return math.ceil(gpus * old.scaled_by)


def growth(held: int, changes: list[Change], largest: int) -> int:
    """The GPUs that the changes add. From no machines at all, `largest` is assumed."""
    return max(_added(held, changes, largest), 0)


def _added(held: int, changes: list[Change], largest: int) -> int:
    each = []
    for change in changes:
        counts = change.field.rpartition(".")[2] in ("nodes", "instances")
        if counts and (before := change.before or 0) != (after := change.after or 0):
            each.append(int(held * after // before) - held if before else largest)
    return max(each, default=0)


def share(limit: int, demands: Mapping[str, Demand]) -> dict[str, int] | None:
    """Split the limit: everyone's least first, then what is spare in the file's order.

    The split is fixed for the run, so no resource's racers can starve another's only attempt.
    """
    shares = {key: demand.least for key, demand in demands.items()}
    spare = limit - sum(shares.values())
    if spare < 0:
        return None
    for level in ("roomy", "racing", "peak"):
        for key, demand in demands.items():
            extra = min(spare, max(getattr(demand, level) - shares[key], 0))
            shares[key] += extra
            spare -= extra
    return shares
