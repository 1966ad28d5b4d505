"""How a live cluster differs from the one asked for, and the calls that would change it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from moorage.activities.gcp.base import replacement
from moorage.activities.gcp.cluster_body import cluster_api, cluster_body, system_pool_body
from moorage.activities.gcp.documents import (
    dig,
    label_changes,
    merged,
    relabelled,
    tail,
    without,
)
from moorage.activities.gcp.edits import Edit, api_differences
from moorage.activities.gcp.gke import named
from moorage.activities.gcp.pool_body import identity
from moorage.activities.gcp.pool_edits import MACHINE_FIELDS, pool_edits
from moorage.activities.gcp.schema import canonical, fields_of
from moorage.contracts.base import Json
from moorage.contracts.things import MARK_PREFIX, Change
from moorage.spec.kinds.gke_cluster import Cluster, Location, SystemPool, version_numbers

SYSTEM_LABEL = f"{MARK_PREFIX}system"

_NOT_COMPARED = (
    # Write-only, or GKE's to fill in.
    "etag",
    "labelFingerprint",
    "location",
    "masterAuth",
    "zone",
    "ipAllocationPolicy.createSubnetwork",
    "ipAllocationPolicy.subnetworkName",
    "ipAllocationPolicy.useRoutes",
    "maintenancePolicy.resourceVersion",
    # Compared along with the modelled fields.
    "initialClusterVersion",
    "network",
    "subnetwork",
    "resourceLabels",
    "autoscaling.resourceLimits",
    "networkConfig.defaultEnablePrivateNodes",
    "privateClusterConfig.enablePrivateNodes",
)
_HARMLESS = {
    "autoscaling",
    "costManagementConfig",
    "loggingConfig",
    "maintenancePolicy",
    "monitoringConfig",
    "notificationConfig",
    "releaseChannel",
    "resourceUsageExportConfig",
    "verticalPodAutoscaling",
}
_SENT_TOGETHER = ("loggingService", "monitoringService")


def system_pool(cluster: Json, name: str = "") -> Json | None:
    pools = cluster.get("nodePools", [])
    labelled = (pool for pool in pools if SYSTEM_LABEL in dig(pool, "config.labels", {}))
    return named(pools, name) or next(labelled, None)


def cluster_edits(live: Json, spec: Cluster, place: Location, project: str) -> Iterator[Edit]:
    asked, api = cluster_body(spec, place, project), cluster_api(spec, place)
    yield Edit.replacing(_network_changes(live, asked))
    before, after = live.get("resourceLabels", {}), asked["resourceLabels"]
    request = labels_request(live, relabelled(before, after))
    yield Edit(label_changes("labels", before, after), "set_labels", request)
    yield from _release(live, asked)
    yield from _workload_identity(live, asked)
    yield from _autoprovisioning(live, asked, spec)
    for path in api_differences(live, without(api, _NOT_COMPARED), "networkConfig"):
        yield _api_edit(path, live, api)


def system_pool_edits(pool: Json, spec: Cluster, target: int, path: str) -> Iterator[Edit]:
    """`path` is the cluster's."""
    written, asked = spec.system_pool, system_pool_body(spec)
    api = canonical(written.api, "NodePool")
    edits = [
        Edit.replacing(replacement("name", pool["name"], written.name)),
        *_machine(pool["config"], asked["config"]),
        *pool_edits(pool, asked, api, written.size, target),
    ]
    for edit in edits:
        changes = [_of_system_pool(change, written) for change in edit.changes]
        request = edit.request | {"name": f"{path}/nodePools/{pool['name']}"}
        yield replace(edit, changes=changes, request=request)


def labels_request(live: Json, labels: dict[str, str]) -> Json:
    return {"resourceLabels": labels, "labelFingerprint": live.get("labelFingerprint", "")}


def autoprovisioning_defaults(spec: Cluster) -> Json:
    if not (spec.autoprovisioning and spec.service_account):
        return {}
    return {"autoprovisioningNodePoolDefaults": identity(spec.service_account)}


def _update(change: Change, **desired: Any) -> Edit:
    return Edit([change], "update_cluster", {"update": desired})


