"""A GKE node pool, in the stack's own cluster or in someone else's."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import replace

from moorage.activities.gcp.base import GoogleKind, project_of
from moorage.activities.gcp.candidates import Choice, candidate_of, choices_at, zones_of
from moorage.activities.gcp.cloud import Google, if_there
from moorage.activities.gcp.cluster import cluster_outputs
from moorage.activities.gcp.documents import dig, merged, remarked
from moorage.activities.gcp.edits import changes_in, send_first
from moorage.activities.gcp.gke import Gke, cluster_path, ended_at, named, path_of
from moorage.activities.gcp.machines import Census, census
from moorage.activities.gcp.pool_body import (
    identity,
    per_zone,
    pool_body,
)
from moorage.activities.gcp.pool_edits import labels_request
from moorage.activities.gcp.pool_fit import edits, hold_ends, inside, wanted_cluster
from moorage.activities.gcp.pool_health import TROUBLED, health
from moorage.activities.gcp.preflight import Preflight
from moorage.activities.gcp.schema import api_problems
from moorage.activities.kind import Territory, Wanted
from moorage.contracts.base import Json, digest
from moorage.contracts.faults import CloudError, fault
from moorage.contracts.things import MARK_PREFIX, Change, Handle, Mark, Option, Seen
from moorage.spec.kinds.gcp import region_of
from moorage.spec.kinds.gke_node_pool import ExistingCluster, NodePool
from moorage.spec.names import default_name
from moorage.spec.problems import Problem
from moorage.spec.resource import Resource

_KIND = "gke.node_pool"


class NodePoolKind(GoogleKind[NodePool]):
    def __init__(self, cloud: Google) -> None:
        super().__init__(cloud)
        self._gke = Gke(cloud)

    def check(self, spec: NodePool) -> Iterator[Problem]:
        yield from api_problems(spec.api, "NodePool", ("api",))
        for index, candidate in enumerate(spec.candidates):
            yield from api_problems(candidate.api, "NodePool", ("candidates", index, "api"))

    def forecast(self, wanted: Wanted[NodePool], generation: int) -> Json:
        known = {"name": wanted.spec.name, "cluster": (wanted_cluster(wanted) or {}).get("cluster")}
        return merged(known, {"project": project_of(wanted)})

    async def homes(self, wanted: Wanted[NodePool], generation: int) -> list[Handle]:
        name, where = wanted.spec.name, wanted_cluster(wanted)
        return [Handle(kind=_KIND, name=name, where=where)] if name and where else []

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        return [
            _as_found(Handle(kind=_KIND, name=pool["name"], where=inside(project, cluster)), pool)
            for project in sorted(territory.projects)
            for cluster in await self._gke.clusters(project)
            for pool in cluster.get("nodePools", [])
            if _mark_of(pool)
        ]

    async def observe(self, handle: Handle, wanted: Wanted[NodePool] | None) -> Seen | None:
        cluster = await self._gke.cluster(handle) or {}
        pool = named(cluster.get("nodePools", []), handle.name)
        if pool is None:
            return None
        if cluster.get("status") == "STOPPING":
            pool = pool | {"status": "STOPPING"}
        count = Census() if pool.get("status") == "STOPPING" else await census(self.cloud, pool)
        settled = pool.get("status") in ("RUNNING", "RECONCILING")
        size = count.target if settled or count.target else _first_size(pool)
        # Nodes beyond those that the file asks for are the autoscaler's, or about to be let go.
        needed = min(size, wanted.spec.size) if wanted else size
        in_doubt = pool.get("status") in TROUBLED or (settled and count.running < needed)
        state = health(pool, count, needed, await self._gke.operations(handle) if in_doubt else [])
        handle = _as_found(handle, pool, size)
        changes = changes_in(edits(handle, pool, size, wanted)) if wanted else []
        if changes and state.phase == "ready":
            state = replace(state, fault=await self._gke.failed_update(handle))
        contested = state.delivered and _has_rival(pool, cluster)
        asked = wanted.spec.size if wanted and not wanted.spec.autoscaling else size
        return Seen(
            handle=handle,
            phase=state.phase,
            status=pool.get("status", ""),
            waiting_for=state.waiting_for,
            quiet=state.phase == "deleting",
            delivered=state.delivered,
            delivered_at=ended_at(await self._gke.creation(handle)) if contested else None,
            fault=state.fault,
            changes=changes,
            outputs=_outputs(handle, asked),
            note="; ".join(filter(None, (_headcount(count.running, asked), state.remark))),
            revisit=hold_ends(pool, wanted.spec) if wanted else None,
        )

    async def watch(self, handle: Handle, within: float) -> str | None:
        return await self._gke.status(handle, within)

    async def require(self, wanted: Wanted[NodePool], resources: Mapping[str, Resource]) -> None:
        if isinstance(wanted.spec.cluster, ExistingCluster):
            await self._cluster_outputs(wanted)

    async def options(self, wanted: Wanted[NodePool], generation: int) -> list[Option]:
        spec, cluster = wanted.spec, await self._cluster_outputs(wanted)
        region, where = region_of(cluster["location"]), inside(project_of(wanted), cluster)

        def option(candidate: Json, market: str = "") -> Option:
            suffix = digest([candidate, generation], 5)
            name = default_name(wanted.stack, wanted.key, limit=spec.longest_name, suffix=suffix)
            gpus = spec.size * candidate.get("count", 0)
            handle = Handle(
                kind=_KIND, name=spec.name or name, where=where, candidate=candidate, gpus=gpus
            )
            return Option(handle=handle, region=region, market=market)

        preflight = Preflight(self.cloud, where["project"], region)
        every = await preflight.choices(spec, cluster.get("zones", []))
        if not every:
            why = f"no candidate has a zone in {region}, where cluster {cluster['name']} is"
            refused = {"refusal": fault("not_offered", why)}
            return [option({"region": region}).model_copy(update=refused)]
        refusals = await asyncio.gather(*(preflight.refusal(each, spec.size) for each in every))
        return [
            option(each.candidate, _market(each)).model_copy(update={"refusal": refusal})
            for each, refusal in zip(every, refusals, strict=True)
        ]

    async def create(self, wanted: Wanted[NodePool], handle: Handle) -> None:
        await self._gke.load()
        spec, cluster = wanted.spec, await self._cluster_outputs(wanted)
        nearby = choices_at(spec, zones_of(handle.candidate))
        choice = next((each for each in nearby if each.candidate == handle.candidate), None)
        if choice is None:
            raise CloudError("invalid", f"{handle.candidate} is not among the pool's candidates")
        defaults = identity(spec.service_account or cluster.get("service_account"))
        if cluster.get("workload_identity"):
            defaults["workloadMetadataConfig"] = {"mode": "GKE_METADATA"}
        mark = handle.mark.labels() if handle.mark else {}
        billing = {key: mark.get(key) for key in (f"{MARK_PREFIX}stack", f"{MARK_PREFIX}key")}
        body = merged(
            {"config": defaults},
            pool_body(spec, choice, held=bool(spec.hold)),
            {"name": handle.name, "config": {"labels": mark, "resourceLabels": billing}},
        )
        request = {"parent": cluster_path(handle), "nodePool": body}
        await self._gke.write("create_node_pool", request)

    async def update(
        self, wanted: Wanted[NodePool], seen: Seen, changes: list[Change]
    ) -> list[Change]:
        pool = await self._existing(seen.handle)
        size = (await census(self.cloud, pool)).target
        due = edits(seen.handle, pool, size, wanted)
        return await send_first(self._gke, seen.handle, due, changes)

    async def retreat(self, seen: Seen, changes: list[Change]) -> None:
        for change in changes:
            if change.field == "nodes" and change.after > change.before:
                former = per_zone(change.before, len(zones_of(seen.handle.candidate)))
                await self._gke.update(seen.handle, "set_node_pool_size", {"nodeCount": former})

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        pool = await self._existing(handle)
        labels = dig(pool, "config.labels", {})
        if (marked := remarked(labels, mark)) != labels:
            await self._gke.update(handle, "update_node_pool", labels_request(pool, marked))

    async def delete(self, handle: Handle) -> None:
        await if_there(self._gke.write("delete_node_pool", {"name": path_of(handle)}))

    async def _existing(self, handle: Handle) -> Json:
        cluster = await self._gke.cluster(handle) or {}
        if pool := named(cluster.get("nodePools", []), handle.name):
            return pool
        raise CloudError("not_found", f"the pool {handle.name} is gone")

    async def _cluster_outputs(self, wanted: Wanted[NodePool]) -> Json:
        if wanted.parent and "zones" in wanted.parent:
            return wanted.parent
        if (where := wanted_cluster(wanted)) is None:
            raise CloudError("not_ready", f"cluster {wanted.spec.cluster} has no location yet")
        project, location, name = where["project"], where["location"], where["cluster"]
        if cluster := await self._gke.cluster(Handle(kind=_KIND, name="", where=where)):
            return cluster_outputs(project, cluster)
        there = [f"{c['name']} in {c['location']}" for c in await self._gke.clusters(project)]
        raise CloudError(
            "not_found",
            f"there is no cluster {name} in {location}; "
            f"project {project} has {', '.join(sorted(there)) or 'none'}",
        )


def _mark_of(pool: Json) -> Mark | None:
    return Mark.from_labels(dig(pool, "config.labels", {}))


def _first_size(pool: Json) -> int:
    return int(pool.get("initialNodeCount", 0)) * (len(pool.get("locations", [])) or 1)


def _as_found(handle: Handle, pool: Json, size: int | None = None) -> Handle:
    candidate = candidate_of(pool)
    gpus = candidate.get("count", 0) * (_first_size(pool) if size is None else size)
    return handle.model_copy(update={"candidate": candidate, "gpus": gpus, "mark": _mark_of(pool)})


def _has_rival(pool: Json, cluster: Json) -> bool:
    owners = [(m.stack, m.key) for each in cluster["nodePools"] if (m := _mark_of(each))]
    mark = _mark_of(pool)
    return mark is not None and owners.count((mark.stack, mark.key)) > 1


def _market(choice: Choice) -> str:
    goods = choice.written.gpu or choice.written.machine_type
    return f"gcp/{choice.candidate['zone']}/{goods}/{choice.capacity}"


def _headcount(running: int, asked: int) -> str:
    note = f"{running} of {asked} {'node' if asked == 1 else 'nodes'} running"
    return note if running or asked else f"{note}, which proves nothing about capacity"


def _outputs(handle: Handle, nodes: int) -> Json:
    where, candidate = handle.where, handle.candidate
    return {
        "name": handle.name,
        "cluster": where["cluster"],
        "project": where["project"],
        "region": region_of(where["location"]),
        **{name: candidate.get(name) for name in ("zone", "machine", "gpu", "capacity")},
        "count": candidate.get("count", 0),
        "nodes": nodes,
    }
