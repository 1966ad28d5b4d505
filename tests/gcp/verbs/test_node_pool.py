import asyncio
import time

import pytest

from moorage.model.errors import CloudError
from moorage.model.resource import Ownership
from moorage.sim import MachineRule, QuotaRule, StockRule
from tests.gcp.verbs.driver import TERRITORY, effects, want

A, B, C, F = (f"us-central1-{letter}" for letter in "abcf")


async def offerings(google, desired, *fields):
    return [
        (
            *(each.ref.candidate.as_json().get(f) for f in fields),
            each.refusal and each.refusal.class_,
        )
        for each in await google.kind(desired).offerings(desired, 1)
    ]


async def test_candidates_expand_in_order_within_the_region(google, sim, pool):
    sim.scenario.not_offered.append(MachineRule(place=C, type="nvidia-tesla-t4"))
    l4 = {"gpu": "l4", "zones": [A, "us-east4-a", B], "capacity": ["spot", "on-demand"]}
    found = await offerings(google, pool(candidates=[l4, "t4"]), "zone", "capacity")
    on_demand = [(zone, "on-demand", None) for zone in (A, B, B, A, F)]
    assert found == [(A, "spot", None), (B, "spot", None), *on_demand]
    elsewhere = pool(candidates={"gpu": "l4", "zones": "us-east4-a"})
    assert await offerings(google, elsewhere) == [("not_offered",)]


async def test_preflight_refuses_only_what_it_can_read(google, sim, pool):
    sim.scenario.quota.append(QuotaRule(metric="NVIDIA_L4_GPUS", limit=1))
    desired = pool(candidates=[{"gpu": gpu, "zones": A} for gpu in ("k80", "l4", "t4")])
    assert await offerings(google, desired) == [("not_offered",), ("quota",), (None,)]
    sim.inject("*.get", error={"status": 404, "message": "No such project."}, times="always")
    assert await offerings(google, desired) == [(None,)] * 3


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"candidates": ["t4", {"gpu": "l4", "zones": [B, A]}]}, {}),
        ({"nodes": 3}, {"nodes": "harmless"}),
        ({"nodes": 0}, {"nodes": "disruptive"}),
        ({"nodes": 1, "autoscaling": {"max": 4}}, {"autoscaling": "harmless"}),
        ({"labels": {"team": "ml"}}, {"labels.team": "harmless"}),
        ({"taints": "team=ml"}, {"taints": "harmless"}),
        ({"api": {"config": {"tags": ["web"]}}}, {"api.config.tags": "harmless"}),
        ({"disk": {"size_gb": 500}}, {"disk.size_gb": "replace"}),
        ({"driver": "latest"}, {"driver": "replace"}),
        ({"candidates": {"gpu": "l4", "zones": B}}, {"candidates": "replace"}),
        ({"cluster": {"name": "other", "location": A}}, {"cluster": "replace"}),
    ],
)
async def test_changes(google, sim, pool, fields, expected):
    made = await google.up(pool())
    observed = await google.look(made, pool(**fields))
    assert effects(observed) == expected
    if observed.fits:
        assert (
            await google.settle(observed.ref, pool(**fields))
        ).ref.ownership == made.ref.ownership
        assert not any(each.recreations for each in sim.ledger.live())


async def test_nothing_differs_straight_after_a_create(google, sim, pool):
    scopes = ["https://www.googleapis.com/auth/devstorage.read_only"]
    config = {"min_cpu_platform": "Intel Broadwell", "oauthScopes": scopes, "preemptible": False}
    api = {"config": config, "networkConfig": {"createPodRange": True}}
    spread = {"gpu": "l4", "zones": [B, A], "spread": True, "capacity": "spot"}
    desired = pool(candidates=spread, api=api, disk={"type": "pd-standard"}, taints="a=b")
    observed = await google.look(await google.settle(await google.start(desired), None), desired)
    assert (observed.changes, observed.note, sim.ledger.gpus) == ([], "2 of 2 nodes running", 2)


