"""What the simulated cloud does to a batch of runs."""

import random
from itertools import product

from moorage.sim import Scenario
from moorage.sim.gcp.catalog import ZONES
from moorage.sim.rules import Chaos, Offer, QuotaRule, StockRule

GKE_REGIONS = ["us-central1", "us-east4"]
GPUS = ["nvidia-l4", "nvidia-tesla-t4"]
AWS_REGIONS = ["us-east-1", "us-west-2", "us-east-2", "eu-west-1"]
NODE_TYPES = ["g6.xlarge", "g5.xlarge"]
ENDPOINT_TYPES = ["ml.g5.xlarge", "ml.g6.xlarge"]
ANY = "any endpoint type"
EMPTY_GKE_REGION, EMPTY_AWS_REGION = "europe-west1", "eu-central-1"
QUOTA_REGION, L4_QUOTA = "europe-west4", 2
"""It has stock. Google counts quota by project, and each story has its own."""

_SPOT_ZONES = [
    zone
    for zone, region in ZONES.items()
    if region not in (*GKE_REGIONS, EMPTY_GKE_REGION, QUOTA_REGION)
]
_SPOT_REGIONS = [
    *("us-west-1", "ca-central-1", "eu-west-2", "eu-west-3", "eu-north-1"),
    *("ap-south-1", "ap-northeast-1", "ap-northeast-2", "ap-southeast-1", "ap-southeast-2"),
]
_SPOT_TYPES = [f"{family}.{n}xlarge" for family in ("g5", "g6") for n in ("", 2, 4, 8, 16)]

LAG = 2
"""Seconds by which a write may be late, a read old, or a reply slow."""

_FAULTS = [name for name in Chaos.model_fields if name not in ("seed", "seconds")]


def zones(region):
    return [f"{region}{'-' * (region[-2] != '-')}{letter}" for letter in "ab"]


def own_market(cloud, seed):
    """A place and a machine that the weather spares. No two of 100 seeds in a row share one."""
    if cloud == "gke":
        return _SPOT_ZONES[seed % 100], GPUS[0]
    return _SPOT_REGIONS[seed % 10], _SPOT_TYPES[seed // 10 % 10]


def random_weather(seed):
    dice = random.Random(f"weather {seed}")
    scenario = Scenario.quick(durations={"stockout": dice.choice([1, 3]), "node_pool": 0.5})
    for switches in (scenario.gcp, scenario.aws):
        for name, value in switches:
            if isinstance(value, bool):
                setattr(switches, name, dice.random() < 0.5)
    shares = {fault: dice.choice([0.02, 0.04]) for fault in _FAULTS}
    for rarely_met in ("late_writes", "errors_after_writes", "stale_reads"):
        shares[rarely_met] *= 3
    scenario.chaos = Chaos(seed=seed, seconds=LAG, **shares)
    markets = [
        *product([zone for region in GKE_REGIONS for zone in zones(region)], GPUS),
        *product([zone for region in AWS_REGIONS for zone in zones(region)], NODE_TYPES),
        *product(AWS_REGIONS, ENDPOINT_TYPES),
    ]
    scenario.stock = [
        StockRule(
            place=place,
            type=machine,
            count=dice.choice([0, 0, 0, 1]),
            returns_after=dice.choice([None, None, dice.uniform(10, 200)]),
        )
        for place, machine in dice.sample(markets, len(markets) // 2)
    ]
    scenario.stock += [
        StockRule(place=EMPTY_GKE_REGION, type=GPUS[0]),
        StockRule(place=EMPTY_AWS_REGION),
    ]
    scenario.quota = [
        QuotaRule(metric="NVIDIA_L4_GPUS", place=QUOTA_REGION, limit=L4_QUOTA),
        QuotaRule(metric="NVIDIA_T4_GPUS", place=QUOTA_REGION, limit=1),
    ]
    return scenario


def may_lack(scenario, place, machine, since, capacity="on-demand"):
    """Whether a shortage or a quota was in force there at any time from `since` on."""
    types = tuple(ENDPOINT_TYPES) if machine == ANY else (machine,)
    return (bool(machine) and place.startswith(QUOTA_REGION)) or any(
        rule.matches(Offer(place, types, capacity)) and (rule.returns_after or float("inf")) > since
        for rule in scenario.stock
    )
