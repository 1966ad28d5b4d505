"""Calls grow in step with a stack's size.

Each limit is for one resource. It leaves room for a busy machine's extra polls, but less than
`COUNT`, which is what it would cost if each resource read all the others once.
"""

from collections import Counter

import pytest

from moorage.sim.scenario import Durations
from tests.keep.support import CLOUDS, is_idle, lose_spot, pools, spot_stack
from tests.support.stacks import endpoint, scaling, stack
from tests.support.waiting import until
from tests.support.world import actions

pytestmark = pytest.mark.slow

COUNT = 12


@pytest.fixture(autouse=True)
def no_waiting(world):
    """So that the counts depend little on the machine's speed."""
    world.set(durations=dict.fromkeys(Durations.model_fields, 0))


class Meter:
    def __init__(self, ledger):
        self._ledger, self._seen = ledger, len(ledger.calls)

    def assert_at_most(self, each):
        """Of the calls since the last time."""
        names = [call.name for call in self._ledger.calls[self._seen :]]
        self._seen += len(names)
        assert len(names) <= each * COUNT, Counter(names).most_common()


def spot_pools(cloud, **fields):
    document = spot_stack(cloud, **fields)
    pool = document["resources"].pop("gpus")
    document["resources"] |= {f"gpus-{n}": pool for n in range(COUNT)}
    return document


async def test_endpoints_with_two_candidates_and_a_policy(world):
    candidates = [
        {"region": "us-east-1", "instance_types": [each]}
        for each in ("ml.g5.xlarge", "ml.g6.xlarge")
    ]
    document = stack(
        **{f"chat{n}": endpoint(candidates=candidates) for n in range(COUNT)},
        **{f"load{n}": scaling(endpoint=f"chat{n}") for n in range(COUNT)},
    )
    meter = Meter(world.ledger)

    await world.ready(document)
    meter.assert_at_most(22)

    await world.ready(document)
    meter.assert_at_most(10)

    await (await world.other_install()).ready(document)
    meter.assert_at_most(9)

    await world.down(document, yes=True)
    assert world.names() == []
    meter.assert_at_most(38)


@pytest.mark.parametrize("cloud", CLOUDS)
async def test_pools_that_all_lose_their_spot_machines(world, cloud):
    document, meter = spot_pools(cloud), Meter(world.ledger)

    await world.ready(document)
    meter.assert_at_most(20)

    await world.ready(document)
    meter.assert_at_most(6)

    lose_spot(world)
    await until(lambda: pools(world) == [("on-demand", 2)] * COUNT)
    await until(lambda: is_idle(world))
    meter.assert_at_most(31)

    await world.down(document, yes=True)
    assert world.names() == []
    meter.assert_at_most(18)


async def test_planning_to_heal_pools_that_fill_the_limit(world):
    document = spot_pools("gke", top={"limits": {"gpus": 2 * COUNT}}, keep={"heal": "1h"})
    await world.ready(document)
    lose_spot(world)
    await world.report_when(
        "t", lambda report: sum(r.state == "degraded" for r in report.resources.values()) == COUNT
    )
    meter = Meter(world.ledger)

    plan = await world.plan(document)

    assert list(actions(plan).values()) == ["replace"] * COUNT
    meter.assert_at_most(23)
