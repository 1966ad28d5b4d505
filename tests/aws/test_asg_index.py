"""The index from instance to Auto Scaling group."""

import asyncio
from functools import partial

import boto3
import pytest

from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.ec2.asg_index import LIFETIME, RETRY_AFTER, GroupIndex
from tests.aws.driver import EAST, WEST, raising

LIST = "autoscaling:DescribeAutoScalingGroups"
THROTTLED = {"status": 400, "code": "Throttling", "message": "Rate exceeded"}
DISCOVERY = "k8s.io/cluster-autoscaler/"


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def index(sim, clock):
    return GroupIndex(partial(Aws(sim.environment()).list_groups, EAST), clock)


async def name_of(index, instance):
    found = await index.group_of(instance)
    return found.group and found.group.name


async def test_100000_look_ups_half_of_them_misses_cost_three_calls(sim, index):
    truth = {i: f"g{n}" for n in range(250) for i in sim.aws.seed_group(EAST, f"g{n}", 10)}
    truth |= {f"i-unmanaged{n}": None for n in range(2500)}
    assert len(truth) == 5000

    async def twice_over():
        return all([await name_of(index, i) == name for i, name in [*truth.items()] * 2])

    assert await asyncio.gather(*(twice_over() for _ in range(10))) == [True] * 10
    assert [call.name for call in sim.ledger.calls] == [LIST] * 3


async def test_an_instance_attached_later_is_found_once_the_snapshot_expires(sim, index, clock):
    assert await name_of(index, "i-0") is None
    (late,) = sim.aws.seed_group(EAST, "late", 1)

    clock.now = LIFETIME - 1
    assert await name_of(index, late) is None
    clock.now = LIFETIME
    assert await name_of(index, late) == "late"
    assert len(sim.ledger.calls) == 2


async def test_a_listing_under_way_does_not_answer_for_a_change_of_ours(clock):
    groups, begun, go_on = [], asyncio.Event(), asyncio.Event()

    async def read():
        listed = list(groups)
        begun.set()
        await go_on.wait()
        return listed

    index = GroupIndex(read, clock)
    early = asyncio.create_task(name_of(index, "i-1"))
    await begun.wait()
    instance = {"InstanceId": "i-1", "LifecycleState": "Pending"}
    groups.append({"AutoScalingGroupName": "new", "Instances": [instance]})
    index.invalidate()
    late = asyncio.create_task(name_of(index, "i-1"))
    asyncio.get_running_loop().call_soon(go_on.set)

    assert (await early, await late) == (None, "new")


async def test_a_failed_refresh_keeps_the_old_answer_and_says_so(sim, index, clock):
    (instance,) = sim.aws.seed_group(EAST, "old", 1)
    assert not (await index.group_of(instance)).stale
    sim.inject(LIST, error=THROTTLED)
    clock.now += LIFETIME

    hit, miss = await index.group_of(instance), await index.group_of("i-0")

    assert (hit.group.name, hit.stale, miss.group, miss.stale) == ("old", True, None, True)
    assert len(sim.ledger.calls) == 2
    clock.now += RETRY_AFTER
    assert not (await index.group_of(instance)).stale


async def test_with_no_old_answer_a_failure_is_not_taken_for_a_miss(sim, index):
    sim.inject(LIST, error=THROTTLED)
    for _ in range(3):
        with raising("throttled"):
            await index.group_of("i-0")
    assert len(sim.ledger.calls) == 1


async def test_discovery_never_mixes_two_clusters_or_two_regions(sim):
    enabled = {f"{DISCOVERY}enabled": "true"}
    of_eks = {"eks:cluster-name": "b", "eks:nodegroup-name": "gpus", f"{DISCOVERY}a": "owned"}
    sim.aws.seed_group(EAST, "a1", 1, enabled | {f"{DISCOVERY}a": "owned"})
    sim.aws.seed_group(EAST, "ab1", 1, enabled | {f"{DISCOVERY}ab": "owned"})
    sim.aws.seed_group(WEST, "a2", 1, enabled | {f"{DISCOVERY}a": "owned"})
    (instance,) = sim.aws.seed_group(EAST, "b1", 1, enabled | of_eks)
    aws = Aws(sim.environment())

    snapshot = await aws.groups(EAST).snapshot()

    found = {c: [group.name for group in snapshot.of_cluster(c)] for c in ("a", "b", "enabled")}
    assert found == {"a": ["a1"], "b": ["b1"], "enabled": []}
    assert (await aws.group_of(EAST, instance)).node_group == "gpus"
    assert (await aws.group_of(WEST, instance)).group is None


@pytest.fixture
def moto_url(monkeypatch):
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Could not find AMI")
async def test_against_moto(moto_url, clock):
    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
    ec2, scaling = (
        boto3.client(name, EAST, endpoint_url=moto_url, **keys) for name in ("ec2", "autoscaling")
    )
    machine = {"ImageId": "ami-12345678", "InstanceType": "m5.large"}
    scaling.create_launch_configuration(LaunchConfigurationName="nodes", **machine)
    for number in range(105):  # More than a page.
        scaling.create_auto_scaling_group(
            AutoScalingGroupName=f"g{number}",
            LaunchConfigurationName="nodes",
            MinSize=int(number % 26 == 0),
            MaxSize=2,
            AvailabilityZones=[f"{EAST}a"],
            Tags=[{"Key": f"{DISCOVERY}c{number % 2}", "Value": "owned"}],
        )
    loner = ec2.run_instances(MinCount=1, MaxCount=1, **machine)["Instances"][0]["InstanceId"]
    members = scaling.describe_auto_scaling_instances()["AutoScalingInstances"]
    truth = {each["InstanceId"]: each["AutoScalingGroupName"] for each in members} | {loner: None}
    aws = Aws({"AWS_ENDPOINT_URL": moto_url} | {name.upper(): key for name, key in keys.items()})
    index = GroupIndex(partial(aws.list_groups, EAST), clock)

    assert len(truth) == 6
    assert {instance: await name_of(index, instance) for instance in truth} == truth
    assert len((await index.snapshot()).of_cluster("c0")) == 53
    scaling.attach_instances(AutoScalingGroupName="g1", InstanceIds=[loner])
    assert await name_of(index, loner) is None
    clock.now += LIFETIME
    assert await name_of(index, loner) == "g1"
