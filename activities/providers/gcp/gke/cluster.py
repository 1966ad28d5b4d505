"""A GKE cluster, and the system pool that is created with it."""

import shlex
from collections.abc import Iterator

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.capabilities import HasChildren
from moorage.activities.providers.diff import Edit, replacement
from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.adapter import identity_changes, name_of, project_of
from moorage.activities.providers.gcp.compute.instance_groups import count_nodes
from moorage.activities.providers.gcp.compute.network_users import SUBNET_PATH, join_network
from moorage.activities.providers.gcp.compute.preflight import Preflight
from moorage.activities.providers.gcp.compute.typos import Typos
from moorage.activities.providers.gcp.documents import dig, tail, with_ownership_labels
from moorage.activities.providers.gcp.gke.adapter import GkeAdapter
from moorage.activities.providers.gcp.gke.client import cluster_path, ended_at, location_path, named
from moorage.activities.providers.gcp.gke.cluster_requests import (
    cluster_edits,
    cluster_request,
    labels_request,
)
from moorage.activities.providers.gcp.gke.pool_changes import PoolDiff
from moorage.activities.providers.gcp.gke.pool_requests import per_zone, system_pool
from moorage.activities.providers.gcp.gke.pool_size import size_without_surge
from moorage.activities.providers.gcp.schema import api_problems, canonical
from moorage.activities.providers.read_back import LabelEdit
from moorage.model.base import Json
from moorage.model.candidate import Candidate
from moorage.model.errors import CloudError
from moorage.model.location import Location, SearchScope
from moorage.model.offering import Offering
from moorage.model.resource import Change, Observation, Ownership, ResourceRef
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gke_cluster import Cluster, ClusterLocation
from moorage.stackfile.merging import merged
from moorage.stackfile.problems import Problem

_ZONES_OF_A_REGIONAL_CLUSTER = 3


