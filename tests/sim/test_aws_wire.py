import json
from pathlib import Path

import botocore.model
import pytest
import requests
from botocore import xform_name

from tests.sim.aws_account import G5, IMAGE, TARGET, Account, refusal

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "aws-errors.jsonl"
SIGNED = "AWS4-HMAC-SHA256 Credential=simulated/20260101/us-east-1/sagemaker/aws4_request"
ALARM = {
    "AlarmName": "errors <&>",
    "Namespace": "AWS/SageMaker",
    "MetricName": "Invocation5XXErrors",
    "Dimensions": [{"Name": "EndpointName", "Value": "chat"}],
    "Statistic": "Sum",
    "Period": 60,
    "EvaluationPeriods": 1,
    "Threshold": 0.5,
    "ComparisonOperator": "GreaterThanThreshold",
    "ActionsEnabled": False,
    "OKActions": [],
}


@pytest.fixture
def aws():
    with Account.simulated() as account:
        yield account


def corpus(via):
    if not CORPUS.exists():
        pytest.skip("the error corpus is absent")
    cases = map(json.loads, CORPUS.read_text().splitlines())
    services = ("sagemaker:", "application-autoscaling:")
    found = [case for case in cases if case["via"] == via and case["call"].startswith(services)]
    assert found
    return found


def test_the_scenario_sets_the_account_and_quotas(aws):
    aws.sim.scenario.aws.account = "999999999999"
    aws.sim.scenario.quota = [{"metric": G5, "place": "us-east-1", "limit": 2}]
    assert aws.client("sts").get_caller_identity()["Account"] == "999999999999"
    quotas = aws.client("service-quotas").list_service_quotas(ServiceCode="sagemaker")["Quotas"]
    assert [(q["QuotaName"], q["Value"]) for q in quotas] == [(f"{G5} for endpoint usage", 2)]


@pytest.mark.parametrize("protocol", ["json", "smithy-rpc-v2-cbor", "query"])
def test_cloudwatch_speaks_each_of_its_protocols(aws, monkeypatch, protocol):
    # botocore has no setting for its choice of protocol, and other SDKs choose differently.
    monkeypatch.setattr(botocore.model, "PRIORITY_ORDERED_SUPPORTED_PROTOCOLS", [protocol])
    cloudwatch = aws.client("cloudwatch")
    assert cloudwatch.meta.service_model.resolved_protocol == protocol
    tags = [{"Key": "a", "Value": "1"}]
    cloudwatch.put_metric_alarm(**ALARM, Tags=tags)
    [alarm] = cloudwatch.describe_alarms(AlarmNames=[ALARM["AlarmName"]])["MetricAlarms"]
    assert {name: alarm[name] for name in ALARM} == ALARM
    assert cloudwatch.list_tags_for_resource(ResourceARN=alarm["AlarmArn"])["Tags"] == tags
    with refusal("multiple of 60", "ValidationError"):
        cloudwatch.put_metric_alarm(**ALARM | {"Period": 61})


def test_a_firing_alarm_rolls_an_update_back(aws):
    deployment = {
        "BlueGreenUpdatePolicy": {
            "TrafficRoutingConfiguration": {"Type": "ALL_AT_ONCE", "WaitIntervalInSeconds": 0}
        },
        "AutoRollbackConfiguration": {"Alarms": [{"AlarmName": "errors"}]},
    }
    aws.serve()
    aws.config("v2")
    with refusal("does not exist"):
        aws.update("v2", DeploymentConfig=deployment)
    cloudwatch = aws.client("cloudwatch")
    cloudwatch.put_metric_alarm(**ALARM | {"AlarmName": "errors"})
    aws.update("v2", DeploymentConfig=deployment)
    cloudwatch.set_alarm_state(AlarmName="errors", StateValue="ALARM", StateReason="test")
    assert aws.after(300)["EndpointConfigName"] == "v1"


def test_what_boto3_leaves_unchecked_is_refused(aws):
    with refusal("'my_model' at 'modelName' failed to satisfy constraint: Member must satisfy reg"):
        aws.model("my_model")
    with refusal("length less than or equal to 63"):
        aws.model("m" * 64)
    with refusal("2 validation errors detected"):
        aws.model("m", Mode="Several", Environment={"NOT-A-NAME": "1"})
    with refusal("does not serve sagemaker:ListDomains", "UnknownOperationException"):
        aws.sagemaker.list_domains()
    assert aws.sim.ledger.created() == []


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('{"ModelName": "m", "Colour": "red"}', "be a member of"),
        ('{"ModelName": 7}', "be of type string"),
        ("{}", "not be null"),
        ("[]", "SerializationException"),
        ("{", "SerializationException"),
    ],
)
def test_a_malformed_request_is_refused_and_recorded(aws, body, said):
    headers = {"Authorization": SIGNED, "X-Amz-Target": "SageMaker.CreateModel"}
    reply = requests.post(aws.sim.url, body, headers=headers)
    assert said in reply.text
    [call] = aws.sim.ledger.calls
    assert (call.name, call.status, call.applied) == ("sagemaker:CreateModel", 400, False)


def test_the_ledger_holds_what_was_sent(aws):
    aws.model("m")
    [call] = aws.sim.ledger.writes()
    assert (call.name, call.place, call.target) == ("sagemaker:CreateModel", "us-east-1", "m")
    assert call.body["PrimaryContainer"] == {"Image": IMAGE}


def test_throttling_is_worded_by_service(aws):
    aws.sim.scenario.chaos.throttles = 1
    with refusal("Rate exceeded", "ThrottlingException"):
        aws.scaling.describe_scaling_policies(**TARGET)
    with refusal("Rate exceeded", "Throttling"):
        aws.client("sts").get_caller_identity()


def test_every_http_error_in_the_corpus_can_be_injected(aws):
    for case in corpus("http"):
        error = {"status": case["http_status"], "code": case["code"], "message": case["message"]}
        aws.sim.inject(case["call"], error=error)
        service, operation = case["call"].split(":")
        with refusal(case["message"], case["code"]):
            getattr(aws.client(service, validate=False), xform_name(operation))()


def test_every_failure_reason_in_the_corpus_can_be_injected(aws):
    for case in corpus("failure_reason"):
        aws.sim.inject(case["call"], fail={"message": case["message"]})
        aws.config(case["id"])
        aws.sagemaker.create_endpoint(EndpointName="chat", EndpointConfigName=case["id"])
        failed = aws.after(600)
        assert (failed["EndpointStatus"], failed["FailureReason"]) == ("Failed", case["message"])
        aws.sagemaker.delete_endpoint(EndpointName="chat")
        aws.sim.skip(60)
