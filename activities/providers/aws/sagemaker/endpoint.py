"""The verbs of `sagemaker.endpoint`."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import GATHER, Aws
from moorage.activities.providers.aws.sagemaker.client import ENDPOINT_TAG, Part, SageMaker
from moorage.activities.providers.aws.sagemaker.endpoint_changes import TAG_NOTE, not_retained
from moorage.activities.providers.aws.sagemaker.endpoint_observation import in_status, view
from moorage.activities.providers.aws.sagemaker.endpoint_requests import (
    PART_INFIX,
    Deployment,
    deployment,
    deployment_config,
    family,
    schema_problems,
)
from moorage.activities.providers.aws.sagemaker.quotas import EndpointQuotas
from moorage.activities.providers.base import Kind, Territory, Wanted
from moorage.activities.support.polling import patiently
from moorage.activities.support.recent import Recent
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import Scope
from moorage.model.resource import Change, Handle, Mark, Option, Seen
from moorage.stackfile.kinds.aws.sagemaker_endpoint import Endpoint, Offer
from moorage.stackfile.problems import Problem


class EndpointKind(Kind[Aws, Endpoint]):
    def __init__(self, cloud: Aws) -> None:
        super().__init__(cloud)
        self._quotas = EndpointQuotas(cloud)
        self._endpoints = SharedListing[dict[str, Json]]()
        self._models = SharedListing[list[Part]]()
        self._expected: set[str] = set()
        """Addresses where an endpoint was last seen or sent, so that a listing would not help."""
        self._created = Recent[Handle](seconds=1)
        self._prepared = Recent[str](seconds=15)
        """The config made for an address, so that waiting for it to show remakes nothing."""
        self._updated = Recent[datetime](seconds=60)
        """LastModifiedTime from just before an update, which tells a stale read."""

    def check(self, spec: Endpoint) -> Iterator[Problem]:
        return schema_problems(spec)

    def territory(self, spec: Endpoint, scope: Scope) -> Territory:
        return Territory(regions=frozenset(spec.regions()))

    def forecast(self, wanted: Wanted[Endpoint], generation: int) -> Json:
        spec, regions = wanted.spec, wanted.spec.regions()
        return {
            "name": spec.cloud_name(wanted.stack, wanted.key),
            "variant": spec.all_variants()[0].name,
            **({"region": regions[0]} if len(regions) == 1 else {}),
        }

    async def homes(self, wanted: Wanted[Endpoint], generation: int) -> list[Handle]:
        name = wanted.spec.cloud_name(wanted.stack, wanted.key)
        return [_handle(name, region) for region in wanted.spec.regions()]

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        regions = sorted(territory.regions)
        found = await asyncio.gather(*(self._discover(region, stack) for region in regions))
        return [handle for handles in found for handle in handles]

    async def observe(self, handle: Handle, wanted: Wanted[Endpoint] | None) -> Seen | None:
        if (created := self._created.take(handle.address)) and wanted:
            return in_status(created, "Creating")
        # Before a delete there is no `wanted`, and only a direct answer will do.
        if wanted and handle.address not in self._expected and not await self.watch(handle, GATHER):
            return None
        sagemaker = self._sagemaker(handle)
        live = await sagemaker.describe("Endpoint", handle.name)
        if live is None:
            self._expected.discard(handle.address)
            return None
        self._expected.add(handle.address)
        tagged = await sagemaker.tags_of(live["EndpointArn"])
        if tagged is None:
            # With no mark to go by, it would pass for someone else's.
            if live["EndpointStatus"] == "Deleting" and handle.mark:
                return in_status(handle, "Deleting")
            message = f"{handle.name} is {live['EndpointStatus']}, and its tags cannot be read"
            raise CloudError("not_ready", message)
        seen = await view(sagemaker, handle, live, tagged, wanted)
        if seen.phase == "ready" and self._updated.get(handle.address) == live["LastModifiedTime"]:
            seen.fault = None  # It is about an earlier update.
        return seen

    async def watch(self, handle: Handle, within: float) -> str | None:
        listed = (await self._listing(handle.where["region"], within)).get(handle.name.lower())
        return listed["EndpointStatus"] if listed else None

    async def options(self, wanted: Wanted[Endpoint], generation: int) -> list[Option]:
        name, offers = wanted.spec.cloud_name(wanted.stack, wanted.key), wanted.spec.offers()
        options = [_option(name, offer) for offer in offers]
        if len(offers) > 1:  # With no other to try, the create itself is the better judge.
            refusals = await asyncio.gather(*map(self._quotas.refusal, offers))
            for option, refusal in zip(options, refusals, strict=True):
                option.refusal = refusal
        return options

    async def create(self, wanted: Wanted[Endpoint], handle: Handle) -> None:
        spec, sagemaker = wanted.spec, self._sagemaker(handle)
        plan = deployment(spec, handle.name, _offer(spec, handle, handle.candidate))
        marked = spec.tags | tags.labels(handle.mark)
        async with self._deploying(handle, plan, marked):
            self._expected.add(handle.address)
            await sagemaker.call(
                "CreateEndpoint",
                EndpointName=handle.name,
                EndpointConfigName=plan.name,
                Tags=tags.as_list(marked | TAG_NOTE.of(spec.tags, over={})),
            )
        self._created.put(handle.address, handle)

    async def update(
        self, wanted: Wanted[Endpoint], seen: Seen, changes: list[Change]
    ) -> list[Change]:
        sagemaker = self._sagemaker(seen.handle)
        retagged = [change for change in changes if change.field.startswith("tags.")]
        if retagged:
            await _retag(sagemaker, seen.outputs["arn"], wanted.spec.tags)
        if len(retagged) == len(changes):
            return changes
        if held := [c.field for c in seen.changes if c.effect != "harmless" and c not in changes]:
            raise CloudError("invalid", f"a new config would also change {', '.join(held)}")
        await self._redeploy(wanted, seen.handle)
        return changes

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        self._created.take(handle.address)
        sagemaker = self._sagemaker(handle)
        arn = (await sagemaker.call("DescribeEndpoint", EndpointName=handle.name))["EndpointArn"]
        tagged = await sagemaker.tags_of(arn) or {}
        if tags.changes_hands(tagged, mark):
            for part in await sagemaker.parts_for(handle.name):
                add, remove = tags.remarking(await sagemaker.tags_of(part.arn) or {}, mark)
                await sagemaker.retag(part.arn, add, [k for k in remove if k != ENDPOINT_TAG])
        await sagemaker.retag(arn, *tags.remarking(tagged, mark))

    async def delete(self, handle: Handle) -> None:
        self._created.take(handle.address)
        await self._sagemaker(handle).delete("Endpoint", handle.name)

    async def litter(self, handle: Handle) -> list[str]:
        parts = await self._sagemaker(handle).unused_parts(handle.name, handle.mark)
        return [part.name for part in parts]

    async def sweep(self, handle: Handle) -> None:
        self._prepared.take(handle.address)
        await self._sagemaker(handle).sweep(handle.name, handle.mark)

    def _sagemaker(self, handle: Handle) -> SageMaker:
        return SageMaker(self.cloud, handle.where["region"])

    async def _listing(self, region: str, within: float) -> dict[str, Json]:
        """By name in lower case, as names that differ only in case collide."""

        async def read() -> dict[str, Json]:
            found = await SageMaker(self.cloud, region).listing("Endpoint")
            return {each["EndpointName"].lower(): each for each in found}

        return await self._endpoints.next(region, read, within)

    @asynccontextmanager
    async def _deploying(
        self, handle: Handle, plan: Deployment, marked: tags.Tags
    ) -> AsyncIterator[None]:
        """Make the models and the config for a call that may not be able to see them yet."""
        sagemaker = self._sagemaker(handle)
        try:
            if self._prepared.get(handle.address) != plan.name:
                await sagemaker.prepare(handle.name, plan, marked)
                self._prepared.put(handle.address, plan.name)
            yield
        except CloudError as error:
            if error.fault.class_ != "not_found":
                raise
            self._expected.discard(handle.address)
            raise CloudError("not_ready", error.fault.message) from error
        self._prepared.take(handle.address)

    async def _discover(self, region: str, stack: str | None) -> list[Handle]:
        """Marked endpoints, and the addresses of those whose models were left without them."""
        sagemaker = SageMaker(self.cloud, region)
        listed, models = await asyncio.gather(
            self._listing(region, GATHER),
            self._models.next(region, lambda: sagemaker.parts("Model", PART_INFIX), GATHER),
        )
        endpoints = {each["EndpointName"]: each["EndpointArn"] for each in listed.values()}
        families = tuple(family(name) for name in endpoints)

        async def marked(arn: str, name: str | None) -> Handle | None:
            tagged = await patiently(partial(sagemaker.tags_of, arn)) or {}
            name, mark = name or tagged.get(ENDPOINT_TAG), Mark.from_labels(tagged)
            return _handle(name, region).marked(mark) if name and mark else None

        found = await asyncio.gather(
            *(marked(arn, name) for name, arn in endpoints.items() if tags.may_belong(name, stack)),
            *(marked(model.arn, None) for model in models if not model.name.startswith(families)),
        )
        return list({handle.address: handle for handle in found if handle}.values())

    async def _redeploy(self, wanted: Wanted[Endpoint], handle: Handle) -> None:
        spec, sagemaker = wanted.spec, self._sagemaker(handle)
        offer = _offer(spec, handle, wanted.candidate or handle.candidate)
        plan = deployment(spec, handle.name, offer)
        live = await sagemaker.call("DescribeEndpoint", EndpointName=handle.name)
        if live["EndpointStatus"] not in ("InService", "UpdateRollbackFailed", "Failed"):
            raise CloudError("conflict", f"{handle.name} is {live['EndpointStatus']}")
        serving = live["EndpointConfigName"]
        if serving == plan.name:
            return
        config = await sagemaker.content("EndpointConfig", serving)
        if config is None:
            raise CloudError(
                "invalid",
                f"SageMaker cannot update {handle.name}, as its config {serving} has been deleted",
                "create a config of that name again",
            )
        request: Json = {"EndpointName": handle.name, "EndpointConfigName": plan.name}
        if any(fleet.types for fleet in offer.fleets):
            request["RetainAllVariantProperties"] = True
            if edited := not_retained(config, plan.config):
                properties = [{"VariantPropertyType": name} for name in edited]
                request["ExcludeRetainedVariantProperties"] = properties
        if spec.rollout:
            request["DeploymentConfig"] = deployment_config(spec.rollout)
        async with self._deploying(handle, plan, spec.tags | tags.labels(handle.mark)):
            await sagemaker.call("UpdateEndpoint", **request)
        self._updated.put(handle.address, live["LastModifiedTime"])


def _handle(name: str, region: str) -> Handle:
    return Handle(kind="sagemaker.endpoint", name=name, where={"region": region})


def _option(name: str, offer: Offer) -> Option:
    handle = _handle(name, offer.region)
    handle.candidate, handle.gpus = offer.candidate, offer.gpus
    types = ",".join(dict.fromkeys(each for fleet in offer.fleets for each in fleet.types))
    market = f"aws/{offer.region}/{types}" if types else ""
    return Option(handle=handle, region=offer.region, market=market)


def _offer(spec: Endpoint, handle: Handle, candidate: Json) -> Offer:
    for offer in spec.offers():
        if offer.region == handle.where["region"] and candidate in ({}, offer.candidate):
            return offer
    raise CloudError("invalid", f"{handle.name} has no candidate {candidate or handle.where}")


async def _retag(sagemaker: SageMaker, arn: str, wanted: tags.Tags) -> None:
    live = await sagemaker.tags_of(arn) or {}
    dropped = [key for key in live if key not in wanted and TAG_NOTE.holds(live, key)]
    await sagemaker.retag(arn, tags.differing(wanted | TAG_NOTE.of(wanted, live), live), dropped)
