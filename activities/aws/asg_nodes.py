"""A node group's machines, as its Auto Scaling groups tell of them."""

from dataclasses import dataclass

from moorage.activities.aws.asg_index import Group, Snapshot
from moorage.activities.aws.cloud import Aws
from moorage.activities.aws.errors import accepting, classify
from moorage.contracts.base import Json
from moorage.contracts.faults import Fault


@dataclass(frozen=True)
class Headcount:
    target: int
    groups: list[Group] | None = None
    """None if they cannot be read, which leaves only EKS's word."""
    stale: bool = False

    @property
    def running(self) -> int:
        return sum(group.in_service for group in self.groups or [])

    @property
    def launched(self) -> int:
        return sum(len(group.instances) for group in self.groups or [])

    @property
    def note(self) -> str:
        if self.groups is None:
            return "its nodes were not counted: grant autoscaling:DescribeAutoScalingGroups"
        doubt = ", when Auto Scaling last answered" if self.stale else ""
        return f"{self.running} of {self.target} nodes running{doubt}"


async def headcount(aws: Aws, region: str, node_group: Json) -> Headcount:
    target = node_group["scalingConfig"]["desiredSize"]
    names = [each["name"] for each in node_group.get("resources", {}).get("autoScalingGroups", [])]
    if not names:
        return Headcount(target, [])

    def count(snapshot: Snapshot) -> Headcount:
        groups = snapshot.of_cluster(node_group["clusterName"])
        return Headcount(target, [each for each in groups if each.name in names], snapshot.stale)

    def settles(snapshot: Snapshot) -> bool:
        nodes = count(snapshot)
        return bool(nodes.groups) and nodes.running == target

    with accepting("denied"):
        return count(await aws.groups(region).snapshot(settles))
    return Headcount(target)


async def shortage(aws: Aws, region: str, node_group: Json, nodes: Headcount) -> Fault | None:
    """Why launches have failed since it was last changed. EKS says so only much later."""
    if nodes.launched >= nodes.target:
        return None
    since = node_group.get("modifiedAt") or node_group["createdAt"]
    for group in nodes.groups or []:
        with accepting("denied", "invalid"):  # A group that has just gone is "invalid".
            request = {"AutoScalingGroupName": group.name, "MaxRecords": 20}
            reply = await aws.call("autoscaling", region, "DescribeScalingActivities", **request)
            for activity in reply["Activities"]:
                failed = activity["StatusCode"] in ("Failed", "Cancelled")
                if failed and activity["StartTime"] >= since:
                    why = classify(activity.get("StatusMessage", ""))
                    if why.is_shortage:
                        return why
    return None
