"""A GKE cluster, with the system pool that it is born with."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

from moorage.activities.gcp.base import (
    GoogleKind,
    identity_changes,
    name_of,
    project_of,
    replacement,
)
from moorage.activities.gcp.cloud import Google, if_there
from moorage.activities.gcp.cluster_body import cluster_body, system_pool_body
from moorage.activities.gcp.cluster_edits import (
    SYSTEM_LABEL,
    autoprovisioning_defaults,
    cluster_edits,
    labels_request,
    system_pool,
    system_pool_edits,
)
from moorage.activities.gcp.documents import dig, merged, remarked
from moorage.activities.gcp.edits import Edit, changes_in, send_first
from moorage.activities.gcp.errors import gke_failure
from moorage.activities.gcp.gke import Gke, ended_at, location_path, path_of
from moorage.activities.gcp.machines import census
from moorage.activities.gcp.pool_body import identity, per_zone
from moorage.activities.gcp.preflight import region_zones
from moorage.activities.gcp.schema import api_problems
from moorage.activities.kind import Territory, Wanted
from moorage.contracts.base import Json
from moorage.contracts.faults import CloudError, Fault, fault
from moorage.contracts.things import Change, Handle, Mark, Option, Seen
from moorage.spec.kinds.gcp import region_of
from moorage.spec.kinds.gke_cluster import Cluster, Location
from moorage.spec.problems import Problem

_REGIONAL_ZONES = 3  # GKE spreads a regional cluster's pool over this many unless told otherwise.
_WORKING = ("RUNNING", "RECONCILING", "DEGRADED")


class ClusterKind(GoogleKind[Cluster]):
    def __init__(self, cloud: Google) -> None:
        super().__init__(cloud)
        self._gke = Gke(cloud)

    def check(self, spec: Cluster) -> Iterator[Problem]:
        yield from api_problems(spec.api, "Cluster", ("api",))
        yield from api_problems(spec.system_pool.api, "NodePool", ("system_pool", "api"))
        for index, place in enumerate(spec.locations):
            yield from api_problems(place.api, "Cluster", ("locations", index, "api"))

    def forecast(self, wanted: Wanted[Cluster], generation: int) -> Json:
        outputs = {"name": name_of(wanted, generation), "project": project_of(wanted)}
        if len(places := wanted.spec.locations) == 1:
            outputs |= {"location": places[0].location, "region": region_of(places[0].location)}
        return outputs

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
            for cluster in await self._gke.clusters(project)
            if (mark := Mark.from_labels(cluster.get("resourceLabels", {})))
        ]

    async def observe(self, handle: Handle, wanted: Wanted[Cluster] | None) -> Seen | None:
        cluster = await self._gke.cluster(handle)
        if cluster is None:
            return None
        project, location = handle.where["project"], handle.where["location"]
        mark = Mark.from_labels(cluster.get("resourceLabels", {}))
        seen = Seen(
            handle=_handle(project, location, handle.name).marked(mark),
            phase="pending",
            status=cluster.get("status", ""),
            changes=changes_in(await self._edits(handle, cluster, wanted)) if wanted else [],
            outputs=cluster_outputs(project, cluster),
            note=f"{location}, version {cluster.get('currentMasterVersion', 'unknown')}",
        )
        if seen.status == "STOPPING":
            seen.phase, seen.quiet, seen.waiting_for = "deleting", True, "GKE to delete the cluster"
        elif seen.status == "ERROR":
            await self._explain_error(seen, cluster)
        elif seen.status in _WORKING:
            has_rivals = wanted is None or len(wanted.spec.locations) > 1
            await self._describe_working(seen, cluster, has_rivals)
        else:
            seen.waiting_for, seen.fault = "the cluster to start", await self._early_fault(cluster)
        return seen

    async def watch(self, handle: Handle, within: float) -> str | None:
        return await self._gke.status(handle, within)

    async def create(self, wanted: Wanted[Cluster], handle: Handle) -> None:
        await self._gke.load()
        spec, project, location = wanted.spec, handle.where["project"], handle.where["location"]
        place = _place(spec, location)
        if place is None:
            raise CloudError("invalid", f"{location} is not among the cluster's locations")
        asked = cluster_body(spec, place, project)
        body = merged(
            {"autoscaling": autoprovisioning_defaults(spec) or None},
            asked,
            {"name": handle.name, "resourceLabels": handle.mark.labels() if handle.mark else {}},
        )
        if not dig(asked, "autopilot.enabled"):
            body["nodePools"] = [await self._first_pool(spec, handle, asked.get("locations", []))]
        request = {"parent": location_path(project, location), "cluster": body}
        await self._gke.write("create_cluster", request)

    async def update(
        self, wanted: Wanted[Cluster], seen: Seen, changes: list[Change]
    ) -> list[Change]:
        edits = await self._edits(seen.handle, await self._existing(seen.handle), wanted)
        return await send_first(self._gke, seen.handle, edits, changes)

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        cluster = await self._existing(handle)
        labels = cluster.get("resourceLabels", {})
        if (marked := remarked(labels, mark)) != labels:
            await self._gke.update(handle, "set_labels", labels_request(cluster, marked))

    async def delete(self, handle: Handle) -> None:
        await if_there(self._gke.write("delete_cluster", {"name": path_of(handle)}))

    async def _existing(self, handle: Handle) -> Json:
        if cluster := await self._gke.cluster(handle):
            return cluster
        raise CloudError("not_found", f"the cluster {handle.name} is gone")

    async def _first_pool(self, spec: Cluster, handle: Handle, cluster_zones: list[str]) -> Json:
        asked, size = system_pool_body(spec), spec.system_pool.size
        location = handle.where["location"]
        zones = asked.get("locations") or cluster_zones
        if not zones and location == region_of(location):
            # Counts are per zone, so take as many zones as share the nodes evenly.
            width = max(n for n in range(1, _REGIONAL_ZONES + 1) if size % n == 0)
            zones = (await region_zones(self.cloud, handle.where["project"], location))[:width]
        defaults = {
            "initialNodeCount": per_zone(size, len(zones)),
            "locations": zones,
            "config": identity(dig(asked, "config.serviceAccount")),
        }
        return merged(defaults, asked, {"config": {"labels": {SYSTEM_LABEL: "true"}}})

    async def _edits(self, handle: Handle, cluster: Json, wanted: Wanted[Cluster]) -> list[Edit]:
        spec, location = wanted.spec, handle.where["location"]
        edits = [Edit.replacing(identity_changes(handle, wanted))]
        place = _place(spec, location)
        chosen = (wanted.candidate or {}).get("location")
        if place is None or chosen not in (None, location):
            asked = chosen or [each.location for each in spec.locations]
            return [*edits, Edit.replacing(replacement("locations", location, asked))]
        edits += cluster_edits(cluster, spec, place, handle.where["project"])
        pool = system_pool(cluster, spec.system_pool.name)
        if pool and cluster.get("status") in _WORKING:
            target = (await census(self.cloud, pool)).target
            edits += system_pool_edits(pool, spec, target, path_of(handle))
        return edits

    async def _describe_working(self, seen: Seen, cluster: Json, has_rivals: bool) -> None:
        handle = seen.handle
        seen.delivered = True
        seen.delivered_at = ended_at(await self._gke.creation(handle)) if has_rivals else None
        place = ["--location", handle.where["location"], "--project", handle.where["project"]]
        command = ["gcloud", "container", "clusters", "get-credentials", handle.name, *place]
        seen.commands = [shlex.join(command)]
        # GKE's own maintenance holds up only those who have something to change.
        if seen.status == "RECONCILING" and seen.changes:
            seen.quiet, seen.waiting_for = True, "GKE to finish changing the cluster"
            return
        seen.phase = "ready"
        seen.fault = await self._gke.failed_update(handle) if seen.changes else None
        if seen.status == "DEGRADED":
            why = gke_failure(cluster)
            seen.note += f"; degraded: {why.message if why else 'GKE gives no reason'}"

    async def _explain_error(self, seen: Seen, cluster: Json) -> None:
        creation = await self._gke.creation(seen.handle)
        in_use = len(cluster.get("nodePools", [])) > 1
        seen.phase = "failed"
        seen.delivered = in_use or (creation is not None and gke_failure(creation) is None)
        cause = gke_failure(creation, cluster)
        seen.fault = cause or fault("internal", "GKE gives no reason for ERROR")

    async def _early_fault(self, cluster: Json) -> Fault | None:
        with suppress(CloudError):  # The create's own end will tell, only later.
            return (await census(self.cloud, system_pool(cluster) or {})).fault
        return None


def cluster_outputs(project: str, cluster: Json) -> Json:
    """With what its pools need to know."""
    location = cluster["location"]
    pool = system_pool(cluster) or next(iter(cluster.get("nodePools", [])), {})
    own_zone = [] if location == region_of(location) else [location]
    return {
        "name": cluster["name"],
        "project": project,
        "location": location,
        "region": region_of(location),
        "endpoint": cluster.get("endpoint"),
        "version": cluster.get("currentMasterVersion"),
        "zones": list(dict.fromkeys([*own_zone, *cluster.get("locations", [])])),
        "service_account": dig(pool, "config.serviceAccount"),
        "workload_identity": bool(dig(cluster, "workloadIdentityConfig.workloadPool")),
    }


def _handle(project: str, location: str, name: str) -> Handle:
    where = {"project": project, "location": location}
    return Handle(kind="gke.cluster", name=name, where=where, candidate={"location": location})


def _place(spec: Cluster, location: str) -> Location | None:
    return next((place for place in spec.locations if place.location == location), None)
