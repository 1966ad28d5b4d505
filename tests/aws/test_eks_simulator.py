"""The simulated EKS and Auto Scaling are as unkind as the real ones."""

import pytest

from tests.aws.driver import raising
from tests.support.eks import EAST, G6, ROLE, subnets

CLUSTER = {"name": "c", "roleArn": ROLE, "resourcesVpcConfig": {"subnetIds": subnets()}}
NAMED = {"clusterName": "c", "nodegroupName": "g"}
GROUP = NAMED | {"nodeRole": ROLE, "subnets": subnets("a"), "instanceTypes": [G6]}


async def test_calls_out_of_turn_are_refused(aws, sim):
    await aws.call("eks", "CreateCluster", **CLUSTER)
    with raising("not_ready", "is not in ACTIVE status"):
        await aws.call("eks", "CreateNodegroup", **GROUP)
    sim.skip(60)
    await aws.call("eks", "CreateNodegroup", **GROUP)
    with raising("already_exists"):
        await aws.call("eks", "CreateNodegroup", **GROUP)
    with raising("not_ready", "not in Active State"):
        await aws.call("eks", "UpdateNodegroupConfig", **NAMED)
    with raising("conflict", "has nodegroups attached"):
        await aws.call("eks", "DeleteCluster", name="c")


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ({"stock": [{"type": G6, "count": 1}]}, "InsufficientInstanceCapacity"),
        ({"quota": [{"metric": "Running On-Demand G*", "limit": 4}]}, "VcpuLimitExceeded"),
    ],
)
async def test_a_failed_group_fills_later_and_stays_failed(aws, sim, scenario, cause):
    ((part, rules),) = scenario.items()
    setattr(sim.scenario, part, rules)
    await aws.call("eks", "CreateCluster", **CLUSTER)
    sim.skip(60)
    await aws.call("eks", "CreateNodegroup", **GROUP)
    sim.skip(2000)
    assert sim.ledger.gpus == 1

    setattr(sim.scenario, part, [])

    group = (await aws.call("eks", "DescribeNodegroup", **NAMED))["nodegroup"]
    assert (group["status"], sim.ledger.gpus) == ("CREATE_FAILED", 2)
    assert [cause in issue["message"] for issue in group["health"]["issues"]] == [False, True]


async def test_auto_scaling_limits_pages_and_names(aws, sim):
    names = [f"g{number}" for number in range(60)]
    for name in names:
        sim.aws.seed_group(EAST, name, 0)

    page = await aws.call("autoscaling", "DescribeAutoScalingGroups")
    assert (len(page["AutoScalingGroups"]), "NextToken" in page) == (50, True)
    with raising("invalid", "limited to 50"):
        await aws.call("autoscaling", "DescribeAutoScalingGroups", AutoScalingGroupNames=names)


@pytest.mark.parametrize(
    ("service", "operation"),
    [
        ("eks", "ListClusters"),
        ("ec2", "DescribeSubnets"),
        ("autoscaling", "DescribeAutoScalingGroups"),
    ],
)
async def test_each_service_throttles_in_its_own_way(aws, sim, service, operation):
    sim.scenario.chaos.throttles = 1
    with raising("throttled", "Rate exceeded"):
        await aws.call(service, operation)


async def test_terminating_an_instance_minds_the_minimum_and_eks_hears_of_it_late(aws, sim):
    sim.scenario.durations.delete = sim.scenario.durations.visibility = 1000
    await aws.call("eks", "CreateCluster", **CLUSTER)
    sim.skip(60)
    await aws.call("eks", "CreateNodegroup", **GROUP)
    sim.skip(60)

    async def state():
        listing = await aws.call("autoscaling", "DescribeAutoScalingGroups")
        sizes = (await aws.call("eks", "DescribeNodegroup", **NAMED))["nodegroup"]["scalingConfig"]
        instances = listing["AutoScalingGroups"][0]["Instances"]
        return {i["InstanceId"]: i["LifecycleState"] for i in instances}, sizes["desiredSize"]

    async def terminate(instance):
        request = {"InstanceId": instance, "ShouldDecrementDesiredCapacity": True}
        await aws.call("autoscaling", "TerminateInstanceInAutoScalingGroup", **request)

    (stays, goes), _ = await state()
    await terminate(goes)
    with raising("invalid", "min size constraint"):
        await terminate(stays)
    assert await state() == ({stays: "InService", goes: "Terminating:Wait"}, 2)
    sim.skip(1000)
    assert await state() == ({stays: "InService"}, 1)
