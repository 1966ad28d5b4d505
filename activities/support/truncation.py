"""Keeping an activity's result to a size that Temporal stores and a workflow reads in time.

A plan can be far larger than its stack file: each small field becomes a change, and the cloud's
values have no limit. An update works from a fresh observation, so it makes the changes that a plan
leaves out too. Those that disrupt or replace are always listed.
"""

import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic_core import to_json

from moorage.model.base import digest
from moorage.model.messages import ConvergeResult, Inspection, PlanResult, Prepared
from moorage.model.plan import Plan
from moorage.model.preemption import SIZE_FIELDS
from moorage.model.resource import Change
from moorage.stackfile import bounds

T = TypeVar("T")

_PROBLEMS = 200
_VALUE_BYTES = 200
_DRIFT_BYTES = 200_000
_SIZES = (*SIZE_FIELDS, "instances")
_HARMLESS_LISTED = (bounds.PLAN_CHANGES, 1000, 100, 10, 0)
"""Limits on the harmless changes listed per resource. The first that fits the plan is used."""


def truncated(result: T) -> T:
    """Changes the result in place. One that is within the bounds stays as it is."""
    match result:
        case PlanResult():
            _abridge_plan(result)
        case Inspection():
            result.step.changes = _abridged(result.step.changes, 100)
            if observed := result.existing.current:
                observed.changes = _abridged(observed.changes, 100)
        case ConvergeResult(observed=observed) if observed:
            observed.changes = _abridged(observed.changes, 100)
        case Prepared() if (more := len(result.problems) - _PROBLEMS) > 0:
            result.problems[_PROBLEMS:] = [f"and {more:,} more problems"]
    return result


def truncated_drift(drift: Plan) -> Plan:
    """Shorten a drift plan. It gets less room, as the record stores it beside a whole plan."""
    whole = drift.steps
    for most in _HARMLESS_LISTED:
        if len(to_json([step.changes for step in drift.steps])) <= _DRIFT_BYTES:
            break
        steps = [s.model_copy(update={"changes": _abridged(s.changes, most)}) for s in whole]
        drift = drift.model_copy(update={"steps": steps})
    return drift


def _abridge_plan(planned: PlanResult) -> None:
    steps = planned.plan.steps
    whole = [step.changes for step in steps]
    if _fits(whole):
        return
    for most in _HARMLESS_LISTED:
        if sum(min(len(changes), most) for changes in whole) <= bounds.PLAN_CHANGES:
            for step, changes in zip(steps, whole, strict=True):
                step.changes = _abridged(changes, most)
            if _fits([step.changes for step in steps]):
                break
    for existing in planned.states.values():
        if existing.current:
            existing.current.changes = _abridged(existing.current.changes, most)
    planned.plan.warnings.append(
        "this plan is too large to show in full, so it leaves out long values and some harmless "
        "changes; `up` makes them all"
    )


def _fits(changes: Sequence[list[Change]]) -> bool:
    if sum(map(len, changes)) > bounds.PLAN_CHANGES:
        return False
    text = to_json(changes)
    return len(text) <= bounds.PLAN_BYTES and len(zlib.compress(text)) <= bounds.PLAN_PACKED_BYTES


def _abridged(changes: list[Change], most: int) -> list[Change]:
    """The digest keeps an approval of this plan from passing for one with other changes."""
    listed, left_out = [], []
    for change in changes:
        if change.effect != "harmless" or change.field.rpartition(".")[2] in _SIZES:
            listed.append(change)
        elif most > 0:
            listed.append(change)
            most -= 1
        else:
            left_out.append(change.field)
    listed = [_shortened(change) for change in listed]
    if left_out:
        # Names only: the values are not redacted yet, and a short secret's digest gives it away.
        summary = f"(not listed, digest {digest(left_out)})"
        listed.append(Change(field=f"{len(left_out):,} more harmless changes", after=summary))
    return listed


def _shortened(change: Change) -> Change:
    """No part of a long value is kept, since half a secret could no longer be redacted."""
    short: dict[str, Any] = {}
    for side, value in (("before", change.before), ("after", change.after)):
        if (size := len(to_json(value))) > _VALUE_BYTES:
            short[side] = f"({size:,} bytes)"
    return change.model_copy(update=short) if short else change
