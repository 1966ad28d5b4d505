"""The network adapter, through the SDK against the simulator."""

from collections import Counter
from types import SimpleNamespace

import boto3
import pytest

from moorage.activities.providers.aws import permissions, tags
from moorage.activities.providers.aws.network.parts import CLUSTER_TAG, Ec2
from moorage.activities.providers.aws.network.teardown import remove_loose
from moorage.activities.providers.base import DesiredResource
from moorage.model.graph import CloudIdentity
from moorage.model.resource import Ownership
from moorage.stackfile.kinds import MODELS
from tests.aws.driver import EAST, TERRITORY, WEST, Driver, effects, raising, want
from tests.aws.networks import build, destroy, network
from tests.aws.test_asg_index import moto_url  # noqa: F401
from tests.support.eks import G6, eks_cluster, node_group

P5 = "p5.48xlarge"
WHOLE = {
    **{"ec2.vpc": 1, "ec2.subnet": 4, "ec2.route_table": 2, "ec2.security_group": 1},
    **{"ec2.internet_gateway": 1, "ec2.address": 1, "ec2.nat_gateway": 1},
    "ec2.network_interface": 1,
}
CREATES = ["CreateVpc", "CreateSubnet", "CreateInternetGateway", "CreateRouteTable"]
CREATES += ["AllocateAddress", "CreateNatGateway"]
CHANGES = ["ModifyVpcAttribute", "AttachInternetGateway", "AssociateRouteTable", "CreateRoute"]
DELETES = ["DeleteNatGateway", "DeleteSubnet", "DeleteRouteTable", "DetachInternetGateway"]
DELETES += ["DisassociateRouteTable", "DeleteInternetGateway", "ReleaseAddress", "DeleteVpc"]


@pytest.fixture
def adapter(aws):
    return aws.registry.adapter("aws.network")


def census(sim):
    return Counter(each.kind for each in sim.ledger.live())


def sell_only_in(sim, instance_type, letters):
    others = set("abcdef") - set(letters)
    sim.scenario.not_offered = [{"place": EAST + each, "type": instance_type} for each in others]


def ways_out(sim):
    """Each subnet's zone and load balancer tag, and the kind of gateway that it leads to."""
    tables = {
        association.get("SubnetId"): each.body
        for each in sim.ledger.live("ec2.route_table")
        for association in each.body["Associations"]
    }
    found = set()
    for subnet in sim.ledger.live("ec2.subnet"):
        (route,) = tables.get(subnet.name, tables[None])["Routes"]
        (role,) = (key for key in tags.from_list(subnet.body["Tags"]) if "/role/" in key)
        gateway = route.get("GatewayId") or route["NatGatewayId"]
        assert route["State"] == "active"
        found.add((subnet.body["AvailabilityZone"][-1], role.rpartition("/")[2], gateway[:3]))
    return found


def in_zones(letters):
    return {(z, *way) for z in letters for way in (("elb", "igw"), ("internal-elb", "nat"))}


async def cluster_in(aws, vpc):
    spec = MODELS["eks.cluster"].model_validate(eks_cluster(locations=[WEST, EAST], network=vpc))
    desired = want(spec, "main")
    return desired, await aws.converge(desired)


async def test_subnets_are_where_the_gpus_are_and_where_a_control_plane_can_be(aws, sim):
    sell_only_in(sim, P5, "ce")  # EKS refuses us-east-1e.

    made = await build(aws, network(instance_types=[P5, "m6i.large"], tags={"team": "ml"}))

    vpc = aws.body("ec2.vpc")
    assert made.outputs == {"name": "demo-net", "id": vpc["VpcId"], "region": EAST} | {
        "cidr": "10.0.0.0/16"
    }
    assert vpc["EnableDnsSupport"] and vpc["EnableDnsHostnames"]
    assert ways_out(sim) == in_zones("ace")
    assert tags.from_list(aws.body("ec2.nat_gateway")["Tags"])["team"] == "ml"

    await destroy(aws, made.ref)
    assert sim.ledger.live() == []
    called = {call.name.replace("elbv2:", "elb:") for call in sim.ledger.calls}
    allowed = permissions.needed_actions(network().spec)
    assert called <= {each.replace("elasticloadbalancing:", "elb:") for each in allowed}


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        *((call, {"lose_reply": True}) for call in CREATES + CHANGES),
        *((call, {"land_after": 5000}) for call in CREATES),
    ],
)
async def test_a_write_whose_outcome_is_unknown_leaves_no_duplicate(aws, sim, call, fault):
    sim.inject(f"ec2:{call}", **fault)

    first = await build(aws, network(), crashes="lose_reply" in fault)
    sim.skip(6000)
    second = await build(Driver(sim), network())

    assert (census(sim), ways_out(sim)) == (WHOLE, in_zones("ab"))
    assert first.outputs == second.outputs


