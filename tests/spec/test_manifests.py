import pytest

from moorage.stackfile.loader import load
from tests.spec.samples import ACK, OPERATOR, ROOT, documents, dumped

INPUTS = ROOT.parent / "shared/inputs"


@pytest.mark.skipif(not INPUTS.exists(), reason="the reported manifests are not here")
@pytest.mark.parametrize(
    ("file", "endpoint"),
    [
        ("sagemaker-operator", "my-model-endpoint"),
        ("sagemaker-operator-as-reported", {"name": "my-model-endpoint", "region": "ap-south-1"}),
    ],
)
def test_the_reported_manifests(file, endpoint):
    _, scaling = load([INPUTS / f"{file}.yaml"]).document["resources"].values()
    assert scaling["endpoint"] == endpoint
    assert [(p["name"], p["target"]) for p in scaling["policies"]] == [("CPU-ScalingPolicy", 80)]


def test_the_operator_example():
    endpoint, scaling = load([OPERATOR]).stack.resources.values()
    current, trial = endpoint.variants
    assert (endpoint.name, endpoint.tags) == ("ranker", {"team": "search"})
    assert (current.instances, current.weight) == (2, 9)
    assert current.model.containers[0].environment == {"BATCH": "32"}
    assert trial.model.api == {"EnableNetworkIsolation": True}
    assert (scaling.endpoint, scaling.variant, scaling.min, scaling.max) == (
        "ranker",
        "current",
        2,
        6,
    )
    invocations, gpu = scaling.policies
    assert invocations.name == "SageMakerEndpointInvocationScalingPolicy"
    assert (invocations.scale_in_cooldown, gpu.metric.dimensions) == (600, None)


def test_two_unnamed_policies_would_overwrite_each_other(faults):
    (only,) = faults(OPERATOR.read_text().replace("  policyName: gpu\n", ""))
    assert "overwrite" in only


def test_one_policy_can_cover_several_variants(loaded):
    deployment, policy, _ = documents(OPERATOR)
    policy["spec"]["resourceId"].append({"endpointName": "ranker", "variantName": "trial"})
    _, *scalings = loaded(dumped([deployment, policy])).stack.resources.values()
    assert [(s.variant, s.policies[0].target) for s in scalings] == [
        ("current", 400),
        ("trial", 400),
    ]


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        ({"status": {"endpointName": "ranker-live"}}, "ranker-live"),
        ({"metadata": {"name": "r" * 40, "uid": "0a-" * 16}}, "r" * 30 + "-" + "0a" * 16),
        ({}, None),
    ],
)
def test_an_unnamed_endpoint_takes_its_name_from_a_dump(loaded, extra, name):
    deployment = documents(OPERATOR)[0] | extra
    del deployment["spec"]["endpointName"]
    result = loaded(dumped([{"apiVersion": "v1", "kind": "List", "items": [deployment]}]))
    assert [endpoint.name for endpoint in result.stack.resources.values()] == [name]
    assert bool(result.warnings) == (name is None)


def test_other_objects_are_passed_over_unless_they_are_cloud_resources(loaded, faults):
    text = OPERATOR.read_text() + "---\n"
    assert "passed over" in str(loaded(text + "{apiVersion: v1, kind: Secret}").warnings[0])
    (only,) = faults(text + "{apiVersion: s3.services.k8s.aws/v1alpha1, kind: Bucket}")
    assert "cannot make a `Bucket`" in only


def test_dollars_in_a_manifest_are_not_references(loaded):
    text = OPERATOR.read_text().replace('"32"', '"${a.b}"')
    model = loaded(text).stack.resources["ranker"].variants[0].model
    assert model.containers[0].environment == {"BATCH": "$${a.b}"}


def test_the_ack_example():
    endpoint, scaling = load([ACK]).stack.resources.values()
    assert endpoint.model.data == "s3://demo-models-west/summariser/"
    assert endpoint.model.api["VpcConfig"]["SecurityGroupIds"] == ["sg-0a1b2c3d"]
    assert (endpoint.instances, endpoint.startup_timeout) == (2, 900)
    rollout = endpoint.rollout
    assert (rollout.strategy, rollout.percent, rollout.interval) == ("canary", 50, 300)
    assert rollout.api == {"BlueGreenUpdatePolicy": {"TerminationWaitInSeconds": 120}}
    assert (scaling.endpoint, scaling.max, scaling.policies[0].target) == ("summariser", 5, 12.5)


def test_an_ack_step_policy(loaded):
    (everything,) = documents(ACK)
    spec = everything["items"][-1]["spec"]
    del spec["targetTrackingScalingPolicyConfiguration"]
    spec["policyType"] = "StepScaling"
    spec["stepScalingPolicyConfiguration"] = {
        "adjustmentType": "ExactCapacity",
        "stepAdjustments": [{"metricIntervalLowerBound": 0, "scalingAdjustment": 4}],
    }
    assert loaded(dumped([everything])).document["resources"]["summariser-scaling"]["policies"] == [
        {
            "name": "load",
            "steps": [{"lower": 0, "change": 4}],
            "api": {"StepScalingPolicyConfiguration": {"AdjustmentType": "ExactCapacity"}},
        }
    ]


def test_the_region_of_ack_objects(loaded, faults):
    bare = ACK.read_text().replace("{services.k8s.aws/region: us-west-2}", "{}")
    assert loaded(bare).stack.resources["summariser"].regions() == ["us-west-2"]
    elsewhere = bare.replace("123456789012.dkr.ecr.us-west-2.amazonaws.com", "registry.example")
    assert all("--var region=" in fault for fault in faults(elsewhere))
    given = loaded(elsewhere, variables={"region": "eu-west-1"})
    assert given.stack.resources["summariser"].regions() == ["eu-west-1"]


def test_scaling_without_a_target_says_what_is_missing(faults):
    (everything,) = documents(ACK)
    del everything["items"][3]
    (only,) = faults(dumped([everything]))
    assert "maxCapacity" in only
