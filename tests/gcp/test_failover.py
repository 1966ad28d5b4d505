"""Whole runs in which a candidate that cannot be had must not stop the next."""

from moorage.sim import StockRule
from tests.support.stacks import ZONES, cluster, pool, stack
from tests.support.world import outcomes


async def test_a_missing_and_a_full_reservation_fall_back_to_on_demand(world):
    world.sim.scenario.gcp.reservations = {"ours": ZONES[1]}
    world.sim.scenario.gcp.full_reservation_fails = "operation"
    world.sim.scenario.stock.append(StockRule(type="ours"))
    l4 = {"gpu": "l4", "zones": list(ZONES[:2]), "capacity": [{"reservation": "ours"}, "on-demand"]}

    report = await world.ready(stack(main=cluster(), gpus=pool(candidates=[l4])))

    assert outcomes(report) == ["not_offered", "stockout", "placed"]


async def test_a_machine_that_is_not_sold_on_demand_leaves_the_next_region_its_turn(world):
    world.sim.scenario.stock.append(StockRule(place="us-central1", capacity="spot"))
    zones = ["us-central1-a", "us-east4-a"]
    h200 = {"gpu": "h200", "count": 8, "zones": zones, "capacity": ["spot", "on-demand"]}

    report = await world.ready(stack(main=cluster(locations=zones), gpus=pool(candidates=[h200])))

    assert report.resources["gpus"].outputs["zone"] == "us-east4-a"
