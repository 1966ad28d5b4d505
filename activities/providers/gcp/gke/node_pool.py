"""A GKE node pool.

Its mark is in its Kubernetes node labels, since changing its cloud labels recreates its nodes.
"""

import time
from collections.abc import Iterator, Mapping
from functools import cached_property

from moorage.activities.providers.base import Territory, Wanted
from moorage.activities.providers.diff import cost
from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.adapter import project_of, replacement
from moorage.activities.providers.gcp.compute import quota
from moorage.activities.providers.gcp.compute.instance_groups import Headcount, headcount
from moorage.activities.providers.gcp.documents import dig, remarked
from moorage.activities.providers.gcp.edits import Edit
from moorage.activities.providers.gcp.gke.adapter import GkeKind
from moorage.activities.providers.gcp.gke.client import cluster_path, ended_at, named
from moorage.activities.providers.gcp.gke.pool_changes import PoolDiff
from moorage.activities.providers.gcp.gke.pool_offerings import pool_options
from moorage.activities.providers.gcp.gke.pool_requests import (
    DRIVERS,
    candidate_of,
    entries_allowing,
    node_pool,
    per_zone,
    pool_api,
    requests_matching,
)
from moorage.activities.providers.gcp.schema import api_problems
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.activities.providers.kubernetes.readiness import await_schedulable
from moorage.activities.providers.node_pools import await_departures
from moorage.activities.providers.read_back import LabelEdit
from moorage.decisions.verdict import describe
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import MARK_PREFIX, Change, Handle, Mark, Option, Seen
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gke_node_pool import ExistingCluster, NodePool, PoolCandidate
from moorage.stackfile.merging import merged
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_HELD_SINCE = f"{MARK_PREFIX}held-since"


