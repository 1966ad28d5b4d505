"""A listing that fails is not an empty one, even for a kind that the file has dropped."""

import pytest

from tests.support.stacks import account, address, stack
from tests.support.world import explain

BOTH, FEWER = stack(nodes=account(), ingress=address()), stack(nodes=account())
OUTAGE = {"status": 503, "code": "UNAVAILABLE", "message": "The service is currently unavailable."}


async def test_down_asks_again_and_deletes_what_only_the_listing_shows(world):
    await world.ready(BOTH)
    world.sim.inject("*addresses.aggregatedList", error=OUTAGE)

    report = await (await world.other_install()).down(FEWER, yes=True)

    assert report.outcome == "deleted", explain(report)
    assert world.names() == []


@pytest.mark.slow
async def test_down_does_not_say_deleted_while_the_listing_fails(world):
    await world.ready(BOTH)
    world.sim.inject("*addresses.aggregatedList", error=OUTAGE, times="always")

    report = await (await world.other_install()).down(FEWER, yes=True)

    assert report.outcome == "failed"
    assert "gcp.address could not be listed" in report.error.message
    assert world.names() == ["t-ingress"]
