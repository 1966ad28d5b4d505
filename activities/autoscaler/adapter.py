"""The `autoscaler` adapter. An autoscaler is a claim on its target plus a workflow."""

import uuid
from collections.abc import Mapping

from temporalio import activity

from moorage.activities.autoscaler import runs
from moorage.activities.autoscaler.connection import Platforms
from moorage.activities.autoscaler.targets.base import Claim, FleetStatus
from moorage.activities.autoscaler.targets.workloads import claimed_workloads, workload_ref
from moorage.activities.providers.base import DesiredResource, ResourceAdapter
from moorage.activities.providers.kubernetes.address import cluster_of, outside
from moorage.activities.support.context import context
from moorage.model.autoscaling import AutoscalerCheckpoint, AutoscalerConfig, AutoscaleTask
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.location import SearchScope
from moorage.model.offering import Offering
from moorage.model.references import references
from moorage.model.resource import Change, Observation, Ownership, ResourceRef
from moorage.stackfile.kinds.autoscaler import Autoscaler
from moorage.stackfile.kinds.aws.sagemaker_scaling import ExistingEndpoint
from moorage.stackfile.kinds.kubernetes import OutsideCluster
from moorage.stackfile.resource import Resource

_NOT_CONFIG = {*Resource.model_fields, "cluster"} - {"kind"}


