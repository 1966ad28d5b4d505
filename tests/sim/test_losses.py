"""The ledger's record of what was deleted or shrunk."""

import pytest

from tests.support.eks import eks_cluster, node_group
from tests.support.stacks import cluster, endpoint, pool, stack

SIZED = {
    "gke.node_pool": lambda size: stack(main=cluster(), gpus=pool(nodes=size)),
    "eks.node_group": lambda size: stack(main=eks_cluster(), gpus=node_group(nodes=size)),
    "sagemaker.endpoint": lambda size: stack(gpus=endpoint(instances=size)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", SIZED)
async def test_a_shrink_and_a_delete_are_each_recorded_once_with_what_ran(world, kind):
    await world.ready(SIZED[kind](2))
    assert world.ledger.losses(named="gpus") == []

    await world.ready(SIZED[kind](1), yes=True)
    await world.down("t")

    shrink, delete = [e for e in world.ledger.losses(named="gpus") if e.resource.kind == kind]
    assert (shrink.what, shrink.resource.asked, shrink.left) == ("shrink", 2, 1)
    assert shrink.resource.machines >= 2
    assert (delete.what, delete.resource.machines, delete.left) == ("delete", 1, 0)
    (first, two), (second, one) = delete.resource.filled
    assert (two, one) == (2, 1)
    assert delete.resource.made_at < first < shrink.time <= second < delete.time
