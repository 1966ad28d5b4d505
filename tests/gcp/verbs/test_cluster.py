import pytest

from moorage.model.errors import CloudError
from moorage.sim import StockRule
from tests.gcp.verbs.driver import effects, want


def main(**fields):
    return want("gke.cluster", "main", **{"locations": "us-central1-b", **fields})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"version": "1.33"}, {}),
        ({"version": "1.35"}, {"version": "disruptive"}),
        ({"channel": "stable"}, {"channel": "harmless"}),
        ({"labels": {"team": "ml"}}, {"labels.team": "harmless"}),
        ({"workload_identity": False}, {"workload_identity": "disruptive"}),
        ({"autoprovisioning": {"cpu": 8, "memory_gb": 32}}, {"autoprovisioning": "harmless"}),
        ({"system_pool": {"nodes": 2}}, {"system_pool.nodes": "harmless"}),
        ({"system_pool": {"machine": "e2-standard-8"}}, {"system_pool.machine": "disruptive"}),
        ({"api": {"shielded_nodes": {"enabled": False}}}, {"api.shieldedNodes": "disruptive"}),
        ({"network": "other"}, {"network": "replace"}),
        ({"private_nodes": True}, {"private_nodes": "replace"}),
        ({"locations": "us-east4-a"}, {"locations": "replace"}),
    ],
)
async def test_changes(google, cluster, fields, expected):
    observed = await google.look(cluster, main(**fields))
    assert effects(observed) == expected
    if observed.fits:
        settled = await google.settle(observed.ref, main(**fields))
        assert settled.ref.ownership == cluster.ref.ownership


@pytest.mark.parametrize("nodes", [1, 2, 3])
async def test_a_regional_cluster_has_its_nodes_in_all(google, sim, nodes):
    await google.up(main(locations="us-east1", system_pool={"nodes": nodes}))
    assert [pool.machines for pool in sim.ledger.live("gke.node_pool")] == [nodes]


async def test_a_stockout_fails_a_cluster_that_was_never_delivered(google, sim):
    sim.scenario.stock.append(StockRule())
    observed = await google.up(main())
    assert (observed.phase, observed.error.class_, observed.delivered) == (
        "failed",
        "stockout",
        False,
    )


async def test_a_jump_of_two_minor_versions_is_refused_at_once_and_changes_nothing(google):
    old = await google.up(main(version="1.33"))
    with pytest.raises(CloudError, match="one minor version") as refused:
        await google.settle(old.ref, main(version="1.35"))
    assert refused.value.info.class_ == "invalid"
    assert (await google.look(old)).outputs["version"] == old.outputs["version"]


async def test_an_update_that_fails_is_reported(google, sim, cluster):
    desired = main(channel="stable")
    sim.inject("clusters.update", fail={"message": "Something broke."})
    observed = await google.look(cluster, desired)
    await google.kind(desired).update(desired, observed, observed.changes)
    sim.skip(10)
    assert "Something broke" in (await google.look(cluster, desired)).error.message


@pytest.mark.parametrize("status", [403, 500, 503])
async def test_a_failed_read_is_not_absence(google, sim, cluster, status):
    sim.inject("clusters.get", error={"status": status, "message": "No."})
    with pytest.raises(CloudError):
        await google.look(cluster)
