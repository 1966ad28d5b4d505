"""Seeded stack files of cloud resources, and edits to them."""

from copy import deepcopy

from tests.chaos import weather
from tests.support import eks, stacks

ROLES = ["roles/logging.logWriter", "roles/monitoring.metricWriter", "roles/storage.objectViewer"]


def project_of(name):
    return f"chaos-{name}"


def file_of(name, resources, **top):
    return stacks.stack(name, {"project": project_of(name), **top}, **resources)


def random_file(dice, name):
    parts = dice.sample([_gke, _gke, _eks, _sagemaker, _sagemaker, _small], dice.choice([1, 1, 2]))
    return file_of(name, {key: spec for part in parts for key, spec in part(dice, name).items()})


def moving_file(dice, name):
    """A cluster whose first region never has machines, and the region that it moves to."""
    if dice.random() < 0.6:
        region = dice.choice(weather.GKE_REGIONS)
        zones = [f"{weather.EMPTY_GKE_REGION}-b", f"{region}-a"]
        resources = {"main": stacks.cluster(locations=zones), "gpus": stacks.pool(zones)}
    else:
        region = dice.choice(weather.AWS_REGIONS)
        locations = [eks.location(weather.EMPTY_AWS_REGION), eks.location(region)]
        kube = eks.eks_cluster(locations=locations)
        group = eks.node_group(cluster="kube", candidates=[{"instance_types": [eks.G6]}])
        resources = {"kube": kube, "group": group}
    return file_of(name, resources), region


def spot_file(name, cloud, seed, keep, *, shared=False):
    """A pool that prefers spot, in a market of its own. No Kubernetes runs, so nothing drains."""
    place, machine = weather.own_market(cloud, seed)
    fields = {"nodes": 2, "keep": keep | {"drain": False}}
    either = {"capacity": ["spot", "on-demand"]}
    if cloud == "eks":
        candidate = {"instance_types": [machine], "subnets": eks.subnets("a", place), **either}
        main = eks.eks_cluster(locations=[eks.location(place)])
        return file_of(
            name, {"main": main, "gpus": eks.node_group(candidates=[candidate], **fields)}
        )
    gpus = stacks.pool(candidates=[{"gpu": machine, "zones": [place], **either}], **fields)
    if shared:
        gpus["cluster"] = {"name": f"{name}-shared", "location": place}
        return file_of(name, {"gpus": gpus})
    return file_of(name, {"main": stacks.cluster(locations=[place]), "gpus": gpus})


def changed(document, key, **fields):
    """A field that is given as None is taken out."""
    document = deepcopy(document)
    spec = document["resources"][key] | fields
    document["resources"][key] = {name: value for name, value in spec.items() if value is not None}
    return document


def _some(dice, choices, most=2):
    return dice.sample(choices, dice.randint(1, min(most, len(choices))))


def _placement(dice):
    return dice.choice([{}, {}, {"race": 2}, {"race": 3}, {"patience": "1s"}, {"wait": "4s"}])


def _small(dice, name):
    return {"nodes": stacks.account(roles=_some(dice, ROLES)), "ingress": stacks.address()}


def _gke(dice, name):
    locations = [f"{region}-a" for region in _some(dice, weather.GKE_REGIONS)]
    if dice.random() < 0.15:
        locations[0] = f"{weather.QUOTA_REGION}-a"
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


def edited(dice, document, same_regions=False):
    """Only a record knows of an AWS region that has left the file, so `same_regions` keeps them."""
    document = deepcopy(document)
    resources = document["resources"]
    key = dice.choice(list(resources))
    spec, either = resources[key], dice.random() < 0.5
    match key:
        case "gpus" | "group" if dice.random() < 0.3:
            spec["labels"] = {"team": "vision"}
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
            stays = either or same_regions
            _serve(spec, regions if stays else _some(dice, weather.AWS_REGIONS), dice, "2")
        case "nodes":
            spec["roles"] = _some(dice, [role for role in ROLES if role != spec["roles"][0]])
        case "load" if either:
            spec["max"] += 1
        case _:
            del resources[key]
    return document


def _other(pair, one):
    return next(each for each in pair if each != one)
