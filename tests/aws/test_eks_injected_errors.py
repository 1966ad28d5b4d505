"""Each EKS and Auto Scaling error of the corpus gets the behaviour of its class."""

import json

import pytest

from tests.support.eks import EAST, G6, WEST, eks_cluster, location, node_group, subnets
from tests.support.shared import shared
from tests.support.stacks import stack
from tests.support.world import explain, outcomes

pytestmark = pytest.mark.slow

DOCUMENT = stack(main=eks_cluster(locations=[location(), location(WEST)]), gpus=node_group())


def inject(world, name):
    """What a status or a scaling activity says is injected as the fate of the group's create."""
    lines = shared("corpus/aws-errors.jsonl").read_text().splitlines()
    [case] = [case for case in map(json.loads, lines) if case["id"] == name]
    told = {"message": case["message"], "code": case["code"] or "AsgInstanceLaunchFailures"}
    if case["via"] == "http":
        world.sim.inject(case["call"], error=told | {"status": case["http_status"]})
    else:
        world.sim.inject("eks:CreateNodegroup", fail=told)
    return case


@pytest.mark.parametrize(
    "name",
    [
        "eks-role-not-assumable",
        "eks-cluster-not-active",
        "eks-nodegroups-attached",
        "asg-rate-exceeded",
    ],
)
async def test_a_passing_fault_is_waited_out_in_place(world, name):
    case = inject(world, name)

    await world.ready(DOCUMENT)
    assert (await world.down("t")).outcome == "deleted"

    assert case["message"] in str([call.error for call in world.ledger.calls])
    assert [each.place for each in world.ledger.created("eks.*")] == [EAST, "us-east-1a"]


@pytest.mark.parametrize(
    ("name", "key", "places"),
    [
        ("eks-zone-unsupported", "main", [WEST, "us-west-2a"]),
        ("eks-launch-no-capacity", "gpus", [EAST, "us-east-1b"]),
        ("eks-launch-vcpu-limit", "gpus", [EAST, "us-east-1b"]),
        ("asg-spot-unfulfillable", "gpus", [EAST, "us-east-1b"]),
        ("asg-type-not-in-zone", "gpus", [EAST, "us-east-1b"]),
    ],
)
async def test_a_shortage_fails_over(world, name, key, places):
    case = inject(world, name)

    report = await world.ready(DOCUMENT)
    await world.cleaned("t")

    assert outcomes(report, key) == [case["class"], "placed"]
    assert [each.place for each in world.ledger.live("eks.*")] == places


async def test_nodes_that_do_not_join_spare_the_other_candidates(world):
    inject(world, "eks-nodes-did-not-join")

    report = await world.up(DOCUMENT)

    assert (report.outcome, outcomes(report)) == ("failed", ["invalid"])


async def test_a_name_that_is_taken_but_never_shows_is_reported(world):
    case = inject(world, "eks-nodegroup-exists")
    gpus = node_group(timeout="2s", candidates={"instance_types": G6, "subnets": subnets("a")})

    report = await world.up(stack(main=eks_cluster(), gpus=gpus))

    assert report.outcome == "failed", explain(report)
    assert case["message"] in report.resources["gpus"].error.message
