"""Which Kubernetes cluster a location means, and which cloud hosts it."""

from typing import Any

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.capabilities import ClusterHost
from moorage.activities.providers.registry import PROVIDERS
from moorage.model.graph import CloudIdentity
from moorage.model.location import Location
from moorage.model.resource import ResourceRef
from moorage.stackfile.kinds.kubernetes import OutsideCluster


def cluster_hosts() -> dict[str, ClusterHost[Any]]:
    """By the provider's name."""
    return {each.name: each.cluster_host for each in PROVIDERS.values() if each.cluster_host}


def host_of(location: Location) -> tuple[str, ClusterHost[Any]] | None:
    """The provider's name and its access to the cluster. None for a kubeconfig context."""
    hosts = cluster_hosts().items()
    return next(((name, host) for name, host in hosts if host.cluster_at(location)), None)


def cluster_at(location: Location) -> Location:
    """The cluster that a location is in, with nothing narrower."""
    hosted = (host.cluster_at(location) for host in cluster_hosts().values())
    return next(filter(None, hosted), Location(context=location.context))


def cluster_behind(ref: ResourceRef) -> Location | None:
    """Where the resource's API server is, if it is a cluster."""
    is_cluster = any(ref.kind == host.kind for host in cluster_hosts().values())
    return cluster_at(ref.location.replace(cluster=ref.name)) if is_cluster else None


def outside(cluster: OutsideCluster, identity: CloudIdentity) -> Location:
    given = {"project": identity.project or "", **cluster.model_dump(exclude_none=True)}
    return cluster_at(Location.model_validate(given | {"cluster": cluster.name or ""}))


def cluster_of(desired: DesiredResource[Any]) -> Location:
    """For a spec whose `cluster` is a key of the stack, or an `OutsideCluster`."""
    if not desired.parent:
        return outside(desired.spec.cluster, desired.identity)
    # A cluster's output `endpoint` is its URL, which is no part of a location.
    outputs = desired.parent | {"cluster": desired.parent["name"], "endpoint": ""}
    return cluster_at(Location.model_validate(outputs))


def describe(cluster: Location) -> str:
    if cluster.context:
        return f"the context `{cluster.context}`"
    return f"the cluster `{cluster.cluster}` in {cluster.zone_or_region or cluster.region}"
