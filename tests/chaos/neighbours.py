"""What belongs to other people: things that have taken a stack's names, or nearly have."""

import random
from functools import cache

from tests.chaos import manifests
from tests.chaos.files import ROLES, project_of
from tests.support import by_hand, eks, stacks

_EKS_SHARE = 0.3
"""Each EKS cluster costs every stack in its region a call, whenever that stack looks around."""


def plant(sim, story):
    name, resources = story.name, story.commands[0].document["resources"]
    dice = random.Random(name)
    for key, spec in resources.items():
        if spec["kind"] == manifests.KIND:
            continue
        if isinstance(host := spec.get("cluster"), dict):
            cluster(sim, project_of(name), host["name"], host["location"])
        if key in story.squatted:
            _like(sim, spec, project_of(name), f"{name}-{key}")
        elif spec["kind"] == "eks.cluster":
            if dice.random() < _EKS_SHARE:
                _eks_cluster(sim, spec["locations"][0], f"{name}-{key}-2", f"{name}-group-2")
        elif spec["kind"] != "gke.cluster":
            _like(sim, spec, project_of(name), f"{name}-{key}-2")


def cluster(sim, project, name, location):
    body = {"name": name, "nodePools": [{"name": f"{name}-pool", "initialNodeCount": 1}]}
    path = f"locations/{location}/clusters"
    by_hand.google(sim, "POST", path, {"cluster": body}, project=project)


def _like(sim, spec, project, name):
    match spec["kind"]:
        case "gcp.address":
            body = {"name": name}
            by_hand.google(sim, "POST", "global/addresses", body, api="compute", project=project)
        case "gcp.service_account":
            _account(sim, project, name)
        case "gke.cluster":
            cluster(sim, project, name, spec["locations"][0])
        case "sagemaker.endpoint":
            _endpoint(sim, spec["candidates"][0]["region"], name)


def _account(sim, project, name):
    body = {"accountId": name}
    made = by_hand.google(sim, "POST", "serviceAccounts", body, api="iam", project=project)
    sim.skip(sim.scenario.durations.visibility)
    members = [f"serviceAccount:{made['email']}"]
    policy = {"bindings": [{"role": role, "members": members} for role in ROLES]}
    by_hand.google(sim, "POST", ":setIamPolicy", {"policy": policy}, api="iam", project=project)


def _endpoint(sim, region, name):
    sagemaker, image = _client(sim, "sagemaker", region), stacks.model(region)["image"]
    sagemaker.create_model(
        ModelName=name, ExecutionRoleArn=stacks.ROLE, PrimaryContainer={"Image": image}
    )
    variant = {"VariantName": "AllTraffic", "ModelName": name, "InitialInstanceCount": 1}
    sagemaker.create_endpoint_config(
        EndpointConfigName=name, ProductionVariants=[variant | {"InstanceType": "ml.m5.large"}]
    )
    sim.skip(sim.scenario.durations.visibility)
    sagemaker.create_endpoint(EndpointName=name, EndpointConfigName=name)


def _eks_cluster(sim, location, name, group):
    client, subnets = _client(sim, "eks", location["region"]), location["subnets"]
    client.create_cluster(name=name, roleArn=eks.ROLE, resourcesVpcConfig={"subnetIds": subnets})
    sim.skip(sim.scenario.durations.cluster + sim.scenario.durations.busy)
    client.create_nodegroup(
        clusterName=name,
        nodegroupName=group,
        subnets=subnets,
        nodeRole=eks.ROLE,
        instanceTypes=["m5.large"],
    )


_client = cache(by_hand.aws)
