"""Reads of Application Auto Scaling, merged so that many targets cost about as much as one."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from moorage.activities.providers.aws.autoscaling.requests import SERVICE, Target
from moorage.activities.providers.aws.client import GATHER, Aws
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.aws.tags import Tags
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json

_IDS_PER_CALL = 50
_POLICIES_PER_PAGE = 10


class ScalingReads:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._listings = SharedListing[list[Json]]()
        self._asked: dict[tuple[str, str], set[str]] = {}
        self._policy_pages: dict[str, int] = {}
        """The number of pages in each region's last full listing."""

    async def all_targets(self, region: str) -> list[Json]:
        return await self._listings.next(
            region, lambda: self._describe(region, "ScalableTargets"), GATHER
        )

    async def target(self, target: Target, within: float = GATHER) -> Json | None:
        return next(iter(await self._merged(self._targets, target, within)), None)

    async def policies(self, target: Target, within: float = GATHER) -> dict[str, Json]:
        found = await self._merged(self._policies, target, within)
        return {policy["PolicyName"]: policy for policy in found}

    async def schedules(self, target: Target) -> dict[str, Json]:
        found = await self._describe(
            target.region, "ScheduledActions", ResourceId=target.resource_id
        )
        return {schedule["ScheduledActionName"]: schedule for schedule in found}

    async def tags(self, region: str, arn: str) -> Tags | None:
        """None if the target is not there."""
        with accepting("not_found"):
            reply = await self._aws.call(SERVICE, region, "ListTagsForResource", ResourceARN=arn)
            return dict(reply.get("Tags", {}))
        return None

    async def _merged(
        self, read: Callable[[str, list[str]], Awaitable[list[Json]]], target: Target, within: float
    ) -> list[Json]:
        """Make one read for every target that is requested before the read starts."""
        key = (read.__name__, target.region)
        self._asked.setdefault(key, set()).add(target.resource_id)
        found = await self._listings.next(
            key, lambda: read(target.region, sorted(self._asked.pop(key))), within
        )
        return [each for each in found if each["ResourceId"] == target.resource_id]

    async def _targets(self, region: str, ids: list[str]) -> list[Json]:
        batches = (ids[at : at + _IDS_PER_CALL] for at in range(0, len(ids), _IDS_PER_CALL))
        return await _joined(
            *(self._describe(region, "ScalableTargets", ResourceIds=batch) for batch in batches)
        )

    async def _policies(self, region: str, ids: list[str]) -> list[Json]:
        """List policies per resource or for the whole region, whichever takes fewer calls."""
        if len(ids) <= self._policy_pages.get(region, 1):
            return await _joined(
                *(self._describe(region, "ScalingPolicies", ResourceId=each) for each in ids)
            )
        found = await self._describe(region, "ScalingPolicies")
        self._policy_pages[region] = len(found) // _POLICIES_PER_PAGE + 1
        return found

    async def _describe(self, region: str, items: str, **filters: Any) -> list[Json]:
        return await self._aws.collect(
            SERVICE, region, f"Describe{items}", items, ServiceNamespace="sagemaker", **filters
        )


async def _joined(*reads: Awaitable[list[Json]]) -> list[Json]:
    return [item for found in await asyncio.gather(*reads) for item in found]
