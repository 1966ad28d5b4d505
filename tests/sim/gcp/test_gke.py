import pytest
from google.api_core.exceptions import BadRequest, Conflict, NotFound

from tests.sim.google_project import CLUSTER, LOCATION, POOL, STEP, error_of, google_cloud

K80 = [{"accelerator_type": "nvidia-tesla-k80", "accelerator_count": 1}]


def test_a_cluster_comes_and_goes(google):
    operation = google.create_cluster(initial_cluster_version="1.33")
    assert "/zones/" in operation.target_link and "demo-project" not in operation.target_link
    assert google.gke.get_cluster(name=CLUSTER).status.name == "PROVISIONING"
    assert google.outcome(operation).status.name == "DONE"
    [cluster] = google.gke.list_clusters(parent="projects/demo-project/locations/-").clusters
    assert cluster.current_master_version.startswith("1.33.")
    with pytest.raises(Conflict):
        google.create_cluster()
    google.sim.skip(STEP)
    google.outcome(google.gke.delete_cluster(name=CLUSTER))
    with pytest.raises(NotFound):
        google.gke.get_cluster(name=CLUSTER)
    assert google.ledger.live() == []
    assert [each.name for each in google.ledger.created("gke.*")] == ["main", "default-pool"]


def test_a_new_cluster_reads_running_but_is_busy_in_three_wordings(google):
    google.outcome(google.create_cluster())
    assert google.gke.get_cluster(name=CLUSTER).status.name == "RUNNING"
    for wording in ("currently being created", "incompatible operation", "Please wait"):
        with pytest.raises(BadRequest, match=wording) as caught:
            google.create_pool()
        assert error_of(caught)["status"] == "FAILED_PRECONDITION"
    google.sim.skip(STEP)
    assert not google.outcome(google.create_pool()).error.code


def test_a_pool_gains_what_gke_fills_in(google):
    google.running_pool(spot=True, resource_labels={"owner": "me"})
    config = google.pool().config
    assert dict(config.resource_labels) == {
        "owner": "me",
        "goog-gke-accelerator-type": "nvidia-l4",
        "goog-gke-node-pool-provisioning-model": "spot",
    }
    assert (config.disk_size_gb, config.taints[0].key) == (100, "nvidia.com/gpu")
    assert (google.pool_record().machines, google.ledger.gpus) == (2, 2)


def test_unknown_fields_are_refused(google):
    cluster = {"name": "main", "initialNodeCount": 1, "podSecurityPolicyConfig": {}}
    reply = google.http("POST", f"/v1/{LOCATION}/clusters", {"cluster": cluster})
    assert reply.status_code == 400 and "podSecurityPolicyConfig" in reply.text


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"name": "GPUs"}, "node_pool.name"),
        ({"zone": "us-east4-a"}, "not a valid zone"),
        ({"machine_type": "n1-standard-8", "accelerators": K80}, "does not exist in zone"),
        ({"machine_type": "a3-highgpu-1g"}, "needs spot"),
        ({"min_cpu_platform": "Intel Broadwell"}, "not compatible"),
        ({"resource_labels": {"a.b/c": "d"}}, "Invalid label"),
        ({"spot": True, "flex_start": True}, "cannot combine"),
    ],
)
def test_an_impossible_pool_is_refused(google, fields, complaint):
    google.idle_cluster()
    with pytest.raises(BadRequest, match=complaint):
        google.create_pool(**fields)


def test_a_scenario_can_still_sell_the_past():
    with google_cloud(gcp={"versions": ["1.11.7-gke.4"], "retired_gpus": []}) as google:
        google.idle_cluster(initial_cluster_version="1.11")
        google.outcome(google.create_pool(machine_type="n1-standard-8", accelerators=K80))
        assert (google.pool().version, google.ledger.gpus) == ("1.11.7-gke.4", 2)


@pytest.mark.parametrize(
    ("change", "recreations"),
    [
        ({"labels": {"labels": {"team": "ml"}}}, 0),
        ({"taints": {"taints": [{"key": "team", "effect": "NO_SCHEDULE"}]}}, 0),
        ({"node_version": "-", "image_type": "COS_CONTAINERD"}, 0),
        ({"resource_labels": {"labels": {"team": "ml"}}}, 1),
        ({"disk_size_gb": 200}, 1),
        ({"machine_type": "g2-standard-8"}, 1),
    ],
)
def test_the_ledger_shows_which_updates_recreate_nodes(google, change, recreations):
    google.running_pool()
    request = {"name": POOL, "etag": google.pool().etag, **change}
    assert google.outcome(google.gke.update_node_pool(request)).status.name == "DONE"
    assert (google.pool_record().recreations, google.pool_record().machines) == (recreations, 2)
    with pytest.raises(Conflict):
        google.gke.update_node_pool(request)


def test_size_and_autoscaling_change(google):
    google.running_pool()
    autoscaling = {"enabled": True, "total_max_node_count": 8}
    google.outcome(google.gke.set_node_pool_autoscaling({"name": POOL, "autoscaling": autoscaling}))
    google.sim.gcp.autoscale("gpus", 5)
    assert (google.pool().autoscaling.total_max_node_count, google.ledger.gpus) == (8, 5)
    google.outcome(google.gke.set_node_pool_size({"name": POOL, "node_count": 0}))
    assert (google.ledger.gpus, google.ledger.peak_gpus) == (0, 5)


def test_a_cluster_changes_one_thing_at_a_time(google):
    google.idle_cluster(initial_cluster_version="1.33")
    with pytest.raises(BadRequest, match="one minor version"):
        google.gke.update_cluster(name=CLUSTER, update={"desired_master_version": "1.35"})
    google.outcome(
        google.gke.update_cluster(name=CLUSTER, update={"desired_master_version": "1.34"})
    )
    fingerprint = google.gke.get_cluster(name=CLUSTER).label_fingerprint
    request = {"name": CLUSTER, "resource_labels": {"a": "b"}, "label_fingerprint": fingerprint}
    google.outcome(google.gke.set_labels(request))
    cluster = google.gke.get_cluster(name=CLUSTER)
    assert (cluster.current_master_version[:4], cluster.resource_labels["a"]) == ("1.34", "b")
    with pytest.raises(BadRequest, match="fingerprint"):
        google.gke.set_labels(request)
