"""EKS's access entries. The simulated API server does not enforce them."""

from moorage.sim.aws.eks_clusters import cluster_named, listing
from moorage.sim.aws.eks_resources import absent, in_use
from moorage.sim.aws.errors import refused
from moorage.sim.aws.region import Region
from moorage.sim.wire import Json


def create_access_entry(region: Region, params: Json) -> Json:
    entries = _entries(region, params)
    if params["principalArn"] in entries:
        raise in_use("The specified access entry resource is already in use on this cluster.")
    entries[params["principalArn"]] = {}
    return {"accessEntry": params}


def list_access_entries(region: Region, params: Json) -> Json:
    return listing("accessEntries", list(_entries(region, params)), params)


def associate_access_policy(region: Region, params: Json) -> None:
    _policies(region, params)[params["policyArn"]] = params["accessScope"]


def disassociate_access_policy(region: Region, params: Json) -> None:
    if _policies(region, params).pop(params["policyArn"], None) is None:
        raise absent("The policy is not associated with the access entry.")


def list_associated_access_policies(region: Region, params: Json) -> Json:
    held = _policies(region, params).items()
    return {"associatedAccessPolicies": [{"policyArn": a, "accessScope": s} for a, s in held]}


def _entries(region: Region, params: Json) -> dict[str, Json]:
    cluster = cluster_named(region, params["clusterName"])
    if cluster.body.get("accessConfig", {}).get("authenticationMode", "CONFIG_MAP") == "CONFIG_MAP":
        message = "The cluster's authentication mode must be API or API_AND_CONFIG_MAP."
        raise refused("InvalidRequestException", message)
    return cluster.access_entries


def _policies(region: Region, params: Json) -> Json:
    entries = _entries(region, params)
    if params["principalArn"] not in entries:
        raise absent("The specified principalArn could not be found.")
    return entries[params["principalArn"]]


OPERATIONS = (
    *(create_access_entry, list_access_entries),
    *(associate_access_policy, disassociate_access_policy, list_associated_access_policies),
)
