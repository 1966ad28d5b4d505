"""What an importer puts under `api` is spelt as the SDKs spell it."""

import pytest
import yaml

from moorage.activities.providers.registry import Registry
from moorage.stackfile.loader import load
from tests.spec.samples import ACK, DEPLOYMENT_MANAGER, FOREIGN, STACKS, documents, dumped

REGISTRY = Registry({})
RARER_FIELDS = yaml.safe_load("""
container:
  image: registry.example/serve:1
  mode: MultiModel
  modelDataURL: s3://models/all/
  multiModelConfig: {modelCacheSetting: Enabled}
  imageConfig:
    repositoryAccessMode: Vpc
    repositoryAuthConfig: {repositoryCredentialsProviderARN: "arn:aws:lambda:r:1:function:f"}
variant:
  volumeSizeInGB: 100
  enableSSMAccess: true
  inferenceAMIVersion: al2-ami-sagemaker-inference-gpu-2
  managedInstanceScaling: {status: ENABLED, minInstanceCount: 1, maxInstanceCount: 2}
  coreDumpConfig: {destinationS3URI: "s3://dumps/", kmsKeyID: key}
  capacityReservationConfig: {mlReservationARN: "arn:aws:sagemaker:r:123456789012:training-plan/p"}
config:
  kmsKeyID: key
  executionRoleARN: arn:aws:iam::123456789012:role/sagemaker
  asyncInferenceConfig: {outputConfig: {s3OutputPath: "s3://out/", kmsKeyID: key}}
  dataCaptureConfig:
    destinationS3URI: s3://capture/
    initialSamplingPercentage: 5
    captureOptions: [{captureMode: Input}]
rollout:
  rollingUpdatePolicy:
    maximumBatchSize: {type_: INSTANCE_COUNT, value: 1}
    waitIntervalInSeconds: 9
target:
  roleARN: arn:aws:iam::123456789012:role/scaling
  suspendedState: {dynamicScalingInSuspended: true}
  tags: {costCentre: 4100}
""")


def check(resource):
    return REGISTRY.adapter(resource.kind).check(resource)


@pytest.mark.parametrize("path", STACKS + FOREIGN, ids=lambda path: path.name)
def test_the_examples_fit_the_schemas(path):
    assert load([path], check=check).warnings == load([path]).warnings


def test_the_rarer_fields_of_ack(loaded):
    (everything,) = documents(ACK)
    model, config, endpoint, target, _ = (item["spec"] for item in everything["items"])
    model["primaryContainer"] = RARER_FIELDS["container"]
    config["productionVariants"][0] |= RARER_FIELDS["variant"]
    config |= RARER_FIELDS["config"]
    endpoint["deploymentConfig"] = RARER_FIELDS["rollout"]
    target |= RARER_FIELDS["target"]
    made, scaling = loaded(dumped([everything]), check=check).stack.resources.values()
    assert made.model.containers[0].api["ModelDataUrl"] == "s3://models/all/"
    assert made.rollout.api["RollingUpdatePolicy"]["MaximumBatchSize"]["Type"] == "INSTANCE_COUNT"
    assert scaling.api.keys() == {"RoleARN", "SuspendedState", "Tags"}
    assert scaling.api["Tags"] == {"costCentre": "4100"}


def test_fractions_in_deployment_manager_stay_as_typed(loaded):
    fields = """management: {autoRepair: true}
        version: 1.30
        upgradeSettings: {blueGreenSettings: {standardRolloutPolicy: {batchPercentage: 0.50}}}"""
    text = DEPLOYMENT_MANAGER.read_text().replace("management: {autoRepair: true}", fields)
    assert loaded(text, check=check).stack.resources["vision-gpus"].api["version"] == "1.30"
