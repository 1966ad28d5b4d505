import pytest

from moorage.decisions.preemption import Victim, victims
from moorage.sim import QuotaRule
from moorage.sim.gcp_scenario import OpenReservation


@pytest.mark.parametrize(("preemptible", "room", "taken"), [(0, 1, [1]), (8, 6, None)])
async def test_spot_uses_the_ordinary_quota_only_if_it_has_none(
    google, sim, pool, preemptible, room, taken
):
    sim.scenario.quota.append(QuotaRule(metric="NVIDIA_L4_GPUS", limit=3))
    sim.scenario.quota.append(QuotaRule(metric="PREEMPTIBLE_NVIDIA_L4_GPUS", limit=preemptible))
    spot = (await google.up(pool(candidates={"gpu": "l4", "capacity": "spot"}))).ref
    kind, on_demand = google.kind(spot), pool(nodes=4 if preemptible else 2)
    assert list((await kind.headroom(spot)).values()) == [room]

    [offering] = await kind.offerings(on_demand, 1)
    each = {quota: gpus / 2 for quota, gpus in kind.quota_usage(spot).items()}
    needs, free = kind.quota_usage(offering.ref), await kind.headroom(offering.ref)
    chosen = victims(needs, free, 1, [Victim("spot", 0, 0, 2, each)])
    assert (chosen and [nodes for _, nodes in chosen]) == taken


async def test_an_idle_open_reservation_needs_no_free_quota(google, sim, pool):
    sim.scenario.quota.append(QuotaRule(metric="NVIDIA_L4_GPUS", limit=2))
    idle = OpenReservation(zone="us-central1-a", machine="g2-standard-8", count=2)
    sim.scenario.gcp.open_reservations = [idle]
    both = pool(candidates={"gpu": "l4", "zones": ["us-central1-a", "us-central1-b"]})

    async def refusals():
        return [o.refusal and o.refusal.class_ for o in await google.kind(both).offerings(both, 1)]

    assert await refusals() == [None, "quota"]
    assert (await google.up(both)).running == 2
    assert await refusals() == ["quota", "quota"]
