"""Each modelled field of the EKS kinds: what the plan says, and what the cloud then holds."""

import pytest

from moorage.stackfile.kinds.aws.instances import Instance
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.validation import parse
from tests.support import by_hand
from tests.support.eks import EAST, G6, ROLE, WEST, eks_cluster, location, node_group, subnets
from tests.support.stacks import stack
from tests.support.world import explain

TEMPLATE = "k8s.io/cluster-autoscaler/node-template/"


async def planned(world, document, key):
    (step,) = (step for step in (await world.plan(document)).steps if step.key == key)
    return {change.field: change.effect for change in step.changes}


async def apply(world, document, kind):
    await world.ready(document, yes=True)
    await world.cleaned("t")
    assert not (await world.plan(document)).pending
    (only,) = world.ledger.live(kind)
    return only.body


def users_own(entries):
    return {key: value for key, value in entries.items() if not key.startswith(("moorage", "k8s"))}


async def test_every_field_of_a_cluster(world):
    await world.ready(stack(main=eks_cluster(version="1.32", tags={"a": "1", "b": "2"})))
    letters = ["a", "a-2", "b"]
    fields = {
        "version": "1.33",
        "tags": {"a": "3"},
        "locations": location(letters=letters, security_groups="sg-1"),
        "api": {"resourcesVpcConfig": {"endpointPrivateAccess": True}},
    }
    document = stack(main=eks_cluster(**fields))

    assert await planned(world, document, "main") == {"version": "disruptive"} | dict.fromkeys(
        ["tags.a", "tags.b", "subnets", "security_groups", "api.resourcesVpcConfig"], "harmless"
    )
    body = await apply(world, document, "eks.cluster")
    vpc = body["resourcesVpcConfig"]
    assert (body["version"], users_own(body["tags"])) == ("1.33", {"a": "3"})
    assert (vpc["subnetIds"], vpc["securityGroupIds"]) == (subnets(letters), ["sg-1"])
    assert vpc["endpointPrivateAccess"]
    assert len(world.ledger.created()) == 1

    document = stack(main=eks_cluster(name="new", role=f"{ROLE}2", locations=location(WEST)))
    replacing = dict.fromkeys(["name", "role", "locations"], "replace")
    assert await planned(world, document, "main") == replacing
    body = await apply(world, document, "eks.cluster")
    assert (body["arn"].split(":")[3], body["name"], body["roleArn"]) == (WEST, "new", f"{ROLE}2")


async def test_every_field_that_a_node_group_changes_in_place(world):
    def document(**fields):
        return stack(main=eks_cluster(), gpus=node_group(**fields))

    def templates():
        listing = by_hand.aws(world.sim, "autoscaling").describe_auto_scaling_groups()
        tags = {tag["Key"]: tag["Value"] for tag in listing["AutoScalingGroups"][0]["Tags"]}
        return users_own({k.removeprefix(TEMPLATE): v for k, v in tags.items() if TEMPLATE in k})

    await world.ready(document(labels={"a": "1", "b": "2"}, taints=["x=1", "y"], tags={"t": "1"}))
    changed = document(
        autoscaling={"min": 2, "max": 4},
        labels={"a": "3"},
        taints=["x=2", "z:NoExecute"],
        tags={"u": "2"},
        api={"updateConfig": {"maxUnavailable": 2}},
    )
    harmless = ["autoscaling", "autoscaling.tags", "nodes", "labels.a", "labels.b", "tags.t"]
    assert await planned(world, changed, "gpus") == {"taints": "disruptive"} | dict.fromkeys(
        [*harmless, "tags.u", "api.updateConfig"], "harmless"
    )
    body = await apply(world, changed, "eks.node_group")
    assert body["scalingConfig"] == {"minSize": 2, "maxSize": 4, "desiredSize": 2}
    assert (users_own(body["labels"]), users_own(body["tags"])) == ({"a": "3"}, {"u": "2"})
    assert body["taints"] == [
        {"key": "x", "value": "2", "effect": "NO_SCHEDULE"},
        {"key": "z", "effect": "NO_EXECUTE"},
    ]
    assert (body["updateConfig"], world.ledger.gpus) == ({"maxUnavailable": 2}, 2)
    assert templates() == {
        **{"label/a": "3", "label/moorage-stack": "t", "label/moorage-key": "gpus"},
        **{"taint/x": "2:NoSchedule", "taint/z": ":NoExecute", "resources/nvidia.com/gpu": "1"},
    }

    world.sim.aws.autoscale(body["nodegroupName"], 4)
    assert not (await world.plan(changed)).pending
    assert (await planned(world, document(nodes=0), "gpus"))["nodes"] == "disruptive"
    body = await apply(world, document(nodes=0), "eks.node_group")
    assert body["scalingConfig"] == {"minSize": 0, "maxSize": 1, "desiredSize": 0}
    assert (len(world.ledger.created("eks.node_group")), world.ledger.gpus) == (1, 0)


