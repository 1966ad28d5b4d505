"""An EKS managed node group."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.ec2 import asg_nodes, quota
from moorage.activities.providers.aws.ec2.asg_nodes import Headcount, headcount, shortage
from moorage.activities.providers.aws.eks.adapter import EksAdapter, health_fault, ownership_of
from moorage.activities.providers.aws.eks.edits import Edit, noted, replacement
from moorage.activities.providers.aws.eks.group_changes import (
    TAG_GROUP,
    UPDATE,
    discovery_edits,
    group_edits,
)
from moorage.activities.providers.aws.eks.group_offerings import Chooser
from moorage.activities.providers.aws.eks.group_requests import (
    candidate_of,
    capacity_of,
    node_group_request,
)
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.aws.schema import api_problems
from moorage.activities.providers.base import Territory, DesiredResource
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.activities.providers.kubernetes.readiness import await_schedulable
from moorage.activities.providers.node_pools import Machine, Shrink, Surplus, await_departures
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import Change, ResourceRef, Offering, Observation
from moorage.stackfile.kinds.aws.eks_node_group import ExistingEksCluster, NodeGroup
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_RESERVED = (
    *("clusterName", "nodegroupName", "nodeRole", "subnets", "instanceTypes", "capacityType"),
    *("scalingConfig", "diskSize", "labels", "taints", "tags", "clientRequestToken"),
)


class NodeGroupAdapter(EksAdapter[NodeGroup]):
    noun = "Nodegroup"
    has_nodes = True
    shrink_permissions = (
        "autoscaling:TerminateInstanceInAutoScalingGroup and autoscaling:DescribeAutoScalingGroups"
    )

    @cached_property
    def _kubernetes(self) -> Kubernetes:
        return Kubernetes(self.cloud.environ)

    def address(self, ref: ResourceRef) -> Json:
        return {"clusterName": ref.where["cluster"], "nodegroupName": ref.name}

    def check(self, spec: NodeGroup) -> Iterator[Problem]:
        yield from api_problems((), spec.api, "eks", "CreateNodegroupRequest", _RESERVED)
        for index, entry in enumerate(spec.candidates):
            path = ("candidates", index)
            yield from api_problems(path, entry.api, "eks", "CreateNodegroupRequest", _RESERVED)

    async def require(
        self, desired: DesiredResource[NodeGroup], resources: Mapping[str, Resource]
    ) -> None:
        theirs = desired.spec.cluster
        if isinstance(theirs, ExistingEksCluster):
            with accepting("not_found"):
                await self.cloud.call("eks", theirs.region, "DescribeCluster", name=theirs.name)
                return
            message = f"the cluster `{theirs.name}` does not exist in {theirs.region}"
            raise CloudError("not_found", message)

    async def known_refs(
        self, desired: DesiredResource[NodeGroup], generation: int
    ) -> list[ResourceRef]:
        spec = desired.spec
        return (
            [ResourceRef(kind=spec.kind, name=spec.name, where=_where(desired))]
            if spec.name
            else []
        )

    async def options(self, desired: DesiredResource[NodeGroup], generation: int) -> list[Offering]:
        return await Chooser(self.cloud, self.subnets, desired, _where(desired)).options(generation)

    def quota_usage(self, ref: ResourceRef) -> dict[str, float]:
        return quota.quota_usage(ref)

    async def headroom(self, ref: ResourceRef) -> dict[str, float | None]:
        return await quota.headroom(self.cloud, ref)

    async def discover(self, scope: Territory, stack: str | None) -> list[ResourceRef]:
        refs = [
            ResourceRef(
                kind="eks.node_group", name=name, where={"region": region, "cluster": cluster}
            )
            for region in sorted(scope.regions)
            for cluster in await self.cluster_names(region)
            for name in await self.group_names(region, cluster)
            if tags.may_belong(name, stack) or tags.may_belong(cluster, stack)
        ]
        return await self.labelled(refs)

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[NodeGroup] | None
    ) -> Observation | None:
        if desired:
            await self.poll(ref)
        if (live := await self.describe(ref)) is None:
            return None
        region, size = ref.where["region"], live["scalingConfig"]["desiredSize"]
        zones = await self.subnets.zones(region, live["subnets"])
        candidate = candidate_of(live.get("instanceTypes", []), zones.values(), capacity_of(live))
        real = {"candidate": candidate, "gpus": size * candidate.get("count", 0)}
        observed = Observation(
            ref=ref.model_copy(update=real).with_ownership(ownership_of(live)),
            phase="pending",
            status=live["status"],
            outputs={"name": ref.name, **ref.where, **candidate, "nodes": size},
        )
        if observed.status == "DELETING":
            observed.phase = "deleting"
            return observed
        nodes = await headcount(self.cloud, region, live)
        observed.size, observed.running = size, size if nodes.groups is None else nodes.running
        await self._judge(observed, live, nodes, _enough(nodes, live, desired))
        if desired and not desired.spec.autoscaling:
            await_departures(observed, nodes.leaving)
        if desired:
            await self.compare(
                observed, desired, self._edits(observed.ref, live, nodes, desired), live
            )
            if desired.spec.ready_when == "schedulable":
                await await_schedulable(self._kubernetes, observed, min(size, desired.spec.size))
        return observed

    async def _judge(
        self, observed: Observation, live: Json, nodes: Headcount, enough: bool
    ) -> None:
        observed.note, observed.waiting_for = nodes.note, "its nodes to run"
        if observed.status in ("ACTIVE", "DEGRADED", "UPDATING"):
            observed.delivered, observed.delivered_at = True, live["createdAt"].timestamp()
        if observed.status == "UPDATING":
            observed.waiting_for = "EKS to finish changing it"
            return
        issue = health_fault(live)
        if observed.delivered and enough:
            observed.phase = "ready"
            observed.note += f", although EKS reports: {issue.message}" if issue else ""
            return
        short = await shortage(self.cloud, observed.ref.where["region"], live, nodes)
        observed.error = issue if issue and issue.is_capacity_error else short or issue
        if observed.status.endswith("_FAILED"):
            observed.phase = "failed"  # It does not heal, even if its machines come later.

    async def edits(
        self, ref: ResourceRef, live: Json, desired: DesiredResource[NodeGroup]
    ) -> list[Edit]:
        nodes = await headcount(self.cloud, ref.where["region"], live)
        return self._edits(ref, live, nodes, desired)

    def _edits(
        self, ref: ResourceRef, live: Json, nodes: Headcount, desired: DesiredResource[NodeGroup]
    ) -> list[Edit]:
        here, there = ("{cluster} in {region}".format(**w) for w in (ref.where, _where(desired)))
        edits = [*replacement("cluster", here, there), *group_edits(ref, live, desired)]
        if desired.spec.autoscaling:
            edits += discovery_edits(nodes.groups or [], live, desired)
        return edits

    async def create(self, desired: DesiredResource[NodeGroup], ref: ResourceRef) -> None:
        choices = await Chooser(self.cloud, self.subnets, desired, ref.where).choices()
        choice = next((each for each in choices if each.candidate == ref.candidate), None)
        if choice is None:
            raise CloudError("not_offered", "the cluster no longer has a subnet in that zone")
        with self.cloud.changing_groups(ref.where["region"]):
            await self.call(
                ref,
                "CreateNodegroup",
                **self.address(ref),
                **node_group_request(desired, choice.entry, choice.candidate),
                subnets=choice.subnets,
                tags=noted(desired.spec.tags, {}) | tags.labels(ref.ownership),
            )
        self.read_back.created(ref, desired)

    async def send(self, ref: ResourceRef, edit: Edit) -> None:
        with self.cloud.changing_groups(ref.where["region"]):
            if edit.operation == TAG_GROUP:
                await self._tag_group(ref.where["region"], **edit.request)
            else:
                await super().send(ref, edit)

    async def shrink(
        self, desired: DesiredResource[NodeGroup], observed: Observation, changes: list[Change]
    ) -> Shrink | None:
        for change in changes:
            if change.field == "nodes" and change.after < change.before:
                return Shrink(observed.ref, change, self.shrink_permissions)
        return None

    async def surplus(self, shrink: Shrink) -> list[Surplus]:
        live = await self._read_idle(shrink.pool)
        instances = await asg_nodes.members(self.cloud, shrink.pool.where["region"], live)
        return asg_nodes.surplus(instances, shrink.size)

    async def remove_nodes(self, shrink: Shrink, machines: list[Machine]) -> None:
        """The minimum becomes the new size first, so that no repeat can take the group lower."""
        live, region = await self._read_idle(shrink.pool), shrink.pool.where["region"]
        now, has = live["scalingConfig"], len(await asg_nodes.members(self.cloud, region, live))
        if has - len(machines) < shrink.size:
            raise CloudError("not_ready", "the group has just lost a machine")
        # Launches that are still owed go too, or they would replace what is terminated.
        owed = {"desiredSize": has} if has < now["desiredSize"] else {}
        if owed or now["minSize"] != shrink.size:
            sizes = {"minSize": shrink.size, **owed}
            await self.send(shrink.pool, Edit([], UPDATE, {"scalingConfig": sizes}))
            raise CloudError("not_ready", "EKS has yet to change the group's minimum size")
        with self.cloud.changing_groups(region):
            for machine in machines:
                await asg_nodes.terminate_instance(self.cloud, region, machine)

    async def _read_idle(self, ref: ResourceRef) -> Json:
        live = await self.read(ref)
        if live["status"] == "UPDATING":
            raise CloudError("conflict", f"EKS is still changing `{ref.name}`")
        return live

    async def rollback(self, observed: Observation, changes: list[Change]) -> None:
        for change in changes:
            if (
                change.field == "nodes"
                and change.before < change.after == observed.outputs["nodes"]
            ):
                now, size = (await self.read(observed.ref))["scalingConfig"], change.before
                most = max(size, 1) if now["minSize"] == now["maxSize"] else now["maxSize"]
                sizes = {"minSize": min(now["minSize"], size), "maxSize": most, "desiredSize": size}
                await self.send(observed.ref, Edit([], UPDATE, {"scalingConfig": sizes}))

    async def delete(self, ref: ResourceRef) -> None:
        with self.cloud.changing_groups(ref.where["region"]):
            await super().delete(ref)

    async def _tag_group(self, region: str, group: str, add: tags.Tags, remove: list[str]) -> None:
        on = {"ResourceId": group, "ResourceType": "auto-scaling-group"}
        if remove:
            keys = [on | {"Key": key} for key in remove]
            await self.cloud.call("autoscaling", region, "DeleteTags", Tags=keys)
        if add:
            written = [tag | on | {"PropagateAtLaunch": False} for tag in tags.as_list(add)]
            await self.cloud.call("autoscaling", region, TAG_GROUP, Tags=written)


def _where(desired: DesiredResource[NodeGroup]) -> dict[str, str]:
    theirs = desired.spec.cluster
    cluster = (
        theirs.model_dump() if isinstance(theirs, ExistingEksCluster) else desired.parent or {}
    )
    return {"region": cluster["region"], "cluster": cluster["name"]}


def _enough(nodes: Headcount, live: Json, desired: DesiredResource[NodeGroup] | None) -> bool:
    """What an autoscaler wants beyond the file's size is not moorage's to wait for."""
    if nodes.groups is None:
        return health_fault(live) is None
    if desired and desired.spec.autoscaling:
        return nodes.running >= min(nodes.target, desired.spec.size)
    return nodes.running >= nodes.target