class ClusterAdapter(GkeAdapter[Cluster], HasChildren):
    def check(self, spec: Cluster) -> Iterator[Problem]:
        yield from api_problems(spec.api, "Cluster", ("api",))
        yield from api_problems(spec.system_pool.api, "NodePool", ("system_pool", "api"))
        for index, place in enumerate(spec.locations):
            yield from api_problems(place.api, "Cluster", ("locations", index, "api"))

    def known_outputs(self, desired: DesiredResource[Cluster], generation: int) -> Json:
        return {"name": name_of(desired, generation), "project": project_of(desired)}

    async def known_refs(
        self, desired: DesiredResource[Cluster], generation: int
    ) -> list[ResourceRef]:
        project, name = project_of(desired), name_of(desired, generation)
        return [_ref(project, place.location, name) for place in desired.spec.locations]

    async def offerings(self, desired: DesiredResource[Cluster], generation: int) -> list[Offering]:
        machine, typos = desired.spec.system_pool.machine, Typos(self.cloud, project_of(desired))
        refs = await self.known_refs(desired, generation)
        if not (reachable := [ref for ref in refs if _can_use_its_subnet(desired.spec, ref)]):
            message = f"none of the locations of `{desired.key}` is in the region of its subnet"
            raise CloudError("invalid", message, "add a location there, or use another network")
        return [
            Offering(
                ref=ref,
                region=region_of(ref.location.zone_or_region),
                capacity_pool=f"gcp/{ref.location.zone_or_region}/{machine}/on-demand",
                refusal=await typos.find([ref.location.zone_or_region], machine),
            )
            for ref in reachable
        ]

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        return [
            _ref(project, cluster["location"], cluster["name"]).with_ownership(ownership)
            for project in scope["projects"]
            for cluster in await self.gke.clusters(project)
            if (ownership := _ownership_of(cluster))
        ]

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[Cluster] | None
    ) -> Observation | None:
        if desired:
            await self.read_back.poll(ref, self.gke.has_succeeded)
        cluster = await self.gke.cluster(ref, by_sdk=bool(desired and _has_api(desired.spec)))
        if cluster is None:
            return None
        project, location = ref.location.project, ref.location.zone_or_region
        credentials = ["gcloud", "container", "clusters", "get-credentials", ref.name]
        observed = Observation(
            ref=_ref(project, location, ref.name).with_ownership(_ownership_of(cluster)),
            phase="pending",
            status=cluster.get("status", ""),
            outputs={
                "name": ref.name,
                "project": project,
                "location": location,
                "region": region_of(location),
                "endpoint": cluster.get("endpoint"),
                "version": cluster.get("currentMasterVersion"),
            },
            commands=[shlex.join([*credentials, "--location", location, "--project", project])],
            uses=[tail(cluster.get("network", ""))],
        )
        if observed.status == "STOPPING":
            observed.phase = "deleting"
        elif observed.status == "ERROR":
            creation = await self.gke.creation(ref)
            observed.phase, observed.error = "failed", errors.gke_failure(creation, cluster)
            observed.delivered = errors.gke_failure(creation) is None
        elif observed.status == "PROVISIONING":
            await self._while_provisioning(observed, cluster, desired)
        else:
            await self._while_serving(observed, cluster, desired)
        return observed

    async def children(self, ref: ResourceRef) -> list[ResourceRef]:
        """The cluster's pools, except its system pool and auto-provisioned pools."""
        # The cluster was just observed, so a single 404 may be stale. Read it again.
        cluster = await self.gke.cluster(ref) or await self.gke.cluster(ref) or {}
        location = ref.location.replace(cluster=ref.name)
        return [
            ResourceRef(
                kind="gke.node_pool", name=pool["name"], location=location, ownership=ownership
            )
            for index, pool in enumerate(cluster.get("nodePools", []))
            if (ownership := Ownership.from_labels(dig(pool, "config.labels", {})))
            or (index and not dig(pool, "autoscaling.autoprovisioned"))
        ]

    async def _while_provisioning(
        self, observed: Observation, cluster: Json, desired: DesiredResource[Cluster] | None
    ) -> None:
        observed.waiting_for = "GKE to create it"
        # Polling for an early capacity error is useful only if there is another location to try.
        observed.quiet = desired is None or len(desired.spec.locations) == 1
        if desired:
            observed.changes = _replacements(observed.ref, desired)
        if not observed.quiet:
            for pool in cluster.get("nodePools", []):
                observed.error = observed.error or (await count_nodes(self.cloud, pool)).error

    async def _while_serving(
        self, observed: Observation, cluster: Json, desired: DesiredResource[Cluster] | None
    ) -> None:
        observed.delivered = True
        observed.delivered_at = ended_at({"endTime": cluster.get("createTime", "")})
        if observed.status != "RUNNING":
            observed.note = f"GKE shows it as {observed.status}"
        elif desired:
            observed.note = await self._system_pool_note(cluster, desired.spec)
        if desired:
            edits = await self._edits(observed.ref, cluster, desired)
            self.compare(observed, desired, edits, cluster.get("resourceLabels", {}))
        # It serves through GKE's own upgrades and repairs, which can take hours.
        observed.phase = (
            "pending" if observed.status == "RECONCILING" and observed.changes else "ready"
        )
        observed.waiting_for, observed.quiet = "GKE to finish changing it", True
        if observed.changes and observed.phase == "ready":
            observed.error = await self.gke.failed_update(observed.ref)

    async def _system_pool_note(self, cluster: Json, spec: Cluster) -> str:
        """The cluster works without all these nodes, so missing ones are noted and not awaited."""
        pool = named(cluster.get("nodePools", []), spec.system_pool.name)
        if pool is None or pool.get("status") == "RUNNING":
            return ""
        nodes = await count_nodes(self.cloud, pool)
        return f"system pool: {nodes.note}" + (f": {nodes.error.message}" if nodes.error else "")

    async def edits(self, ref: ResourceRef, desired: DesiredResource[Cluster]) -> list[Edit]:
        return await self._edits(ref, await self._read(ref), desired)

    async def _edits(
        self, ref: ResourceRef, cluster: Json, desired: DesiredResource[Cluster]
    ) -> list[Edit]:
        if replacements := _replacements(ref, desired):
            return [Edit(replacements)]
        spec, ownership = desired.spec, _ownership_of(cluster)
        adopted = ownership is None or ownership.adopted
        place, project = _place(spec, ref), ref.location.project
        edits = list(cluster_edits(cluster, spec, place, project, adopted=adopted))
        if "system_pool" in spec.model_fields_set or not adopted:
            edits += await self._system_pool_edits(ref, cluster, spec)
        return edits

    async def _system_pool_edits(
        self, ref: ResourceRef, cluster: Json, spec: Cluster
    ) -> list[Edit]:
        name, pools = spec.system_pool.name, cluster.get("nodePools", [])
        pool = named(pools, name)
        if pool is None:
            said = "name" in spec.system_pool.model_fields_set
            others = ", ".join(each["name"] for each in pools)
            return [Edit(list(replacement("system_pool.name", others, name)))] if said else []
        asked = system_pool(spec, len(pool.get("locations", [])) or 1)
        api, nodes = (
            canonical(spec.system_pool.api, "NodePool"),
            await count_nodes(self.cloud, pool),
        )
        size, location = spec.system_pool.size, ref.location.replace(cluster=ref.name)
        pool_ref = ResourceRef(kind="gke.node_pool", name=name, location=location)
        target = await size_without_surge(self.gke, pool_ref, pool, nodes.target, size)
        diff = PoolDiff(pool, asked, api, size, target, replaceable=False)
        path = {"name": f"{cluster_path(ref)}/nodePools/{name}"}
        return [
            Edit(
                [_of_system_pool(change, spec) for change in edit.changes],
                edit.operation,
                edit.request | path,
                [f"system_pool.{name}" for name in edit.unverified],
            )
            for edit in diff.edits()
        ]

    async def create(self, desired: DesiredResource[Cluster], ref: ResourceRef) -> None:
        await self.gke.load()
        spec, project, location = desired.spec, ref.location.project, ref.location.zone_or_region
        assert ref.ownership
        request = cluster_request(spec, _place(spec, ref), project)
        request = merged(await join_network(self.cloud, ref, request), request)
        pool = await self._first_pool(spec, ref, request.get("locations"))
        ours = {"name": ref.name, "resourceLabels": ref.ownership.labels(), "nodePools": [pool]}
        body = {"parent": location_path(project, location), "cluster": merged(request, ours)}
        await self.gke.write("create_cluster", body)
        self.read_back.created(ref, desired)

    async def _first_pool(self, spec: Cluster, ref: ResourceRef, zones: list[str] | None) -> Json:
        """GKE counts nodes per zone, so the pool gets as many zones as can share them evenly."""
        location, size = ref.location.zone_or_region, spec.system_pool.size
        if chosen := canonical(spec.system_pool.api, "NodePool").get("locations"):
            per_zone(size, len(chosen))
            return system_pool(spec, len(chosen))
        regional = location == region_of(location)
        count = len(zones) if zones else _ZONES_OF_A_REGIONAL_CLUSTER if regional else 1
        even = max(n for n in range(1, count + 1) if size % n == 0)
        if even == count:
            return system_pool(spec, count)
        zones = zones or await Preflight(self.cloud, ref.location.project).zones(location)
        return system_pool(spec, even) | {
            "locations": (zones or [f"{location}-{letter}" for letter in "bc"])[:even]
        }

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        cluster = await self._read(ref)
        labels = with_ownership_labels(cluster.get("resourceLabels", {}), ownership)
        await self.gke.update(ref, "set_labels", labels_request(cluster, labels))

    async def edit_labels(self, ref: ResourceRef, edit: LabelEdit) -> None:
        cluster = await self._read(ref)
        request = labels_request(cluster, edit.over(cluster.get("resourceLabels", {})))
        await self.gke.update(ref, "set_labels", request)

    async def _read(self, ref: ResourceRef) -> Json:
        cluster = await self.gke.cluster(ref, by_sdk=True)
        if cluster is None:
            raise CloudError("not_found", f"the cluster `{ref.name}` no longer exists")
        return cluster


