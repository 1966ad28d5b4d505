"""How a live scalable target differs from the desired one."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

from botocore.utils import parse_timestamp

from moorage.activities.providers.aws.autoscaling.requests import (
    Target,
    alarm_request,
    policy_request,
    schedule_request,
)
from moorage.activities.providers.aws.normalise import essence
from moorage.activities.providers.aws.tags import Note, Tags
from moorage.model.base import Json, digest
from moorage.model.resource import Change
from moorage.stackfile.kinds.aws.sagemaker_scaling import Policy, Scaling

POLICIES = Note("policies")
SCHEDULES = Note("schedules")
BOUNDS = Note("bounds")
"""The file's bounds as last applied, to tell an edit from a change that a schedule made."""

BOUND_FIELDS = {"min": "MinCapacity", "max": "MaxCapacity"}
_BOOKKEEPING = {"ServiceNamespace", "ResourceId", "ScalableDimension", "CreationTime", "Alarms"}
_BOOKKEEPING |= {"PolicyARN", "PolicyName", "ScheduledActionARN", "ScheduledActionName"}


@dataclass
class Live:
    """A target with its tags, and its policies, schedules and alarms keyed by name."""

    target: Json
    tags: Tags
    policies: dict[str, Json] = field(default_factory=dict)
    schedules: dict[str, Json] = field(default_factory=dict)
    alarms: dict[str, Json] = field(default_factory=dict)


def existing(subject: str, changes: Iterable[Change]) -> dict[str, Change]:
    """The changes to policies, or to schedules, that are already there, by their names."""
    return {
        change.field.removeprefix(f"{subject}."): change
        for change in changes
        if change.field.startswith(f"{subject}.") and change.before
    }


def notes(spec: Scaling, over: Tags, deferred: Collection[Change] = ()) -> Tags:
    """Tags that record what moorage manages. A `deferred` removal stays recorded."""
    policies = [*(policy.name for policy in spec.policies), *existing("policies", deferred)]
    schedules = [*(schedule.name for schedule in spec.schedules), *existing("schedules", deferred)]
    return (
        POLICIES.of(policies, over)
        | SCHEDULES.of(schedules, over)
        | BOUNDS.of((f"{name}={getattr(spec, name)}" for name in BOUND_FIELDS), over)
    )


def tracked_metric(content: Json) -> object:
    """What a policy tracks, if anything. AWS allows a target one policy for each."""
    tracking = content.get("TargetTrackingScalingPolicyConfiguration", {})
    return {name: value for name, value in tracking.items() if name.endswith("Specification")}


def scaling_changes(spec: Scaling, target: Target, live: Live) -> list[Change]:
    return [
        *_target_changes(spec, live),
        *_dropped("policies", POLICIES, live.policies, {p.name for p in spec.policies}, live),
        *_dropped("schedules", SCHEDULES, live.schedules, {s.name for s in spec.schedules}, live),
        *(change for policy in spec.policies for change in _policy_changes(policy, target, live)),
        *_schedule_changes(spec, live),
    ]


def _target_changes(spec: Scaling, live: Live) -> Iterator[Change]:
    for name, api_name in BOUND_FIELDS.items():
        before, after = live.target[api_name], getattr(spec, name)
        edited = not BOUNDS.is_empty(live.tags) and not BOUNDS.holds(live.tags, f"{name}={after}")
        if before != after and (edited or before not in _scheduled(api_name, spec, live)):
            effect = "disruptive" if name == "max" and after < before else "harmless"
            yield Change(field=name, before=before, after=after, effect=effect)
    was, now = (essence(each.get("SuspendedState", {})) for each in (live.target, spec.api))
    if was != now:
        yield Change(field="api.SuspendedState", before=was or None, after=now or None)


def _scheduled(bound: str, spec: Scaling, live: Live) -> set[int | None]:
    """The values that the file's schedules, and other people's, give to a bound."""
    schedules = [schedule_request(schedule) for schedule in spec.schedules]
    schedules += [s for name, s in live.schedules.items() if not SCHEDULES.holds(live.tags, name)]
    return {schedule.get("ScalableTargetAction", {}).get(bound) for schedule in schedules}


def _dropped(
    subject: str, note: Note, found: dict[str, Json], names: set[str], live: Live
) -> Iterator[Change]:
    for name, each in found.items():
        if name not in names and note.holds(live.tags, name):
            yield Change(field=f"{subject}.{name}", before=_content(each), effect="disruptive")


def _policy_changes(policy: Policy, target: Target, live: Live) -> Iterator[Change]:
    found = live.policies.get(policy.name)
    before, after = found and _content(found), _content(policy_request(policy, target))
    alarm = alarm_request(policy, target, found["PolicyARN"] if found else "")
    found_alarm = live.alarms.get(target.alarm_name(policy.name))
    if alarm:
        after["Alarm"] = _plain(alarm)
    if before and found_alarm:
        before["Alarm"] = _plain({name: found_alarm.get(name) for name in alarm or found_alarm})
    if before != after:
        yield Change(field=f"policies.{policy.name}", before=_brief(before), after=_brief(after))


def _schedule_changes(spec: Scaling, live: Live) -> Iterator[Change]:
    for schedule in spec.schedules:
        found = live.schedules.get(schedule.name)
        before, after = found and _content(found), _content(schedule_request(schedule))
        if before != after:
            was = (before or {}).get("ScalableTargetAction", {}).get("MaxCapacity", spec.max)
            effect = "disruptive" if schedule.max is not None and schedule.max < was else "harmless"
            field = f"schedules.{schedule.name}"
            yield Change(field=field, before=before, after=after, effect=effect)


def _plain(content: Json) -> Json:
    plain: Json = essence(_restated(content))
    return plain


def _restated(value: Any) -> Any:
    """The value with lists sorted, and without the defaults that AWS adds to a metric query."""
    if isinstance(value, list):
        # No list in a policy, a schedule or an alarm has an order that matters.
        return sorted(map(_restated, value), key=_rank)
    if not isinstance(value, dict):
        return value
    fields = {name: _restated(item) for name, item in value.items()}
    # `essence` takes false for the default, but here it is true.
    if fields.pop("ReturnData", True) is False:
        fields["ReturnData"] = "false"
    return fields


def _rank(entry: Any) -> tuple[float, str]:
    lower = entry.get("MetricIntervalLowerBound", -math.inf) if isinstance(entry, dict) else 0
    return lower, digest(essence(entry))


def _content(item: Json) -> Json:
    content: Json = _plain({name: v for name, v in item.items() if name not in _BOOKKEEPING})
    if "StepScalingPolicyConfiguration" in content:
        content.setdefault("PolicyType", "StepScaling")
    for name in content.keys() & {"StartTime", "EndTime"}:
        moment = parse_timestamp(str(content[name]))
        content[name] = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat()
    return content


def _brief(content: Json | None) -> Json | None:
    """The content to show in a plan, with only the alarm's main fields."""
    if content and "Alarm" in content:
        shown = ("MetricName", "ComparisonOperator", "Threshold", "Period", "EvaluationPeriods")
        return content | {"Alarm": {k: v for k, v in content["Alarm"].items() if k in shown}}
    return content
