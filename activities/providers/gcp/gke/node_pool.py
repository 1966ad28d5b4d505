"""A GKE node pool.

Its mark is in its Kubernetes node labels, since changing its cloud labels recreates its nodes.
"""

import time
from collections.abc import Iterator, Mapping
from functools import cached_property

from moorage.activities.providers.base import Territory, DesiredResource
from moorage.activities.providers.diff import cost
from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.adapter import project_of, replacement
from moorage.activities.providers.gcp.compute import quota
from moorage.activities.providers.gcp.compute.instance_groups import Headcount, headcount
from moorage.activities.providers.gcp.documents import dig, with_ownership_labels
from moorage.activities.providers.gcp.edits import Edit
from moorage.activities.providers.gcp.gke.adapter import GkeAdapter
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
from moorage.model.resource import (
    LABEL_PREFIX,
    Change,
    ResourceRef,
    Ownership,
    Offering,
    Observation,
)
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gke_node_pool import ExistingCluster, NodePool, PoolCandidate
from moorage.stackfile.merging import merged
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_HELD_SINCE = f"{LABEL_PREFIX}held-since"


class NodePoolAdapter(GkeAdapter[NodePool]):
    has_nodes = True

    @cached_property
    def _kubernetes(self) -> Kubernetes:
        return Kubernetes(self.cloud.environ)

    def check(self, spec: NodePool) -> Iterator[Problem]:
        yield from api_problems(spec.api, "NodePool", ("api",))
        for index, entry in enumerate(spec.candidates):
            yield from api_problems(entry.api, "NodePool", ("candidates", index, "api"))

    async def require(
        self, desired: DesiredResource[NodePool], resources: Mapping[str, Resource]
    ) -> None:
        if not isinstance(theirs := desired.spec.cluster, ExistingCluster):
            return
        project = project_of(desired)
        clusters = await self.gke.clusters(project)
        places = [cluster["location"] for cluster in clusters if cluster["name"] == theirs.name]
        if theirs.location not in places:
            message = f"the cluster `{theirs.name}` does not exist in {project}, {theirs.location}"
            hint = f"; there is one of that name in {', '.join(places)}" if places else ""
            raise CloudError("not_found", message + hint)

    async def known_refs(
        self, desired: DesiredResource[NodePool], generation: int
    ) -> list[ResourceRef]:
        spec = desired.spec
        return (
            [ResourceRef(kind=spec.kind, name=spec.name, where=_where(desired))]
            if spec.name
            else []
        )

    async def options(self, desired: DesiredResource[NodePool], generation: int) -> list[Offering]:
        return await pool_options(self.cloud, desired, _where(desired), generation)

    def quota_usage(self, ref: ResourceRef) -> dict[str, float]:
        return quota.quota_usage(ref)

    async def headroom(self, ref: ResourceRef) -> dict[str, float | None]:
        return await quota.headroom(self.cloud, ref)

    async def discover(self, scope: Territory, stack: str | None) -> list[ResourceRef]:
        return [
            ResourceRef(
                kind="gke.node_pool",
                name=pool["name"],
                where={
                    "project": project,
                    "location": cluster["location"],
                    "cluster": cluster["name"],
                },
                ownership=ownership,
            )
            for project in sorted(scope.projects)
            for cluster in await self.gke.clusters(project)
            for pool in cluster.get("nodePools", [])
            if (ownership := _ownership_of(pool))
        ]

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[NodePool] | None
    ) -> Observation | None:
        if desired:
            await self.read_back.poll(ref, self.gke.has_succeeded)
        cluster = await self.gke.cluster(ref) or {}
        pool = named(cluster.get("nodePools", []), ref.name)
        if pool is None:
            return None
        asked_for = pool.get("initialNodeCount", 0) * len(pool.get("locations", []))
        try:
            nodes = await headcount(self.cloud, pool)
        except CloudError as error:
            # A look with nothing wanted comes before a delete, which needs no count.
            if desired or error.info.class_ != "denied":
                raise
            nodes = Headcount.assumed(max(asked_for, 1))
        candidate = candidate_of(pool)
        size = nodes.target if pool.get("instanceGroupUrls") else asked_for
        live = {"candidate": candidate, "gpus": size * candidate.get("count", 0)}
        observed = Observation(
            ref=ref.model_copy(update=live).with_ownership(_ownership_of(pool)),
            phase="pending",
            status=pool.get("status", ""),
            size=size,
            running=nodes.running,
            outputs=_outputs(ref, candidate, size),
            note=nodes.note,
        )
        if "STOPPING" in (observed.status, cluster.get("status")):
            observed.phase = "deleting"
            return observed
        await self._judge(observed, pool, nodes, _enough(nodes, desired))
        if desired and not desired.spec.autoscaling:
            await_departures(observed, nodes.leaving)
        if observed.delivered and _has_rival(pool, cluster):
            observed.delivered_at = ended_at(await self.gke.creation(ref))
        if desired:
            await self.gke.load()
            edits = _edits(ref, pool, size, desired)
            self.compare(observed, desired, edits, dig(pool, "config.labels", {}))
            observed.revisit = _end_of_hold(pool, desired.spec)
            if desired.spec.ready_when == "schedulable":
                await await_schedulable(self._kubernetes, observed, min(size, desired.spec.size))
        if observed.changes and observed.phase == "ready":
            observed.error = await self.gke.failed_update(observed.ref)
        return observed

    async def _judge(
        self, observed: Observation, pool: Json, nodes: Headcount, enough: bool
    ) -> None:
        observed.waiting_for = "its nodes to run"
        if observed.status == "PROVISIONING":
            observed.error = nodes.error
        elif observed.status == "RECONCILING":
            # A change cannot be called off, so a shortage is no verdict until GKE gives up.
            observed.delivered = True
            short = f": {nodes.error.message}" if nodes.error else ""
            observed.waiting_for = f"GKE to finish changing it{short}"
        elif observed.status == "RUNNING":
            observed.delivered = True
            observed.phase, observed.error = ("ready", None) if enough else ("pending", nodes.error)
        else:
            await self._judge_error(observed, pool, nodes, enough)

    async def _judge_error(
        self, observed: Observation, pool: Json, nodes: Headcount, enough: bool
    ) -> None:
        """GKE can leave a pool in error long after its cause has gone."""
        creation = await self.gke.creation(observed.ref)
        stillborn = errors.gke_failure(creation) or (observed.status == "ERROR" and not creation)
        error = errors.gke_failure(creation, pool) or nodes.error
        if enough and nodes.target and (not stillborn or (error and error.is_capacity_error)):
            observed.phase, observed.delivered = "ready", True
            observed.note += f", although GKE still shows {observed.status}"
        elif stillborn:
            observed.phase, observed.error = "failed", error
        else:
            observed.delivered = True
            observed.phase, observed.error = (
                ("ready", None) if enough else ("pending", nodes.error or error)
            )

    async def edits(self, ref: ResourceRef, desired: DesiredResource[NodePool]) -> list[Edit]:
        pool = await self._read(ref)
        return _edits(ref, pool, (await headcount(self.cloud, pool)).target, desired)

    async def create(self, desired: DesiredResource[NodePool], ref: ResourceRef) -> None:
        await self.gke.load()
        spec, candidate, ownership = desired.spec, ref.candidate, ref.ownership
        assert ownership
        entry = spec.candidates[candidate["entry"] - 1] if "entry" in candidate else None
        entry = entry or next(
            each
            for each in entries_allowing(spec, candidate)
            if each.machine_type == candidate["machine"]
        )
        first: Json = next(iter((await self.gke.cluster(ref) or {}).get("nodePools", [])), {})
        request = node_pool(spec, entry, candidate, dig(first, "config.serviceAccount"))
        billing = Ownership(stack=ownership.stack, key=ownership.key, generation=0).labels()
        ownerships = {"config": {"labels": ownership.labels(), "resourceLabels": billing}}
        pool = merged(request, _hold(spec, {}), ownerships, {"name": ref.name})
        await self.gke.write("create_node_pool", {"parent": cluster_path(ref), "nodePool": pool})
        self.read_back.created(ref, desired)

    async def rollback(self, observed: Observation, changes: list[Change]) -> None:
        for change in changes:
            if (
                change.field == "nodes"
                and change.before < change.after == observed.outputs["nodes"]
            ):
                count = per_zone(change.before, len(observed.outputs["zone"].split(",")))
                await self.gke.update(observed.ref, "set_node_pool_size", {"nodeCount": count})

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        labels = with_ownership_labels(dig(await self._read(ref), "config.labels", {}), ownership)
        await self.gke.update(ref, "update_node_pool", {"labels": {"labels": labels}})

    async def edit_labels(self, ref: ResourceRef, edit: LabelEdit) -> None:
        labels = edit.over(dig(await self._read(ref), "config.labels", {}))
        await self.gke.update(ref, "update_node_pool", {"labels": {"labels": labels}})

    async def _read(self, ref: ResourceRef) -> Json:
        pool = named((await self.gke.cluster(ref) or {}).get("nodePools", []), ref.name)
        if pool is None:
            raise CloudError("not_found", f"the pool `{ref.name}` no longer exists")
        return pool


