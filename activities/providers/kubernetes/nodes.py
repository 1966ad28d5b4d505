"""Describing the clusters that a stack owns or uses, and their nodes."""

import asyncio
import base64
from collections.abc import Iterator
from functools import partial

from moorage.activities.providers.kubernetes.address import (
    Address,
    address_in,
    address_of,
    provider_of,
)
from moorage.activities.providers.kubernetes.client import path_of
from moorage.activities.providers.kubernetes.objects import holds
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.activities.providers.kubernetes.readiness import POOL_LABELS, gpus_of
from moorage.activities.providers.registry import Registry
from moorage.activities.support.polling import with_retries
from moorage.model.base import Json, digest
from moorage.model.clusters import ClusterNode, Clusters, ClusterView
from moorage.model.errors import CloudError
from moorage.model.state import Record
from moorage.stackfile.kinds.kubernetes import CLUSTER_KINDS

_STALE = "Auto Scaling did not answer, so the pools are those that it last gave"


async def view_clusters(registry: Registry, record: Record, *, nodes: bool) -> Clusters:
    async def view(address: Address) -> ClusterView:
        try:
            if record.identity.simulated != registry.simulated:
                world = "simulated" if record.identity.simulated else "real"
                message = f"this stack lives in a {world} cloud, and the worker does not"
                raise CloudError("invalid", message)
            kind = await with_retries(
                partial(registry.open, "kubernetes.manifest", record.identity)
            )
            return await with_retries(partial(_view, kind.cloud, address, nodes))
        except CloudError as error:
            return ClusterView(address=address, error=error.info)

    distinct = {digest(address): address for address in _addresses(record)}
    return Clusters(clusters=await asyncio.gather(*map(view, distinct.values())))


def _addresses(record: Record) -> Iterator[Address]:
    for ref in record.refs("current", "retired", "attempt"):
        if ref.kind in CLUSTER_KINDS:
            yield address_of(ref.name, ref.where)
        elif ref.where.keys() & {"cluster", "context"}:
            yield address_in(ref.where)


async def _view(kubernetes: Kubernetes, address: Address, with_nodes: bool) -> ClusterView:
    cluster = kubernetes.cluster(address)
    configuration = (await cluster.api_server()).configuration
    authority = base64.b64encode((configuration.ca_cert_data or "").encode()).decode()
    view = ClusterView(address=address, server=configuration.host, authority=authority)
    if with_nodes:
        nodes = await cluster.items(path_of("v1", "nodes"))
        view.nodes = list(map(_described, nodes))
        if provider_of(address) == "eks":
            await _ask_auto_scaling(kubernetes, view, nodes)
        view.nodes.sort(key=lambda node: (node.pool is None, node.pool, node.zone, node.name))
    return view


def _described(node: Json) -> ClusterNode:
    labels = node["metadata"].get("labels", {})
    return ClusterNode(
        name=node["metadata"]["name"],
        pool=next((labels[name] for name in POOL_LABELS.values() if name in labels), None),
        zone=labels.get("topology.kubernetes.io/zone", ""),
        machine=labels.get("node.kubernetes.io/instance-type", ""),
        gpus=gpus_of(node),
        ready=holds(node, "Ready"),
    )


async def _ask_auto_scaling(kubernetes: Kubernetes, view: ClusterView, nodes: list[Json]) -> None:
    """It also knows self-managed groups, whose nodes carry no label."""
    snapshot = await kubernetes.doors.aws.groups(view.address["region"]).snapshot()
    for shown, node in zip(view.nodes, nodes, strict=True):
        instance = node["spec"].get("providerID", "").rpartition("/")[2]
        group = snapshot.by_instance.get(instance)
        if group and group.serves(view.address["cluster"]):
            shown.pool = group.node_group or group.name
    view.warnings += [_STALE] if snapshot.stale else []
