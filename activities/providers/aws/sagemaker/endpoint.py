"""The `sagemaker.endpoint` adapter."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from functools import partial

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import GATHER, Aws
from moorage.activities.providers.aws.sagemaker.client import ENDPOINT_TAG, Part, SageMaker
from moorage.activities.providers.aws.sagemaker.components import STARTING_TAG, Components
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
from moorage.activities.providers.aws.sagemaker.logs import endpoint_logs
from moorage.activities.providers.aws.sagemaker.weights import is_of_a_weight, reweigh
from moorage.activities.providers.base import DesiredResource, ResourceAdapter
from moorage.activities.providers.capabilities import HasChildren, HasLogs
from moorage.activities.support.polling import with_retries
from moorage.activities.support.recent import recent
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.candidate import Candidate
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.location import Location, SearchScope
from moorage.model.logs import LogPage, LogsTask
from moorage.model.offering import Offering
from moorage.model.resource import Change, Observation, Ownership, ResourceRef
from moorage.stackfile.kinds.aws.instances import gpus_per_node
from moorage.stackfile.kinds.aws.sagemaker_endpoint import Endpoint, Offer
from moorage.stackfile.problems import Problem

_PAUSE_PER_ENDPOINT = 0.1
_LONGEST_PAUSE = 2
"""Seconds. Endpoints take minutes, so the listing that many share need not be read as often."""


class EndpointAdapter(ResourceAdapter[Aws, Endpoint], HasChildren, HasLogs):
    must_be_empty = True

    def __init__(self, cloud: Aws) -> None:
        super().__init__(cloud)
        self._endpoints = SharedListing[dict[str, Json]]()
        self._parts = SharedListing[list[Part]]()
        self._expected: set[str] = set()
        """Addresses that probably have an endpoint, so that `observe` skips the listing."""
        self._created = recent(1)
        self._prepared = recent(15)
        """The config created for each address, so that a retry does not create it again."""
        self._updated = recent(60)
        """LastModifiedTime from just before an update, to detect a stale read."""

    def check(self, spec: Endpoint) -> Iterator[Problem]:
        return schema_problems(spec)

    def search_scope(self, spec: Endpoint, identity: CloudIdentity) -> SearchScope:
        return SearchScope.of(regions=spec.regions())

    def known_outputs(self, desired: DesiredResource[Endpoint], generation: int) -> Json:
        spec, regions = desired.spec, desired.spec.regions()
        name = spec.cloud_name(desired.stack, desired.key)
        return {
            "name": name,
            **({"components": spec.component_names(name)} if spec.components else {}),
            "variant": spec.all_variants()[0].name,
            **({"region": regions[0]} if len(regions) == 1 else {}),
        }

    async def known_refs(
        self, desired: DesiredResource[Endpoint], generation: int
    ) -> list[ResourceRef]:
        name = desired.spec.cloud_name(desired.stack, desired.key)
        return [_ref(name, region) for region in desired.spec.regions()]

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        regions = scope["regions"]
        found = await asyncio.gather(*(self._discover(region, stack) for region in regions))
        return [ref for refs in found for ref in refs]

    async def discover_rivals(
        self, desired: DesiredResource[Endpoint], ours: ResourceRef, addresses: Collection[str]
    ) -> list[ResourceRef]:
        found = []
        for ref in await self.known_refs(desired, ours.generation):
            if ref.address in addresses and (listed := await self._listed(ref, GATHER)):
                tagged = await self._sagemaker(ref).tags_of(listed["EndpointArn"]) or {}
                found.append(ref.with_ownership(Ownership.from_labels(tagged)))
        return [ref for ref in found if ref.ownership]

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[Endpoint] | None
    ) -> Observation | None:
        if (created := self._created.pop(ref.address, None)) and desired:
            return in_status(created, "Creating")
        # A read before a delete has no `desired`. It must describe the endpoint, not trust a
        # listing.
        if desired and ref.address not in self._expected and not await self._listed(ref, GATHER):
            return None
        sagemaker = self._sagemaker(ref)
        live = await sagemaker.describe("Endpoint", ref.name)
        if live is None:
            self._expected.discard(ref.address)
            return None
        self._expected.add(ref.address)
        tagged = await sagemaker.tags_of(live["EndpointArn"])
        if tagged is None:
            # Without its ownership tags, the endpoint would be taken for someone else's.
            if live["EndpointStatus"] == "Deleting" and ref.ownership:
                return in_status(ref, "Deleting")
            message = f"{ref.name} is {live['EndpointStatus']}, and its tags cannot be read"
            raise CloudError("not_ready", message)
        observed = await view(sagemaker, ref, live, tagged, desired)
        if observed.phase == "ready" and self._updated.get(ref.address) == live["LastModifiedTime"]:
            observed.error = None  # It is about an earlier update.
        return observed

    async def watch(self, ref: ResourceRef, within: float) -> str | None:
        pause = min(len(self._expected) * _PAUSE_PER_ENDPOINT, _LONGEST_PAUSE)
        listed = await self._listed(ref, max(within, pause))
        return listed["EndpointStatus"] if listed else None

    async def offerings(
        self, desired: DesiredResource[Endpoint], generation: int
    ) -> list[Offering]:
        name, offers = desired.spec.cloud_name(desired.stack, desired.key), desired.spec.offers()
        offerings = [await self._offering(name, offer) for offer in offers]
        if len(offers) > 1:  # With only one candidate, let the create report any quota error.
            refusals = await asyncio.gather(*map(self.cloud.endpoint_quotas.refusal, offers))
            for offering, refusal in zip(offerings, refusals, strict=True):
                offering.refusal = refusal
        return offerings

    async def logs(self, ref: ResourceRef, task: LogsTask) -> LogPage:
        return await endpoint_logs(self.cloud, ref, task)

    async def create(self, desired: DesiredResource[Endpoint], ref: ResourceRef) -> None:
        spec, sagemaker = desired.spec, self._sagemaker(ref)
        plan = deployment(spec, ref.name, _offer(spec, ref, ref.candidate))
        labelled = spec.tags | tags.labels(ref.ownership)
        starting = {STARTING_TAG: str(len(plan.components))} if plan.components else {}
        async with self._deploying(ref, plan, labelled):
            self._expected.add(ref.address)
            await sagemaker.call(
                "CreateEndpoint",
                EndpointName=ref.name,
                EndpointConfigName=plan.name,
                Tags=tags.as_list(labelled | starting | TAG_NOTE.of(spec.tags, over={})),
            )
        self._created[ref.address] = ref

    async def update(
        self, desired: DesiredResource[Endpoint], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        """Removals free instances and a new config may add some, so both precede the rest."""
        ref, sagemaker = observed.ref, self._sagemaker(observed.ref)
        retagged = [change for change in changes if change.field.startswith("tags.")]
        if retagged:
            await _retag(sagemaker, observed.outputs["arn"], desired.spec.tags)
        rest = [change for change in changes if change not in retagged]
        if not rest:
            return changes
        if removed := [change for change in rest if change.same_fleet and change.deletes]:
            await self._components(ref).prune(removed)
            return retagged + removed
        weights = list(filter(is_of_a_weight, rest))
        if of_config := [change for change in rest if not change.same_fleet]:
            risky = (c for c in observed.changes if c.effect != "harmless" and not c.same_fleet)
            if held := [c.field for c in risky if c not in changes]:
                raise CloudError("invalid", f"a new config would also change {', '.join(held)}")
            await self._redeploy(desired, ref, reweighs=bool(weights))
            return retagged + of_config + weights
        if weights:
            await reweigh(sagemaker, ref.name, observed.outputs["arn"], weights)
            return retagged + weights
        plan = deployment(desired.spec, ref.name, _offer_for(desired, ref))
        labelled = desired.spec.tags | tags.labels(ref.ownership)
        return retagged + await self._components(ref).apply(plan, rest, labelled)

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        self._created.pop(ref.address, None)
        sagemaker = self._sagemaker(ref)
        arn = (await sagemaker.call("DescribeEndpoint", EndpointName=ref.name))["EndpointArn"]
        tagged = await sagemaker.tags_of(arn) or {}
        if tags.changes_owner(tagged, ownership):
            await self._components(ref).set_ownership(Ownership.from_labels(tagged), ownership)
            for part in await sagemaker.parts_for(ref.name):
                add, remove = tags.ownership_edit(
                    await sagemaker.tags_of(part.arn) or {}, ownership
                )
                await sagemaker.retag(part.arn, add, [k for k in remove if k != ENDPOINT_TAG])
        await sagemaker.retag(arn, *tags.ownership_edit(tagged, ownership))

    async def delete(self, ref: ResourceRef) -> None:
        self._created.pop(ref.address, None)
        await self._components(ref).empty()
        await self._sagemaker(ref).delete("Endpoint", ref.name)

    async def children(self, ref: ResourceRef) -> list[ResourceRef]:
        """The stack's own components are parts of the endpoint, and go with it."""
        return await self._components(ref).strangers()

    async def orphans(
        self, ref: ResourceRef, desired: DesiredResource[Endpoint], *, superseded_only: bool
    ) -> list[str]:
        """An install with no record asks this of every endpoint, so shared listings come first."""
        region, prefix = ref.location.region, family(ref.name)
        plan = deployment(desired.spec, ref.name, _offer_for(desired, ref))
        configs, models = await asyncio.gather(
            self._all_parts(region, "EndpointConfig"), self._all_parts(region, "Model")
        )
        parts = [part for part in configs + models if part.name.startswith(prefix)]
        if {part.name for part in parts} <= {plan.name, *plan.models}:
            return []
        unused = await self._sagemaker(ref).unused_parts(ref.name, ref.ownership)
        used = [part for part in parts if part not in unused]
        return [
            part.name
            for part in unused
            if not superseded_only or any(part.created < each.created for each in used)
        ]

    async def delete_orphans(self, ref: ResourceRef) -> None:
        self._prepared.pop(ref.address, None)
        await self._sagemaker(ref).delete_orphans(ref.name, ref.ownership)

    def _sagemaker(self, ref: ResourceRef) -> SageMaker:
        return SageMaker(self.cloud, ref.location.region)

    def _components(self, ref: ResourceRef) -> Components:
        return Components(self._sagemaker(ref), ref)

    async def _offering(self, name: str, offer: Offer) -> Offering:
        ref = _ref(name, offer.region)
        ref.candidate = offer.candidate
        for fleet in offer.fleets:
            instances = await self.cloud.instance_types.describe(offer.region, fleet.types)
            ref.gpus += fleet.most * gpus_per_node(instances)
        types = ",".join(dict.fromkeys(each for fleet in offer.fleets for each in fleet.types))
        capacity_pool = f"aws/{offer.region}/{types}" if types else ""
        return Offering(ref=ref, region=offer.region, capacity_pool=capacity_pool)

    async def _listed(self, ref: ResourceRef, within: float) -> Json | None:
        return (await self._listing(ref.location.region, within)).get(ref.name.lower())

    async def _listing(self, region: str, within: float) -> dict[str, Json]:
        """By name in lower case, as names that differ only in case collide."""

        async def read() -> dict[str, Json]:
            found = await SageMaker(self.cloud, region).listing("Endpoint")
            return {each["EndpointName"].lower(): each for each in found}

        return await self._endpoints.next(region, read, within)

    async def _all_parts(self, region: str, noun: str) -> list[Part]:
        read = partial(SageMaker(self.cloud, region).parts, noun, PART_INFIX)
        return await self._parts.next((region, noun), read, GATHER)

    @asynccontextmanager
    async def _deploying(
        self, ref: ResourceRef, plan: Deployment, labelled: tags.Tags
    ) -> AsyncIterator[None]:
        """Make the models and the config for a call that may not be able to see them yet."""
        sagemaker = self._sagemaker(ref)
        try:
            if self._prepared.get(ref.address) != plan.name:
                await sagemaker.prepare(ref.name, plan, labelled)
                self._prepared[ref.address] = plan.name
            yield
        except CloudError as error:
            if error.info.class_ != "not_found":
                raise
            self._expected.discard(ref.address)
            raise CloudError("not_ready", error.info.message) from error
        self._prepared.pop(ref.address, None)

    async def _discover(self, region: str, stack: str | None) -> list[ResourceRef]:
        """Endpoints with ownership tags, and deleted endpoints whose models were left behind."""
        sagemaker = SageMaker(self.cloud, region)
        listed, models = await asyncio.gather(
            self._listing(region, GATHER), self._all_parts(region, "Model")
        )
        endpoints = {each["EndpointName"]: each["EndpointArn"] for each in listed.values()}
        families = tuple(family(name) for name in endpoints)

        async def labelled(arn: str, name: str | None) -> ResourceRef | None:
            tagged = await with_retries(partial(sagemaker.tags_of, arn)) or {}
            name, ownership = name or tagged.get(ENDPOINT_TAG), Ownership.from_labels(tagged)
            return _ref(name, region).with_ownership(ownership) if name and ownership else None

        found = await asyncio.gather(
            *(
                labelled(arn, name)
                for name, arn in endpoints.items()
                if tags.may_belong(name, stack)
            ),
            *(labelled(model.arn, None) for model in models if not model.name.startswith(families)),
        )
        return list({ref.address: ref for ref in found if ref}.values())

    async def _redeploy(
        self, desired: DesiredResource[Endpoint], ref: ResourceRef, *, reweighs: bool
    ) -> None:
        spec, sagemaker = desired.spec, self._sagemaker(ref)
        offer = _offer_for(desired, ref)
        plan = deployment(spec, ref.name, offer)
        live = await sagemaker.call("DescribeEndpoint", EndpointName=ref.name)
        if live["EndpointStatus"] not in ("InService", "UpdateRollbackFailed", "Failed"):
            raise CloudError("conflict", f"{ref.name} is {live['EndpointStatus']}")
        serving = live["EndpointConfigName"]
        if serving == plan.name:
            return
        config = await sagemaker.content("EndpointConfig", serving)
        if config is None:
            raise CloudError(
                "invalid",
                f"SageMaker cannot update {ref.name}, as its config {serving} has been deleted",
                "create a config of that name again",
            )
        request: Json = {"EndpointName": ref.name, "EndpointConfigName": plan.name}
        if any(fleet.types for fleet in offer.fleets):
            request["RetainAllVariantProperties"] = True
            if edited := not_retained(config, plan.config, reweighs):
                properties = [{"VariantPropertyType": name} for name in edited]
                request["ExcludeRetainedVariantProperties"] = properties
        if spec.rollout:
            request["DeploymentConfig"] = deployment_config(spec.rollout)
        async with self._deploying(ref, plan, spec.tags | tags.labels(ref.ownership)):
            await sagemaker.call("UpdateEndpoint", **request)
        self._updated[ref.address] = live["LastModifiedTime"]


def _ref(name: str, region: str) -> ResourceRef:
    return ResourceRef(kind="sagemaker.endpoint", name=name, location=Location(region=region))


def _offer(spec: Endpoint, ref: ResourceRef, candidate: Candidate) -> Offer:
    for offer in spec.offers():
        if offer.region == ref.location.region and candidate in (Candidate(), offer.candidate):
            return offer
    raise CloudError("invalid", f"{ref.name} has no candidate {candidate or ref.location.region}")


def _offer_for(desired: DesiredResource[Endpoint], ref: ResourceRef) -> Offer:
    return _offer(desired.spec, ref, desired.candidate or ref.candidate)


async def _retag(sagemaker: SageMaker, arn: str, asked: tags.Tags) -> None:
    live = await sagemaker.tags_of(arn) or {}
    dropped = [key for key in live if key not in asked and TAG_NOTE.holds(live, key)]
    await sagemaker.retag(arn, tags.differing(asked | TAG_NOTE.of(asked, live), live), dropped)