class NodePoolKind(GkeKind[NodePool]):
    has_nodes = True

    @cached_property
    def _kubernetes(self) -> Kubernetes:
        return Kubernetes(self.cloud.environ)

    def check(self, spec: NodePool) -> Iterator[Problem]:
        yield from api_problems(spec.api, "NodePool", ("api",))
        for index, entry in enumerate(spec.candidates):
            yield from api_problems(entry.api, "NodePool", ("candidates", index, "api"))

    async def require(self, wanted: Wanted[NodePool], resources: Mapping[str, Resource]) -> None:
        if not isinstance(theirs := wanted.spec.cluster, ExistingCluster):
            return
        project = project_of(wanted)
        clusters = await self.gke.clusters(project)
        places = [cluster["location"] for cluster in clusters if cluster["name"] == theirs.name]
        if theirs.location not in places:
            message = f"the cluster `{theirs.name}` does not exist in {project}, {theirs.location}"
            hint = f"; there is one of that name in {', '.join(places)}" if places else ""
            raise CloudError("not_found", message + hint)

    async def homes(self, wanted: Wanted[NodePool], generation: int) -> list[Handle]:
        spec = wanted.spec
        return [Handle(kind=spec.kind, name=spec.name, where=_where(wanted))] if spec.name else []

    async def options(self, wanted: Wanted[NodePool], generation: int) -> list[Option]:
        return await pool_options(self.cloud, wanted, _where(wanted), generation)

    def draws(self, handle: Handle) -> dict[str, float]:
        return quota.draws(handle)

    async def headroom(self, handle: Handle) -> dict[str, float | None]:
        return await quota.headroom(self.cloud, handle)

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        return [
            Handle(
                kind="gke.node_pool",
                name=pool["name"],
                where={
                    "project": project,
                    "location": cluster["location"],
                    "cluster": cluster["name"],
                },
                mark=mark,
            )
            for project in sorted(territory.projects)
            for cluster in await self.gke.clusters(project)
            for pool in cluster.get("nodePools", [])
            if (mark := _mark_of(pool))
        ]

    async def observe(self, handle: Handle, wanted: Wanted[NodePool] | None) -> Seen | None:
        if wanted:
            await self.read_back.poll(handle, self.gke.has_succeeded)
        cluster = await self.gke.cluster(handle) or {}
        pool = named(cluster.get("nodePools", []), handle.name)
        if pool is None:
            return None
        asked_for = pool.get("initialNodeCount", 0) * len(pool.get("locations", []))
        try:
            nodes = await headcount(self.cloud, pool)
        except CloudError as error:
            # A look with nothing wanted comes before a delete, which needs no count.
            if wanted or error.fault.class_ != "denied":
                raise
            nodes = Headcount.assumed(max(asked_for, 1))
        candidate = candidate_of(pool)
        size = nodes.target if pool.get("instanceGroupUrls") else asked_for
        live = {"candidate": candidate, "gpus": size * candidate.get("count", 0)}
        seen = Seen(
            handle=handle.model_copy(update=live).marked(_mark_of(pool)),
            phase="pending",
            status=pool.get("status", ""),
            size=size,
            running=nodes.running,
            outputs=_outputs(handle, candidate, size),
            note=nodes.note,
        )
        if "STOPPING" in (seen.status, cluster.get("status")):
            seen.phase = "deleting"
            return seen
        await self._judge(seen, pool, nodes, _enough(nodes, wanted))
        if wanted and not wanted.spec.autoscaling:
            await_departures(seen, nodes.leaving)
        if seen.delivered and _has_rival(pool, cluster):
            seen.delivered_at = ended_at(await self.gke.creation(handle))
        if wanted:
            await self.gke.load()
            edits = _edits(handle, pool, size, wanted)
            self.compare(seen, wanted, edits, dig(pool, "config.labels", {}))
            seen.revisit = _end_of_hold(pool, wanted.spec)
            if wanted.spec.ready_when == "schedulable":
                await await_schedulable(self._kubernetes, seen, min(size, wanted.spec.size))
        if seen.changes and seen.phase == "ready":
            seen.fault = await self.gke.failed_update(seen.handle)
        return seen

    async def _judge(self, seen: Seen, pool: Json, nodes: Headcount, enough: bool) -> None:
        seen.waiting_for = "its nodes to run"
        if seen.status == "PROVISIONING":
            seen.fault = nodes.fault
        elif seen.status == "RECONCILING":
            # A change cannot be called off, so a shortage is no verdict until GKE gives up.
            seen.delivered = True
            short = f": {nodes.fault.message}" if nodes.fault else ""
            seen.waiting_for = f"GKE to finish changing it{short}"
        elif seen.status == "RUNNING":
            seen.delivered = True
            seen.phase, seen.fault = ("ready", None) if enough else ("pending", nodes.fault)
        else:
            await self._judge_error(seen, pool, nodes, enough)

    async def _judge_error(self, seen: Seen, pool: Json, nodes: Headcount, enough: bool) -> None:
        """GKE can leave a pool in error long after its cause has gone."""
        creation = await self.gke.creation(seen.handle)
        stillborn = errors.gke_failure(creation) or (seen.status == "ERROR" and not creation)
        why = errors.gke_failure(creation, pool) or nodes.fault
        if enough and nodes.target and (not stillborn or (why and why.is_shortage)):
            seen.phase, seen.delivered = "ready", True
            seen.note += f", although GKE still shows {seen.status}"
        elif stillborn:
            seen.phase, seen.fault = "failed", why
        else:
            seen.delivered = True
            seen.phase, seen.fault = ("ready", None) if enough else ("pending", nodes.fault or why)

    async def edits(self, handle: Handle, wanted: Wanted[NodePool]) -> list[Edit]:
        pool = await self._read(handle)
        return _edits(handle, pool, (await headcount(self.cloud, pool)).target, wanted)

    async def create(self, wanted: Wanted[NodePool], handle: Handle) -> None:
        await self.gke.load()
        spec, candidate, mark = wanted.spec, handle.candidate, handle.mark
        assert mark
        entry = spec.candidates[candidate["entry"] - 1] if "entry" in candidate else None
        entry = entry or next(
            each
            for each in entries_allowing(spec, candidate)
            if each.machine_type == candidate["machine"]
        )
        first: Json = next(iter((await self.gke.cluster(handle) or {}).get("nodePools", [])), {})
        request = node_pool(spec, entry, candidate, dig(first, "config.serviceAccount"))
        billing = Mark(stack=mark.stack, key=mark.key, generation=0).labels()
        marks = {"config": {"labels": mark.labels(), "resourceLabels": billing}}
        pool = merged(request, _hold(spec, {}), marks, {"name": handle.name})
        await self.gke.write("create_node_pool", {"parent": cluster_path(handle), "nodePool": pool})
        self.read_back.created(handle, wanted)

    async def retreat(self, seen: Seen, changes: list[Change]) -> None:
        for change in changes:
            if change.field == "nodes" and change.before < change.after == seen.outputs["nodes"]:
                count = per_zone(change.before, len(seen.outputs["zone"].split(",")))
                await self.gke.update(seen.handle, "set_node_pool_size", {"nodeCount": count})

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        labels = remarked(dig(await self._read(handle), "config.labels", {}), mark)
        await self.gke.update(handle, "update_node_pool", {"labels": {"labels": labels}})

    async def edit_labels(self, handle: Handle, edit: LabelEdit) -> None:
        labels = edit.over(dig(await self._read(handle), "config.labels", {}))
        await self.gke.update(handle, "update_node_pool", {"labels": {"labels": labels}})

    async def _read(self, handle: Handle) -> Json:
        pool = named((await self.gke.cluster(handle) or {}).get("nodePools", []), handle.name)
        if pool is None:
            raise CloudError("not_found", f"the pool `{handle.name}` no longer exists")
        return pool


