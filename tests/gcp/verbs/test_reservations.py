import pytest

from moorage.model.errors import CloudError
from moorage.sim import StockRule

A, B = "us-central1-a", "us-central1-b"
RESERVED = {"gpu": "l4", "zones": A, "capacity": {"reservation": "ours"}}


async def test_a_reservation_in_another_zone_is_not_offered_here(google, sim, pool):
    sim.scenario.gcp.reservations = {"ours": B}
    with pytest.raises(CloudError) as refused:
        await google.start(pool(candidates=RESERVED))
    assert refused.value.info.class_ == "not_offered"
    assert "`zones`" in refused.value.info.advice
    assert (await google.up(pool(candidates=RESERVED | {"zones": B}))).phase == "ready"


async def test_a_reservation_that_fills_after_the_call_is_a_stockout(google, sim, pool):
    sim.scenario.gcp.full_reservation_fails = "operation"
    sim.scenario.stock.append(StockRule(type="ours"))
    desired = pool(candidates=RESERVED)
    ref = await google.start(desired)
    assert (await google.kind(ref).observe(ref, desired)).error.class_ == "stockout"
    sim.skip(200)
    failed = await google.settle(ref, desired)
    assert "CONDITION_NOT_MET" in failed.error.message
    assert (failed.phase, failed.error.class_) == ("failed", "stockout")


@pytest.mark.parametrize(
    ("api", "expected"),
    [({}, {"maxUnavailable": 1}), ({"upgradeSettings": {"maxSurge": 2}}, {"maxSurge": 2})],
)
async def test_it_upgrades_without_surge_unless_the_file_says(google, sim, pool, api, expected):
    made = await google.up(pool(candidates=RESERVED, api=api))
    settings = sim.gcp.pools()[-1].body["upgradeSettings"]
    assert {name: value for name, value in settings.items() if value} == expected
    assert (await google.look(made, pool(candidates=RESERVED))).changes == []