def _of_system_pool(change: Change, written: SystemPool) -> Change:
    if change.field == "service_account" and not written.service_account:
        return change
    return change.model_copy(update={"field": f"system_pool.{change.field}"})


def _machine(live: Json, asked: Json) -> Iterator[Edit]:
    differing = {name: asked[name] for name in MACHINE_FIELDS if name in asked}
    differing = {name: value for name, value in differing.items() if live.get(name) != value}
    changes = [
        Change(field=MACHINE_FIELDS[name], before=live.get(name), after=value, effect="disruptive")
        for name, value in differing.items()
    ]
    yield Edit(changes, "update_node_pool", differing)


def _network_changes(live: Json, asked: Json) -> Iterator[Change]:
    for name, field in (("network", "network"), ("subnetwork", "subnet")):
        if name in asked:
            yield from replacement(field, tail(live.get(name, "")), tail(asked[name]))
    yield from replacement("private_nodes", _is_private(live), _is_private(asked))


def _is_private(cluster: Json) -> bool:
    paths = ("networkConfig.defaultEnablePrivateNodes", "privateClusterConfig.enablePrivateNodes")
    return any(dig(cluster, path) for path in paths)


def _release(live: Json, asked: Json) -> Iterator[Edit]:
    before, after = (dig(each, "releaseChannel.channel", "none").lower() for each in (live, asked))
    if after not in (before, "none"):
        change = Change(field="channel", before=before, after=after)
        yield _update(change, desiredReleaseChannel=asked["releaseChannel"])
    before, after = live.get("currentMasterVersion", ""), asked.get("initialClusterVersion", "")
    if before and version_numbers(after) > version_numbers(before):
        change = Change(field="version", before=before, after=after, effect="disruptive")
        yield _update(change, desiredMasterVersion=after)


def _workload_identity(live: Json, asked: Json) -> Iterator[Edit]:
    before, after = (dig(each, "workloadIdentityConfig.workloadPool", "") for each in (live, asked))
    if bool(before) != bool(after):
        effect = "harmless" if after else "disruptive"
        change = Change(
            field="workload_identity", before=bool(before), after=bool(after), effect=effect
        )
        yield _update(change, desiredWorkloadIdentityConfig={"workloadPool": after})


def _autoprovisioning(live: Json, asked: Json, spec: Cluster) -> Iterator[Edit]:
    before, after = _limits(live), _limits(asked)
    if before != after:
        kept = without(live.get("autoscaling", {}), ["resourceLimits"])
        off = {"enableNodeAutoprovisioning": False}
        desired = merged(kept, off, autoprovisioning_defaults(spec), asked.get("autoscaling", {}))
        change = Change(field="autoprovisioning", before=before, after=after)
        yield _update(change, desiredClusterAutoscaling=desired)


def _limits(cluster: Json) -> Json | None:
    if not dig(cluster, "autoscaling.enableNodeAutoprovisioning"):
        return None
    limits = dig(cluster, "autoscaling.resourceLimits", [])
    return {limit.get("resourceType"): int(limit.get("maximum", 0)) for limit in limits}


def _api_edit(path: str, live: Json, api: Json) -> Edit:
    before, after = dig(live, path), dig(api, path)
    value = merged(before or {}, after) if isinstance(after, dict) else after
    effect = "harmless" if path in _HARMLESS else "disruptive"
    change = Change(field=f"api.{path}", before=before, after=after, effect=effect)
    if path == "maintenancePolicy":
        return Edit([change], "set_maintenance_policy", {path: value})
    if path in _SENT_TOGETHER:
        both = {_desired(name): api.get(name, live.get(name)) for name in _SENT_TOGETHER}
        return _update(change, **both)
    if path != "privateClusterConfig" and _desired(path) in fields_of("ClusterUpdate"):
        return _update(change, **{_desired(path): value})
    return Edit.replacing(replacement(change.field, before, after))


def _desired(path: str) -> str:
    name = "clusterAutoscaling" if path == "autoscaling" else path.rpartition(".")[2]
    return f"desired{name[0].upper()}{name[1:]}"
