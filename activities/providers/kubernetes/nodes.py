"""Describing the clusters that a stack owns or uses, and their nodes."""

import asyncio
import base64
from collections.abc import Iterator
from functools import partial

from moorage.activities.providers.kubernetes.address import (
    cluster_at,
    cluster_behind,
    cluster_hosts,
    host_of,
)
from moorage.activities.providers.kubernetes.client import path_of
from moorage.activities.providers.kubernetes.connection import Kubernetes
from moorage.activities.providers.kubernetes.objects import holds
from moorage.activities.providers.kubernetes.readiness import gpus_of
from moorage.activities.providers.registry import Registry
from moorage.activities.support.polling import with_retries
from moorage.model.base import Json
from moorage.model.clusters import ClusterNode, Clusters, ClusterView
from moorage.model.errors import CloudError
from moorage.model.location import Location
from moorage.model.state import Record


async def describe_clusters(registry: Registry, record: Record, *, nodes: bool) -> Clusters:
    async def view(location: Location) -> ClusterView:
        try:
            if record.identity.simulated != registry.simulated:
                world = "simulated" if record.identity.simulated else "real"
                message = f"this stack lives in a {world} cloud, and the worker does not"
                raise CloudError("invalid", message)
            opening = partial(registry.open, "kubernetes.manifest", record.identity)
            kubernetes = (await with_retries(opening)).cloud
            return await with_retries(partial(_view, kubernetes, location, nodes))
        except CloudError as error:
            return ClusterView(location=location, error=error.info)

    return Clusters(clusters=await asyncio.gather(*map(view, dict.fromkeys(_clusters_of(record)))))


def _clusters_of(record: Record) -> Iterator[Location]:
    for ref in record.refs("current", "retired", "attempt"):
        if own := cluster_behind(ref):
            yield own
        elif ref.location.cluster or ref.location.context:
            yield cluster_at(ref.location)


async def _view(kubernetes: Kubernetes, location: Location, with_nodes: bool) -> ClusterView:
    cluster = kubernetes.cluster(location)
    configuration = (await cluster.api_server()).configuration
    authority = base64.b64encode((configuration.ca_cert_data or "").encode()).decode()
    view = ClusterView(location=location, server=configuration.host, authority=authority)
    if with_nodes:
        nodes = await cluster.items(path_of("v1", "nodes"))
        view.nodes = list(map(_described, nodes))
        if hosted := host_of(location):
            provider, host = hosted
            await host.name_pools(kubernetes.peer(provider), view, nodes)
        view.nodes.sort(key=lambda node: (node.pool is None, node.pool, node.zone, node.name))
    return view


def _described(node: Json) -> ClusterNode:
    labels = node["metadata"].get("labels", {})
    pools = (labels.get(host.pool_label) for host in cluster_hosts().values())
    return ClusterNode(
        name=node["metadata"]["name"],
        pool=next(filter(None, pools), None),
        zone=labels.get("topology.kubernetes.io/zone", ""),
        machine=labels.get("node.kubernetes.io/instance-type", ""),
        gpus=gpus_of(node),
        ready=holds(node, "Ready"),
    )
