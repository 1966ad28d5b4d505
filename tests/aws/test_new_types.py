"""A type that the table lacks is counted as EC2 describes it."""

import pytest

from moorage.activities.providers.aws.sagemaker.client import SageMaker
from moorage.activities.providers.aws.sagemaker.endpoint_observation import view
from moorage.activities.providers.aws.sagemaker.endpoint_requests import deployment
from moorage.activities.providers.node_pools import pool_ref
from moorage.model.candidate import Candidate
from moorage.stackfile.kinds import MODELS
from tests.aws.driver import endpoint, on, raising, want
from tests.support.eks import EAST, G6, eks_cluster, node_group
from tests.support.stacks import stack
from tests.support.world import explain

P7 = "p7-rubin.48xlarge"
DESCRIBE = "ec2:DescribeInstanceTypes"


@pytest.fixture
async def group(aws):
    main = await aws.converge(want(MODELS["eks.cluster"](**eks_cluster()), "main"))

    def desired(**fields):
        return want(MODELS["eks.node_group"](**node_group(**fields)), "gpus", parent=main.outputs)

    return desired


def descriptions(sim):
    return [call for call in sim.ledger.calls if call.name == DESCRIBE]


@pytest.mark.parametrize(
    ("name", "count", "image"),
    [(P7, 8, "x86_64"), ("p7-verarubin.88xlarge", 4, "ARM_64"), ("g9f.large", 1, "x86_64")],
)
async def test_a_group_of_a_new_family(aws, sim, group, name, count, image):
    desired = group(candidates=name, nodes=2, autoscaling={"max": 2})

    offered = await aws.first_option(desired)
    made = await aws.converge(desired)

    assert (offered.gpus, made.ref.gpus, sim.ledger.gpus) == (2 * count,) * 3
    assert (made.outputs["gpu"], made.outputs["count"]) == ("nvidia-simulated-gpu", count)
    assert aws.body("eks.node_group")["amiType"] == f"AL2023_{image}_NVIDIA"
    uncounted = Candidate(instance_types=[name], zones=["us-east-1a"], capacity="on-demand")
    assert made.ref.name == pool_ref(desired, made.ref.location, uncounted, 1).name
    (scaled,) = (await aws.call("autoscaling", "DescribeAutoScalingGroups"))["AutoScalingGroups"]
    assert [t["Value"] for t in scaled["Tags"] if t["Key"].endswith(".com/gpu")] == [str(count)]
    (vcpus,) = aws.registry.adapter("eks.node_group").quota_usage(made.ref).values()
    assert vcpus == 2 * {8: 192, 4: 352, 1: 2}[count]
    assert len(descriptions(sim)) == 1


async def test_a_new_size_is_counted_and_keeps_the_name_that_its_family_gives(aws, group):
    desired = group(candidates="g7.metal")

    offered = await aws.first_option(desired)

    guess = offered.candidate.model_copy(update={"gpu": "nvidia-rtx-pro-4500", "count": 1})
    assert (offered.gpus, offered.name) == (8, pool_ref(desired, offered.location, guess, 1).name)


async def test_a_type_in_the_table_costs_no_call(aws, sim, group):
    await aws.converge(group(candidates=[G6, "m5.large"]))
    await aws.converge(want(endpoint(candidates=on("ml.g5.xlarge", "ml.m5.large"))))

    assert descriptions(sim) == []


async def test_a_denial_leaves_the_guess_but_an_outage_does_not(aws, sim, group):
    sim.inject(DESCRIBE, error={"status": 503, "code": "Unavailable", "message": "Later."})
    with raising("transient"):
        await aws.first_option(group(candidates=P7))

    sim.inject(DESCRIBE, error={"status": 403, "code": "UnauthorizedOperation", "message": "No."})
    assert (await aws.first_option(group(candidates=P7))).gpus == 1
    assert (await aws.first_option(group(candidates=P7))).gpus == 8


async def test_an_endpoint_is_counted_by_its_ec2_type(aws):
    """The simulator takes only the SDK's types, so the test describes the endpoint itself."""
    desired = want(endpoint(instances=2, candidates=on(f"ml.{P7}")))

    offered = await aws.first_option(desired)
    config = deployment(desired.spec, offered.name, desired.spec.offers()[0]).name
    live = {"EndpointArn": "arn", "EndpointStatus": "Creating", "EndpointConfigName": config}
    made = await view(SageMaker(aws.registry.client("aws"), EAST), offered, live, {}, desired)

    assert (offered.gpus, made.ref.gpus, made.outputs["count"]) == (16, 16, 8)


@pytest.mark.slow
async def test_the_limit_binds_at_the_real_count(world):
    document = stack(main=eks_cluster(), gpus=node_group(candidates=P7))

    report = await world.up(document | {"limits": {"gpus": 7}})
    assert ("8 more GPUs would exceed" in explain(report), world.ledger.peak_gpus) == (True, 0)

    await world.ready(document | {"limits": {"gpus": 8}})
    assert world.ledger.peak_gpus == 8
