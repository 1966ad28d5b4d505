"""GPUs are counted for every family, and a slip in a type or region is named."""

import pytest

from moorage.activities.providers.node_pools import pool_ref
from moorage.activities.providers.registry import Registry
from moorage.model.candidate import Candidate
from moorage.stackfile.kinds import MODELS
from moorage.stackfile.kinds.aws.instances import Instance
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.validation import parse
from tests.aws.driver import G5, MODEL, on, want
from tests.support.eks import EAST, G6, eks_cluster, location, node_group
from tests.support.stacks import stack

THEIRS = {"name": "theirs", "region": EAST}


def warnings(**resources):
    registry = Registry({})
    _, found = parse(stack(**resources), check=lambda spec: registry.adapter(spec.kind).check(spec))
    return " ".join(map(str, found))


def spec(written):
    return MODELS[written["kind"]].model_validate(written)


@pytest.mark.parametrize(
    ("name", "gpus", "vcpus"),
    [
        *[("gr6.4xlarge", 1, 16), ("g6f.large", 1, 2), ("gr6f.4xlarge", 1, 16)],
        *[("g3.16xlarge", 4, 64), ("g4ad.8xlarge", 2, 32), ("g4dn.metal", 8, 96)],
        *[("p99.48xlarge", 1, 192), ("m7i.metal-24xl", 0, 96)],
    ],
)
def test_what_a_type_holds(name, gpus, vcpus):
    assert (Instance.of(name).gpus, Instance.of(name).vcpus) == (gpus, vcpus)


def test_gr6_counts_towards_the_limit():
    group = node_group(cluster=THEIRS, nodes=2, candidates="gr6.4xlarge")
    with pytest.raises(InvalidStack, match="GPUs"):
        parse(stack(gpus=group) | {"limits": {"gpus": 1}})


async def test_counting_a_familys_gpus_changes_no_name_and_no_existing_group(aws):
    main = await aws.converge(want(spec(eks_cluster()), "main"))
    written = node_group(candidates="gr6.4xlarge", autoscaling={"max": 2})
    desired = want(spec(written), "gpus", parent=main.outputs)

    made = await aws.converge(desired)

    uncounted = Candidate(
        instance_types=["gr6.4xlarge"], zones=["us-east-1a"], capacity="on-demand"
    )
    assert made.ref.name == pool_ref(desired, made.ref.location, uncounted, 1).name
    assert (made.ref.gpus, aws.body("eks.node_group")["diskSize"]) == (1, 100)

    (scaled,) = (await aws.call("autoscaling", "DescribeAutoScalingGroups"))["AutoScalingGroups"]
    (tag,) = (each for each in scaled["Tags"] if each["Key"].endswith("nvidia.com/gpu"))
    named = {"Key": tag["Key"], "ResourceId": scaled["AutoScalingGroupName"]}
    await aws.call("autoscaling", "DeleteTags", Tags=[named])
    aws.registry.client("aws").groups(EAST).invalidate()
    assert (await aws.converge(desired, made.ref)).changes == []
    assert len(aws.sim.ledger.writes("autoscaling:CreateOrUpdateTags")) == 1


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (node_group(cluster=THEIRS, candidates="p5.48xlarg"), "p5.48xlarge"),
        (node_group(cluster=THEIRS | {"region": "us-esat-1"}), EAST),
        (eks_cluster(locations=location("eu-centrl-1")), "eu-central-1"),
        (
            {"kind": "sagemaker.endpoint", "model": MODEL, "candidates": on(G5, region="us-wst-2")},
            "us-west-2",
        ),
    ],
)
def test_a_slip_gets_did_you_mean(written, meant):
    with pytest.raises(InvalidStack) as caught:
        warnings(it=written)
    assert f"did you mean `{meant}`?" in str(caught.value.problems[0])


def test_what_may_be_new_or_has_a_fallback_is_only_a_warning():
    assert "does not know the region" in warnings(main=eks_cluster(locations=location("us-east-9")))
    assert "counts one" in warnings(gpus=node_group(cluster=THEIRS, candidates="p99.48xlarge"))
    with_fallback = node_group(cluster=THEIRS, candidates=["p5.48xlarg", G6])
    assert "did you mean `p5.48xlarge`?" in warnings(gpus=with_fallback)
