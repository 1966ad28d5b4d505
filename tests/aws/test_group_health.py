"""What a node group's launches and health issues are taken to mean."""

import pytest

from moorage.model.location import SearchScope
from moorage.stackfile.kinds import MODELS
from tests.aws.driver import want
from tests.support.eks import EAST, G6, eks_cluster, node_group
from tests.support.stacks import stack
from tests.support.world import explain, outcomes

FREE_PLAN = "InvalidParameterCombination - The type is not eligible for Free Tier."


@pytest.fixture
async def main(aws):
    return await aws.converge(want(MODELS["eks.cluster"](**eks_cluster()), "main"))


@pytest.fixture
def groups(aws):
    return aws.registry.adapter("eks.node_group")


def group(main, **fields):
    return want(MODELS["eks.node_group"](**node_group(**fields)), "gpus", parent=main.outputs)


async def begun(aws, groups, desired):
    """The group once it has tried a launch, and long before EKS gives up."""
    ref = await aws.first_option(desired)
    await groups.create(desired, ref)
    aws.sim.skip(60)
    return await groups.observe(ref, desired)


async def test_an_incurable_launch_failure_ends_the_run_before_eks_reports_it(world):
    world.sim.scenario.aws.launch_error = FREE_PLAN
    world.sim.scenario.durations.stockout = 3600

    report = await world.up(stack(main=eks_cluster(), gpus=node_group()))

    assert (outcomes(report), FREE_PLAN in explain(report)) == (["denied"], True)
    assert len(world.ledger.created("eks.node_group")) == 1


async def test_an_unknown_launch_failure_is_shown_and_may_pass(aws, sim, groups, main):
    sim.scenario.aws.launch_error = "The flux is misaligned."

    seen = await begun(aws, groups, group(main))

    assert (seen.status, seen.error.class_) == ("CREATING", "internal")
    assert "The flux is misaligned." in seen.waiting_for
    sim.scenario.aws.launch_error = ""
    assert (await aws.converge(group(main), seen.ref)).phase == "ready"


async def test_a_new_groups_stockout_is_seen_although_modified_at_moves(aws, sim, groups, main):
    sim.scenario.stock = [{"type": G6, "count": 0}]

    seen = await begun(aws, groups, group(main))

    assert (seen.status, seen.error.class_) == ("CREATING", "stockout")


async def test_an_earlier_stockout_does_not_fail_a_later_growth(aws, sim, groups, main):
    async def resize(nodes, seconds):
        desired = group(main, nodes=nodes)
        before = await groups.observe(ref, desired)
        await groups.update(desired, before, before.changes)
        sim.skip(seconds)
        return await groups.observe(ref, desired)

    sim.scenario.stock = [{"type": G6, "count": 2}]
    ref = (await aws.converge(group(main))).ref
    sim.scenario.stock = [{"type": G6, "count": 1}]
    assert (await resize(2, 3000)).error.class_ == "stockout"
    back = await resize(1, 400)
    assert (back.status, back.phase) == ("DEGRADED", "ready")

    sim.scenario.stock, sim.scenario.durations.node_pool = [], 2000
    growing = await resize(2, 400)

    assert (growing.status, growing.phase, growing.error) == ("DEGRADED", "pending", None)
    sim.skip(2000)
    grown = await groups.observe(ref, group(main, nodes=2))
    assert (grown.status, grown.running) == ("ACTIVE", 2)


async def test_a_failed_delete_is_named_and_the_next_down_tries_again(world):
    await world.ready(stack(main=eks_cluster(), gpus=node_group()))
    failure = {"code": "Ec2SecurityGroupDeletionFailure", "message": "sg-1 has a dependent object"}
    world.sim.inject("eks:DeleteNodegroup", fail=failure)

    report = await world.down("t")

    assert (report.outcome, failure["message"] in explain(report)) == ("failed", True)
    assert len(world.ledger.writes("eks:DeleteNodegroup")) == 1
    assert (await world.down("t")).outcome == "deleted"


async def test_a_cluster_of_others_that_may_not_be_read_is_passed_over(aws, sim, groups, main):
    denial = {"status": 403, "code": "AccessDeniedException", "message": "No."}
    sim.inject("eks:ListNodegroups", error=denial, times="always")

    assert await groups.discover(SearchScope.of(regions=[EAST]), "other") == []


async def test_a_group_of_no_nodes_is_awaited_and_may_fail(aws, sim, groups, main):
    """EKS has been seen to try one instance first."""
    sim.scenario.durations.node_pool = 600
    failure = {"code": "AsgInstanceLaunchFailures", "message": "InsufficientInstanceCapacity"}
    sim.inject("eks:CreateNodegroup", fail=failure)
    desired = group(main, nodes=0)

    seen = await begun(aws, groups, desired)
    failed = await aws.converge(desired, seen.ref)

    assert (seen.phase, failed.phase, failed.error.class_) == ("pending", "failed", "stockout")