def _has_api(spec: Cluster) -> bool:
    return bool(spec.api or spec.system_pool.api) or any(place.api for place in spec.locations)


def _ref(project: str, location: str, name: str) -> ResourceRef:
    at = Location(project=project, zone_or_region=location)
    return ResourceRef(
        kind="gke.cluster", name=name, location=at, candidate=Candidate(zone_or_region=location)
    )


def _ownership_of(cluster: Json) -> Ownership | None:
    return Ownership.from_labels(cluster.get("resourceLabels", {}))


def _place(spec: Cluster, ref: ResourceRef) -> ClusterLocation:
    return next(place for place in spec.locations if place.location == ref.location.zone_or_region)


def _can_use_its_subnet(spec: Cluster, ref: ResourceRef) -> bool:
    """A subnet's path gives its region. A bare name could be in any."""
    subnet = SUBNET_PATH.search(_place(spec, ref).subnet or spec.subnet or "")
    return subnet is None or subnet["region"] == region_of(ref.location.zone_or_region)


def _of_system_pool(change: Change, spec: Cluster) -> Change:
    inherited = change.field == "service_account" and not spec.system_pool.service_account
    prefix = "" if inherited else "system_pool."
    return change.model_copy(update={"field": prefix + change.field})


def _replacements(ref: ResourceRef, desired: DesiredResource[Cluster]) -> list[Change]:
    places = [place.location for place in desired.spec.locations]
    replacements = list(identity_changes(ref, desired))
    if ref.location.zone_or_region not in places:
        replacements += replacement("locations", ref.location.zone_or_region, ", ".join(places))
    return replacements
