"""Application Auto Scaling's scheduled actions. They are kept and checked, and never fire."""

import re

from moorage.sim.aws.errors import invalid, refused
from moorage.sim.aws.paging import page
from moorage.sim.aws.region import Region
from moorage.sim.aws.targets import check_range, matching, not_found, writable_target
from moorage.sim.wire import Json

MOST_SCHEDULES = 200
_SCHEDULE = re.compile(
    r"at\(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\)"
    r"|rate\([1-9]\d* (minute|hour|day)s?\)"
    r"|cron\(\S+( \S+){5}\)"
)


def put_scheduled_action(region: Region, params: Json) -> None:
    target = writable_target(region, params, lagging=True)
    name = params["ScheduledActionName"]
    schedule = target.schedules.get(name)
    # An update keeps what it omits, except for the start and end.
    body = (schedule.body if schedule else {}) | {"StartTime": None, "EndTime": None} | params
    _check_schedule(body)
    if schedule:
        schedule.body = body
    elif len(target.schedules) >= MOST_SCHEDULES:
        message = f"A scalable target can have at most {MOST_SCHEDULES} scheduled actions."
        raise refused("LimitExceededException", message)
    else:
        path = f"resource/sagemaker/{params['ResourceId']}:scheduledActionName/{name}"
        arn = region.arn("autoscaling", f"scheduledAction:{region.new_id()}:{path}")
        body["ScheduledActionARN"] = arn
        target.schedules[name] = region.record("scaling.schedule", name, body)
    target.note_write(region)


def _check_schedule(body: Json) -> None:
    if not _SCHEDULE.fullmatch(body.get("Schedule", "")):
        raise invalid(
            "Schedule expressions must have the following syntax: rate(<number> <unit>),"
            " cron(<six fields>) or at(yyyy-mm-ddThh:mm:ss)."
        )
    if not body.get("ScalableTargetAction"):
        raise invalid("At least one of minimum capacity and maximum capacity should be provided.")
    check_range(body["ScalableTargetAction"])


def describe_scheduled_actions(region: Region, params: Json) -> Json:
    bodies = (each.body for target in region.targets.values() for each in target.schedules.values())
    found = matching(bodies, params, "ScheduledActionName")
    return page("ScheduledActions", found, params, min(params.get("MaxResults", 50), 50))


def delete_scheduled_action(region: Region, params: Json) -> None:
    target, name = writable_target(region, params), params["ScheduledActionName"]
    if name not in target.schedules:
        raise not_found(f"scheduled action named {name} found", params)
    region.erase(target.schedules.pop(name))
    target.note_write(region)


OPERATIONS = (put_scheduled_action, describe_scheduled_actions, delete_scheduled_action)
