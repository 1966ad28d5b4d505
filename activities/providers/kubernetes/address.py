"""Which cluster is meant, in a form that fits in a `Handle.where`."""

from collections.abc import Mapping
from typing import Any

from moorage.activities.providers.base import DesiredResource
from moorage.model.graph import CloudIdentity
from moorage.stackfile.kinds.kubernetes import OutsideCluster

Address = dict[str, str]
"""`{project, location, cluster}` on GKE, `{region, cluster}` on EKS, or `{context}`."""

_FIELDS = {
    "context": ("context",),
    "gke": ("project", "location", "cluster"),
    "eks": ("region", "cluster"),
}


def provider_of(where: Mapping[str, str]) -> str:
    """`gke`, `eks` or `context`."""
    return "context" if "context" in where else "gke" if "location" in where else "eks"


def address_in(where: Mapping[str, str]) -> Address:
    """Of the cluster that holds the thing whose `where` this is."""
    return {field: where[field] for field in _FIELDS[provider_of(where)]}


def address_of(name: str, place: Mapping[str, str]) -> Address:
    """Of a GKE or EKS cluster, given its outputs or its handle's `where`."""
    return address_in({**place, "cluster": name})


def outside(cluster: OutsideCluster, identity: CloudIdentity) -> Address:
    given = {"project": identity.project or "", **cluster.model_dump(exclude_none=True)}
    return address_of(cluster.name or "", given)


def cluster_of(desired: DesiredResource[Any]) -> Address:
    """For a spec whose `cluster` is a key of the stack, or an `OutsideCluster`."""
    if desired.parent:
        return address_of(desired.parent["name"], desired.parent)
    return outside(desired.spec.cluster, desired.identity)


def describe(address: Address) -> str:
    if "context" in address:
        return f"the context `{address['context']}`"
    return f"the cluster `{address['cluster']}` in {address.get('location') or address['region']}"
