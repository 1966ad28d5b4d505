"""How a stack's record adds up its spend, and holds it to `limits.budget`."""

import math
from collections.abc import Mapping

from moorage.model.cost import Budget, Rate, RunningCost, Spend, dollars
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.keep import Sighting
from moorage.model.notices import Event, Unsent
from moorage.model.resource import ResourceRef
from moorage.model.state import Record, StackState

_THRESHOLDS: dict[float, Event] = {0.8: "budget_warning", 1: "budget_spent"}
_COUNT_EVERY = 300
"""Seconds between counts of the machines, which autoscaling changes with no word."""
_LONGEST_GAP = 3 * _COUNT_EVERY
_SHORTEST_PAUSE = 10


def note(
    state: StackState, now: float, rates: Mapping[str, Rate] = {}, budget: Budget | None = None
) -> None:
    """After any change to what the stack has, or when its timer fires."""
    record, spend = state.record, state.record.spend
    spend.dollars, spend.at = spend.until(now), now
    known = spend.rates
    spend.confirmed += sum(_confirmed(known[at], rate) for at, rate in rates.items() if at in known)
    spend.rates = {
        at: rate for at, rate in {**spend.rates, **rates}.items() if at in record.resources
    }
    for override in record.overrides.values():
        rate = spend.rates.get(override.ref.address)
        if rate and rate.machines != override.nodes and not override.in_grace:
            spend.rates[override.ref.address] = rate.sized(override.nodes)
    spend.per_hour = round(sum(rate.per_hour for rate in spend.rates.values()), 6)
    if budget and budget.dollars != spend.budget.dollars:
        spend.told = 0
    spend.budget = budget or spend.budget
    _tell(state)
    _set_timer(state, now)


def note_sightings(state: StackState, sightings: list[Sighting], now: float) -> None:
    record = state.record
    rates = {
        each.ref.address: rate.as_seen(each.observed, now) if each.observed else rate.sized(0)
        for each in sightings
        if record.find(each.ref) and (rate := record.spend.rates.get(each.ref.address))
    }
    note(state, now, rates)


def to_count(record: Record) -> list[ResourceRef]:
    return [record.resources[at].ref for at in record.spend.rates if at in record.resources]


def _confirmed(old: Rate, new: Rate) -> float:
    """The dollars between two counts, at the lower one. What varies needs frequent counts."""
    if old.counted_at is None or new.counted_at is None:
        return 0
    seconds = max(new.counted_at - old.counted_at, 0)
    if (old.varies or new.varies) and seconds > _LONGEST_GAP:
        return 0
    return min(old.per_hour, new.per_hour) * seconds / 3600


def running_cost(record: Record) -> RunningCost | None:
    spend = record.spend
    if not (spend.rates or spend.dollars):
        return None
    going = {ref.address for ref in record.refs("pending_deletion")}
    standing = {at: rate for at, rate in spend.rates.items() if at not in going}
    per_hour = round(sum(rate.per_hour for rate in standing.values()), 6)
    lacking = (at for at, rate in standing.items() if rate.lacks_price or rate.fee is None)
    unknown = sorted({record.resources[at].ref.key for at in lacking})
    dates = [rate.price.date for rate in spend.rates.values() if rate.price and rate.price.date]
    return RunningCost(
        per_hour=per_hour or (None if unknown else 0),
        leftovers_per_hour=round(spend.per_hour - per_hour, 6),
        unknown=unknown,
        price_date=min(dates, default=""),
        spent=round(spend.dollars, 6),
        as_of=spend.at,
        budget=spend.budget.dollars,
    )


def calls_for_deleting(spend: Spend, ref: ResourceRef) -> bool:
    return _has_agreed(spend.budget, ref) and spend.confirmed >= (spend.budget.dollars or 0)


def has_something_to_delete(record: Record) -> bool:
    return any(calls_for_deleting(record.spend, ref) for ref in _deletable(record))


def _deletable(record: Record) -> list[ResourceRef]:
    if not record.spend.budget.deletes:
        return []  # This is asked at every update, so it must not walk a large record for nothing.
    return [
        ref
        for ref in record.refs("current", "retired", "trial", "kept")
        if _has_agreed(record.spend.budget, ref) and not (ref.ownership and ref.ownership.protect)
    ]


def _has_agreed(budget: Budget, ref: ResourceRef) -> bool:
    """Its labels must name this budget, as another install may have raised it."""
    terms = ref.ownership.keep.split("_") if ref.ownership else []
    return budget.deletes and budget.term in terms


def refusal(spend: Spend, now: float) -> ErrorInfo | None:
    """Why nothing new may start, if the budget is spent."""
    is_spent = spend.exhausts(spend.budget, now)
    return spent_error(spend.until(now), spend.budget) if is_spent else None


def spent_error(spent: float, budget: Budget) -> ErrorInfo:
    message = (
        f"the stack has spent about {dollars(spent)}, and limits.budget is "
        f"{dollars(budget.dollars or 0)}, so it starts nothing new"
    )
    return error_info("invalid", message, "Raise limits.budget, and run `moorage up`.")


def _tell(state: StackState) -> None:
    spend = state.record.spend
    if (limit := spend.budget.dollars) is None:
        return
    reached = max((share for share in _THRESHOLDS if spend.dollars >= share * limit), default=0)
    if reached <= spend.told:
        return
    spend.told, event = reached, _THRESHOLDS[reached]
    if state.webhook and event in state.webhook.events:
        outcome = "its GPUs are deleted" if spend.budget.deletes else "what runs is still billed"
        lines = [
            f"{state.record.stack} has spent about {dollars(spend.dollars)} of {dollars(limit)}",
            f"it costs {dollars(spend.per_hour)} an hour",
            f"once the budget is spent, nothing new starts and {outcome}",
        ]
        facts = {"spent": round(spend.dollars, 2), "budget": limit, "per_hour": spend.per_hour}
        state.unsent.append(Unsent(event=event, lines=lines, facts=facts))


def _set_timer(state: StackState, now: float) -> None:
    """One timer, for the next count or threshold. It is never put off, as runs may be frequent."""
    timers = state.timers
    if has_something_to_delete(state.record):
        timers.setdefault("budget", now)
    elif pauses := _pauses(state.record):
        due = int(now + min(_COUNT_EVERY, *pauses)) + 1
        timers["budget"] = min(timers.get("budget", due), due)
    else:
        timers.pop("budget", None)


def _pauses(record: Record) -> list[float]:
    """Seconds until each thing that the budget has yet to do, at the present rate."""
    spend = record.spend
    if (limit := spend.budget.dollars) is None or not spend.rates:
        return []

    def until(left: float) -> float:
        return left / spend.per_hour * 3600 if spend.per_hour else math.inf

    pauses = [until(share * limit - spend.dollars) for share in _THRESHOLDS if share > spend.told]
    if _deletable(record):
        pauses.append(max(until(limit - spend.confirmed), _SHORTEST_PAUSE))
    return pauses
