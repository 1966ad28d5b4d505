"""Writes to one scalable target. AWS refuses overlapping ones, so all are sent in turn."""

from dataclasses import dataclass
from typing import Any

from moorage.activities.providers.aws.autoscaling.alarms import Alarms
from moorage.activities.providers.aws.autoscaling.changes import (
    BOUND_FIELDS,
    Live,
    existing,
    tracked_metric,
)
from moorage.activities.providers.aws.autoscaling.requests import (
    SERVICE,
    Target,
    alarm_request,
    policy_request,
    schedule_request,
    target_request,
)
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.aws.schema import shape
from moorage.activities.providers.aws.tags import Tags, differing
from moorage.model.base import Json
from moorage.model.resource import Change, Ownership
from moorage.stackfile.kinds.aws.sagemaker_scaling import Policy, Scaling, Schedule


@dataclass(frozen=True)
class Writer:
    aws: Aws
    target: Target
    dimension: str

    async def register(self, spec: Scaling, tags: Tags) -> None:
        """With tags the call is a create, and refuses a target that exists."""
        request = target_request(spec) | {"Tags": spec.api.get("Tags", {}) | tags}
        await self._send("RegisterScalableTarget", **request)

    async def apply(self, spec: Scaling, live: Live, changes: list[Change], noted: Tags) -> None:
        """Delete, then update the tags, then put, so that the tags always list what moorage put."""
        ownership, fields = Ownership.from_labels(live.tags), {change.field for change in changes}
        await self._clear_the_way(spec, changes, ownership)
        if fields & {"min", "max", "api.SuspendedState"}:
            await self._reregister(spec, live.target, fields)
        await self.retag(live.target["ScalableTargetARN"], differing(noted, live.tags), [])
        for policy in spec.policies:
            if f"policies.{policy.name}" in fields:
                await self.put_policy(policy, ownership)
        for schedule in spec.schedules:
            if f"schedules.{schedule.name}" in fields:
                await self.put_schedule(schedule)

    async def deregister(self) -> None:
        with accepting("not_found"):
            await self._send("DeregisterScalableTarget")

    async def put_policy(self, policy: Policy, ownership: Ownership | None) -> None:
        reply = await self._send("PutScalingPolicy", **policy_request(policy, self.target))
        if alarm := alarm_request(policy, self.target, reply["PolicyARN"]):
            await Alarms(self.aws, self.target.region).put(alarm, ownership)

    async def put_schedule(self, schedule: Schedule) -> None:
        await self._send("PutScheduledAction", **schedule_request(schedule))

    async def retag(self, arn: str, add: Tags, remove: list[str]) -> None:
        region = self.target.region
        if remove:
            await self.aws.call(SERVICE, region, "UntagResource", ResourceARN=arn, TagKeys=remove)
        if add:
            await self.aws.call(SERVICE, region, "TagResource", ResourceARN=arn, Tags=add)

    async def _clear_the_way(
        self, spec: Scaling, changes: list[Change], ownership: Ownership | None
    ) -> None:
        policies, schedules = existing("policies", changes), existing("schedules", changes)
        if any(change.before.get("PolicyType") == "StepScaling" for change in policies.values()):
            keep = [self.target.alarm_name(policy.name) for policy in spec.policies if policy.alarm]
            await Alarms(self.aws, self.target.region).remove(
                self.target.alarm_prefix, ownership, keep
            )
        taken = [tracked_metric(c.after) for c in changes if isinstance(c.after, dict)]
        for name, change in policies.items():
            # A policy cannot change its type, nor share its metric even for a moment.
            retyped = change.before.get("PolicyType") != (change.after or {}).get("PolicyType")
            metric = tracked_metric(change.before)
            if retyped or (metric and metric in taken and metric != tracked_metric(change.after)):
                with accepting("not_found"):
                    await self._send("DeleteScalingPolicy", PolicyName=name)
        for name, change in schedules.items():
            # A put keeps most fields that it leaves out.
            if change.before.keys() - (change.after or {}).keys():
                with accepting("not_found"):
                    await self._send("DeleteScheduledAction", ScheduledActionName=name)

    async def _reregister(self, spec: Scaling, live: Json, fields: set[str]) -> None:
        """Register again.

        An unchanged bound keeps its live value, which a schedule may have set.
        """
        request = target_request(spec)
        request.pop("Tags", None)
        kept = {api: live[api] for name, api in BOUND_FIELDS.items() if name not in fields}
        if (request | kept)["MinCapacity"] <= (request | kept)["MaxCapacity"]:
            request |= kept
        resumed = dict.fromkeys(shape(SERVICE, "SuspendedState").members, False)
        request["SuspendedState"] = resumed | request.get("SuspendedState", {})
        await self._send("RegisterScalableTarget", **request)

    async def _send(self, operation: str, **request: Any) -> Json:
        address = {
            "ServiceNamespace": "sagemaker",
            "ResourceId": self.target.resource_id,
            "ScalableDimension": self.dimension,
        }
        return await self.aws.call(SERVICE, self.target.region, operation, **request | address)