class AutoscalerAdapter(ResourceAdapter[Platforms, Autoscaler]):
    lag = 5
    stateless = True

    def search_scope(self, spec: Autoscaler, identity: CloudIdentity) -> SearchScope:
        if isinstance(spec.endpoint, ExistingEndpoint):
            return SearchScope.of(regions=[spec.endpoint.region])
        if not isinstance(spec.cluster, OutsideCluster):
            return SearchScope()
        location = outside(spec.cluster, identity).replace(namespace=spec.namespace)
        return (
            SearchScope()
            if any(references(location.as_json()))
            else SearchScope(clusters=[location])
        )

    async def known_refs(
        self, desired: DesiredResource[Autoscaler], generation: int
    ) -> list[ResourceRef]:
        spec = desired.spec
        if spec.endpoint is None:
            return [workload_ref(cluster_of(desired), spec.namespace, *spec.workload)]
        from moorage.activities.autoscaler.targets.variants import find_variant

        endpoint = desired.parent or {} if isinstance(spec.endpoint, str) else dict(spec.endpoint)
        region, name = endpoint.get("region"), endpoint.get("name")
        if not (region and name):
            return []
        known_ref = await find_variant(self.cloud.peer("aws"), region, name, spec.variant)
        return [known_ref] if known_ref else []

    async def require(
        self, desired: DesiredResource[Autoscaler], resources: Mapping[str, Resource]
    ) -> None:
        spec = desired.spec
        for known_ref in await self.known_refs(desired, 1):
            if status := await self.cloud.fleet(known_ref).observe():
                return await self._require_unclaimed(known_ref, status, desired.stack)
        coming = isinstance(spec.endpoint, str) or spec.after or spec.manifest_key(resources)
        if resources and not coming:
            raise _not_found(spec)
        return None

    async def side_effects(
        self, desired: DesiredResource[Autoscaler], ref: ResourceRef
    ) -> list[Change]:
        return _shrinkage(desired.spec, await self.cloud.fleet(ref).observe())

    async def offerings(
        self, desired: DesiredResource[Autoscaler], generation: int
    ) -> list[Offering]:
        if offerings := await super().offerings(desired, generation):
            return offerings
        raise _not_found(desired.spec)

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        found = []
        for location in scope.clusters:
            found += await claimed_workloads(
                self.cloud.kubernetes.cluster(location), location.namespace
            )
        for region in scope["regions"]:
            from moorage.activities.autoscaler.targets.variants import claimed_variants

            found += await claimed_variants(self.cloud.peer("aws"), region)
        return found

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[Autoscaler] | None
    ) -> Observation | None:
        status = await self.cloud.fleet(ref).observe()
        claim = status.claim if status else None
        owner = claim.ownership if claim else ref.ownership or desired
        if owner is None:
            return None
        workflow = runs.workflow_id(owner.stack, ref)
        running = await runs.find(context().store.client, workflow)
        ownership = claim.ownership if claim else running.config.ref.ownership if running else None
        if ownership is None:
            return None
        outputs = {"name": ref.name, "workflow": workflow}
        observed = Observation(
            ref=ref.with_ownership(ownership), phase="ready", delivered=True, outputs=outputs
        )
        if desired:
            observed.note = f"scales between {desired.spec.min} and {desired.spec.max}"
            observed.changes = await self._replacements(ref, desired) or _changes(
                desired, claim, running
            )
            if observed.fits and any(
                change.field in ("max", "running") for change in observed.changes
            ):
                observed.changes += _shrinkage(desired.spec, status)
        return observed

    async def create(self, desired: DesiredResource[Autoscaler], ref: ResourceRef) -> None:
        status = await self.cloud.fleet(ref).observe()
        if status is None:
            raise _not_found(desired.spec)
        await self._require_unclaimed(ref, status, desired.stack)
        config = AutoscalerConfig(
            ref=ref, identity=desired.identity, spec=_config_spec(desired.spec), token=""
        )
        await self._start(config, status)

    async def update(
        self, desired: DesiredResource[Autoscaler], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        await self.create(desired, observed.ref)
        return changes

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        if ownership is None:
            return await self.delete(ref)
        fleet = self.cloud.fleet(ref)
        status = await fleet.observe()
        if status and status.claim:
            await fleet.claim(status, Claim(ownership, status.claim.token))
        elif running := await runs.find(
            context().store.client, runs.workflow_id(ownership.stack, ref)
        ):
            await self._start(
                running.config.model_copy(update={"ref": ref.with_ownership(ownership)}), None
            )
        return None

    async def delete(self, ref: ResourceRef) -> None:
        """Stop the autoscaler and release its claim. The target keeps its current size."""
        assert ref.ownership
        await runs.end(context().store.client, runs.workflow_id(ref.ownership.stack, ref))
        fleet = self.cloud.fleet(ref)
        status = await fleet.observe()
        if status and status.claim and status.claim.ownership.stack == ref.ownership.stack:
            await fleet.claim(status, None)

    async def _start(self, config: AutoscalerConfig, status: FleetStatus | None) -> None:
        """A new token stops whichever autoscaler ran before, in this install or another."""
        ref, client = config.ref, context().store.client
        assert ref.ownership
        config = config.model_copy(update={"token": uuid.uuid4().hex[:8]})
        earlier = await runs.find(client, runs.workflow_id(ref.ownership.stack, ref))
        if status:
            await self.cloud.fleet(ref).claim(status, Claim(ref.ownership, config.token))
        checkpoint = _inherited_checkpoint(earlier, config) if earlier else AutoscalerCheckpoint()
        task = AutoscaleTask(stack=ref.ownership.stack, config=config, checkpoint=checkpoint)
        await runs.start(client, activity.info().task_queue, task)

    async def _require_unclaimed(self, ref: ResourceRef, status: FleetStatus, stack: str) -> None:
        other = await self.cloud.fleet(ref).other_scaler(status)
        if status.claim and (ownership := status.claim.ownership).stack != stack:
            other = f"`{ownership.key}` of the stack `{ownership.stack}`"
        if other:
            message = f"{ref.name} is already scaled by {other}"
            raise CloudError("invalid", message, "Remove that first, as the two would fight.")

    async def _replacements(
        self, ref: ResourceRef, desired: DesiredResource[Autoscaler]
    ) -> list[Change]:
        return [
            Change(field="scales", before=ref.name, after=known_ref.name, effect="replace")
            for known_ref in await self.known_refs(desired, 1)
            if known_ref.address != ref.address
        ]


def _config_spec(spec: Autoscaler) -> Json:
    return spec.model_dump(mode="json", exclude=_NOT_CONFIG, exclude_defaults=True)


def _changes(
    desired: DesiredResource[Autoscaler], claim: Claim | None, running: runs.Running | None
) -> list[Change]:
    if not (running and claim and claim.token == running.config.token):
        return [Change(field="running", before=False, after=True)]
    before, after = running.config.spec, _config_spec(desired.spec)
    lowered = ["max"] if after["max"] < before["max"] else []
    return [
        Change(
            field=field,
            before=before.get(field),
            after=after.get(field),
            effect="disruptive" if field in lowered else "harmless",
        )
        for field in before | after
        if before.get(field) != after.get(field)
    ]


def _shrinkage(spec: Autoscaler, status: FleetStatus | None) -> list[Change]:
    """An autoscaler brings its target down to the maximum with its first step."""
    if status is None or status.replicas <= spec.max:
        return []
    field = "instances" if spec.endpoint else "replicas"
    return [Change(field=field, before=status.replicas, after=spec.max, effect="disruptive")]


def _inherited_checkpoint(earlier: runs.Running, config: AutoscalerConfig) -> AutoscalerCheckpoint:
    """Keep the windows and state only if the metric and the policy are unchanged."""
    fields = ("policy", "metric", "pods", "prometheus")
    if all(earlier.config.spec.get(field) == config.spec.get(field) for field in fields):
        return earlier.checkpoint
    return AutoscalerCheckpoint(decisions=earlier.checkpoint.decisions)


def _not_found(spec: Autoscaler) -> CloudError:
    if spec.endpoint is None:
        message = f"{'/'.join(spec.workload)} does not exist in the namespace `{spec.namespace}`"
        return CloudError("not_found", message)
    endpoint = spec.endpoint if isinstance(spec.endpoint, str) else spec.endpoint.name
    variant = f"the variant `{spec.variant}`" if spec.variant else "a variant"
    return CloudError("not_found", f"there is no endpoint `{endpoint}` with {variant} in service")
