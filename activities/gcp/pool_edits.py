"""How a live pool differs from the one asked for, and the calls that would change it."""

from collections.abc import Iterator
from typing import Any

from moorage.activities.gcp.base import replacement
from moorage.activities.gcp.documents import (
    dig,
    is_managed,
    label_changes,
    merged,
    relabelled,
    without,
)
from moorage.activities.gcp.edits import Edit, api_differences
from moorage.activities.gcp.pool_body import EFFECTS, per_zone
from moorage.contracts.base import Json
from moorage.contracts.things import Change
from moorage.spec.kinds.gke_cluster import version_numbers

MACHINE_FIELDS = {"machineType": "machine", "diskSizeGb": "disk.size_gb", "diskType": "disk.type"}

_GPU_TAINT = "nvidia.com/gpu"
_NOT_COMPARED = (
    # Write-only, or moved by others.
    "etag",
    "initialNodeCount",
    "bestEffortProvisioning",
    "networkConfig.createPodRange",
    # Compared along with the modelled fields.
    "version",
    "locations",
    "config.labels",
    "config.taints",
    "config.serviceAccount",
    "config.oauthScopes",
    *(f"config.{name}" for name in MACHINE_FIELDS),
    *(f"autoscaling.{name}NodeCount" for name in ("min", "max", "totalMin", "totalMax")),
)
# Where UpdateNodePoolRequest takes each field that can change in place.
_UPDATABLE = {
    "upgradeSettings": "upgradeSettings",
    "nodeDrainConfig": "nodeDrainConfig",
    "config.tags": "tags.tags",
    "config.resourceLabels": "resourceLabels.labels",
} | {
    f"config.{name}": name
    for name in (
        "confidentialNodes",
        "containerdConfig",
        "fastSocket",
        "gcfsConfig",
        "gvnic",
        "imageType",
        "kubeletConfig",
        "linuxNodeConfig",
        "loggingConfig",
        "resourceManagerTags",
        "workloadMetadataConfig",
    )
}
_OWN_CALL = {"management": "set_node_pool_management", "autoscaling": "set_node_pool_autoscaling"}
_HARMLESS = {"upgradeSettings", "nodeDrainConfig", "config.tags", *_OWN_CALL}


def pool_edits(live: Json, asked: Json, api: Json, nodes: int, target: int) -> Iterator[Edit]:
    """For any pool. `nodes` is the size asked for, and `target` the size that it is set to."""
    yield _labels(live, asked)
    yield from _taints(live, asked)
    yield from _autoscaling(live, asked, target)
    if bounds(asked) is None:
        yield from _size(live, nodes, target)
    yield Edit.replacing(_identity(live["config"], asked["config"]))
    before, after = live.get("version", ""), asked.get("version", "")
    if version_numbers(after) > version_numbers(before):
        change = Change(field="api.version", before=before, after=after, effect="disruptive")
        yield Edit([change], "update_node_pool", {"nodeVersion": after})
    for path in api_differences(live, without(api, _NOT_COMPARED), "config"):
        yield _api_edit(path, live, asked, api)


def bounds(pool: Json, zones: int = 1) -> Json | None:
    """The autoscaler's, over the whole pool."""
    scaling = pool.get("autoscaling", {})
    if not scaling.get("enabled"):
        return None
    if "totalMaxNodeCount" in scaling:
        return {"min": scaling.get("totalMinNodeCount", 0), "max": scaling["totalMaxNodeCount"]}
    return {end: scaling.get(f"{end}NodeCount", 0) * zones for end in ("min", "max")}


def labels_request(live: Json, labels: dict[str, str]) -> Json:
    return {"labels": {"labels": labels}, "etag": live.get("etag", "")}


def _labels(live: Json, asked: Json) -> Edit:
    before, after = dig(live, "config.labels", {}), dig(asked, "config.labels", {})
    request = labels_request(live, relabelled(before, after))
    return Edit(label_changes("labels", before, after), "update_node_pool", request)


def _taints(live: Json, asked: Json) -> Iterator[Edit]:
    wanted, present = dig(asked, "config.taints", []), dig(live, "config.taints", [])
    keys = {taint.get("key") for taint in wanted}
    googles = [
        taint
        for taint in present
        if taint["key"] not in keys and (taint["key"] == _GPU_TAINT or is_managed(taint["key"]))
    ]
    before = sorted(_taint_text(taint) for taint in present if taint not in googles)
    after = sorted(map(_taint_text, wanted))
    if before != after:
        evicts = any(taint.endswith(":NoExecute") for taint in set(after) - set(before))
        effect = "disruptive" if evicts else "harmless"
        change = Change(field="taints", before=before, after=after, effect=effect)
        yield Edit([change], "update_node_pool", {"taints": {"taints": [*wanted, *googles]}})


def _taint_text(taint: Json) -> str:
    effect = next((word for word, name in EFFECTS.items() if name == taint.get("effect")), "")
    return f"{taint.get('key')}={taint.get('value', '')}:{effect}"


def _autoscaling(live: Json, asked: Json, target: int) -> Iterator[Edit]:
    zones = len(live.get("locations", [])) or 1
    before, after = bounds(live, zones), bounds(asked, zones)
    if before != after:
        effect = "disruptive" if after and after["max"] < target else "harmless"
        change = Change(field="autoscaling", before=before, after=after, effect=effect)
        scaling = asked["autoscaling"] if after else {"enabled": False}
        yield Edit([change], "set_node_pool_autoscaling", {"autoscaling": scaling})


def _size(live: Json, nodes: int, target: int) -> Iterator[Edit]:
    zones = len(live.get("locations", [])) or 1
    each = per_zone(nodes, zones)
    if target not in (nodes, each * zones):
        effect = "disruptive" if each * zones < target else "harmless"
        change = Change(field="nodes", before=target, after=each * zones, effect=effect)
        yield Edit([change], "set_node_pool_size", {"nodeCount": each})


def _identity(live: Json, asked: Json) -> Iterator[Change]:
    account = live.get("serviceAccount", "default")
    yield from replacement("service_account", account, asked.get("serviceAccount"))
    scopes = live.get("oauthScopes", [])
    if not set(asked.get("oauthScopes", [])) <= set(scopes):  # GKE adds scopes of its own.
        yield from replacement("api.config.oauthScopes", scopes, asked["oauthScopes"])


def _api_edit(path: str, live: Json, asked: Json, api: Json) -> Edit:
    before, after = dig(live, path), dig(api, path)
    change = Change(field=f"api.{path}", before=before, after=after, effect="replace")
    if path not in _UPDATABLE and path not in _OWN_CALL:
        return Edit([change])
    change.effect = "harmless" if path in _HARMLESS else "disruptive"
    whole = path != "autoscaling" and isinstance(after, dict)
    value: Any = merged(before or {}, after) if whole else dig(asked, path)
    for name in reversed(_UPDATABLE.get(path, path).split(".")):
        value = {name: value}
    return Edit([change], _OWN_CALL.get(path, "update_node_pool"), value)
