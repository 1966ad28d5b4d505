"""A GKE node pool.

Ownership is kept in its Kubernetes node labels, as changing its cloud labels recreates its nodes.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.diff import Edit
from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.adapter import project_of
from moorage.activities.providers.gcp.client import Google
from moorage.activities.providers.gcp.compute import quota
from moorage.activities.providers.gcp.compute.instance_groups import count_nodes
from moorage.activities.providers.gcp.documents import dig, with_ownership_labels
from moorage.activities.providers.gcp.gke.adapter import GkeAdapter
from moorage.activities.providers.gcp.gke.client import cluster_path, ended_at, named
from moorage.activities.providers.gcp.gke.fast_network import with_fast_network
from moorage.activities.providers.gcp.gke.pool_counts import PoolCounts
from moorage.activities.providers.gcp.gke.pool_demand import Demand
from moorage.activities.providers.gcp.gke.pool_edits import pool_edits, raised_minimum
from moorage.activities.providers.gcp.gke.pool_flex_start import STEPS, FlexStartPool
from moorage.activities.providers.gcp.gke.pool_offerings import capacity_pool, pool_offerings
from moorage.activities.providers.gcp.gke.pool_requests import (
    candidate_of,
    entry_for,
    node_pool,
    per_zone,
    requests_matching,
    with_create_defaults,
)
from moorage.activities.providers.gcp.gke.pool_size import (
    erased_shortage,
    has_just_failed,
    size_without_surge,
)
from moorage.activities.providers.gcp.schema import api_problems
from moorage.activities.providers.node_pools import Hold, NodeCount, NodePoolAdapter
from moorage.activities.providers.read_back import LabelEdit
from moorage.model.base import Json
from moorage.model.candidate import Candidate, CapacityType
from moorage.model.errors import CloudError, ErrorInfo
from moorage.model.location import Location, SearchScope
from moorage.model.offering import Offering
from moorage.model.resource import Change, Observation, Ownership, ResourceRef
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gke_node_pool import ExistingCluster, NodePool
from moorage.stackfile.merging import merged
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_TO_COUNT = "compute.instanceGroupManagers.get"


class GkeNodePoolAdapter(GkeAdapter[NodePool], NodePoolAdapter[Google, NodePool]):
    def __init__(self, cloud: Google) -> None:
        super().__init__(cloud)
        self._counts = PoolCounts(cloud, self.gke)

    def location_of(self, desired: DesiredResource[NodePool]) -> Location:
        return _location(desired)

    def check(self, spec: NodePool) -> Iterator[Problem]:
        yield from api_problems(spec.api, "NodePool", ("api",))
        for index, entry in enumerate(spec.candidates):
            yield from api_problems(entry.api, "NodePool", ("candidates", index, "api"))

    async def require(
        self, desired: DesiredResource[NodePool], resources: Mapping[str, Resource]
    ) -> None:
        if not isinstance(existing := desired.spec.cluster, ExistingCluster):
            return
        project = project_of(desired)
        clusters = await self.gke.clusters(project)
        places = [cluster["location"] for cluster in clusters if cluster["name"] == existing.name]
        if existing.location not in places:
            message = (
                f"the cluster `{existing.name}` does not exist in {project}, {existing.location}"
            )
            hint = f"; there is one of that name in {', '.join(places)}" if places else ""
            raise CloudError("not_found", message + hint)

    async def offerings(
        self, desired: DesiredResource[NodePool], generation: int
    ) -> list[Offering]:
        await self.gke.load()
        return await pool_offerings(
            self.cloud, self.machine_types, desired, _location(desired), generation
        )

    def quota_usage(self, ref: ResourceRef) -> dict[str, float]:
        return quota.quota_usage(ref)

    def is_gpu_quota(self, refusal: ErrorInfo) -> bool:
        return errors.names_gpu_quota(refusal)

    async def headroom(self, ref: ResourceRef) -> dict[str, float | None]:
        return await quota.headroom(self.cloud, ref)

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        return [
            ResourceRef(
                kind="gke.node_pool",
                name=pool["name"],
                location=Location(
                    project=project, zone_or_region=cluster["location"], cluster=cluster["name"]
                ),
                ownership=ownership,
            )
            for project in scope["projects"]
            for cluster in await self.gke.clusters(project)
            for pool in cluster.get("nodePools", [])
            if (ownership := _ownership_of(pool))
        ]

    async def listed_counts(self, ref: ResourceRef, within: float) -> tuple[int, int] | None:
        with suppress(CloudError):
            return await self._counts.next(ref, within)
        return None

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[NodePool] | None
    ) -> Observation | None:
        if desired:
            await self.read_back.poll(ref, self.gke.has_succeeded)
        cluster = await self.gke.cluster(ref, by_sdk=bool(desired and _has_api(desired.spec))) or {}
        pool = named(cluster.get("nodePools", []), ref.name)
        self._counts.remember(ref, pool)
        if pool is None:
            return None
        asked_for = pool.get("initialNodeCount", 0) * len(pool.get("locations", []))
        try:
            nodes = await count_nodes(self.cloud, pool)
        except CloudError as error:
            # A read with no `desired` comes before a delete, which needs no node count.
            if desired or error.info.class_ != "denied":
                raise
            nodes = NodeCount(max(asked_for, 1), max(asked_for, 1), missing_permission=_TO_COUNT)
        candidate = await self.machine_types.with_gpus(ref.location.project, candidate_of(pool))
        size = nodes.target if pool.get("instanceGroupUrls") else asked_for
        live = {"candidate": candidate, "gpus": size * candidate.count}
        observed = Observation(
            ref=ref.model_copy(update=live).with_ownership(_ownership_of(pool)),
            phase="pending",
            status=pool.get("status", ""),
            size=size,
            running=nodes.running,
            capacity_pool=capacity_pool(candidate),
            outputs=_outputs(ref, candidate, size),
            note=nodes.note,
        )
        if "STOPPING" in (observed.status, cluster.get("status")):
            observed.phase = "deleting"
            return observed
        flex = FlexStartPool(pool, self._demand(ref)) if _is_flex_start(observed.ref) else None
        # Flex-start nodes end by plan, so a pool that has had them lacks nothing without them.
        await self._set_phase(observed, pool, nodes, bool(flex) or nodes.is_enough(desired))
        if flex:
            awaited_nodes = flex.asked if flex.is_queued and desired else 0
            shortage = await erased_shortage(self.cloud, pool, nodes.target, awaited_nodes)
            flex.show(observed, nodes, shortage)
        elif observed.phase == "ready" and desired and desired.spec.autoscaling:
            await self._show_erased_shortage(observed, pool, nodes, desired.spec.size)
        # An upgrade stops nodes too, and those are not lost.
        awaited = replace(nodes, lost=0) if observed.status == "RECONCILING" else nodes
        observed.starting = awaited.starting(observed.error)
        if observed.delivered and _has_duplicate(pool, cluster):
            observed.delivered_at = ended_at(await self.gke.creation(ref))
        if desired:
            # `api` can make a pool read back as something other than what was offered.
            offered = next((each for _, each in requests_matching(desired.spec, pool)), candidate)
            observed.capacity_pool = capacity_pool(offered) if desired.spec.size else ""
            edits = await self._edits(ref, pool, size, desired)
            self.compare(observed, desired, edits, dig(pool, "config.labels", {}))
            hold = Hold(desired.spec, dig(pool, "config.labels", {}))
            if flex:
                hold = flex.hold(desired.spec)
                await flex.add_next_step(observed, desired.spec)
            await self.apply_readiness_rules(observed, desired, nodes, hold)
        if observed.changes and observed.phase == "ready":
            observed.error = await self.gke.failed_update(observed.ref)
        return observed

    async def _set_phase(
        self, observed: Observation, pool: Json, nodes: NodeCount, enough: bool
    ) -> None:
        observed.waiting_for = "its nodes to run"
        if observed.status == "PROVISIONING":
            observed.error = nodes.error
        elif observed.status == "RECONCILING":
            # GKE cannot cancel a change, so a capacity error is not final until GKE gives up.
            observed.delivered = True
            short = f": {nodes.error.message}" if nodes.error else ""
            observed.waiting_for = f"GKE to finish changing it{short}"
        elif observed.status == "RUNNING":
            observed.delivered = True
            observed.phase, observed.error = ("ready", None) if enough else ("pending", nodes.error)
        else:
            await self._set_phase_after_error(observed, pool, nodes, enough)

    async def _show_erased_shortage(
        self, observed: Observation, pool: Json, nodes: NodeCount, size: int
    ) -> None:
        shortage = await erased_shortage(self.cloud, pool, nodes.target, size)
        if shortage is None:
            return
        observed.phase, observed.error = "pending", shortage
        observed.note = replace(nodes, target=size).note
        # An older pool may have served since its create failed, and must not be replaced for this.
        if observed.status == "ERROR" and has_just_failed(await self.gke.creation(observed.ref)):
            observed.phase, observed.delivered = "failed", False

    async def _set_phase_after_error(
        self, observed: Observation, pool: Json, nodes: NodeCount, enough: bool
    ) -> None:
        """GKE can leave a pool in error long after its cause has gone."""
        creation = await self.gke.creation(observed.ref)
        # Old operations drop off the list, and a cluster's first pool has no create of its own.
        serves = enough and nodes.running > 0
        create_failed = errors.gke_failure(creation) or (
            observed.status == "ERROR" and not creation and not serves
        )
        error = errors.gke_failure(creation, pool) or nodes.error
        can_recover = not create_failed or (error and error.is_capacity_error)
        if enough and nodes.target and can_recover:
            observed.phase, observed.delivered = "ready", True
            observed.note += f", although GKE still shows {observed.status}"
        elif nodes.lost and nodes.running + nodes.lost >= nodes.target and can_recover:
            observed.delivered, observed.error = True, nodes.error  # It filled, and lost nodes.
        elif create_failed:
            observed.phase, observed.error = "failed", error
        else:
            observed.delivered = True
            if nodes.running + nodes.booting >= nodes.target:
                error = None  # It has all its machines, so the pool's error is an earlier one.
            observed.phase, observed.error = (
                ("ready", None) if enough else ("pending", nodes.error or error)
            )

    async def edits(self, ref: ResourceRef, desired: DesiredResource[NodePool]) -> list[Edit]:
        pool = await self._read(ref)
        return await self._edits(ref, pool, (await count_nodes(self.cloud, pool)).target, desired)

    async def _edits(
        self, ref: ResourceRef, pool: Json, target: int, desired: DesiredResource[NodePool]
    ) -> list[Edit]:
        target = await size_without_surge(self.gke, ref, pool, target, desired.spec.size)
        return pool_edits(ref, pool, target, desired.spec, _location(desired))

    async def create(self, desired: DesiredResource[NodePool], ref: ResourceRef) -> None:
        await self.gke.load()
        spec, candidate, ownership = desired.spec, ref.candidate, ref.ownership
        assert ownership
        entry = entry_for(spec, candidate)
        account = spec.service_account or await self._first_pools_account(ref)
        request = node_pool(spec, entry, candidate, account)
        with_gpus = await self.machine_types.with_gpus(ref.location.project, candidate_of(request))
        request = with_create_defaults(request, spec, with_gpus)
        request = with_fast_network(request, spec, candidate)
        billing = Ownership(stack=ownership.stack, key=ownership.key, generation=0).labels()
        labels = {"config": {"labels": ownership.labels(), "resourceLabels": billing}}
        pool = merged(
            request, raised_minimum(Hold(spec, {}), candidate), labels, {"name": ref.name}
        )
        if _is_flex_start(ref) and spec.size:
            # First, as nothing repeats a create once the pool exists.
            await self._demand(ref).make(pool, spec.size, with_gpus.count)
        await self.gke.write("create_node_pool", {"parent": cluster_path(ref), "nodePool": pool})
        self.read_back.created(ref, desired)

    async def _first_pools_account(self, ref: ResourceRef) -> str | None:
        first: Json = next(iter((await self.gke.cluster(ref) or {}).get("nodePools", [])), {})
        account: str | None = dig(first, "config.serviceAccount")
        return account

    async def update(
        self, desired: DesiredResource[NodePool], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        step = next((change for change in changes if change in STEPS), None)
        if step is None:
            return await super().update(desired, observed, changes)
        flex = FlexStartPool(await self._read(observed.ref), self._demand(observed.ref))
        await self.edit_labels(observed.ref, await flex.take(step, desired.spec))
        return [step]

    async def delete(self, ref: ResourceRef) -> None:
        await super().delete(ref)
        if _is_flex_start(ref):
            with suppress(CloudError):  # `delete_orphans` tries again.
                await self._demand(ref).remove()

    async def delete_orphans(self, ref: ResourceRef) -> None:
        if not _is_flex_start(ref):
            return
        if named((await self.gke.cluster(ref) or {}).get("nodePools", []), ref.name) is None:
            await self._demand(ref).remove()

    def _demand(self, ref: ResourceRef) -> Demand:
        return Demand(self.cloud.peer("kubernetes").cluster(ref.location), ref.name)

    async def resize(self, observed: Observation, nodes: int) -> None:
        count = per_zone(nodes, len(observed.ref.candidate.zones))
        await self.gke.update(observed.ref, "set_node_pool_size", {"nodeCount": count})

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        labels = with_ownership_labels(dig(await self._read(ref), "config.labels", {}), ownership)
        await self.gke.update(ref, "update_node_pool", {"labels": {"labels": labels}})

    async def edit_labels(self, ref: ResourceRef, edit: LabelEdit) -> None:
        labels = edit.over(dig(await self._read(ref), "config.labels", {}))
        await self.gke.update(ref, "update_node_pool", {"labels": {"labels": labels}})

    async def _read(self, ref: ResourceRef) -> Json:
        cluster = await self.gke.cluster(ref, by_sdk=True) or {}
        if (pool := named(cluster.get("nodePools", []), ref.name)) is None:
            raise CloudError("not_found", f"the pool `{ref.name}` no longer exists")
        return pool


def _location(desired: DesiredResource[NodePool]) -> Location:
    existing = desired.spec.cluster
    cluster = (
        existing.model_dump() if isinstance(existing, ExistingCluster) else desired.parent or {}
    )
    project = project_of(desired)
    return Location(project=project, zone_or_region=cluster["location"], cluster=cluster["name"])


def _has_api(spec: NodePool) -> bool:
    return bool(spec.api) or any(entry.api for entry in spec.candidates)


def _is_flex_start(ref: ResourceRef) -> bool:
    return ref.candidate.capacity == CapacityType.FLEX_START


def _ownership_of(pool: Json) -> Ownership | None:
    return Ownership.from_labels(dig(pool, "config.labels", {}))


def _has_duplicate(pool: Json, cluster: Json) -> bool:
    ownerships = [
        ownership for other in cluster["nodePools"] if (ownership := _ownership_of(other))
    ]
    own = _ownership_of(pool)
    return (
        own is not None
        and sum((each.stack, each.key) == (own.stack, own.key) for each in ownerships) > 1
    )


def _outputs(ref: ResourceRef, candidate: Candidate, size: int) -> Json:
    at = ref.location
    place = {"cluster": at.cluster, "project": at.project, "region": region_of(at.zone_or_region)}
    return {
        "name": ref.name,
        "cloud": "gcp",
        **place,
        "gpu": None,
        "count": 0,
        **candidate.as_json(),
        "nodes": size,
    }
