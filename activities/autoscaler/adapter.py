"""The verbs of `autoscaler`. The thing is a claim on the target, and a workflow that acts on it."""

import uuid
from collections.abc import Iterator, Mapping

from temporalio import activity

from moorage.activities.autoscaler import runs
from moorage.activities.autoscaler.provider import Platforms
from moorage.activities.autoscaler.targets.base import Claim, Standing
from moorage.activities.autoscaler.targets.workloads import claimed_workloads, workload_handle
from moorage.activities.context import temporal_client
from moorage.activities.providers.base import Kind, Territory, Wanted
from moorage.activities.providers.kubernetes.address import cluster_of, outside
from moorage.model.autoscaling import AutoscaleTask, Checkpoint, Orders
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import Scope
from moorage.model.references import references
from moorage.model.resource import Change, Handle, Mark, Option, Seen
from moorage.stackfile.kinds.autoscaler import Autoscaler
from moorage.stackfile.kinds.aws.sagemaker_scaling import ExistingEndpoint
from moorage.stackfile.kinds.kubernetes import OutsideCluster
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_NOT_ORDERS = {*Resource.model_fields, "cluster"} - {"kind"}


class AutoscalerKind(Kind[Platforms, Autoscaler]):
    lag = 5
    stateless = True

    def check(self, spec: Autoscaler) -> Iterator[Problem]:
        return iter(())

    def territory(self, spec: Autoscaler, scope: Scope) -> Territory:
        if isinstance(spec.endpoint, ExistingEndpoint):
            return Territory(regions=frozenset([spec.endpoint.region]))
        if not isinstance(spec.cluster, OutsideCluster):
            return Territory()
        where = outside(spec.cluster, scope) | {"namespace": spec.namespace}
        return Territory() if any(references(where)) else Territory(clusters=(where,))

    async def homes(self, wanted: Wanted[Autoscaler], generation: int) -> list[Handle]:
        spec = wanted.spec
        if spec.endpoint is None:
            return [workload_handle(cluster_of(wanted), spec.namespace, *spec.workload)]
        from moorage.activities.autoscaler.targets.variants import find_variant

        endpoint = wanted.parent or {} if isinstance(spec.endpoint, str) else dict(spec.endpoint)
        region, name = endpoint.get("region"), endpoint.get("name")
        if not (region and name):
            return []
        home = await find_variant(self.cloud.doors.aws, region, name, spec.variant)
        return [home] if home else []

    async def require(self, wanted: Wanted[Autoscaler], resources: Mapping[str, Resource]) -> None:
        spec = wanted.spec
        for home in await self.homes(wanted, 1):
            if standing := await self.cloud.fleet(home).look():
                return await self._require_free(home, standing, wanted.stack)
        coming = isinstance(spec.endpoint, str) or spec.after or spec.manifest_key(resources)
        if resources and not coming:
            raise _absence(spec)
        return None

    async def side_effects(self, wanted: Wanted[Autoscaler], handle: Handle) -> list[Change]:
        return _shrinkage(wanted.spec, await self.cloud.fleet(handle).look())

    async def options(self, wanted: Wanted[Autoscaler], generation: int) -> list[Option]:
        if options := await super().options(wanted, generation):
            return options
        raise _absence(wanted.spec)

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        found = []
        for where in territory.clusters:
            found += await claimed_workloads(self.cloud.cluster(where), where.get("namespace", ""))
        for region in territory.regions:
            from moorage.activities.autoscaler.targets.variants import claimed_variants

            found += await claimed_variants(self.cloud.doors.aws, region)
        return found

    async def observe(self, handle: Handle, wanted: Wanted[Autoscaler] | None) -> Seen | None:
        standing = await self.cloud.fleet(handle).look()
        claim = standing.claim if standing else None
        owner = claim.mark if claim else handle.mark or wanted
        if owner is None:
            return None
        workflow = runs.workflow_id(owner.stack, handle)
        running = await runs.find(temporal_client(), workflow)
        mark = claim.mark if claim else running.orders.handle.mark if running else None
        if mark is None:
            return None
        outputs = {"name": handle.name, "workflow": workflow}
        seen = Seen(handle=handle.marked(mark), phase="ready", delivered=True, outputs=outputs)
        if wanted:
            seen.note = f"scales between {wanted.spec.min} and {wanted.spec.max}"
            seen.changes = await self._moves(handle, wanted) or _changes(wanted, claim, running)
            if seen.fits and any(change.field in ("max", "running") for change in seen.changes):
                seen.changes += _shrinkage(wanted.spec, standing)
        return seen

    async def create(self, wanted: Wanted[Autoscaler], handle: Handle) -> None:
        standing = await self.cloud.fleet(handle).look()
        if standing is None:
            raise _absence(wanted.spec)
        await self._require_free(handle, standing, wanted.stack)
        orders = Orders(handle=handle, scope=wanted.scope, spec=_orders_in(wanted.spec), token="")
        await self._start(orders, standing)

    async def update(
        self, wanted: Wanted[Autoscaler], seen: Seen, changes: list[Change]
    ) -> list[Change]:
        await self.create(wanted, seen.handle)
        return changes

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        if mark is None:
            return await self.delete(handle)
        fleet = self.cloud.fleet(handle)
        standing = await fleet.look()
        if standing and standing.claim:
            await fleet.claim(standing, Claim(mark, standing.claim.token))
        elif running := await runs.find(temporal_client(), runs.workflow_id(mark.stack, handle)):
            await self._start(
                running.orders.model_copy(update={"handle": handle.marked(mark)}), None
            )
        return None

    async def delete(self, handle: Handle) -> None:
        """The target stays, at the size that it has."""
        assert handle.mark
        await runs.end(temporal_client(), runs.workflow_id(handle.mark.stack, handle))
        fleet = self.cloud.fleet(handle)
        standing = await fleet.look()
        if standing and standing.claim and standing.claim.mark.stack == handle.mark.stack:
            await fleet.claim(standing, None)

    async def _start(self, orders: Orders, standing: Standing | None) -> None:
        """A new token stops whichever autoscaler ran before, in this install or another."""
        handle, client = orders.handle, temporal_client()
        assert handle.mark
        orders = orders.model_copy(update={"token": uuid.uuid4().hex[:8]})
        earlier = await runs.find(client, runs.workflow_id(handle.mark.stack, handle))
        if standing:
            await self.cloud.fleet(handle).claim(standing, Claim(handle.mark, orders.token))
        checkpoint = _handed_on(earlier, orders) if earlier else Checkpoint()
        task = AutoscaleTask(stack=handle.mark.stack, orders=orders, checkpoint=checkpoint)
        await runs.start(client, activity.info().task_queue, task)

    async def _require_free(self, handle: Handle, standing: Standing, stack: str) -> None:
        rival = await self.cloud.fleet(handle).rival(standing)
        if standing.claim and (mark := standing.claim.mark).stack != stack:
            rival = f"`{mark.key}` of the stack `{mark.stack}`"
        if rival:
            message = f"{handle.name} is already scaled by {rival}"
            raise CloudError("invalid", message, "Remove that first, as the two would fight.")

    async def _moves(self, handle: Handle, wanted: Wanted[Autoscaler]) -> list[Change]:
        return [
            Change(field="scales", before=handle.name, after=home.name, effect="replace")
            for home in await self.homes(wanted, 1)
            if home.address != handle.address
        ]


