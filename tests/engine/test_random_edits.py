"""After any sequence of edits, the cloud holds what the file says and a new plan is empty."""

import random
from copy import deepcopy

import pytest

from moorage.activities.providers.gcp.documents import dig
from tests.support.stacks import ZONES, every_kind, model
from tests.support.world import actions

STEPS, EDITS_A_STEP = 4, 6
INVOCATIONS = "SageMakerVariantInvocationsPerInstance"
LABELS = [{}, {"team": "ml"}, {"team": "web", "tier": "a"}]
CHOICES = {
    ("nodes", "display_name"): ["Nodes", "Workers"],
    ("nodes", "roles"): [[], ["roles/viewer"], ["roles/browser", "roles/viewer"]],
    ("ingress", "description"): ["Front", "Back"],
    ("ingress", "region"): [None, "us-east4"],
    ("main", "labels"): LABELS,
    ("main", "channel"): ["regular", "rapid"],
    ("main", "system_pool"): [{"nodes": 1}, {"nodes": 2}],
    ("gpus", "nodes"): [1, 2, 3],
    ("gpus", "labels"): LABELS,
    ("gpus", "autoscaling"): [None, {"max": 4}, {"max": 6}],
    ("gpus", "candidates"): [
        [{"gpu": gpu, "zones": [zone]}]
        for gpu in ("nvidia-l4", "nvidia-tesla-v100")
        for zone in ZONES[:2]
    ],
    ("chat", "model"): [model(tag=tag) for tag in "123"],
    ("chat", "instances"): [1, 2],
    ("chat", "tags"): LABELS,
    ("chat", "candidates"): [
        [{"region": "us-east-1", "instance_types": [each]}]
        for each in ("ml.g5.xlarge", "ml.g6.xlarge")
    ],
    ("load", "max"): [3, 5],
    ("load", "policies"): [
        [],
        *([{"name": name, "target": n, "metric": INVOCATIONS}] for name in "ab" for n in (50, 70)),
    ],
    ("load", "schedules"): [[], [{"name": "night", "when": "rate(1 day)", "min": 1}]],
}


def as_the_cloud_has_it(world):
    """The ledger, in the file's words. Unpacking insists on exactly one of each."""

    def bodies(kind):
        return [each.body for each in world.ledger.live(kind)]

    def theirs(labels):
        return {name: value for name, value in labels.items() if name in ("team", "tier")}

    [account], [main] = bodies("gcp.service_account"), bodies("gke.cluster")
    [address], [pool] = world.ledger.live("gcp.address"), world.gpu_pools()
    [system] = [each for each in world.ledger.live("gke.node_pool") if each.name != pool.name]
    [endpoint], [served] = world.ledger.live("sagemaker.endpoint"), bodies("sagemaker.model")
    [config], [target] = bodies("sagemaker.endpoint_config"), bodies("scaling.target")
    [gpu], [variant] = pool.body["config"]["accelerators"], config["ProductionVariants"]
    most = dig(pool.body, "autoscaling.totalMaxNodeCount")
    return {
        ("nodes", "display_name"): account["displayName"],
        ("nodes", "roles"): sorted(each["role"] for each in bodies("gcp.role_binding")),
        ("ingress", "description"): address.body["description"].partition(" [moorage")[0],
        ("ingress", "region"): None if address.place == "global" else address.place,
        ("main", "labels"): theirs(main["resourceLabels"]),
        ("main", "channel"): main["releaseChannel"]["channel"].lower(),
        ("main", "system_pool"): {"nodes": system.machines},
        ("gpus", "nodes"): pool.machines,
        ("gpus", "labels"): theirs(pool.body["config"]["labels"]),
        ("gpus", "autoscaling"): most and {"max": most},
        ("gpus", "candidates"): [{"gpu": gpu["acceleratorType"], "zones": [pool.place]}],
        ("chat", "model"): {
            "image": served["PrimaryContainer"]["Image"],
            "role": served["ExecutionRoleArn"],
        },
        ("chat", "instances"): endpoint.machines,
        ("chat", "tags"): theirs({tag["Key"]: tag["Value"] for tag in endpoint.body["Tags"]}),
        ("chat", "candidates"): [
            {"region": endpoint.place, "instance_types": [variant["InstanceType"]]}
        ],
        ("load", "max"): target["MaxCapacity"],
        ("load", "policies"): [_policy(each) for each in bodies("scaling.policy")],
        ("load", "schedules"): [_schedule(each) for each in bodies("scaling.schedule")],
    }


def _policy(body):
    tracking = body["TargetTrackingScalingPolicyConfiguration"]
    metric = tracking["PredefinedMetricSpecification"]["PredefinedMetricType"]
    return {"name": body["PolicyName"], "target": tracking["TargetValue"], "metric": metric}


def _schedule(body):
    least = body["ScalableTargetAction"]["MinCapacity"]
    return {"name": body["ScheduledActionName"], "when": body["Schedule"], "min": least}


def stack_with(settings):
    document = every_kind()
    for (key, field), value in settings.items():
        document["resources"][key][field] = deepcopy(value)
    return document


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
async def test_the_cloud_follows_the_file(world, seed):
    dice = random.Random(seed)
    settings = {field: dice.choice(values) for field, values in CHOICES.items()}

    edited = set()
    for _ in range(1 + STEPS):
        assert edited <= actions(await world.plan(stack_with(settings))).keys()
        await world.ready(stack_with(settings), yes=True)
        await world.cleaned("t")

        found = as_the_cloud_has_it(world)
        if settings["gpus", "autoscaling"]:  # The count is then the autoscaler's.
            found["gpus", "nodes"] = settings["gpus", "nodes"]
        assert found == settings
        assert actions(await world.plan(stack_with(settings))) == {}

        fields = dice.sample(list(CHOICES), EDITS_A_STEP)
        edited = {key for key, field in fields if (key, field) != ("gpus", "nodes")}
        for field in fields:
            settings[field] = dice.choice([v for v in CHOICES[field] if v != settings[field]])
