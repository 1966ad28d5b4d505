import json
from pathlib import Path

import pytest
from google.rpc import code_pb2

from moorage.activities.providers.gcp.errors import compute_failure, gke_failure, refusal

CORPUS = Path(__file__).parents[4] / "shared/corpus/gcp-errors.jsonl"
WRAPPER = "Not all instances running in IGM after 9s. Expected 2, running 0, transitioning 2. "
STOCKOUT = "[GCE_STOCKOUT]: Instance 'a' creation failed."
FULL = "[CONDITION_NOT_MET]: Specified reservation 'r' does not have available resources."


def refused(http_status, message, status=None, **more):
    error = {"code": http_status, "message": message, "status": status, **more}
    return refusal(http_status, json.dumps({"error": error})).info


def failed(message, status=None):
    return gke_failure(
        {"error": {"code": code_pb2.Code.Value(status or "UNKNOWN"), "message": message}}
    )


@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus is not part of the project")
def test_every_case_of_the_corpus_gets_its_class():
    cases = [json.loads(line) for line in CORPUS.read_text().splitlines()]

    def classify(case):
        if case["via"] == "http":
            return refused(case["http_status"], case["message"], case["status"])
        return failed(case["message"], case["status"])

    assert {c["id"]: classify(c).class_ for c in cases} == {c["id"]: c["class"] for c in cases}


@pytest.mark.parametrize(
    ("http_status", "message", "expected"),
    [
        (400, "Another operation is in progress on this cluster.", "conflict"),
        (400, "Labels could not be set due to fingerprint mismatch.", "conflict"),
        (403, "Rate Limit Exceeded", "throttled"),
        (429, "Slow down.", "throttled"),
        (403, "The request exceeds your GPU quota.", "quota"),
        (503, "Zone us-east4-a is out of capacity for this machine.", "stockout"),
        (400, "Machine type a3-highgpu-8g is not available in us-west3-a.", "not_offered"),
        (400, 'Service account "a@b.iam.gserviceaccount.com" does not exist.', "not_ready"),
        (400, "Identity Pool does not exist (demo.svc.id.goog).", "not_ready"),
        (404, "Service account a@b does not exist.", "not_found"),
        (403, "This API requires a quota project, which is not set.", "denied"),
        (400, 'Node pool "stockout" has a bad field.', "invalid"),
        (400, "Node pool my-stockout-drill has a bad field.", "invalid"),
        (400, "A g2-standard-4 VM instance is currently unavailable in the zone.", "stockout"),
        (403, "Quota 'GPUS_ALL_REGIONS' exceeded. Limit: 0.0 globally.", "quota"),
        (400, "The network does not have enough available IP addresses.", "invalid"),
        (404, "Not found: projects/p/zones/z/clusters/quota-exceeded.", "not_found"),
        (404, 'Google Compute Engine: reservation "r" not found for node pool "p".', "not_offered"),
        (404, "The resource 'projects/p/zones/z/reservations/r' was not found", "not_offered"),
        (404, 'Node pool "reservation" not found.', "not_found"),
        (400, "Cannot use it, as it requires reservation to be in READY state.", "stockout"),
        (
            429,
            "Requested resource is exhausted: The zone 'a' is not available.",
            "stockout",
        ),
        (429, "Resource has been exhausted (e.g. check quota).", "throttled"),
        (429, "The nodes cannot be made due to a lack of capacity.", "stockout"),
        (500, "The zone does not currently have sufficient capacity.", "stockout"),
        (504, "Deadline expired before the operation could complete.", "transient"),
        (500, "Something new.", "internal"),
        (418, "Something new.", "internal"),
    ],
)
def test_other_wordings(http_status, message, expected):
    assert refused(http_status, message).class_ == expected


def test_a_reason_outranks_the_wording():
    fault = refused(403, "Quota exceeded.", errors=[{"reason": "rateLimitExceeded"}])
    assert fault.class_ == "throttled"


def test_a_page_that_says_404_is_not_absence():
    assert refusal(404, "<html><b>404.</b> Not found</html>").info.class_ == "internal"


@pytest.mark.parametrize(
    ("causes", "expected"),
    [
        (f"{STOCKOUT} [CONDITION_NOT_MET]: No.", "denied"),
        (FULL, "stockout"),
        (f"{FULL} [CONDITION_NOT_MET]: No.", "denied"),
        (f"{STOCKOUT} [NEVER_SEEN]: No.", "internal"),
        (f"{STOCKOUT} [GCE_QUOTA_EXCEEDED]: No.", "quota"),
        ("Instance 'a' broke in a new way.", "internal"),
    ],
)
def test_a_real_error_outranks_a_shortage(causes, expected):
    assert failed(f"{WRAPPER}Current errors: {causes}", "RESOURCE_EXHAUSTED").class_ == expected


def test_an_unknown_instance_error_does_not_hide_behind_a_stockout():
    errors = [{"code": "ZONE_RESOURCE_POOL_EXHAUSTED"}, {"code": "ODD", "message": "Odd."}]
    assert compute_failure(errors).class_ == "internal"


def test_every_field_of_an_operation_counts_but_progress_alone_is_no_failure():
    conditions = [{"code": "GCE_STOCKOUT", "message": "Sorry."}]
    assert gke_failure({"nodepoolConditions": conditions}).class_ == "stockout"
    assert gke_failure({"error": {"code": 13}, "detail": STOCKOUT}).class_ == "stockout"
    assert gke_failure({"detail": "Deploying"}) is None


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("Quota 'NVIDIA_L4_GPUS' exceeded. Limit: 1.0", "NVIDIA_L4_GPUS"),
        ('Required "container.clusters.update" permission(s).', "container.clusters.update"),
        ("Ask for the iam.serviceAccountUser role.", "roles/iam.serviceAccountUser"),
    ],
)
def test_advice_names_the_quota_or_permission(message, advice):
    assert advice in refused(403, message).advice
