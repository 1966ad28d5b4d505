"""Seeded lives of small stacks: brought up, edited, interrupted and torn down."""

import random
from copy import deepcopy
from dataclasses import dataclass, field

from tests.chaos import weather
from tests.support import eks, stacks

ROLES = ["roles/logging.logWriter", "roles/monitoring.metricWriter", "roles/storage.objectViewer"]
_CLI_SHARE = 0.02


@dataclass
class Command:
    verb: str
    document: dict
    cancel_at: int | None = None
    """Cancel it once the cloud has applied this many of its writes."""
    hasty: bool = False
    """The next command does not wait for this one's losers to go."""
    by_name: bool = False


@dataclass
class Story:
    name: str
    """The stack's. It is part of the name of all that the stack makes, and of its neighbours."""
    commands: list[Command]
    squatted: list[str] = field(default_factory=list)
    """Keys whose names someone else has taken."""
    embedded: bool = False
    """It is told through real `moorage` commands, with a server of their own."""


def project_of(name):
    return f"chaos-{name}"


def random_story(seed):
    dice, name = random.Random(f"story {seed}"), f"s{seed}x"
    parts = dice.sample([_gke, _gke, _eks, _sagemaker, _sagemaker, _small], dice.choice([1, 1, 2]))
    resources = {key: spec for part in parts for key, spec in part(dice, name).items()}
    first = stacks.stack(name, {"project": project_of(name)}, **resources)
    takeable = [key for key in ("ingress", "nodes", "chat", "main") if key in resources]
    squatted = [dice.choice(takeable)] if takeable and dice.random() < 0.1 else []

    commands = []
    for document in [first, _edited(dice, first)][: dice.choice([1, 2, 2])]:
        if dice.random() < 0.25:
            commands.append(Command("up", document, dice.randint(1, 4), dice.random() < 0.5))
            if dice.random() < 0.4:
                document = first  # The edit is taken back.
        if not commands or dice.random() < 0.85:
            commands.append(Command("up", document, hasty=dice.random() < 0.3))
    last = commands[-1]
    if dice.random() < 0.1:
        commands.append(Command("down", last.document, dice.randint(1, 2), hasty=True))
        if dice.random() < 0.5:
            commands.append(Command("up", last.document))
    commands.append(Command("down", last.document, by_name=dice.random() < 0.5))
    return Story(name, commands, squatted, embedded=dice.random() < _CLI_SHARE)


def _some(dice, choices, most=2):
    return dice.sample(choices, dice.randint(1, min(most, len(choices))))


def _placement(dice):
    return dice.choice([{}, {}, {"race": 2}, {"race": 3}, {"patience": "1s"}, {"wait": "4s"}])


def _small(dice, name):
    return {"nodes": stacks.account(roles=_some(dice, ROLES)), "ingress": stacks.address()}


def _gke(dice, name):
    locations = [f"{region}-a" for region in _some(dice, weather.GKE_REGIONS)]
    gpus = stacks.pool(nodes=dice.randint(1, 2), placement=_placement(dice))
    gpus["candidates"] = _pool_candidates(dice, locations)
    if dice.random() < 0.15:
        gpus["name"] = f"{name}-gpus"
    if dice.random() < 0.25:
        gpus["cluster"] = {"name": f"{name}-shared", "location": locations[0]}
        gpus["candidates"] = _pool_candidates(dice, locations[:1])
        return {"gpus": gpus}
    resources = {"main": stacks.cluster(locations=locations), "gpus": gpus}
    if dice.random() < 0.2:
        resources["nodes"] = stacks.account(roles=ROLES[:1])
        resources["main"]["service_account"] = "${nodes.email}"
    return resources


def _pool_candidates(dice, locations):
    zones = [zone for at in locations for zone in _some(dice, weather.zones(at[:-2]))]
    return [{"gpu": dice.choice(weather.GPUS), "zones": zones}]


def _eks(dice, name):
    locations = [eks.location(region) for region in _some(dice, weather.AWS_REGIONS)]
    group = eks.node_group(cluster="kube", nodes=dice.randint(1, 2), placement=_placement(dice))
    group["candidates"] = [{"instance_types": [dice.choice(weather.NODE_TYPES)]}]
    return {"kube": eks.eks_cluster(locations=locations), "group": group}


def _sagemaker(dice, name):
    chat = stacks.endpoint(instances=dice.randint(1, 2), placement=_placement(dice))
    _serve(chat, _some(dice, weather.AWS_REGIONS), dice, "1")
    if dice.random() < 0.5:
        return {"chat": chat}
    load = stacks.scaling()
    load["policies"][0]["name"] = f"{name}-load"
    return {"chat": chat, "load": load}


def _serve(chat, regions, dice, tag):
    chat["model"] = stacks.model(regions[0], tag)
    chat["candidates"] = [
        {
            "region": region,
            "instance_types": _some(dice, weather.ENDPOINT_TYPES),
            "model": {"image": stacks.model(region, tag)["image"]},
        }
        for region in regions
    ]


def _edited(dice, document):
    document = deepcopy(document)
    resources = document["resources"]
    key = dice.choice(list(resources))
    spec, either = resources[key], dice.random() < 0.5
    match key:
        case "gpus" | "group" if either:
            spec["nodes"] = 3 - spec["nodes"]
        case "gpus":
            spec["candidates"][0]["gpu"] = _other(weather.GPUS, spec["candidates"][0]["gpu"])
        case "group":
            (machine,) = spec["candidates"][0]["instance_types"]
            spec["candidates"] = [{"instance_types": [_other(weather.NODE_TYPES, machine)]}]
        case "main" if either:
            first = _other(weather.GKE_REGIONS, spec["locations"][0][:-2])
            spec["locations"] = [f"{first}-b"]
            if resources["gpus"]["cluster"] == "main":
                resources["gpus"]["candidates"] = _pool_candidates(dice, spec["locations"])
        case "main" | "kube":
            del resources["gpus" if key == "main" else "group"]
        case "chat":
            regions = [candidate["region"] for candidate in spec["candidates"]]
            _serve(spec, regions if either else _some(dice, weather.AWS_REGIONS), dice, "2")
        case "nodes":
            spec["roles"] = _some(dice, ROLES)
        case "load" if either:
            spec["max"] += 1
        case _:
            del resources[key]
    return document


def _other(pair, one):
    return pair[1 - pair.index(one)]
