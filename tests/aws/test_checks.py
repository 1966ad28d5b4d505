"""What AWS is asked before anything is created."""

import pytest

from moorage.activities.providers.aws.checks import AwsChecks
from moorage.model.graph import CloudIdentity
from moorage.stackfile.kinds import MODELS
from tests.aws.driver import EAST, G5, G6, MODEL, WEST, endpoint, on
from tests.support.eks import eks_cluster, location, node_group
from tests.support.stacks import stack

DENIAL = {"status": 403, "code": "AccessDeniedException", "message": "No."}


def checks(aws, **written):
    specs = {key: MODELS[each["kind"]].model_validate(each) for key, each in written.items()}
    return AwsChecks(aws.registry.client("aws"), CloudIdentity(), specs)


async def refused(aws, spec):
    found = await checks(aws).refusals(spec)
    return {region: [bool(each) for each in errors] for region, errors in found.items()}


async def test_an_endpoint_with_no_quota_in_any_candidate_writes_nothing(world):
    world.set(quota=[{"metric": "ml.*", "limit": 1}])
    chat = {"kind": "sagemaker.endpoint", "model": MODEL, "instances": 2}

    report = await world.up(stack(chat=chat | {"candidates": [on(G5), on(G6, region=WEST)]}))

    assert (report.outcome, world.ledger.writes()) == ("no_capacity", [])
    advice = report.resources["chat"].error.advice
    assert f"`{G5} for endpoint usage` in {EAST} to at least 2" in advice
    assert f"`{G6} for endpoint usage` in {WEST} to at least 2" in advice


async def test_each_candidate_of_an_endpoint_is_held_to_its_own_quota(aws, sim):
    sim.scenario.quota = [{"metric": G5, "place": EAST, "limit": 1}]
    spec = endpoint(instances=2, candidates=[on(G5, G6), on(G5, region=WEST)])

    assert await refused(aws, spec) == {EAST: [True, False], WEST: [False]}
    assert await refused(aws, endpoint()) == {EAST: [False]}
    sim.inject("*:ListServiceQuotas", error=DENIAL, times="always")
    assert await refused(aws, spec) == {EAST: [False, False], WEST: [False]}


async def test_quotas_that_could_not_be_listed_are_asked_for_again(aws, sim):
    sim.scenario.quota = [{"metric": G5, "place": EAST, "limit": 1}]
    sim.inject("*:ListServiceQuotas", error=DENIAL)
    spec = endpoint(instances=2, candidates=[on(G5)])

    assert await refused(aws, spec) == {EAST: [False]}
    assert await refused(aws, spec) == {EAST: [True]}


@pytest.mark.parametrize(
    "api",
    [
        {"ServerlessConfig": {"MemorySizeInMB": 1024, "MaxConcurrency": 1}},
        {"CapacityReservationConfig": {"MlReservationArn": "arn"}},
    ],
)
async def test_a_serverless_or_reserved_variant_is_not_refused(aws, sim, api):
    sim.scenario.quota = [{"metric": "ml.*", "limit": 0}]

    assert await refused(aws, endpoint(variants=[{"name": "a", "api": api}])) == {EAST: [False]}


async def test_an_unknown_type_is_invalid_only_if_no_region_sells_it(aws, sim):
    main = eks_cluster(locations=[location(), location(WEST)])
    checker = checks(aws, main=main, gpus=node_group(candidates="g6.3xlarge"))
    group = checker.resources["gpus"]

    sim.scenario.not_offered = [{"place": "us-east-1*", "type": "g6.3xlarge"}]
    assert await checker.refusals(group) == {EAST: [None], WEST: [None]}

    sim.scenario.not_offered = [{"type": "g6.3xlarge"}]
    [error] = (await checker.refusals(group))[WEST]
    assert (error.class_, "no instance type g6.3xlarge" in error.message) == ("invalid", True)
    assert "did you mean `g6." in error.advice


@pytest.mark.slow
async def test_a_plan_asks_once_whether_a_type_is_real(world):
    await world.ready(stack(main=eks_cluster()))

    await world.plan(stack(main=eks_cluster(), gpus=node_group(candidates="g6.3xlarge")))

    names = [call.name for call in world.ledger.calls]
    assert names.count("ec2:DescribeInstanceTypeOfferings") == 1


@pytest.mark.parametrize(
    ("subnet", "fields", "warned"),
    [
        ("b-no-public-ip", {}, True),
        ("b-no-public-ip", {"candidates": on("g6.xlarge", subnets="subnet-us-east-1a")}, False),
        ("b-no-public-ip", {"api": {"launchTemplate": {"name": "own-network"}}}, False),
        ("b-private", {}, False),
        ("b", {}, False),
    ],
)
async def test_a_public_subnet_that_assigns_no_addresses_gets_a_warning(
    aws, subnet, fields, warned
):
    main = eks_cluster(locations=location(letters=["a", subnet]))

    findings = await checks(aws, main=main, gpus=node_group(**fields)).access(["main", "gpus"])

    assert [(each.keys, each.blocks) for each in findings] == [(["gpus"], False)] * warned
    assert all(f"subnet-us-east-1{subnet}" in str(each) for each in findings)


async def test_routes_that_may_not_be_read_hide_no_other_finding(aws, sim):
    sim.scenario.aws.missing_permissions = ["eks:CreateNodegroup"]
    sim.inject("ec2:DescribeRouteTables", error=DENIAL)
    main = eks_cluster(locations=location(letters=["a", "b-no-public-ip"]))

    [finding] = await checks(aws, main=main, gpus=node_group()).access(["gpus"])

    assert finding.error.class_ == "denied"
