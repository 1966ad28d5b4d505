"""One install moves a pool after another has planned to keep it."""

import time

import pytest

from moorage.activities.providers.gcp.descriptions import Description
from tests.keep.support import CLOUDS, NO_SPOT, lose_spot, pools, settled, spot_stack
from tests.support.stacks import address, endpoint, out
from tests.support.waiting import until
from tests.support.world import actions, explain

pytestmark = pytest.mark.slow

NO_ENDPOINT = out("*", type="ml.g5.xlarge")


def relabelled(document, value):
    """The pool's edit waits for an endpoint, which the test holds up."""
    gpus = document["resources"]["gpus"] | {"labels": {"team": value}, "after": "chat"}
    chat = endpoint(placement={"wait": "1h"})
    return document | {"resources": document["resources"] | {"gpus": gpus, "chat": chat}}


def pool_names(world):
    return [name for name in world.names() if "-gpus-" in name]


async def start_held_up(install, document, **options):
    run = await install.start(document, **options)
    await install.row_when("t", "chat", lambda row: row.attempts)
    return run


async def assert_edits_the_successor(world, install, run, document):
    [successor] = pool_names(world)
    made = len(world.ledger.created(named="-gpus-"))
    world.sim.restock()

    report = await run.result()

    assert report.outcome == "ready", explain(report)
    assert report.resources["gpus"].outputs["name"] == successor
    assert actions(report.plan).items() >= {"chat": "create", "gpus": "update"}.items()
    assert pool_names(world) == [successor]
    assert len(world.ledger.created(named="-gpus-")) == made
    assert actions(await install.plan(document)) == {}


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("value", ["ml", "${chat.name}"], ids=["known", "known later"])
async def test_an_edit_goes_to_the_pool_that_a_heal_has_made_since_the_plan(world, cloud, value):
    await world.ready(spot_stack(cloud))
    world.set(stock=NO_ENDPOINT)
    other, document = await world.other_install(), relabelled(spot_stack(cloud), value)
    run = await start_held_up(other, document)

    lose_spot(world, stock=[*NO_SPOT, *NO_ENDPOINT])
    await settled(world, ("on-demand", 2))

    await assert_edits_the_successor(world, other, run, document)


async def test_an_edit_goes_to_the_pool_whose_trial_has_ended_since_the_plan(world):
    returning = spot_stack(keep={"return": "1s", "trial": "1h", "drain": False})
    world.set(stock=[*NO_SPOT, *NO_ENDPOINT])
    await world.ready(returning)
    world.set(stock=NO_ENDPOINT)
    await until(lambda: pools(world) == [("on-demand", 2), ("spot", 2)])
    await settled(world, ("on-demand", 2), ("spot", 2))
    other, document = await world.other_install(), relabelled(returning, "ml")
    run = await start_held_up(other, document)

    await world.ready(spot_stack(keep={"return": "1s", "trial": "1s", "drain": False}))
    await settled(world, ("spot", 2))

    await assert_edits_the_successor(world, other, run, document)


async def test_the_approval_of_a_shrink_does_not_pass_to_the_successor(world):
    await world.ready(spot_stack())
    world.set(stock=NO_ENDPOINT)
    other, document = await world.other_install(), relabelled(spot_stack(nodes=1), "ml")
    run = await start_held_up(other, document, reviewed=(await other.plan(document)).digest)

    lose_spot(world, stock=[*NO_SPOT, *NO_ENDPOINT])
    await settled(world, ("on-demand", 2))
    world.sim.restock()

    assert (await run.result()).outcome == "needs_approval"
    assert pools(world) == [("on-demand", 2)]


async def test_what_was_replaced_on_request_is_not_replaced_again(world):
    document = spot_stack()
    document["resources"]["ip"] = address()
    await world.ready(document)
    world.set(stock=NO_ENDPOINT)
    other, document = await world.other_install(), relabelled(document, "ml")
    run = await start_held_up(other, document, yes=True, replace=["ip"])

    lose_spot(world, stock=[*NO_SPOT, *NO_ENDPOINT])
    await settled(world, ("on-demand", 2))

    await assert_edits_the_successor(world, other, run, document)
    assert len(world.ledger.created(named="-ip")) == 2


async def test_the_time_spent_before_a_second_plan_does_not_count_against_the_ttl(world):
    await world.ready(spot_stack())
    world.set(stock=NO_ENDPOINT)
    other, document = await world.other_install(), relabelled(spot_stack(top={"ttl": "1h"}), "ml")
    document["resources"] |= {"early": address(), "late": address(after="gpus")}
    run = await start_held_up(other, document)

    held_since = time.time()
    lose_spot(world, stock=[*NO_SPOT, *NO_ENDPOINT])
    await settled(world, ("on-demand", 2))
    held_for = time.time() - held_since

    await assert_edits_the_successor(world, other, run, document)
    # An address's description cannot change, so it still has the expiry that it was made with.
    descriptions = [each.body["description"] for each in world.ledger.created("gcp.address")]
    early, late = (Description.read(each).ownership.expires for each in descriptions)
    assert late - early >= int(held_for)