@pytest.mark.parametrize("call", DELETES)
async def test_a_delete_that_was_killed_is_finished_with_no_record(aws, sim, adapter, call):
    ref = (await build(aws, network())).ref
    if call != "DeleteNatGateway":
        with raising("conflict", "NAT gateway"):
            await adapter.delete(ref)
        sim.skip(100)
    sim.inject(f"ec2:{call}", lose_reply=True)
    with raising("transient"):
        await adapter.delete(ref)

    other = Driver(sim)
    for found in await other.registry.adapter("aws.network").discover(TERRITORY, None):
        await destroy(other, found)

    assert sim.ledger.live() == []


@pytest.mark.parametrize(
    "read", ["ec2:DescribeSubnets", "eks:ListClusters", "elbv2:DescribeLoadBalancers"]
)
async def test_one_failed_read_does_not_cost_a_step_all_its_others(aws, sim, adapter, read):
    ref = (await build(aws, network())).ref
    sim.inject(read, error={"status": 503, "message": "Try again."})

    with raising("conflict", "NAT gateway"):
        await adapter.delete(ref)

    sim.inject(read, error={"status": 503, "message": "Try again."}, times="always")
    with raising("transient"):
        await adapter.delete(ref)


async def test_an_address_that_lands_after_the_vpc_has_gone_is_found(aws, sim, adapter):
    sim.inject("ec2:AllocateAddress", land_after=50_000)
    await destroy(aws, (await build(aws, network())).ref)
    sim.skip(60_000)
    assert census(sim) == {"ec2.address": 1}

    (found,) = await adapter.discover(TERRITORY, "demo")
    await destroy(aws, found)

    assert sim.ledger.live() == []


async def test_an_old_read_does_not_make_the_nat_gateways_address_a_spare(aws, sim):
    sim.inject(
        "ec2:CreateNatGateway", error={"status": 403, "message": "Not authorized"}, times="always"
    )
    with raising("denied"):
        await build(aws, network())
    sim.scenario.faults.clear()
    sim.inject("ec2:DescribeAddresses", stale=100_000, times="always")

    assert (await build(aws, network())).phase == "ready"

    assert any(call.stale for call in sim.ledger.calls)
    assert not sim.ledger.writes("ec2:ReleaseAddress")


async def test_an_address_that_has_come_into_use_is_a_conflict_and_no_denial(aws, sim):
    await build(aws, network())
    [address] = (each.name for each in sim.ledger.live() if each.kind == "ec2.address")

    with raising("conflict", "in use"):
        await remove_loose(Ec2(aws.registry.adapter("aws.network").cloud, EAST), [address])


@pytest.mark.parametrize("quota", ["vpcs_per_region", "addresses_per_region"])
async def test_a_full_account_is_a_quota_error(aws, sim, quota):
    setattr(sim.scenario.aws, quota, 0)

    with raising("quota", "maximum number"):
        await build(aws, network())


async def test_a_nat_gateway_that_fails_is_made_again_but_not_without_end(aws, sim):
    sim.inject("ec2:CreateNatGateway", fail={"message": "no room"}, times=3)
    assert "no room" in (await build(aws, network())).error.message

    sim.skip(3600)
    sim.inject("ec2:CreateNatGateway", fail={"message": "no room"})
    assert (await build(aws, network())).phase == "ready"
    assert census(sim) == WHOLE


async def test_a_nat_gateway_that_someone_deleted_is_put_back(aws, sim):
    await build(aws, network())
    await aws.call("ec2", "DeleteNatGateway", NatGatewayId=aws.names("ec2.nat_gateway")[0])

    await build(aws, network())

    assert (census(sim), ways_out(sim)) == (WHOLE, in_zones("ab"))


async def test_what_changes_in_place_and_what_replaces(aws, sim, adapter):
    ref = (await build(aws, network(tags={"a": "1"}))).ref

    moved = await adapter.observe(ref, network(cidr="10.1.0.0/16", regions=WEST))
    await build(aws, network(tags={"b": "2"}))

    assert effects(moved) == {"cidr": "replace", "regions": "replace"}
    assert {"a", "b"} & tags.from_list(aws.body("ec2.address")["Tags"]).keys() == {"b"}
    assert sim.ledger.losses() == []


async def test_a_released_network_can_be_adopted(aws, adapter):
    ref = (await build(aws, network())).ref

    await adapter.set_ownership(ref, None)
    assert await adapter.discover(TERRITORY, None) == []
    await adapter.set_ownership(ref, Ownership(stack="other", key="net"))

    assert (await adapter.observe(ref, None)).ref.ownership.stack == "other"


