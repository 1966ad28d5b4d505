import json
from pathlib import Path

import pytest
from google.api_core.exceptions import BadRequest, Forbidden, TooManyRequests

from moorage.sim import StockRule
from tests.sim.google_project import CLUSTER, COMPUTE, POOL, STEP, STOCKOUT, ZONE, google_cloud

ONE_L4 = [{"place": ZONE, "type": "nvidia-l4", "count": 1}]
CORPUS = Path(__file__).parents[4] / "shared/corpus/gcp-errors.jsonl"


def test_a_stocked_out_pool_fails_late_stays_and_fills_later():
    with google_cloud(stock=ONE_L4) as google:
        google.idle_cluster()
        operation = google.create_pool()
        assert google.outcome(operation).status.name == "RUNNING"
        with pytest.raises(BadRequest):
            google.gke.delete_node_pool(name=POOL)
        failed = google.outcome(operation, STOCKOUT)
        assert "Expected 2, running 1" in failed.error.message == failed.status_message
        assert failed.nodepool_conditions[0].code.name == "GCE_STOCKOUT"
        google.sim.restock()
        assert (google.pool().status.name, google.ledger.gpus) == ("ERROR", 2)


def test_stock_that_returns_in_time_saves_the_create():
    with google_cloud(stock=[{"type": "g2-*", "returns_after": 5 * STEP}]) as google:
        google.idle_cluster()
        assert not google.outcome(google.create_pool(), 2 * STOCKOUT).error.code
        assert google.pool_record().machines == 2


@pytest.mark.parametrize("early", [True, False])
def test_the_group_may_show_the_shortage_early(early):
    with google_cloud(stock=ONE_L4, gcp={"shortage_shows_early": early}) as google:
        google.running_pool()
        group = google.group_path()
        instances = google.http("POST", f"{group}/listManagedInstances").json()["managedInstances"]
        assert [each.get("instanceStatus") for each in instances] == ["RUNNING", None]
        assert ("lastAttempt" in instances[1]) == bool(google.get(f"{group}/listErrors")) == early
        assert google.get(group)["targetSize"] == 2


@pytest.mark.parametrize("blocks", [True, False])
def test_a_stuck_create_may_block_other_pools(blocks):
    with google_cloud(stock=ONE_L4, gcp={"stuck_create_blocks_cluster": blocks}) as google:
        google.running_pool()
        reply = google.http("POST", f"/v1/{CLUSTER}/nodePools", {"nodePool": {"name": "other"}})
        assert reply.status_code == (400 if blocks else 200)


def test_a_stockout_may_hide_its_groups_and_its_cause():
    settings = {"groups_listed_while_provisioning": False, "empty_cause_list": True}
    with google_cloud(stock=ONE_L4, gcp=settings) as google:
        google.idle_cluster()
        operation = google.create_pool()
        assert not google.pool().instance_group_urls
        assert google.outcome(operation, STOCKOUT).error.message.endswith("Current errors: .")
        assert google.pool().instance_group_urls


def test_a_clusters_own_pool_can_stock_out():
    with google_cloud(stock=[{"place": "us-central1"}]) as google:
        failed = google.outcome(google.create_cluster(), STOCKOUT)
        assert failed.cluster_conditions[0].code.name == "GCE_STOCKOUT"
        assert google.gke.get_cluster(name=CLUSTER).status.name == "ERROR"


def test_growth_can_stock_out_and_preempted_nodes_stay_away(google):
    google.running_pool()
    google.sim.scenario.stock.append(StockRule(type="nvidia-l4"))
    operation = google.gke.set_node_pool_size({"name": POOL, "node_count": 3})
    assert "GCE_STOCKOUT" in google.outcome(operation, STOCKOUT).error.message
    assert google.pool_record().machines == 2
    google.sim.gcp.preempt("gpus")
    assert google.pool_record().machines == 1


def test_an_empty_reservation_is_a_429():
    affinity = {"consume_reservation_type": "SPECIFIC_RESERVATION", "values": ["ours"]}
    with google_cloud(stock=[{"capacity": "reservation"}]) as google:
        google.idle_cluster()
        with pytest.raises(TooManyRequests, match='reservation "ours" is insufficient'):
            google.create_pool(reservation_affinity=affinity)


