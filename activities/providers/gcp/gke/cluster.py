"""A GKE cluster, with the system pool that it is born with."""

import shlex
from collections.abc import Iterator

from moorage.activities.providers.base import Territory, Wanted
from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.adapter import (
    identity_changes,
    name_of,
    project_of,
    replacement,
)
from moorage.activities.providers.gcp.compute.instance_groups import headcount
from moorage.activities.providers.gcp.compute.preflight import Preflight
from moorage.activities.providers.gcp.documents import dig, remarked
from moorage.activities.providers.gcp.edits import Edit
from moorage.activities.providers.gcp.gke.adapter import GkeKind
from moorage.activities.providers.gcp.gke.client import cluster_path, ended_at, location_path, named
from moorage.activities.providers.gcp.gke.cluster_requests import (
    cluster_edits,
    cluster_request,
    labels_request,
)
from moorage.activities.providers.gcp.gke.pool_changes import PoolDiff
from moorage.activities.providers.gcp.gke.pool_requests import per_zone, system_pool
from moorage.activities.providers.gcp.schema import api_problems, canonical
from moorage.activities.providers.read_back import LabelEdit
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import Change, Handle, Mark, Option, Seen
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gke_cluster import Cluster, Location
from moorage.stackfile.merging import merged
from moorage.stackfile.problems import Problem

_ZONES_OF_A_REGIONAL_CLUSTER = 3


