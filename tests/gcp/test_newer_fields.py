"""GKE answers with fields that are newer than the installed SDK."""

from tests.support.stacks import cluster, pool, stack


async def test_a_section_that_holds_one_can_still_be_edited(world):
    def surging_by(nodes):
        return stack(main=cluster(), gpus=pool(api={"upgradeSettings": {"maxSurge": nodes}}))

    await world.ready(surging_by(1))
    [live] = [each for each in world.sim.gcp.pools() if "gpus" in each.name]
    live.body["upgradeSettings"]["settingOfNextYear"] = True

    await world.ready(surging_by(2))

    assert live.body["upgradeSettings"]["maxSurge"] == 2
