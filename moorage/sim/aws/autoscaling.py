"""EC2 Auto Scaling's calls."""

from moorage.sim.aws.errors import refused
from moorage.sim.aws.group import Group, Machine
from moorage.sim.aws.paging import page
from moorage.sim.aws.region import Region
from moorage.sim.aws.tags import merged_map
from moorage.sim.wire import Json

_USUAL_PAGE, _LARGEST_PAGE = 50, 100


def describe_auto_scaling_groups(region: Region, params: Json) -> Json:
    names, size = params.get("AutoScalingGroupNames"), _page_size(params, _USUAL_PAGE)
    if names and len(names) > (most := max(size, _USUAL_PAGE)):
        message = f"The number of group names that may be passed in is limited to {most}"
        raise refused("ValidationError", message)
    groups = [
        _described(group, params.get("IncludeInstances", True))
        for name, group in sorted(region.groups.items())
        if not names or name in names
        if all(_passes(group, each) for each in params.get("Filters", []))
    ]
    return page("AutoScalingGroups", groups, params, size)


def describe_scaling_activities(region: Region, params: Json) -> Json:
    group = _group(region, params.get("AutoScalingGroupName", ""))
    return page("Activities", group.activities[::-1], params, _page_size(params, _LARGEST_PAGE))


def create_or_update_tags(region: Region, params: Json) -> None:
    for tag in params["Tags"]:
        group = _group(region, tag.get("ResourceId", ""))
        group.tags = merged_map(group.tags, {tag["Key"]: tag.get("Value", "")})


def delete_tags(region: Region, params: Json) -> None:
    for tag in params["Tags"]:
        _group(region, tag.get("ResourceId", "")).tags.pop(tag["Key"], None)


def terminate_instance_in_auto_scaling_group(region: Region, params: Json) -> Json:
    group, machine = _member(region, params.get("InstanceId", ""))
    decrement, least = params["ShouldDecrementDesiredCapacity"], group.sizes["minSize"]
    if decrement and group.sizes["desiredSize"] <= least:
        message = (
            f"Currently, desiredSize equals minSize ({least}). Terminating instance without "
            "replacement will violate group's min size constraint."
        )
        raise refused("ValidationError", message)
    group.terminate_machine(machine, decrement=decrement)
    return {"Activity": next(a for a in group.activities[::-1] if machine.id in a["Description"])}


def _member(region: Region, instance_id: str) -> tuple[Group, Machine]:
    for group in region.groups.values():
        for machine in group.machines + group.terminating:
            if machine.id == instance_id:
                return group, machine
    message = f"Instance Id not found - No managed instance found for instance ID: {instance_id}"
    raise refused("ValidationError", message)


def _group(region: Region, name: str) -> Group:
    if name not in region.groups:
        raise refused("ValidationError", f"AutoScalingGroup name not found - {name}")
    return region.groups[name]


def _page_size(params: Json, usual: int) -> int:
    size: int = params.get("MaxRecords", usual)
    if size > _LARGEST_PAGE:
        raise refused("ValidationError", f"MaxRecords must be at most {_LARGEST_PAGE}")
    return size


def _passes(group: Group, filter_: Json) -> bool:
    name = filter_.get("Name", "")
    has = {"tag-key": [*group.tags], "tag-value": [*group.tags.values()]}
    has |= {f"tag:{key}": [value] for key, value in group.tags.items()}
    return any(value in has.get(name, []) for value in filter_.get("Values", []))


def _state(group: Group, machine: Machine) -> str:
    if machine in group.terminating:
        return "Terminating:Wait"  # EKS puts a lifecycle hook on its groups.
    return "InService" if machine.in_service else "Pending"


def _described(group: Group, with_instances: bool) -> Json:
    instances = [
        {
            "InstanceId": machine.id,
            "InstanceType": machine.type,
            "AvailabilityZone": machine.zone,
            "LifecycleState": _state(group, machine),
            "HealthStatus": "Healthy",
        }
        for machine in group.machines + group.terminating
    ]
    return {
        "AutoScalingGroupName": group.name,
        "MinSize": group.sizes["minSize"],
        "MaxSize": group.sizes["maxSize"],
        "DesiredCapacity": group.sizes["desiredSize"],
        "AvailabilityZones": group.zones,
        "Instances": instances if with_instances else [],
        "Tags": [{"Key": key, "Value": value} for key, value in group.tags.items()],
    }


OPERATIONS = (
    describe_auto_scaling_groups,
    describe_scaling_activities,
    create_or_update_tags,
    delete_tags,
    terminate_instance_in_auto_scaling_group,
)
