import uuid

import pytest
from google.api_core.exceptions import BadRequest

from tests.sim.google_project import ACCOUNTS, COMPUTE, STEP, google_cloud

EMAIL = "gke-nodes@demo-project.iam.gserviceaccount.com"
ACCOUNT = f"{ACCOUNTS}/{EMAIL}"
PROJECT = "/v1/projects/demo-project"


def grant(google, resource, member, **policy_fields):
    policy = google.http("POST", f"{resource}:getIamPolicy").json() | policy_fields
    policy.setdefault("bindings", []).append({"role": "roles/viewer", "members": [member]})
    return google.http("POST", f"{resource}:setIamPolicy", {"policy": policy})


@pytest.mark.parametrize("status", [403, 404])
def test_nobody_sees_a_new_account_at_first(status):
    with google_cloud(gcp={"unseen_account_status": status}) as google:
        google.create_account()
        assert google.http("GET", ACCOUNT).status_code == status
        assert "does not exist" in grant(google, PROJECT, f"serviceAccount:{EMAIL}").text
        with pytest.raises(BadRequest, match="Verify if principal exists"):
            google.create_cluster(node_config={"service_account": EMAIL})
        google.sim.skip(STEP)
        assert google.get(ACCOUNT)["email"] == EMAIL
        google.create_cluster(node_config={"service_account": EMAIL})


def test_accounts_are_patched_and_paged(google):
    for name in ("gke-nodes", "another"):
        google.create_account(name)
    google.sim.skip(STEP)
    patch = {"serviceAccount": {"description": "Ours"}, "updateMask": "description"}
    google.http("PATCH", ACCOUNT, patch)
    first = google.get(ACCOUNTS, pageSize=1)
    assert [account["description"] for account in first["accounts"]] == ["Ours"]
    assert "nextPageToken" not in google.get(ACCOUNTS, pageToken=first["nextPageToken"])


def test_a_stale_policy_is_refused(google):
    etag = google.http("POST", f"{PROJECT}:getIamPolicy").json()["etag"]
    assert grant(google, PROJECT, "user:a@example.com").ok
    assert (
        grant(google, PROJECT, "user:b@example.com", etag=etag).json()["error"]["status"]
        == "ABORTED"
    )


def test_a_deleted_accounts_bindings_linger(google):
    google.create_account()
    google.sim.skip(STEP)
    grant(google, PROJECT, f"serviceAccount:{EMAIL}")
    google.http("DELETE", ACCOUNT)
    assert (
        f"deleted:serviceAccount:{EMAIL}?uid="
        in google.http("POST", f"{PROJECT}:getIamPolicy").text
    )
    assert [(each.kind, each.state) for each in google.ledger.live()] == [
        ("gcp.role_binding", "orphaned")
    ]


def test_the_identity_pool_comes_with_a_cluster(google):
    google.create_account()
    google.sim.skip(STEP)
    member = "serviceAccount:demo-project.svc.id.goog[default/app]"
    assert "Identity Pool does not exist" in grant(google, ACCOUNT, member).text
    google.idle_cluster(workload_identity_config={"workload_pool": "demo-project.svc.id.goog"})
    assert grant(google, ACCOUNT, member).ok


@pytest.mark.parametrize("scope", ["global", "regions/us-central1"])
def test_an_address_is_reserved_once_labelled_and_released(google, scope):
    addresses, request_id = f"{COMPUTE}/{scope}/addresses", str(uuid.uuid4())
    first, again = (
        google.http("POST", addresses, {"name": "ip"}, requestId=request_id).json()
        for _ in range(2)
    )
    assert first["name"] == again["name"]
    assert google.http("POST", addresses, {"name": "ip"}).status_code == 409
    google.sim.skip(STEP)
    assert google.get(f"{COMPUTE}/{scope}/operations/{first['name']}")["status"] == "DONE"
    [address] = google.get(f"{COMPUTE}/aggregated/addresses")["items"][scope]["addresses"]
    assert address["address"]
    labels = {"labels": {"a": "b"}, "labelFingerprint": address["labelFingerprint"]}
    statuses = [
        google.http("POST", f"{addresses}/ip/setLabels", labels).status_code for _ in range(2)
    ]
    assert statuses == [200, 412]
    google.http("DELETE", f"{addresses}/ip")
    google.sim.skip(STEP)
    assert (google.get(addresses), google.ledger.live()) == ({}, [])


def test_address_quota_fails_the_operation():
    with google_cloud(quota=[{"metric": "STATIC_ADDRESSES", "limit": 0}]) as google:
        name = google.http("POST", f"{COMPUTE}/global/addresses", {"name": "ip"}).json()["name"]
        google.sim.skip(STEP)
        operation = google.get(f"{COMPUTE}/global/operations/{name}")
        assert operation["error"]["errors"][0]["code"] == "QUOTA_EXCEEDED"
        assert google.ledger.created() == []
