"""The CloudWatch alarms that trigger step policies."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.errors import accepting
from moorage.model.base import Json
from moorage.model.resource import Ownership


@dataclass(frozen=True)
class Alarms:
    aws: Aws
    region: str

    async def starting(self, prefix: str) -> dict[str, Json]:
        found = await self.aws.collect(
            "cloudwatch", self.region, "DescribeAlarms", "MetricAlarms", AlarmNamePrefix=prefix
        )
        return {alarm["AlarmName"]: alarm for alarm in found}

    async def tags_of(self, alarm: Json) -> tags.Tags:
        with accepting("not_found"):
            reply = await self._call("ListTagsForResource", ResourceARN=alarm["AlarmArn"])
            return tags.from_list(reply.get("Tags", []))
        return {}

    async def put(self, request: Json, ownership: Ownership | None) -> None:
        await self._call("PutMetricAlarm", Tags=tags.as_list(tags.labels(ownership)), **request)

    async def remove(
        self, prefix: str, ownership: Ownership | None, keep: Collection[str] = ()
    ) -> None:
        """Delete the stack's own alarms whose names have the prefix."""
        for name, alarm in (await self.starting(prefix)).items():
            if name not in keep and tags.owned_with(await self.tags_of(alarm), ownership):
                with accepting("not_found"):
                    await self._call("DeleteAlarms", AlarmNames=[name])

    async def set_ownership(self, prefix: str, ownership: Ownership | None) -> None:
        for alarm in (await self.starting(prefix)).values():
            arn = alarm["AlarmArn"]
            add, remove = tags.ownership_edit(await self.tags_of(alarm), ownership)
            if remove:
                await self._call("UntagResource", ResourceARN=arn, TagKeys=remove)
            if add:
                await self._call("TagResource", ResourceARN=arn, Tags=tags.as_list(add))

    async def _call(self, operation: str, **request: Any) -> Json:
        return await self.aws.call("cloudwatch", self.region, operation, **request)