async def test_a_stockout_shows_early_then_fails_and_may_fill_later(google, sim, pool):
    sim.scenario.stock.append(StockRule(type="nvidia-l4"))
    ref = await google.start(pool())
    sim.skip(20)
    early = await google.kind(ref).observe(ref, pool())
    assert (early.phase, early.error.class_, early.delivered) == ("pending", "stockout", False)
    late = await google.settle(ref, pool())
    assert (late.phase, late.error.class_, late.delivered) == ("failed", "stockout", False)
    sim.restock()
    sim.skip(200)
    filled = await google.look(late, pool())
    assert (filled.phase, "still shows ERROR" in filled.note) == ("ready", True)


async def test_running_machines_do_not_cure_a_create_that_failed_otherwise(google, sim, pool):
    sim.inject("nodePools.create", fail={"message": "Only 0 nodes out of 2 have registered."})
    observed = await google.up(pool())
    assert (observed.phase, observed.error.class_) == ("failed", "internal")


async def test_a_pool_that_cannot_grow_keeps_what_it_had(google, sim, pool):
    sim.scenario.stock.append(StockRule(type="nvidia-l4", count=2))
    kind, bigger = google.kind(pool()), pool(nodes=3)
    observed = await google.look(await google.up(pool()), bigger)
    sent = await kind.update(bigger, observed, observed.changes)
    sim.skip(200)
    short = await google.look(observed, bigger)
    assert (short.phase, short.delivered, short.error.class_) == ("pending", True, "stockout")
    await kind.rollback(short, sent)
    assert (await google.settle(observed.ref, None)).note.startswith("2 of 2 nodes running")


async def test_a_hold_raises_the_minimum_until_it_ends(google, sim, pool):
    observed = await google.up(pool(autoscaling={"max": 4}, hold="1h"))
    assert observed.revisit == pytest.approx(time.time() + 3600, abs=60)
    [change] = (await google.look(observed, pool(autoscaling={"max": 4}))).changes
    assert (change.before["min"], change.after["min"], change.effect) == (2, 0, "harmless")


async def test_marking_recreates_no_node_and_the_system_pool_is_not_found(google, sim, pool):
    observed = await google.up(pool(nodes=0))
    assert "proves nothing" in observed.note
    mark = Ownership(stack="demo", key="gpus", protect=True)
    await google.set_ownership(observed, mark)
    found = await google.kind(observed.ref).discover(TERRITORY, None)
    assert [(each.name, each.ownership) for each in found] == [(observed.ref.name, mark)]
    assert not any(each.recreations for each in sim.ledger.live())
    await google.down(observed)


async def test_waiters_share_a_listing(google, sim, pool, cluster):
    handles = [await google.start(pool()), cluster.ref] * 10
    before = len(sim.ledger.calls)
    statuses = await asyncio.gather(*(google.kind(h).watch(h, 0) for h in handles))
    assert statuses[:2] == ["PROVISIONING", "RUNNING"]
    assert len(sim.ledger.calls) == before + 1


async def test_a_cluster_in_the_wrong_place_is_pointed_out(google, cluster):
    theirs = {"name": cluster.ref.name, "location": A}
    desired = want("gke.node_pool", "gpus", cluster=theirs, candidates="l4")
    with pytest.raises(CloudError, match=B):
        await google.kind(desired).require(desired, {})


@pytest.mark.parametrize(("stock", "phase"), [(2, "ready"), (0, "failed")])
async def test_a_pool_in_error_with_no_create_on_record_goes_by_its_nodes(
    google, sim, pool, stock, phase
):
    sim.scenario.stock.append(StockRule(type="nvidia-l4", count=stock))
    sim.inject("nodePools.create", fail={"message": "Only 0 nodes out of 2 have registered."})
    made = await google.up(pool())
    sim.skip(20)
    sim.gcp.forget_operations()
    assert (await google.look(made, pool())).phase == phase
