"""EC2's vCPU quotas for GPU instances: which one a type counts against, and what is free of it."""

import re

from moorage.activities.providers.aws.client import Aws
from moorage.model.resource import ResourceRef
from moorage.stackfile.kinds.aws.instances import Instance, gpus_per_node

_CODES = {
    ("g", "on-demand"): "L-DB2E81BA",
    ("g", "spot"): "L-3819A6DF",
    ("p", "on-demand"): "L-417A185B",
    ("p", "spot"): "L-7212CCBC",
}


def quota_code(instance_type: str, capacity: str) -> str | None:
    family = re.match(r"([gp])r?\d", instance_type)
    return _CODES.get((family[1], capacity)) if family else None


def quota_usage(group: ResourceRef) -> dict[str, float]:
    """A group of several types counts as if every node were the first."""
    first, code = _first_type(group), _code_of(group)
    instances = map(Instance.of, group.candidate.instance_types)
    nodes = group.gpus // (group.candidate.count or gpus_per_node(instances) or 1)
    vcpus = nodes * (Instance.of(first).vcpus or 0)
    return {_name(group, code): vcpus} if code and vcpus else {}


async def headroom(aws: Aws, group: ResourceRef) -> dict[str, float | None]:
    region, code = group.location.region, _code_of(group)
    if code is None:
        return {}
    request = {"ServiceCode": "ec2", "QuotaCode": code}
    limit = await aws.call("service-quotas", region, "GetServiceQuota", **request)
    alive = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
    reservations = await aws.collect(
        "ec2", region, "DescribeInstances", "Reservations", Filters=alive
    )
    used = sum(
        Instance.of(each["InstanceType"]).vcpus or 0
        for reservation in reservations
        for each in reservation["Instances"]
        if quota_code(each["InstanceType"], each.get("InstanceLifecycle", "on-demand")) == code
    )
    return {_name(group, code): limit["Quota"]["Value"] - used}


def _first_type(group: ResourceRef) -> str:
    return next(iter(group.candidate.instance_types), "")


def _code_of(group: ResourceRef) -> str | None:
    return quota_code(_first_type(group), group.candidate.capacity_name)


def _name(group: ResourceRef, code: str) -> str:
    return f"{group.location.region}/{code}"
