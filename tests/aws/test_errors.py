import json
import os
from pathlib import Path
from unittest.mock import patch

import pytest

from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.errors import classify
from moorage.model.graph import CloudIdentity
from tests.aws.driver import WEST, endpoint, on, raising

CORPUS = Path(__file__).parents[3] / "shared/corpus/aws-errors.jsonl"
INVALID = "ValidationException"


@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus is not here")
def test_every_corpus_case_gets_its_class():
    cases = [json.loads(line) for line in CORPUS.read_text().splitlines()]
    found = {
        c["id"]: classify(c["message"], code=c["code"], status=c["http_status"], call=c["call"])
        for c in cases
    }
    assert {name: each.class_ for name, each in found.items()} == {
        case["id"]: case["class"] for case in cases
    }


@pytest.mark.parametrize(
    ("class_", "code", "status", "message"),
    [
        ("stockout", None, None, "CapacityError: Unable to provision requested ML compute."),
        ("stockout", None, None, "There is no Spot capacity available that matches your request."),
        ("stockout", None, None, "Insufficient capacity. Try again later."),
        ("not_offered", None, None, "Unable to locate at least 2 availability zone(s) with it"),
        ("quota", "AsgInstanceLaunchFailures", None, "MaxSpotInstanceCountExceeded - Max count"),
        ("quota", "LimitExceededException", 400, "At most 50 scaling policies."),
        ("throttled", "RequestLimitExceeded", 503, "Request limit exceeded."),
        ("throttled", None, 429, ""),
        ("invalid", None, None, "Failed to download model data from URL: s3://quota/model.tar.gz"),
        ("invalid", None, None, "The container for variant quota did not pass the health check."),
        ("invalid", INVALID, 400, 'Cannot update failed endpoint "arn:aws:sagemaker:x".'),
        ("invalid", INVALID, 400, "Could not find model data at s3://models/chat.tar.gz."),
        ("invalid", INVALID, 400, "Requested image chat:9 not found."),
        ("not_found", INVALID, 400, 'Could not find endpoint "no-capacity-throttle".'),
        ("not_found", INVALID, 400, "Could not find endpoint quota-in-progress."),
        ("not_found", INVALID, 400, "Could not find endpoint configuration 'quota'."),
        ("not_found", "ResourceNotFoundException", 404, "No node group found for name: quota."),
        ("already_exists", INVALID, 400, "Cannot create already existing model throttle."),
        ("not_ready", INVALID, 400, "Endpoint chat is not InService"),
        ("denied", "ExpiredTokenException", 400, "The security token is expired"),
        ("denied", "FailedResourceAccessException", 400, "Unable to retrieve alarms"),
        ("internal", "InternalFailure", 500, "Insufficient capacity to look. Try again later."),
        ("internal", "404", 404, "Not Found"),
        ("internal", None, None, "The flux is misaligned."),
        ("transient", "502", 502, "Bad Gateway"),
        ("transient", None, 504, ""),
    ],
)
def test_other_wordings(class_, code, status, message):
    assert classify(message, code=code, status=status).class_ == class_


def test_advice_names_the_quota_or_the_permission():
    quota = "The account-level service limit 'ml.g5.xlarge for endpoint usage' is 0 Instances"
    assert "`ml.g5.xlarge for endpoint usage`" in classify(quota).advice
    denial = classify("User: x is not authorized to perform: iam:PassRole on y", call="sagemaker:X")
    assert denial.advice == "grant iam:PassRole"


async def test_a_dropped_connection_is_transient_and_is_not_resent(aws, sim):
    sim.inject("sagemaker:ListEndpoints", lose_reply=True)
    with raising("transient"):
        await aws.call("sagemaker", "ListEndpoints")
    assert len(sim.ledger.calls) == 1


async def test_the_account_is_asked_once_in_the_stacks_region_and_insisted_on(sim):
    cloud, specs = Aws(sim.environment()), [endpoint(candidates=on("ml.m5.large", region=WEST))]
    assert (await cloud.identify(CloudIdentity(), specs)).account == "123456789012"
    with raising("denied", "belongs in 999999999999"):
        await cloud.identify(CloudIdentity(account="999999999999"), specs)
    assert [call.place for call in sim.ledger.calls] == [WEST]


async def test_missing_credentials_get_one_line(sim, tmp_path):
    environ = {name: value for name, value in sim.environment().items() if "ACCESS" not in name}
    environ |= {"HOME": str(tmp_path)}
    with patch.dict(os.environ, environ, clear=True), raising("denied", "no AWS credentials"):
        await Aws(environ).identify(CloudIdentity(), [endpoint()])