def _where(wanted: Wanted[NodePool]) -> dict[str, str]:
    theirs = wanted.spec.cluster
    cluster = theirs.model_dump() if isinstance(theirs, ExistingCluster) else wanted.parent or {}
    project = project_of(wanted)
    return {"project": project, "location": cluster["location"], "cluster": cluster["name"]}


def _mark_of(pool: Json) -> Mark | None:
    return Mark.from_labels(dig(pool, "config.labels", {}))


def _has_rival(pool: Json, cluster: Json) -> bool:
    marks = [mark for other in cluster["nodePools"] if (mark := _mark_of(other))]
    own = _mark_of(pool)
    return own is not None and sum((m.stack, m.key) == (own.stack, own.key) for m in marks) > 1


def _enough(nodes: Headcount, wanted: Wanted[NodePool] | None) -> bool:
    """What an autoscaler wants beyond the file's size is not moorage's to wait for."""
    if wanted and wanted.spec.autoscaling:
        return nodes.running >= min(nodes.target, wanted.spec.size)
    return nodes.running >= nodes.target


def _outputs(handle: Handle, candidate: Json, size: int) -> Json:
    where = handle.where
    place = {"cluster": where["cluster"], "project": where["project"]}
    place["region"] = region_of(where["location"])
    return {"name": handle.name, **place, "gpu": None, "count": 0, **candidate, "nodes": size}


def _edits(handle: Handle, pool: Json, target: int, wanted: Wanted[NodePool]) -> list[Edit]:
    spec, candidate = wanted.spec, candidate_of(pool)
    home = Handle(kind=spec.kind, name=handle.name, where=_where(wanted))
    moves = [
        *replacement("name", handle.name, spec.name),
        *replacement("cluster", cluster_path(handle), cluster_path(home)),
    ]
    each = [_edits_for(*match, pool, target, spec) for match in requests_matching(spec, pool)]
    if not each:
        first = spec.candidates[0]
        wish = " ".join(filter(None, [first.gpu, first.machine_type, *first.zones[:1]]))
        moves.append(
            Change(field="candidates", before=describe(candidate), after=wish, effect="replace")
        )
    return [Edit(moves)] if moves else min(each, key=cost)


def _edits_for(
    entry: PoolCandidate, candidate: Json, pool: Json, target: int, spec: NodePool
) -> list[Edit]:
    asked = merged(node_pool(spec, entry, candidate, None), _hold(spec, pool))
    api = pool_api(spec, entry, candidate["machine"])
    edits = list(PoolDiff(pool, asked, api, spec.size, target, replaceable=True).edits())

    labels = dig(pool, "config.labels", {})
    if spec.hold and spec.autoscaling and _HELD_SINCE not in labels:
        request = {"labels": {"labels": labels | {_HELD_SINCE: str(int(time.time()))}}}
        edits.append(Edit([Change(field="hold", after="begins")], "update_node_pool", request))
    gpu: Json = next(iter(dig(pool, "config.accelerators", [])), {})
    driver = dig(gpu, "gpuDriverInstallationConfig.gpuDriverVersion")
    # A driver that is given in `api` has been compared there.
    own: Json = next(iter(dig(api, "config.accelerators", [])), {})
    modelled = entry.gpu and not dig(own, "gpuDriverInstallationConfig.gpuDriverVersion")
    if modelled and driver:
        before = next((name for name, google in DRIVERS.items() if google == driver), None)
        edits += [Edit([change]) for change in replacement("driver", before, spec.driver)]
    elif modelled and "driver" in spec.model_fields_set:
        edits.append(Edit([], unverified=["driver"]))  # GKE chose by its version, and does not say.
    return edits


def _hold(spec: NodePool, pool: Json) -> Json:
    """A hold is a raised minimum, from the pool's creation until `hold` after its delivery."""
    if not (spec.hold and spec.autoscaling):
        return {}
    holds = _HELD_SINCE not in dig(pool, "config.labels", {}) or _end_of_hold(pool, spec)
    return {"autoscaling": {"totalMinNodeCount": spec.size}} if holds else {}


def _end_of_hold(pool: Json, spec: NodePool) -> float | None:
    since = dig(pool, "config.labels", {}).get(_HELD_SINCE, "")
    end = int(since) + spec.hold if spec.hold and since.isdigit() else 0
    return end if end > time.time() else None