async def test_a_later_group_gets_a_new_zone_and_the_cluster_stays(aws, sim):
    sell_only_in(sim, P5, "e")
    vpc = (await build(aws, network())).outputs["id"]
    desired, cluster = await cluster_in(aws, vpc)

    await build(aws, network(instance_types=P5))

    async def zones(instance_type):
        spec = MODELS["eks.node_group"].model_validate(node_group(candidates=instance_type))
        group = DesiredResource("demo", "gpus", spec, CloudIdentity(), cluster.outputs)
        offerings = await aws.registry.adapter(spec.kind).offerings(group, 1)
        return [each.candidate.zones[0][-1] for each in offerings]

    assert (await zones(P5), await zones(G6)) == (["e"], ["a", "b", "e"])
    assert cluster.outputs["region"] == EAST
    assert (await aws.converge(desired)).changes == []
    assert sim.ledger.losses() == []


async def test_a_cluster_in_a_vpc_that_is_nowhere_is_refused(aws):
    with raising("not_found", f"no vpc-1 in {WEST} or {EAST}"):
        await cluster_in(aws, "vpc-1")


@pytest.mark.parametrize("user", ["cluster", "balancer", "new balancer", "interface", "group"])
async def test_a_delete_touches_nothing_while_the_vpc_is_in_use(aws, sim, adapter, user):
    made = await build(aws, network())
    vpc = made.outputs["id"]
    _, cluster = await cluster_in(aws, vpc)
    sim.aws.add_load_balancer(vpc, "ours", cluster="demo-main")
    if user != "cluster":
        await aws.remove(cluster.ref)
    if user == "interface":
        await aws.call("ec2", "CreateNetworkInterface", SubnetId=aws.names("ec2.subnet")[0])
    elif user == "group":
        await aws.call("ec2", "CreateSecurityGroup", VpcId=vpc, GroupName="db", Description="db")
    elif user != "cluster":
        sim.aws.add_load_balancer(vpc, "theirs", cluster="demo-main-2", classic=user == "balancer")
    sim.skip(100)
    writes = len(sim.ledger.writes())

    with raising("conflict", user.split()[-1]):
        await adapter.delete(made.ref)

    assert len(sim.ledger.writes()) == writes


async def test_a_delete_removes_what_the_stacks_own_cluster_left(aws, sim):
    made = await build(aws, network())
    _, cluster = await cluster_in(aws, made.outputs["id"])
    for name, classic in (("old", True), ("new", False)):
        sim.aws.add_load_balancer(made.outputs["id"], name, cluster="demo-main", classic=classic)
    leaked = tags.as_list({"cluster.k8s.amazonaws.com/name": "demo-main"})
    await aws.call(
        *("ec2", "CreateNetworkInterface"),
        SubnetId=aws.names("ec2.subnet")[0],
        TagSpecifications=[{"ResourceType": "network-interface", "Tags": leaked}],
    )
    await aws.remove(cluster.ref)

    await destroy(aws, made.ref)

    assert sim.ledger.live() == []


async def test_an_empty_note_claims_nothing(aws, adapter):
    made = await build(aws, network())
    vpc = made.outputs["id"]
    await aws.call("ec2", "CreateTags", Resources=[vpc], Tags=tags.as_list({CLUSTER_TAG: ""}))
    await aws.call("ec2", "CreateSecurityGroup", VpcId=vpc, GroupName="db", Description="db")
    aws.sim.skip(100)

    with raising("conflict", r"is used by the security group"):
        await adapter.delete(made.ref)


async def test_clusters_that_left_nothing_are_forgotten_before_the_tags_run_out(aws, sim):
    vpc = (await build(aws, network())).outputs["id"]
    notes = {f"{CLUSTER_TAG}{number}": f"old-{number}" for number in range(10)}
    await aws.call("ec2", "CreateTags", Resources=[vpc], Tags=tags.as_list(notes))
    sim.aws.add_load_balancer(vpc, "left", cluster="old-3")
    sim.skip(100)

    await cluster_in(aws, vpc)

    tagged = tags.from_list(aws.body("ec2.vpc")["Tags"])
    assert {tagged[key] for key in tagged if key.startswith(CLUSTER_TAG)} == {"old-3", "demo-main"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Could not find AMI")
async def test_against_moto(moto_url):  # noqa: F811
    keys = {"AWS_ACCESS_KEY_ID": "fake", "AWS_SECRET_ACCESS_KEY": "fake"}
    environment = keys | {"AWS_ENDPOINT_URL": moto_url}
    ec2 = boto3.client("ec2", EAST, endpoint_url=moto_url, **{k.lower(): keys[k] for k in keys})

    def skip(seconds):
        """EC2 frees a deleted NAT gateway's address, and moto does not."""
        if any(nat["State"] == "deleted" for nat in ec2.describe_nat_gateways()["NatGateways"]):
            for each in ec2.describe_addresses()["Addresses"]:
                if each.get("AssociationId"):
                    ec2.disassociate_address(AssociationId=each["AssociationId"])

    aws = Driver(SimpleNamespace(environment=lambda: environment, skip=skip))
    adapter = aws.registry.adapter("aws.network")

    made = await build(aws, network(instance_types="m5.large"))
    assert await adapter.discover(TERRITORY, "demo") == [made.ref]
    await destroy(aws, made.ref)

    assert await adapter.discover(TERRITORY, "demo") == []