@pytest.mark.slow
async def test_every_field_that_replaces_a_node_group(world):
    def document(**fields):
        return stack(main=eks_cluster(), other=eks_cluster(), gpus=node_group(**fields))

    await world.ready(document())
    entry = {"instance_types": ["g5.xlarge", G6], "pooled": True, "region": EAST}
    entry |= {"subnets": subnets("c"), "capacity": "spot"}
    bottlerocket = {"amiType": "BOTTLEROCKET_x86_64_NVIDIA"}
    for field, fields in [
        ("candidates", {"candidates": "g5.xlarge"}),
        ("candidates", {"candidates": {"instance_types": G6, "subnets": subnets("b")}}),
        ("candidates", {"candidates": {"instance_types": G6, "capacity": "spot"}}),
        ("api.amiType", {"api": bottlerocket}),
    ]:
        assert await planned(world, document(**fields), "gpus") == {field: "replace"}

    changed = document(
        **{"name": "new", "cluster": "other", "role": f"{ROLE}2", "disk": {"size_gb": 200}},
        candidates=entry | {"api": bottlerocket},
    )
    fields = ["name", "cluster", "role", "disk.size_gb", "candidates"]
    assert await planned(world, changed, "gpus") == dict.fromkeys(fields, "replace")
    body = await apply(world, changed, "eks.node_group")
    assert (
        body.items()
        >= {
            **{"nodegroupName": "new", "clusterName": "t-other", "nodeRole": f"{ROLE}2"},
            **{"diskSize": 200, "instanceTypes": ["g5.xlarge", G6], "subnets": subnets("c")},
            **{"capacityType": "SPOT", **bottlerocket},
        }.items()
    )
    assert world.ledger.peak_gpus == 2


async def test_an_update_that_fails_is_reported_in_eks_words(world):
    await world.ready(stack(main=eks_cluster(version="1.32")))
    world.sim.inject("eks:UpdateClusterVersion", fail={"code": "AccessDenied", "message": "No."})

    report = await world.up(stack(main=eks_cluster(version="1.33")), yes=True)

    assert report.outcome == "failed"
    assert "rolled back: No." in explain(report)


@pytest.mark.parametrize(
    ("ami", "types"),
    [
        ("x86_64_NVIDIA", "g4dn.xlarge g6e.2xlarge gr6.4xlarge p5.48xlarge p6-b200.48xlarge"),
        ("ARM_64_NVIDIA", "g5g.xlarge p6e-gb200.36xlarge"),
        ("x86_64_NEURON", "inf2.xlarge trn1.2xlarge"),
        ("ARM_64_STANDARD", "m7g.large c6gn.large t4g.small"),
        ("x86_64_STANDARD", "m5.large g4ad.xlarge c7i-flex.large"),
    ],
)
def test_the_image_follows_from_the_instance_type(ami, types):
    assert {Instance.of(each).ami_type for each in types.split()} == {f"AL2023_{ami}"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"role": "nodes"}, "is not a role's ARN"),
        ({"candidates": "ml.g5.xlarge"}, "is not an EC2 instance type"),
        ({"candidates": {"instance_types": G6, "region": WEST}}, "can never be used"),
        ({"candidates": {"instance_types": [G6, "m5.large"], "pooled": True}}, "cannot be pooled"),
        ({"labels": {"empty": ""}}, "EKS needs a value"),
        ({"tags": {"moorage-stack": "theirs"}}, "reserved"),
        ({"service_account": "nodes"}, "is Google's"),
        ({"name": "a.b"}, "is not a valid name"),
    ],
)
def test_a_bad_node_group_is_refused_with_its_cause(fields, words):
    with pytest.raises(InvalidStack) as refused:
        parse(stack(main=eks_cluster(), gpus=node_group(**fields)))
    assert [words in problem.message for problem in refused.value.problems] == [True]
