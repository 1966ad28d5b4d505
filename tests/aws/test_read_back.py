"""Any mix of `api:` fields reads back as no change, and an edit of one is still seen."""

import random

import pytest

from moorage.stackfile.kinds import MODELS
from moorage.stackfile.merging import merged
from tests.aws.driver import (
    CPU_METRIC,
    G5,
    G6,
    LOAD,
    NEW_MODEL,
    Driver,
    effects,
    endpoint,
    scaling,
    want,
)
from tests.support.eks import ROLE, eks_cluster, node_group, subnets


def logs(enabled, *types):
    return {"types": list(types), "enabled": enabled}


# A drawn file takes at most one setting from each row.
CLUSTER = [
    [
        {"logging": {"clusterLogging": [logs(True, "audit"), logs(True, "api")]}},
        {"logging": {"clusterLogging": [logs(False, "audit")]}},
    ],
    [{"bootstrapSelfManagedAddons": False}, {"deletionProtection": False}],
    [{"accessConfig": {"bootstrapClusterCreatorAdminPermissions": True}}],
    [{"resourcesVpcConfig": {"subnetIds": subnets("bc")}}],
    [{"resourcesVpcConfig": {"publicAccessCidrs": ["198.51.100.0/24", "192.0.2.0/24"]}}],
]
GROUP = [
    [
        {"launchTemplate": {"name": "plain", "version": "$Latest"}},
        {"launchTemplate": {"id": "lt-1", "version": "$Default"}},
        {"launchTemplate": {"name": "own-image"}},
    ],
    [{"amiType": "BOTTLEROCKET_x86_64_NVIDIA"}],
    [{"releaseVersion": "1.34.1-20261101"}, {"version": "1.33"}],
    [{"updateConfig": {"maxUnavailablePercentage": 50}}, {"nodeRepairConfig": {"enabled": False}}],
]
QUERIES = [
    {"Id": "twice", "Expression": "2 * one"},
    {"Id": "one", "Expression": "TIME_SERIES(1)", "ReturnData": False},
]
STEPS = [{"lower": 10, "change": 3}, {"lower": 0, "upper": 10, "change": 1}]
TRACKING = {"TargetValue": 5, "CustomizedMetricSpecification": {"Metrics": QUERIES}}
POLICIES = [
    {"name": "steps", "metric": CPU_METRIC, "alarm": {"above": 90}, "steps": STEPS},
    {"name": "query", "alarm": {"above": 1, "api": {"Metrics": QUERIES}}, "steps": STEPS[::-1]},
    {
        "name": "tracks",
        "api": {
            "PolicyType": "TargetTrackingScaling",
            "TargetTrackingScalingPolicyConfiguration": TRACKING,
        },
    },
]
POOLS = [{"InstanceType": G6, "Priority": 2}, {"InstanceType": G5, "Priority": 1}]
VARIANT = [
    [{"InstancePools": POOLS}],
    [{"RoutingConfig": {"RoutingStrategy": "RANDOM"}}, {"EnableSSMAccess": False}],
]


def draw(rng, rows):
    return merged(*(rng.choice(row) for row in rows if rng.random() < 0.7))


def wanting(written, key, parent=None):
    spec = MODELS[written["kind"]].model_validate(written)
    return want(spec, key, parent=parent and parent.outputs)


async def look(aws, observed, desired):
    return await aws.registry.adapter(observed.ref.kind).observe(observed.ref, desired)


@pytest.mark.parametrize("seed", range(2))
async def test_what_was_just_made_in_eks_shows_no_change(aws, sim, seed):
    rng = random.Random(seed)
    sim.scenario.aws.custom_image_templates = ["own-image"]

    for number in range(4):
        main = await aws.converge(wanting(eks_cluster(api=draw(rng, CLUSTER)), f"main{number}"))
        for key in "ab":
            api = draw(rng, GROUP)
            if api.get("launchTemplate") == {"name": "own-image"}:  # EKS refuses these beside it.
                api = {
                    k: v
                    for k, v in api.items()
                    if k not in ("amiType", "releaseVersion", "version")
                }
            await aws.converge(wanting(node_group(api=api), key, main))

    assert {call.name for call in sim.ledger.writes()} == {
        "eks:CreateCluster",
        "eks:CreateNodegroup",
    }


