"""A cause that no retry can cure is tried once and named. One that may pass is awaited."""

import pytest

from moorage.activities.providers.aws.errors import classify, classify_launch
from tests.aws.driver import G5, G6, MODEL, effects, endpoint, on, want
from tests.support.eks import eks_cluster, node_group
from tests.support.stacks import stack
from tests.support.world import outcomes

NO_GET_ROLE = (
    "Failed to validate if SLR: AWSServiceRoleForAmazonEKSNodegroup already exists "
    "due to missing permissions for 'iam:GetRole'"
)
NO_ROLE = f"Could not assume role {MODEL['role']}. Please ensure that the role exists."
CUDA_12, CUDA_13 = "al2-ami-sagemaker-inference-gpu-3-1", "al2023-ami-sagemaker-inference-gpu-4-1"


def refusal(message, code="ValidationException"):
    return {"status": 400, "code": code, "message": message}


def chat(**fields):
    return stack(
        chat={"kind": "sagemaker.endpoint", "model": MODEL, "candidates": on(G5, G6), **fields}
    )


async def test_a_missing_get_role_is_denied_at_once(world):
    error = refusal(NO_GET_ROLE, "InvalidRequestException")
    world.sim.inject("eks:CreateNodegroup", error=error, times="always")

    report = await world.up(stack(main=eks_cluster(), gpus=node_group()))

    assert outcomes(report) == ["denied"]
    assert "iam:GetRole" in report.resources["gpus"].error.advice


@pytest.mark.parametrize(
    ("class_", "code", "message"),
    [
        ("already_exists", "ResourceInUseException", "Cluster already exists with name: c"),
        ("invalid", "InvalidRequestException", "A launch template of that name already exists"),
        (
            "invalid",
            "InvalidRequestException",
            "Its health has issues other than [InstanceLimitExceeded]",
        ),
    ],
)
def test_what_eks_only_mentions_does_not_decide_the_class(class_, code, message):
    assert classify(message, code=code, status=400, call="eks:CreateCluster").class_ == class_


async def test_a_new_role_is_awaited(world):
    world.sim.inject("sagemaker:CreateModel", error=refusal(NO_ROLE))

    assert outcomes(await world.ready(chat()), "chat") == ["placed"]


async def test_a_role_that_never_works_ends_with_advice_on_its_trust(world):
    world.sim.inject("sagemaker:CreateModel", error=refusal(NO_ROLE), times="always")

    report = await world.up(chat(timeout="1s"))

    error = report.resources["chat"].error
    assert (outcomes(report, "chat"), NO_ROLE in error.message) == (["timeout"], True)
    assert "lets sagemaker.amazonaws.com assume it" in error.advice


async def test_a_container_that_cannot_start_is_tried_once(world):
    failure = {"message": "CannotStartContainerError. Please ensure that it starts correctly."}
    world.sim.inject("sagemaker:CreateEndpoint", fail=failure, times="always")

    report = await world.up(chat())

    assert len(world.ledger.created("sagemaker.endpoint")) == 1
    assert outcomes(report, "chat") == ["invalid"]
    assert "`inference_ami`" in report.resources["chat"].error.advice


@pytest.mark.parametrize(
    "reason",
    [
        "The model is too large for the instance type.",
        "Model size 90 GB exceeds what the instance can hold. Try again later.",
        "Failed to extract the archive: no space left on device",
        "Ping failed due to insufficient memory.",
    ],
)
def test_a_model_that_does_not_fit_is_named(reason):
    error = classify(reason)
    assert (error.class_, "more memory or disk" in error.advice) == ("invalid", True)


@pytest.mark.parametrize(
    ("class_", "message"),
    [
        ("denied", "PendingVerification - This region is being validated."),
        ("denied", "Termination Reason: Client.InvalidKMSKey.InvalidState"),
        ("denied", "InvalidParameterCombination - The type is not eligible for Free Tier."),
        ("invalid", "InvalidBlockDeviceMapping - The volume is smaller than its snapshot."),
        ("stockout", "InsufficientInstanceCapacity - None is left."),
        ("internal", "Value (p) for parameter iamInstanceProfile.name is invalid."),
        ("internal", "The instance failed a health check."),
    ],
)
def test_only_a_known_launch_failure_is_final(class_, message):
    assert classify_launch(message).class_ == class_


def test_the_inference_ami_is_the_candidates_or_the_endpoints_and_not_for_cpus():
    candidates = [on(G5, "ml.m5.large"), on(G6, inference_ami=CUDA_13)]
    offers = endpoint(inference_ami=CUDA_12, candidates=candidates).offers()
    assert [offer.fleets[0].inference_ami for offer in offers] == [CUDA_12, None, CUDA_13]


async def test_the_inference_ami_is_sent_only_if_set_and_changes_in_place(aws):
    def variant():
        return aws.body("sagemaker.endpoint_config")["ProductionVariants"][0]

    made = await aws.converge(want(endpoint()))
    assert "InferenceAmiVersion" not in variant()

    newer = want(endpoint(inference_ami=CUDA_12))
    assert effects(await aws.endpoints.observe(made.ref, newer)) == {"inference_ami": "harmless"}
    await aws.converge(newer, made.ref)
    assert variant()["InferenceAmiVersion"] == CUDA_12


@pytest.mark.parametrize(
    ("image", "fields", "warned"),
    [
        ("vllm:0.11", {}, True),
        ("serve:2-cu124", {}, True),
        ("tgi:1-cu118", {}, False),
        ("vllm:0.11", {"inference_ami": CUDA_12}, False),
        ("vllm:0.11", {"candidates": on(G6)}, False),
    ],
)
def test_a_recent_image_on_the_old_driver_gets_a_warning(image, fields, warned):
    problems = endpoint(model=MODEL | {"image": f"images.example/{image}"}, **fields).problems({})
    assert [each.severity for each in problems] == ["warning"] * warned


async def test_a_refused_provision_timeout_is_left_out(aws, sim):
    field = "VariantInstanceProvisionTimeoutInSeconds"
    sim.inject("sagemaker:CreateEndpointConfig", error=refusal(f"{field} needs InstancePools."))

    made = await aws.converge(want(endpoint(candidates=on(G5, G6))))

    assert (made.phase, made.changes) == ("ready", [])
    assert field not in aws.body("sagemaker.endpoint_config")["ProductionVariants"][0]
