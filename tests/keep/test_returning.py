"""A resource on a lesser candidate goes back to a better one, and never has fewer machines."""

import pytest

from moorage.handlers.state import StateHandlers
from tests.keep.support import (
    CLOUDS,
    NO_SPOT,
    capacity_of,
    is_idle,
    pools,
    reasons,
    settled,
    spot_stack,
)
from tests.support.stacks import endpoint, out, scaling, stack
from tests.support.waiting import until
from tests.support.world import actions

pytestmark = pytest.mark.slow

SOON = {"return": "1s", "trial": "1s", "drain": False}
ON_TRIAL = [("on-demand", 2), ("spot", 2)]


async def fall_back(world, document):
    world.set(stock=NO_SPOT)
    await world.ready(document)
    world.sim.restock()


async def start_trial(world, document):
    await fall_back(world, document)
    record = world.client.get_workflow_handle("t:record")

    async def is_on_trial():
        return (await record.query(StateHandlers.record)).refs("trial")

    await until(is_on_trial)
    await settled(world, *ON_TRIAL)


@pytest.mark.parametrize("cloud", CLOUDS)
async def test_the_old_pool_goes_only_once_the_better_one_has_stayed_whole(world, cloud):
    await fall_back(world, spot_stack(cloud, keep=SOON))

    await until(lambda: pools(world) == [("spot", 2)])

    report = await world.report_when("t", lambda report: report.moves)
    assert reasons(report) == [("return", "on-demand", "spot")]
    new = world.ledger.created(named="gpus")[-1]
    losses = world.ledger.losses(named="gpus")  # A failed try at spot may have filled too.
    [loss] = [each for each in losses if capacity_of(each.resource) == "on-demand"]
    assert new.number in loss.beside
    assert loss.time >= new.filled[0][0] + 1


async def test_a_pool_on_trial_is_no_change_to_anyone_and_is_dropped_if_it_loses_a_node(world):
    document = spot_stack(keep=SOON | {"trial": "1h"})
    await start_trial(world, document)

    for install in (world, await world.other_install()):
        assert actions(await install.plan(document)) == {}
    await world.ready(document)
    assert pools(world) == ON_TRIAL
    [_, trial] = [each for each in world.ledger.live() if "-gpus-" in each.name]
    world.set(stock=NO_SPOT)
    world.sim.interrupt(count=1)

    await until(lambda: trial.number in [e.resource.number for e in world.ledger.losses()])
    assert pools(world)[0] == ("on-demand", 2)
    assert (await world.stacks.status("t")).moves == []


async def test_a_pool_on_trial_goes_with_its_setting(world):
    await start_trial(world, spot_stack(keep=SOON | {"trial": "1h"}))

    await world.ready(spot_stack())

    assert pools(world) == [("on-demand", 2)]


async def test_a_pool_on_trial_goes_with_its_stack(world):
    await start_trial(world, spot_stack(keep=SOON | {"trial": "1h"}))

    assert (await world.down("t")).outcome == "deleted"

    assert world.ledger.live() == []


async def test_an_endpoint_returns_to_its_first_type_in_place_and_keeps_its_scaling(world):
    world.set(stock=out("*", type="ml.g6.xlarge"))
    chat = endpoint(["ml.g6.xlarge", "ml.g5.xlarge"], keep={"return": "1s"})
    document = stack(chat=chat, load=scaling())
    report = await world.ready(document)
    assert report.resources["chat"].outputs["instance_type"] == "ml.g5.xlarge"
    [first] = world.ledger.live("sagemaker.endpoint")
    await until(lambda: world.ledger.writes("*UpdateEndpoint"))  # A try that finds nothing.

    world.sim.restock()

    report = await world.report_when("t", lambda report: report.moves and report.finished)
    assert [move.after["instance_type"] for move in report.moves] == ["ml.g6.xlarge"]
    assert [each.number for each in world.ledger.live("sagemaker.endpoint")] == [first.number]
    await until(lambda: is_idle(world))
    assert actions(await world.plan(document)) == {}