def _orders_in(spec: Autoscaler) -> Json:
    return spec.model_dump(mode="json", exclude=_NOT_ORDERS, exclude_defaults=True)


def _changes(
    wanted: Wanted[Autoscaler], claim: Claim | None, running: runs.Running | None
) -> list[Change]:
    if not (running and claim and claim.token == running.orders.token):
        return [Change(field="running", before=False, after=True)]
    before, after = running.orders.spec, _orders_in(wanted.spec)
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


def _shrinkage(spec: Autoscaler, standing: Standing | None) -> list[Change]:
    """An autoscaler brings its target down to the maximum with its first step."""
    if standing is None or standing.replicas <= spec.max:
        return []
    field = "instances" if spec.endpoint else "replicas"
    return [Change(field=field, before=standing.replicas, after=spec.max, effect="disruptive")]


def _handed_on(earlier: runs.Running, orders: Orders) -> Checkpoint:
    """Windows of another signal, or the state of another policy, would mislead."""
    fields = ("policy", "metric", "pods", "prometheus")
    if all(earlier.orders.spec.get(field) == orders.spec.get(field) for field in fields):
        return earlier.checkpoint
    return Checkpoint(decisions=earlier.checkpoint.decisions)


def _absence(spec: Autoscaler) -> CloudError:
    if spec.endpoint is None:
        message = f"{'/'.join(spec.workload)} does not exist in the namespace `{spec.namespace}`"
        return CloudError("not_found", message)
    endpoint = spec.endpoint if isinstance(spec.endpoint, str) else spec.endpoint.name
    variant = f"the variant `{spec.variant}`" if spec.variant else "a variant"
    return CloudError("not_found", f"there is no endpoint `{endpoint}` with {variant} in service")