def test_a_stuck_pool_uses_quota_until_it_is_deleted():
    with google_cloud(stock=ONE_L4, quota=[{"metric": "NVIDIA_L4_GPUS", "limit": 3}]) as google:
        google.running_pool()
        quotas = google.get(f"{COMPUTE}/regions/us-central1")["quotas"]
        assert {"metric": "NVIDIA_L4_GPUS", "limit": 3, "usage": 2} in quotas
        with pytest.raises(Forbidden, match=r"is short '1\.0'"):
            google.create_pool("other", zone="us-central1-b")
        google.sim.skip(STOCKOUT)
        google.outcome(google.gke.delete_node_pool(name=POOL))
        assert not google.outcome(google.create_pool("other", zone="us-central1-b")).error.code


def test_quota_may_fail_the_operation_instead():
    quota = [{"metric": "GPUS_ALL_REGIONS", "limit": 0}]
    with google_cloud(quota=quota, gcp={"quota_fails": "operation"}) as google:
        google.idle_cluster()
        error = google.outcome(google.create_pool()).error
        assert error.code == 8 and "[GCE_QUOTA_EXCEEDED]" in error.message
        assert {"metric": "GPUS_ALL_REGIONS", "limit": 0, "usage": 0} in google.get(COMPUTE)[
            "quotas"
        ]


def test_what_is_not_offered_is_neither_listed_nor_sold():
    with google_cloud(not_offered=[{"place": ZONE, "type": "nvidia-l4"}]) as google:
        zones = google.get(f"{COMPUTE}/aggregated/acceleratorTypes", filter="name=nvidia-l4")[
            "items"
        ]
        assert "warning" in zones[f"zones/{ZONE}"]
        assert zones["zones/us-central1-b"]["acceleratorTypes"][0]["name"] == "nvidia-l4"
        for path in ("acceleratorTypes/nvidia-l4", "machineTypes/g2-standard-4"):
            assert google.http("GET", f"{COMPUTE}/zones/{ZONE}/{path}").status_code == 404
        google.idle_cluster()
        with pytest.raises(BadRequest, match="does not exist in zone"):
            google.create_pool()


@pytest.mark.skipif(not CORPUS.exists(), reason="needs the error corpus")
def test_every_real_error_can_be_injected(google):
    google.idle_cluster()
    for case in map(json.loads, CORPUS.read_text().splitlines()):
        name, said = case["id"], {"message": case["message"], "code": case["status"]}
        if case["via"] == "http":
            google.sim.inject("nodePools.create", error={"status": case["http_status"], **said})
            reply = google.http("POST", f"/v1/{CLUSTER}/nodePools", {"nodePool": {"name": name}})
            assert reply.status_code == case["http_status"]
            assert reply.json()["error"]["message"] == case["message"]
        else:
            google.sim.inject("nodePools.create", fail=said)
            assert google.outcome(google.create_pool(name)).error.message == case["message"]
            assert google.ledger.live("gke.node_pool")[-1].state == "ERROR"


def test_deleting_an_instance_lowers_the_target_once_and_frees_it_later():
    with google_cloud() as google:
        google.running_pool()
        group = google.group_path()

        def listed():
            return google.http("POST", f"{group}/listManagedInstances").json()["managedInstances"]

        def delete(**options):
            body = {"instances": [goes["instance"]], **options}
            return google.http("POST", f"{group}/deleteInstances", body).status_code

        goes, stays = listed()
        assert [delete(), delete(), delete(skipInstancesOnValidationError=True)] == [200, 400, 200]
        assert [each["currentAction"] for each in listed()] == ["NONE", "DELETING"]
        assert (google.get(group)["targetSize"], google.ledger.gpus) == (1, 2)
        google.sim.skip(STEP)
        assert (listed(), google.ledger.gpus) == ([stays], 1)
        assert [(loss.what, loss.left) for loss in google.ledger.losses()] == [("shrink", 1)]