class ClusterKind(GkeKind[Cluster]):
    def check(self, spec: Cluster) -> Iterator[Problem]:
        yield from api_problems(spec.api, "Cluster", ("api",))
        yield from api_problems(spec.system_pool.api, "NodePool", ("system_pool", "api"))
        for index, place in enumerate(spec.locations):
            yield from api_problems(place.api, "Cluster", ("locations", index, "api"))

    def forecast(self, wanted: Wanted[Cluster], generation: int) -> Json:
        return {"name": name_of(wanted, generation), "project": project_of(wanted)}

    async def homes(self, wanted: Wanted[Cluster], generation: int) -> list[Handle]:
        project, name = project_of(wanted), name_of(wanted, generation)
        return [_handle(project, place.location, name) for place in wanted.spec.locations]

    async def options(self, wanted: Wanted[Cluster], generation: int) -> list[Option]:
        machine = wanted.spec.system_pool.machine
        return [
            Option(
                handle=home,
                region=region_of(home.where["location"]),
                market=f"gcp/{home.where['location']}/{machine}/on-demand",
            )
            for home in await self.homes(wanted, generation)
        ]

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        return [
            _handle(project, cluster["location"], cluster["name"]).marked(mark)
            for project in sorted(territory.projects)
            for cluster in await self.gke.clusters(project)
            if (mark := _mark_of(cluster))
        ]

    async def observe(self, handle: Handle, wanted: Wanted[Cluster] | None) -> Seen | None:
        if wanted:
            await self.read_back.poll(handle, self.gke.has_succeeded)
        cluster = await self.gke.cluster(handle)
        if cluster is None:
            return None
        project, location = handle.where["project"], handle.where["location"]
        credentials = ["gcloud", "container", "clusters", "get-credentials", handle.name]
        seen = Seen(
            handle=_handle(project, location, handle.name).marked(_mark_of(cluster)),
            phase="pending",
            status=cluster.get("status", ""),
            outputs={
                "name": handle.name,
                "project": project,
                "location": location,
                "region": region_of(location),
                "endpoint": cluster.get("endpoint"),
                "version": cluster.get("currentMasterVersion"),
            },
            commands=[shlex.join([*credentials, "--location", location, "--project", project])],
        )
        if seen.status == "STOPPING":
            seen.phase = "deleting"
        elif seen.status == "ERROR":
            creation = await self.gke.creation(handle)
            seen.phase, seen.fault = "failed", errors.gke_failure(creation, cluster)
            seen.delivered = errors.gke_failure(creation) is None
        elif seen.status == "PROVISIONING":
            await self._while_provisioning(seen, cluster, wanted)
        else:
            await self._while_serving(seen, cluster, wanted)
        return seen

    async def tenants(self, handle: Handle) -> list[Handle]:
        """All but the pool that it was born with and those that it provisions for itself."""
        # It has just been seen, so one 404 is not believed.
        cluster = await self.gke.cluster(handle) or await self.gke.cluster(handle) or {}
        where = handle.where | {"cluster": handle.name}
        return [
            Handle(kind="gke.node_pool", name=pool["name"], where=where, mark=mark)
            for index, pool in enumerate(cluster.get("nodePools", []))
            if (mark := Mark.from_labels(dig(pool, "config.labels", {})))
            or (index and not dig(pool, "autoscaling.autoprovisioned"))
        ]

    async def _while_provisioning(
        self, seen: Seen, cluster: Json, wanted: Wanted[Cluster] | None
    ) -> None:
        seen.waiting_for = "GKE to create it"
        # Seeing a shortage early is worth its calls only if there is somewhere else to go.
        seen.quiet = wanted is None or len(wanted.spec.locations) == 1
        if wanted:
            seen.changes = _moves(seen.handle, wanted)
        if not seen.quiet:
            for pool in cluster.get("nodePools", []):
                seen.fault = seen.fault or (await headcount(self.cloud, pool)).fault

    async def _while_serving(
        self, seen: Seen, cluster: Json, wanted: Wanted[Cluster] | None
    ) -> None:
        seen.delivered = True
        seen.delivered_at = ended_at({"endTime": cluster.get("createTime", "")})
        if seen.status != "RUNNING":
            seen.note = f"GKE shows it as {seen.status}"
        elif wanted:
            seen.note = await self._system_pool_note(cluster, wanted.spec)
        if wanted:
            edits = await self._edits(seen.handle, cluster, wanted)
            self.compare(seen, wanted, edits, cluster.get("resourceLabels", {}))
        # It serves through GKE's own upgrades and repairs, which can take hours.
        seen.phase = "pending" if seen.status == "RECONCILING" and seen.changes else "ready"
        seen.waiting_for, seen.quiet = "GKE to finish changing it", True
        if seen.changes and seen.phase == "ready":
            seen.fault = await self.gke.failed_update(seen.handle)

    async def _system_pool_note(self, cluster: Json, spec: Cluster) -> str:
        """The cluster serves without all these nodes, so a shortage is told and not awaited."""
        pool = named(cluster.get("nodePools", []), spec.system_pool.name)
        if pool is None or pool.get("status") == "RUNNING":
            return ""
        nodes = await headcount(self.cloud, pool)
        return f"system pool: {nodes.note}" + (f": {nodes.fault.message}" if nodes.fault else "")

    async def edits(self, handle: Handle, wanted: Wanted[Cluster]) -> list[Edit]:
        return await self._edits(handle, await self._read(handle), wanted)

    async def _edits(self, handle: Handle, cluster: Json, wanted: Wanted[Cluster]) -> list[Edit]:
        if moves := _moves(handle, wanted):
            return [Edit(moves)]
        await self.gke.load()
        spec, mark = wanted.spec, _mark_of(cluster)
        adopted = mark is None or mark.adopted
        place, project = _place(spec, handle), handle.where["project"]
        edits = list(cluster_edits(cluster, spec, place, project, adopted=adopted))
        if "system_pool" in spec.model_fields_set or not adopted:
            edits += await self._system_pool_edits(handle, cluster, spec)
        return edits

    async def _system_pool_edits(self, handle: Handle, cluster: Json, spec: Cluster) -> list[Edit]:
        name, pools = spec.system_pool.name, cluster.get("nodePools", [])
        pool = named(pools, name)
        if pool is None:
            said = "name" in spec.system_pool.model_fields_set
            others = ", ".join(each["name"] for each in pools)
            return [Edit(list(replacement("system_pool.name", others, name)))] if said else []
        asked = system_pool(spec, len(pool.get("locations", [])) or 1)
        api, nodes = canonical(spec.system_pool.api, "NodePool"), await headcount(self.cloud, pool)
        diff = PoolDiff(pool, asked, api, spec.system_pool.size, nodes.target, replaceable=False)
        path = {"name": f"{cluster_path(handle)}/nodePools/{name}"}
        return [
            Edit(
                [_of_system_pool(change, spec) for change in edit.changes],
                edit.method,
                (edit.request or {}) | path,
                [f"system_pool.{name}" for name in edit.unverified],
            )
            for edit in diff.edits()
        ]

    async def create(self, wanted: Wanted[Cluster], handle: Handle) -> None:
        await self.gke.load()
        spec, project, location = wanted.spec, handle.where["project"], handle.where["location"]
        assert handle.mark
        request = cluster_request(spec, _place(spec, handle), project)
        pool = await self._first_pool(spec, handle, request.get("locations"))
        ours = {"name": handle.name, "resourceLabels": handle.mark.labels(), "nodePools": [pool]}
        body = {"parent": location_path(project, location), "cluster": merged(request, ours)}
        await self.gke.write("create_cluster", body)
        self.read_back.created(handle, wanted)

    async def _first_pool(self, spec: Cluster, handle: Handle, zones: list[str] | None) -> Json:
        """GKE counts nodes per zone, so the pool gets as many zones as can share them evenly."""
        location, size = handle.where["location"], spec.system_pool.size
        if chosen := canonical(spec.system_pool.api, "NodePool").get("locations"):
            per_zone(size, len(chosen))
            return system_pool(spec, len(chosen))
        regional = location == region_of(location)
        count = len(zones) if zones else _ZONES_OF_A_REGIONAL_CLUSTER if regional else 1
        even = max(n for n in range(1, count + 1) if size % n == 0)
        if even == count:
            return system_pool(spec, count)
        zones = zones or await Preflight(self.cloud, handle.where["project"]).zones(location)
        return system_pool(spec, even) | {
            "locations": (zones or [f"{location}-{letter}" for letter in "bc"])[:even]
        }

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        cluster = await self._read(handle)
        labels = remarked(cluster.get("resourceLabels", {}), mark)
        await self.gke.update(handle, "set_labels", labels_request(cluster, labels))

    async def edit_labels(self, handle: Handle, edit: LabelEdit) -> None:
        cluster = await self._read(handle)
        request = labels_request(cluster, edit.over(cluster.get("resourceLabels", {})))
        await self.gke.update(handle, "set_labels", request)

    async def _read(self, handle: Handle) -> Json:
        cluster = await self.gke.cluster(handle)
        if cluster is None:
            raise CloudError("not_found", f"the cluster `{handle.name}` no longer exists")
        return cluster


def _handle(project: str, location: str, name: str) -> Handle:
    where = {"project": project, "location": location}
    return Handle(kind="gke.cluster", name=name, where=where, candidate={"location": location})


def _mark_of(cluster: Json) -> Mark | None:
    return Mark.from_labels(cluster.get("resourceLabels", {}))


def _place(spec: Cluster, handle: Handle) -> Location:
    return next(place for place in spec.locations if place.location == handle.where["location"])


def _of_system_pool(change: Change, spec: Cluster) -> Change:
    inherited = change.field == "service_account" and not spec.system_pool.service_account
    prefix = "" if inherited else "system_pool."
    return change.model_copy(update={"field": prefix + change.field})


def _moves(handle: Handle, wanted: Wanted[Cluster]) -> list[Change]:
    places = [place.location for place in wanted.spec.locations]
    moves = list(identity_changes(handle, wanted))
    if handle.where["location"] not in places:
        moves += replacement("locations", handle.where["location"], ", ".join(places))
    return moves
