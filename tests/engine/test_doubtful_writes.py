"""Writes whose answer was lost or wrong, and reads that lag."""

import asyncio

from tests.support.stacks import address, stack

LATE = 12
BROKE = {"status": 500, "message": "Internal error encountered."}


async def test_a_write_that_was_sent_again_cannot_undo_what_follows_by_landing_late(world):
    remade, unmade = stack("remade", ingress=address()), stack("unmade", ingress=address())
    world.sim.inject("globalAddresses.insert", target="unmade-", land_after=LATE)
    world.sim.inject("globalAddresses.delete", target="remade-", land_after=LATE)

    async def up_and_down(document):
        await world.ready(document)
        assert (await world.down(document)).outcome == "deleted"

    async def down_and_up():
        await up_and_down(remade)
        await world.ready(remade)

    await asyncio.gather(up_and_down(unmade), down_and_up())
    world.sim.skip(LATE)

    assert world.names() == ["remade-ingress"]


async def test_a_create_that_was_answered_with_a_500_may_have_happened(world):
    world.sim.inject("globalAddresses.insert", error_after=BROKE)
    world.sim.after(
        "globalAddresses.insert",
        lambda _: world.sim.inject("globalAddresses.get", error=BROKE, times=3),
    )

    report = await world.up(stack(ingress=address()))
    await world.cleaned("t")

    assert world.names() == (["t-ingress"] if report.outcome == "ready" else [])
