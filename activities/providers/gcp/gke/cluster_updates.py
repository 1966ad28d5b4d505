"""Which call changes each `api:` field of a cluster. GKE's names for them follow no one rule."""

from collections.abc import Iterator
from typing import Any

from moorage.activities.providers.diff import Edit, Effect
from moorage.activities.providers.gcp.dialects import (
    CLUSTER,
    CLUSTER_CREATE_OPTIONS,
    CLUSTER_OUTPUTS,
)
from moorage.activities.providers.gcp.documents import dig, without
from moorage.activities.providers.gcp.edits import api_edit
from moorage.activities.providers.gcp.schema import fields_of, overlaid
from moorage.model.base import Json

_NODE_DEFAULTS = "nodePoolDefaults.nodeConfigDefaults"
_SECTIONS = (
    *("networkConfig", "ipAllocationPolicy", "nodePoolAutoConfig"),
    *("nodePoolDefaults", _NODE_DEFAULTS),
)
"""No call takes one of these whole, but some of their fields have a call each."""
_SWITCHES = {
    "networkConfig.enableIntraNodeVisibility": "desiredIntraNodeVisibilityConfig",
    "networkConfig.enableL4ilbSubsetting": "desiredL4ilbSubsettingConfig",
}
_PRIVATE_ENDPOINT = "privateClusterConfig.enablePrivateEndpoint"
_RENAMED = _SWITCHES | {
    "autoscaling": "desiredClusterAutoscaling",
    "enableK8sBetaApis": "desiredK8sBetaApis",
    "gkeAutoUpgradeConfig": "gkeAutoUpgradeConfig",
    f"{_NODE_DEFAULTS}.loggingConfig": "desiredNodePoolLoggingConfig",
    "nodePoolAutoConfig.linuxNodeConfig": "desiredNodePoolAutoConfigLinuxNodeConfig",
    "nodePoolAutoConfig.networkTags": "desiredNodePoolAutoConfigNetworkTags",
    "nodePoolAutoConfig.nodeKubeletConfig": "desiredNodePoolAutoConfigKubeletConfig",
    "nodePoolAutoConfig.resourceManagerTags": "desiredNodePoolAutoConfigResourceManagerTags",
}


def api_edits(live: Json, api: Json) -> Iterator[Edit]:
    """Almost any of these may recreate nodes, and GKE's schema does not say which."""
    api = without(api, CLUSTER_OUTPUTS + CLUSTER_CREATE_OPTIONS)
    whole = overlaid(without(live, CLUSTER_OUTPUTS), api, "Cluster")
    settings = dict(_settings(without(api, [_PRIVATE_ENDPOINT])))
    if (private := dig(api, _PRIVATE_ENDPOINT)) is not None:
        settings[_PRIVATE_ENDPOINT] = private
    paths = list(settings)
    # Network policy needs its add-on, which must come on before it and go off after it.
    if "networkPolicy" in paths:
        paths.remove("networkPolicy")
        paths.insert(len(paths) if dig(api, "networkPolicy.enabled") else 0, "networkPolicy")
    for path in paths:
        method, request = _call(path, dig(whole, path), live)
        effect: Effect = "harmless" if path == "maintenancePolicy" else "disruptive"
        effect = effect if method else "replace"
        edit = api_edit(CLUSTER, path, dig(live, path), settings[path], effect, destroys=not method)
        yield edit.by(method, request)


def _settings(fields: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if prefix + name in _SECTIONS:
            yield from _settings(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _call(path: str, value: Any, live: Json) -> tuple[str, Json]:
    """The method and its request. There is no method for what only a create can set."""
    if path == "maintenancePolicy":
        # With the version, GKE refuses to overwrite a policy that changed after it was read.
        version = dig(live, "maintenancePolicy.resourceVersion", "")
        return "set_maintenance_policy", {path: value | {"resourceVersion": version}}
    if path == "networkPolicy":
        return "set_network_policy", {path: value}
    if path == "legacyAbac":
        return "set_legacy_abac", value
    name = path.rpartition(".")[2]
    desired = _RENAMED.get(path, f"desired{name[0].upper()}{name[1:]}")
    if desired not in fields_of("ClusterUpdate"):
        return "", {}
    update = {desired: {"enabled": value} if path in _SWITCHES else value}
    return "update_cluster", {"update": update}