async def test_what_was_just_made_in_sagemaker_shows_no_change(aws, sim):
    rng = random.Random(0)

    for number, policy in enumerate(POLICIES):
        key, variants = f"chat{number}", [{"name": "one", "api": draw(rng, VARIANT)}]
        chat = await aws.converge(want(endpoint(variants=variants), key))
        load = scaling(endpoint=key, policies=[policy])
        await aws.converge(want(load, f"load{number}", parent=chat.outputs))

        edited = await look(aws, chat, want(endpoint(variants=variants, model=NEW_MODEL), key))
        assert effects(edited) == {"model.image": "harmless"}

    assert not sim.ledger.writes("sagemaker:UpdateEndpoint")
    puts = sim.ledger.writes("application-autoscaling:PutScalingPolicy")
    assert len([call for call in puts if call.applied]) == len(POLICIES)


async def test_a_node_group_is_replaced_only_for_a_proven_difference(aws):
    main = await aws.converge(wanting(eks_cluster(), "main"))
    template = {"launchTemplate": {"name": "gpus", "version": "2"}}
    group = await aws.converge(wanting(node_group(api=template), "gpus", main))

    async def planned(**fields):
        return effects(await look(aws, group, wanting(node_group(**fields), "gpus", main)))

    assert await planned(disk={"size_gb": 200}) == {}
    assert await planned(role=ROLE.replace("role/eks", "role/teams/EKS")) == {}
    assert await planned(api={"version": "1.33"}) == {}
    assert await planned(api={"version": "1.35"}) == {"api.version": "disruptive"}
    newer = merged(template, {"launchTemplate": {"version": "3"}})
    assert await planned(api=newer) == {"api.launchTemplate": "disruptive"}


async def test_a_log_type_that_is_turned_on_is_a_change(aws):
    main = await aws.converge(wanting(eks_cluster(), "main"))
    desired = wanting(eks_cluster(api=CLUSTER[0][0]), "main")

    assert effects(await look(aws, main, desired)) == {"api.logging": "harmless"}
    await aws.converge(desired, main.ref)

    assert aws.body("eks.cluster")["logging"]["clusterLogging"][0] == logs(True, "api", "audit")


async def test_a_policy_that_never_reads_back_is_not_put_for_ever(aws, sim):
    sim.scenario.aws.unreturned = ["TargetTrackingScalingPolicyConfiguration.ScaleInCooldown"]
    chat = await aws.converge(want(endpoint()))

    def scaled(cooldown):
        policies = [LOAD | {"scale_in_cooldown": cooldown}]
        return want(scaling(policies=policies), "load", parent=chat.outputs)

    made = await aws.converge(scaled("10m"))

    other_worker = Driver(sim)
    observed = await look(other_worker, made, scaled("10m"))
    assert (observed.changes, observed.note.endswith("does not confirm policies.load")) == (
        [],
        True,
    )
    assert effects(await look(other_worker, made, scaled("20m"))) == {"policies.load": "harmless"}


async def test_a_stale_read_after_an_update_leaves_no_label(aws, sim):
    main = await aws.converge(wanting(eks_cluster(), "main"))
    desired = wanting(eks_cluster(api={"zonalShiftConfig": {"enabled": True}}), "main")
    kind = aws.registry.adapter("eks.cluster")
    sim.inject("eks:DescribeCluster", stale=1000)
    observed = await look(aws, main, desired)
    await kind.update(desired, observed, observed.changes)
    sim.skip(400)

    await aws.converge(desired, main.ref)

    assert sim.ledger.writes("eks:TagResource")
    assert not [key for key in aws.body("eks.cluster")["tags"] if "accepted" in key]
