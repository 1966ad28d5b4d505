"""The `sagemaker.scaling` adapter."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.autoscaling.alarms import Alarms
from moorage.activities.providers.aws.autoscaling.changes import (
    BOUND_FIELDS,
    SCHEDULES,
    Live,
    existing,
    notes,
    scaling_changes,
)
from moorage.activities.providers.aws.autoscaling.endpoint import (
    dimension_once_in_service,
    locate,
    require_existing,
    shrinkage,
    stated_place,
)
from moorage.activities.providers.aws.autoscaling.reads import ScalingReads
from moorage.activities.providers.aws.autoscaling.requests import (
    ALARM_PREFIX,
    CONCURRENCY,
    COPIES,
    INSTANCES,
    Target,
    schema_problems,
)
from moorage.activities.providers.aws.autoscaling.writes import Writer
from moorage.activities.providers.aws.client import GATHER, Aws
from moorage.activities.providers.aws.typos import region_typos
from moorage.activities.providers.base import DesiredResource, ResourceAdapter
from moorage.activities.providers.read_back import ReadBack, label_edit
from moorage.activities.support.polling import with_retries
from moorage.activities.support.recent import recent
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.location import SearchScope
from moorage.model.offering import Offering
from moorage.model.resource import Change, Observation, Ownership, ResourceRef
from moorage.stackfile.kinds.aws.sagemaker_scaling import Scaling
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_NOT_YET_VISIBLE = "NotYetVisible"
_REGISTERED = "Registered"


@dataclass
class _NotYetVisible:
    """A target and its policies that AWS has accepted, but that reads do not fully show yet."""

    ref: ResourceRef
    dimension: str
    tagged: tags.Tags
    policies: set[str] = field(default_factory=set)


class ScalingAdapter(ResourceAdapter[Aws, Scaling]):
    stateless = True

    def __init__(self, cloud: Aws) -> None:
        super().__init__(cloud)
        self._reads = ScalingReads(cloud)
        self._alarm_listings = SharedListing[dict[str, Json]]()
        self._not_yet_visible = recent(120)
        self._locks = WeakValueDictionary[Target, asyncio.Lock]()
        self._read_back = ReadBack()

    def check(self, spec: Scaling) -> Iterator[Problem]:
        if not isinstance(spec.endpoint, str):
            yield from region_typos(("endpoint", "region"), spec.endpoint.region)
        yield from schema_problems(spec)

    def search_scope(self, spec: Scaling, identity: CloudIdentity) -> SearchScope:
        if isinstance(spec.endpoint, str):
            return SearchScope()
        return SearchScope.of(regions=[spec.endpoint.region])

    def known_outputs(self, desired: DesiredResource[Scaling], generation: int) -> Json:
        return {name: value for name, value in stated_place(desired).items() if value}

    async def known_refs(
        self, desired: DesiredResource[Scaling], generation: int
    ) -> list[ResourceRef]:
        target = await locate(self.cloud, desired)
        return [target.ref] if target else []

    async def require(
        self, desired: DesiredResource[Scaling], resources: Mapping[str, Resource]
    ) -> None:
        await require_existing(self.cloud, desired, resources)

    async def side_effects(
        self, desired: DesiredResource[Scaling], ref: ResourceRef
    ) -> list[Change]:
        scheduled = (each.max for each in desired.spec.schedules if each.max is not None)
        return await shrinkage(self.cloud, Target.of(ref), min([desired.spec.max, *scheduled]))

    async def offerings(self, desired: DesiredResource[Scaling], generation: int) -> list[Offering]:
        if target := await locate(self.cloud, desired):
            return [Offering(ref=target.ref, region=target.region)]
        await self.require(desired, {})
        raise CloudError("not_ready", "the endpoint does not name its variants yet")

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        regions = scope["regions"]
        found = await asyncio.gather(*(self._discover(region, stack) for region in regions))
        return [ref for refs in found for ref in refs]

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[Scaling] | None
    ) -> Observation | None:
        target, pending = Target.of(ref), self._pending(ref)
        found, policies = await self._read(target, GATHER, expected=pending is not None)
        if pending and not _is_visible(pending, found, policies):
            return _waiting(pending)
        if found is None:
            return None
        if pending:
            self._not_yet_visible.pop(target, None)
        arn = found["ScalableTargetARN"]
        # A read before a delete has no `desired`. It must see labels that have changed since.
        tagged = None if pending and desired else await self._reads.tags(target.region, arn)
        if pending and not tagged:
            tagged = pending.tagged
        if tagged is None:
            return None  # The listing lags behind its deregistration.
        live = Live(found, tagged, policies)
        stated = self.known_outputs(desired, ref.generation) if desired and target.component else {}
        observed = Observation(
            ref=ref.with_ownership(Ownership.from_labels(tagged)),
            phase="ready",
            status=_REGISTERED,
            delivered=True,
            delivered_at=found["CreationTime"].timestamp(),
            changes=await self._changes(desired, target, live) if desired else [],
            outputs={"name": target.resource_id, **stated, **target.place},
            note=f"scales between {found['MinCapacity']} and {found['MaxCapacity']}",
        )
        if desired:
            self._read_back.drop_accepted(observed, desired, tagged, [])
        return observed

    async def watch(self, ref: ResourceRef, within: float) -> str | None:
        target = Target.of(ref)
        found, policies = await self._read(target, within, expected=True)
        pending = self._pending(ref)
        if pending and not _is_visible(pending, found, policies):
            return _NOT_YET_VISIBLE
        return _REGISTERED if found else None

    async def create(self, desired: DesiredResource[Scaling], ref: ResourceRef) -> None:
        spec, target = desired.spec, Target.of(ref)
        async with self._lock(target):
            tagged = tags.labels(ref.ownership) | notes(spec, over={})
            writer = await self._register(desired, target, tagged)
            pending = _NotYetVisible(ref, writer.dimension, tagged)
            self._not_yet_visible[target] = pending
            # An error from here would tell the engine that nothing was made. So whatever AWS
            # refuses shows up as a change, and goes through `update`.
            with contextlib.suppress(CloudError):
                for policy in spec.policies:
                    await writer.put_policy(policy, ref.ownership)
                    pending.policies.add(policy.name)
                for schedule in spec.schedules:
                    await writer.put_schedule(schedule)

    async def update(
        self, desired: DesiredResource[Scaling], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        target = Target.of(observed.ref)
        async with self._lock(target):
            live = await self._existing(target)
            writer = Writer(self.cloud, target, live.target["ScalableDimension"])
            if labels := label_edit(changes):
                await writer.retag(live.target["ScalableTargetARN"], labels.add, labels.remove)
                return [labels.change]
            deferred = [change for change in observed.changes if change not in changes]
            tagged = live.tags | notes(desired.spec, live.tags, deferred)
            await writer.apply(desired.spec, live, changes, tagged)
            edits = [
                *existing("policies", changes).values(),
                *existing("schedules", changes).values(),
            ]
            self._read_back.put(observed.ref, [change for change in edits if change.after])
            added = {c.field for c in changes if c.before is None}
            if new := {p.name for p in desired.spec.policies if f"policies.{p.name}" in added}:
                self._not_yet_visible[target] = _NotYetVisible(
                    observed.ref, writer.dimension, tagged, new
                )
        return changes

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        target = Target.of(ref)
        async with self._lock(target):
            live = await self._existing(target)
            if tags.changes_owner(live.tags, ownership):
                await Alarms(self.cloud, target.region).set_ownership(
                    target.alarm_prefix, ownership
                )
            writer = Writer(self.cloud, target, live.target["ScalableDimension"])
            await writer.retag(
                live.target["ScalableTargetARN"], *tags.ownership_edit(live.tags, ownership)
            )

    async def delete(self, ref: ResourceRef) -> None:
        target = Target.of(ref)
        async with self._lock(target):
            pending, found = (
                self._not_yet_visible.pop(target, None),
                await self._reads.target(target),
            )
            dimension = pending.dimension if pending else (found or {}).get("ScalableDimension")
            await self._remove_alarms(target, ref.ownership)
            usual = COPIES if target.component else INSTANCES
            await Writer(self.cloud, target, dimension or usual).deregister()

    async def delete_orphans(self, ref: ResourceRef) -> None:
        """Deleting an endpoint takes its targets with it, but not their alarms."""
        target = Target.of(ref)
        if not self._not_yet_visible.get(target) and not await self._reads.target(target):
            await self._remove_alarms(target, ref.ownership)

    def _pending(self, ref: ResourceRef) -> _NotYetVisible | None:
        """Only for the attempt that wrote it, and not for a plan, which asks by name.

        Another worker may have seen the write through, and the target may have gone since.
        """
        pending: _NotYetVisible | None = self._not_yet_visible.get(Target.of(ref))
        return pending if pending and pending.ref.id == ref.id else None

    def _lock(self, target: Target) -> asyncio.Lock:
        return self._locks.setdefault(target, asyncio.Lock())

    async def _read(
        self, target: Target, within: float, expected: bool
    ) -> tuple[Json | None, dict[str, Json]]:
        """The target and its policies; both at once if it is expected to be there."""
        if expected:
            return await asyncio.gather(
                self._reads.target(target, within), self._reads.policies(target, within)
            )
        found = await self._reads.target(target, within)
        return found, await self._reads.policies(target) if found else {}

    async def _existing(self, target: Target) -> Live:
        """The target and its tags, read afresh for a write."""
        self._not_yet_visible.pop(target, None)
        found = await self._reads.target(target)
        tagged = found and await self._reads.tags(target.region, found["ScalableTargetARN"])
        if found is None or tagged is None:
            raise CloudError("not_ready", f"{target.resource_id} is not visible as a target")
        return Live(found, tagged)

    async def _changes(
        self, desired: DesiredResource[Scaling], target: Target, live: Live
    ) -> list[Change]:
        spec, stated = desired.spec, stated_place(desired)
        replacements = [
            Change(field=name, before=value, after=stated[name], effect="replace")
            for name, value in target.place.items()
            if stated[name] not in (None, value)
        ]
        if bool(spec.component) != bool(target.component):
            was = target.component or None
            replacements = [
                Change(field="component", before=was, after=spec.component, effect="replace")
            ]
        if replacements:
            return replacements
        moved = any(live.target[api] != getattr(spec, name) for name, api in BOUND_FIELDS.items())
        if spec.schedules or moved or not SCHEDULES.is_empty(live.tags):
            live.schedules = await self._reads.schedules(target)
        if any(policy["PolicyType"] == "StepScaling" for policy in live.policies.values()):
            live.alarms = await Alarms(self.cloud, target.region).starting(target.alarm_prefix)
        return scaling_changes(spec, target, live)

    async def _discover(self, region: str, stack: str | None) -> list[ResourceRef]:
        """Targets with ownership tags, and deleted targets whose alarms were left behind."""
        alarms = Alarms(self.cloud, region)
        listed, found_alarms = await asyncio.gather(
            self._reads.all_targets(region),
            self._alarm_listings.next(region, lambda: alarms.starting(ALARM_PREFIX), GATHER),
        )
        arns = {Target.named_in(region, t["ResourceId"]): t["ScalableTargetARN"] for t in listed}
        reads = {
            target: with_retries(partial(self._reads.tags, region, arn))
            for target, arn in arns.items()
            if target and (target.component or tags.may_belong(target.endpoint, stack))
        }
        tagged = dict(zip(reads, await asyncio.gather(*reads.values()), strict=True))
        for name, alarm in found_alarms.items():
            target = Target.named_in(region, name.removeprefix(ALARM_PREFIX))
            if target and target not in arns:
                tagged[target] = await with_retries(partial(alarms.tags_of, alarm))
        ownerships = {target: Ownership.from_labels(each or {}) for target, each in tagged.items()}
        return [
            target.ref.with_ownership(ownership)
            for target, ownership in ownerships.items()
            if ownership
        ]

    async def _register(
        self, desired: DesiredResource[Scaling], target: Target, tagged: tags.Tags
    ) -> Writer:
        spec = desired.spec
        if isinstance(spec.endpoint, str) and not target.component:
            serverless = target.variant in (desired.parent or {}).get("serverless", [])
            dimension = CONCURRENCY if serverless else INSTANCES
        else:
            dimension = await dimension_once_in_service(self.cloud, target)
        writer = Writer(self.cloud, target, spec.api.get("ScalableDimension", dimension))
        try:
            await writer.register(spec, tagged)
        except CloudError as error:
            if error.info.class_ in ("not_ready", "not_found", "invalid"):
                await dimension_once_in_service(self.cloud, target)  # This raises a clearer error.
            raise
        return writer

    async def _remove_alarms(self, target: Target, ownership: Ownership | None) -> None:
        await Alarms(self.cloud, target.region).remove(target.alarm_prefix, ownership)


def _is_visible(pending: _NotYetVisible, found: Json | None, policies: dict[str, Json]) -> bool:
    return found is not None and pending.policies <= policies.keys()


def _waiting(pending: _NotYetVisible) -> Observation:
    return Observation(
        ref=pending.ref,
        phase="pending",
        status=_NOT_YET_VISIBLE,
        waiting_for="the new target and its policies to be visible",
        quiet=True,
    )
