"""An EKS managed node group."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.ec2 import asg_nodes, quota
from moorage.activities.providers.aws.ec2.asg_nodes import Headcount, headcount, shortage
from moorage.activities.providers.aws.eks.adapter import EksKind, health_fault, mark_of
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
from moorage.activities.providers.base import Territory, Wanted
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.activities.providers.kubernetes.readiness import await_schedulable
from moorage.activities.providers.node_pools import Machine, Shrink, Surplus, await_departures
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import Change, Handle, Option, Seen
from moorage.stackfile.kinds.aws.eks_node_group import ExistingEksCluster, NodeGroup
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_RESERVED = (
    *("clusterName", "nodegroupName", "nodeRole", "subnets", "instanceTypes", "capacityType"),
    *("scalingConfig", "diskSize", "labels", "taints", "tags", "clientRequestToken"),
)


class NodeGroupKind(EksKind[NodeGroup]):
    noun = "Nodegroup"
    has_nodes = True
    shrink_permissions = (
        "autoscaling:TerminateInstanceInAutoScalingGroup and autoscaling:DescribeAutoScalingGroups"
    )

    @cached_property
    def _kubernetes(self) -> Kubernetes:
        return Kubernetes(self.cloud.environ)

    def address(self, handle: Handle) -> Json:
        return {"clusterName": handle.where["cluster"], "nodegroupName": handle.name}

    def check(self, spec: NodeGroup) -> Iterator[Problem]:
        yield from api_problems((), spec.api, "eks", "CreateNodegroupRequest", _RESERVED)
        for index, entry in enumerate(spec.candidates):
            path = ("candidates", index)
            yield from api_problems(path, entry.api, "eks", "CreateNodegroupRequest", _RESERVED)

    async def require(self, wanted: Wanted[NodeGroup], resources: Mapping[str, Resource]) -> None:
        theirs = wanted.spec.cluster
        if isinstance(theirs, ExistingEksCluster):
            with accepting("not_found"):
                await self.cloud.call("eks", theirs.region, "DescribeCluster", name=theirs.name)
                return
            message = f"the cluster `{theirs.name}` does not exist in {theirs.region}"
            raise CloudError("not_found", message)

    async def homes(self, wanted: Wanted[NodeGroup], generation: int) -> list[Handle]:
        spec = wanted.spec
        return [Handle(kind=spec.kind, name=spec.name, where=_where(wanted))] if spec.name else []

    async def options(self, wanted: Wanted[NodeGroup], generation: int) -> list[Option]:
        return await Chooser(self.cloud, self.subnets, wanted, _where(wanted)).options(generation)

    def draws(self, handle: Handle) -> dict[str, float]:
        return quota.draws(handle)

    async def headroom(self, handle: Handle) -> dict[str, float | None]:
        return await quota.headroom(self.cloud, handle)

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        handles = [
            Handle(kind="eks.node_group", name=name, where={"region": region, "cluster": cluster})
            for region in sorted(territory.regions)
            for cluster in await self.cluster_names(region)
            for name in await self.group_names(region, cluster)
            if tags.may_belong(name, stack) or tags.may_belong(cluster, stack)
        ]
        return await self.marked(handles)

    async def observe(self, handle: Handle, wanted: Wanted[NodeGroup] | None) -> Seen | None:
        if wanted:
            await self.poll(handle)
        if (live := await self.describe(handle)) is None:
            return None
        region, size = handle.where["region"], live["scalingConfig"]["desiredSize"]
        zones = await self.subnets.zones(region, live["subnets"])
        candidate = candidate_of(live.get("instanceTypes", []), zones.values(), capacity_of(live))
        real = {"candidate": candidate, "gpus": size * candidate.get("count", 0)}
        seen = Seen(
            handle=handle.model_copy(update=real).marked(mark_of(live)),
            phase="pending",
            status=live["status"],
            outputs={"name": handle.name, **handle.where, **candidate, "nodes": size},
        )
        if seen.status == "DELETING":
            seen.phase = "deleting"
            return seen
        nodes = await headcount(self.cloud, region, live)
        seen.size, seen.running = size, size if nodes.groups is None else nodes.running
        await self._judge(seen, live, nodes, _enough(nodes, live, wanted))
        if wanted and not wanted.spec.autoscaling:
            await_departures(seen, nodes.leaving)
        if wanted:
            await self.compare(seen, wanted, self._edits(seen.handle, live, nodes, wanted), live)
            if wanted.spec.ready_when == "schedulable":
                await await_schedulable(self._kubernetes, seen, min(size, wanted.spec.size))
        return seen

    async def _judge(self, seen: Seen, live: Json, nodes: Headcount, enough: bool) -> None:
        seen.note, seen.waiting_for = nodes.note, "its nodes to run"
        if seen.status in ("ACTIVE", "DEGRADED", "UPDATING"):
            seen.delivered, seen.delivered_at = True, live["createdAt"].timestamp()
        if seen.status == "UPDATING":
            seen.waiting_for = "EKS to finish changing it"
            return
        issue = health_fault(live)
        if seen.delivered and enough:
            seen.phase = "ready"
            seen.note += f", although EKS reports: {issue.message}" if issue else ""
            return
        short = await shortage(self.cloud, seen.handle.where["region"], live, nodes)
        seen.fault = issue if issue and issue.is_shortage else short or issue
        if seen.status.endswith("_FAILED"):
            seen.phase = "failed"  # It does not heal, even if its machines come later.

    async def edits(self, handle: Handle, live: Json, wanted: Wanted[NodeGroup]) -> list[Edit]:
        nodes = await headcount(self.cloud, handle.where["region"], live)
        return self._edits(handle, live, nodes, wanted)

    def _edits(
        self, handle: Handle, live: Json, nodes: Headcount, wanted: Wanted[NodeGroup]
    ) -> list[Edit]:
        here, there = ("{cluster} in {region}".format(**w) for w in (handle.where, _where(wanted)))
        edits = [*replacement("cluster", here, there), *group_edits(handle, live, wanted)]
        if wanted.spec.autoscaling:
            edits += discovery_edits(nodes.groups or [], live, wanted)
        return edits

    async def create(self, wanted: Wanted[NodeGroup], handle: Handle) -> None:
        choices = await Chooser(self.cloud, self.subnets, wanted, handle.where).choices()
        choice = next((each for each in choices if each.candidate == handle.candidate), None)
        if choice is None:
            raise CloudError("not_offered", "the cluster no longer has a subnet in that zone")
        with self.cloud.changing_groups(handle.where["region"]):
            await self.call(
                handle,
                "CreateNodegroup",
                **self.address(handle),
                **node_group_request(wanted, choice.entry, choice.candidate),
                subnets=choice.subnets,
                tags=noted(wanted.spec.tags, {}) | tags.labels(handle.mark),
            )
        self.read_back.created(handle, wanted)

    async def send(self, handle: Handle, edit: Edit) -> None:
        with self.cloud.changing_groups(handle.where["region"]):
            if edit.operation == TAG_GROUP:
                await self._tag_group(handle.where["region"], **edit.request)
            else:
                await super().send(handle, edit)

    async def shrink(
        self, wanted: Wanted[NodeGroup], seen: Seen, changes: list[Change]
    ) -> Shrink | None:
        for change in changes:
            if change.field == "nodes" and change.after < change.before:
                return Shrink(seen.handle, change, self.shrink_permissions)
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

    async def _read_idle(self, handle: Handle) -> Json:
        live = await self.read(handle)
        if live["status"] == "UPDATING":
            raise CloudError("conflict", f"EKS is still changing `{handle.name}`")
        return live

    async def retreat(self, seen: Seen, changes: list[Change]) -> None:
        for change in changes:
            if change.field == "nodes" and change.before < change.after == seen.outputs["nodes"]:
                now, size = (await self.read(seen.handle))["scalingConfig"], change.before
                most = max(size, 1) if now["minSize"] == now["maxSize"] else now["maxSize"]
                sizes = {"minSize": min(now["minSize"], size), "maxSize": most, "desiredSize": size}
                await self.send(seen.handle, Edit([], UPDATE, {"scalingConfig": sizes}))

    async def delete(self, handle: Handle) -> None:
        with self.cloud.changing_groups(handle.where["region"]):
            await super().delete(handle)

    async def _tag_group(self, region: str, group: str, add: tags.Tags, remove: list[str]) -> None:
        on = {"ResourceId": group, "ResourceType": "auto-scaling-group"}
        if remove:
            keys = [on | {"Key": key} for key in remove]
            await self.cloud.call("autoscaling", region, "DeleteTags", Tags=keys)
        if add:
            written = [tag | on | {"PropagateAtLaunch": False} for tag in tags.as_list(add)]
            await self.cloud.call("autoscaling", region, TAG_GROUP, Tags=written)


def _where(wanted: Wanted[NodeGroup]) -> dict[str, str]:
    theirs = wanted.spec.cluster
    cluster = theirs.model_dump() if isinstance(theirs, ExistingEksCluster) else wanted.parent or {}
    return {"region": cluster["region"], "cluster": cluster["name"]}


def _enough(nodes: Headcount, live: Json, wanted: Wanted[NodeGroup] | None) -> bool:
    """What an autoscaler wants beyond the file's size is not moorage's to wait for."""
    if nodes.groups is None:
        return health_fault(live) is None
    if wanted and wanted.spec.autoscaling:
        return nodes.running >= min(nodes.target, wanted.spec.size)
    return nodes.running >= nodes.target
