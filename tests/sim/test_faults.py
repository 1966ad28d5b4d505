import pytest
import requests

from tests.sim.google_project import ACCOUNTS, COMPUTE, LOCATION, STEP, google_cloud


def test_an_error_strikes_only_its_target_and_only_so_often(google):
    error = {"status": 503, "message": "Down."}
    google.sim.inject("serviceAccounts.*", target="second", times=2, error=error)
    names = ["first-one", "second-one", "second-one", "second-one"]
    assert [google.create_account(name).status_code for name in names] == [200, 503, 503, 200]
    assert [call.applied for call in google.ledger.writes()] == [True, False, False, True]


def test_a_lost_reply_waits_for_a_write_that_is_applied(google):
    google.sim.inject("serviceAccounts.create", lose_reply=True)
    assert google.create_account("bad").status_code == 400
    with pytest.raises(requests.ConnectionError):
        google.create_account()
    lost = google.ledger.calls[-1]
    assert (lost.status, lost.applied, lost.body) == (None, True, {"accountId": "gke-nodes"})
    assert google.create_account().status_code == 409


def test_a_late_write_lands_after_its_connection_is_gone(google):
    google.sim.inject("serviceAccounts.create", land_after=STEP)
    with pytest.raises(requests.ConnectionError):
        google.create_account()
    assert google.ledger.live() == []
    google.sim.skip(STEP)
    assert [resource.name for resource in google.ledger.live()] == ["gke-nodes"]


def test_an_error_can_follow_a_write_that_was_applied(google):
    google.sim.inject("serviceAccounts.create", error_after={"status": 500, "message": "Broke."})
    assert [google.create_account().status_code for _ in range(2)] == [500, 409]


def test_a_stale_read_repeats_an_answer_until_that_is_too_old(google):
    google.sim.inject("serviceAccounts.list", stale=10 * STEP, times="always")
    before = google.http("GET", ACCOUNTS).json()
    google.create_account()
    google.sim.skip(2 * STEP)
    assert google.http("GET", ACCOUNTS).json() == before
    assert google.ledger.calls[-1].stale
    google.sim.skip(10 * STEP)
    assert len(google.http("GET", ACCOUNTS).json()["accounts"]) == 1


def test_a_slow_reply_holds_up_no_other_call(google):
    google.sim.inject("serviceAccounts.create", delay=STEP)
    with pytest.raises(requests.ReadTimeout):
        google.http("POST", ACCOUNTS, {"accountId": "gke-nodes"}, timeout=0.1)
    assert google.http("GET", ACCOUNTS).status_code == 200


def test_hooks_run_either_side_of_a_write_and_outside_the_lock(google):
    seen = []
    for hook in (google.sim.before, google.sim.after):
        hook("*.create", lambda call: seen.append(len(google.get("/_sim/ledger")["live"])))
    google.create_account()
    google.create_account("another")
    assert seen == [0, 1]


def test_each_service_throttles_in_its_own_way():
    with google_cloud(rate_limits=[{"reads": 1 / STEP}]) as google:
        paths = [f"/v1/{LOCATION}/clusters", f"{COMPUTE}/regions/us-central1"]
        assert [google.http("GET", path).status_code for path in paths] == [200, 200]
        gke, compute = (google.get(path)["error"] for path in paths)
        assert (gke["code"], gke["details"][0]["reason"]) == (429, "RATE_LIMIT_EXCEEDED")
        assert (compute["code"], compute["errors"][0]["reason"]) == (403, "rateLimitExceeded")
        assert google.http("GET", f"{COMPUTE}/regions/us-east4").ok
        google.sim.skip(STEP)
        assert google.http("GET", paths[0]).ok


def test_chaos_repeats_for_a_seed():
    def statuses(seed):
        with google_cloud(chaos={"seed": seed, "errors": 0.5}) as google:
            return [google.http("GET", ACCOUNTS).status_code for _ in range(12)]

    assert statuses(1) == statuses(1) != statuses(2)


def test_calls_need_credentials_and_a_known_path(google):
    assert requests.get(google.sim.url + ACCOUNTS, timeout=10).status_code == 401
    assert google.http("GET", "/v1/elsewhere").status_code == 501