def _where(desired: DesiredResource[NodePool]) -> dict[str, str]:
    theirs = desired.spec.cluster
    cluster = theirs.model_dump() if isinstance(theirs, ExistingCluster) else desired.parent or {}
    project = project_of(desired)
    return {"project": project, "location": cluster["location"], "cluster": cluster["name"]}


def _ownership_of(pool: Json) -> Ownership | None:
    return Ownership.from_labels(dig(pool, "config.labels", {}))


def _has_rival(pool: Json, cluster: Json) -> bool:
    ownerships = [
        ownership for other in cluster["nodePools"] if (ownership := _ownership_of(other))
    ]
    own = _ownership_of(pool)
    return own is not None and sum((m.stack, m.key) == (own.stack, own.key) for m in ownerships) > 1


def _enough(nodes: Headcount, desired: DesiredResource[NodePool] | None) -> bool:
    """What an autoscaler wants beyond the file's size is not moorage's to wait for."""
    if desired and desired.spec.autoscaling:
        return nodes.running >= min(nodes.target, desired.spec.size)
    return nodes.running >= nodes.target


def _outputs(ref: ResourceRef, candidate: Json, size: int) -> Json:
    where = ref.where
    place = {"cluster": where["cluster"], "project": where["project"]}
    place["region"] = region_of(where["location"])
    return {"name": ref.name, **place, "gpu": None, "count": 0, **candidate, "nodes": size}


def _edits(
    ref: ResourceRef, pool: Json, target: int, desired: DesiredResource[NodePool]
) -> list[Edit]:
    spec, candidate = desired.spec, candidate_of(pool)
    known_ref = ResourceRef(kind=spec.kind, name=ref.name, where=_where(desired))
    moves = [
        *replacement("name", ref.name, spec.name),
        *replacement("cluster", cluster_path(ref), cluster_path(known_ref)),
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
