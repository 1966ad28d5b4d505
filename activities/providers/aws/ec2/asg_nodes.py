"""A node group's machines, read from its Auto Scaling groups."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.ec2.asg_index import Group, Snapshot, is_leaving
from moorage.activities.providers.aws.errors import accepting, classify_launch
from moorage.activities.providers.capabilities import Machine, Surplus
from moorage.activities.providers.node_pools import NodeCount
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo
from moorage.model.resource import ResourceRef

_FAILED = ("Failed", "Cancelled")


@dataclass(frozen=True)
class GroupCount(NodeCount):
    groups: tuple[Group, ...] = ()

    @property
    def launched(self) -> int:
        return self.running + self.booting


async def count_nodes(aws: Aws, region: str, node_group: Json) -> GroupCount:
    target = node_group["scalingConfig"]["desiredSize"]
    if not (names := _group_names(node_group)):
        return GroupCount(target)

    def count(snapshot: Snapshot) -> GroupCount:
        groups = [g for g in snapshot.of_cluster(node_group["clusterName"]) if g.name in names]
        running, leaving = sum(g.in_service for g in groups), sum(g.leaving for g in groups)
        booting = sum(len(g.instances) for g in groups) - running - leaving
        return GroupCount(
            target, running, leaving, stale=snapshot.stale, booting=booting, groups=tuple(groups)
        )

    def settles(snapshot: Snapshot) -> bool:
        if node_group.get("capacityType") == "SPOT":
            return False  # Its machines can go at any moment.
        nodes = count(snapshot)
        return bool(nodes.groups) and nodes.running == target and not nodes.leaving

    with accepting("denied"):
        return count(await aws.groups(region).snapshot(settles))
    return GroupCount(target, target, missing_permission="autoscaling:DescribeAutoScalingGroups")


async def listed_counts(aws: Aws, ref: ResourceRef, within: float) -> tuple[int, int] | None:
    snapshot = await aws.groups(ref.location.region).next_snapshot(within)
    in_cluster = snapshot.of_cluster(ref.location.cluster) if snapshot else []
    groups = [group for group in in_cluster if group.node_group == ref.name]
    return (sum(g.desired for g in groups), sum(g.in_service for g in groups)) if groups else None


async def launch_error(
    aws: Aws, region: str, nodes: GroupCount, since: datetime, *, latest_only: bool = False
) -> ErrorInfo | None:
    """Why launches have failed since then, which EKS reports much later. May raise `denied`.

    A failure counts only if no launch has followed it. A shortage counts even so, unless
    `latest_only`.
    """
    if nodes.launched >= nodes.target:
        return None
    for group in nodes.groups:
        launches = await _launches(aws, region, group, since)
        if latest_only:
            launches = list(takewhile(lambda each: each["StatusCode"] != "Successful", launches))
        errors = [
            classify_launch(each.get("StatusMessage", ""))
            for each in launches
            if each["StatusCode"] in _FAILED
        ]
        if shortage := next((each for each in errors if each.is_capacity_error), None):
            return shortage
        if errors and launches[0]["StatusCode"] in _FAILED:
            return errors[0]
    return None


async def _launches(aws: Aws, region: str, group: Group, since: datetime) -> list[Json]:
    """The newest first."""
    with accepting("invalid"):  # A group that has just gone is "invalid".
        request = {"AutoScalingGroupName": group.name, "MaxRecords": 20}
        reply = await aws.call("autoscaling", region, "DescribeScalingActivities", **request)
        return [
            each
            for each in reply["Activities"]
            if each["StartTime"] >= since and not each.get("Description", "").startswith("Terminat")
        ]
    return []


async def members(aws: Aws, region: str, node_group: Json) -> list[Json]:
    """The instances that are not leaving. The index may be too old to shrink a group by."""
    if not (names := _group_names(node_group)):
        return []
    listing = ("autoscaling", region, "DescribeAutoScalingGroups", "AutoScalingGroups")
    return [
        instance | {"AutoScalingGroupName": group["AutoScalingGroupName"]}
        for group in await aws.collect(*listing, AutoScalingGroupNames=names)
        for instance in group.get("Instances", [])
        if not is_leaving(instance)
    ]


def surplus(instances: list[Json], size: int) -> list[Surplus]:
    """Remove from the fullest zones, or Auto Scaling would rebalance by ending undrained nodes."""
    zones: dict[str, list[Machine]] = {}
    for each in sorted(instances, key=lambda each: each["AvailabilityZone"]):
        running = each["LifecycleState"] == "InService"
        machine = Machine(each["InstanceId"], each["AutoScalingGroupName"], running)
        zones.setdefault(each["AvailabilityZone"], []).append(machine)
    losses = Counter[str]()
    for _ in range(len(instances) - size):
        losses[max(zones, key=lambda zone: len(zones[zone]) - losses[zone])] += 1
    return [Surplus(zones[zone], count) for zone, count in losses.items()]


async def terminate_instance(aws: Aws, region: str, machine: Machine) -> None:
    request = {"InstanceId": machine.id, "ShouldDecrementDesiredCapacity": True}
    try:
        await aws.call("autoscaling", region, "TerminateInstanceInAutoScalingGroup", **request)
    except CloudError as error:
        if error.info.class_ != "invalid":
            raise
        # The instance has just gone, or the group's new minimum has not arrived yet.
        raise CloudError("not_ready", error.info.message) from error


def _group_names(node_group: Json) -> list[str]:
    return [each["name"] for each in node_group.get("resources", {}).get("autoScalingGroups", [])]
