"""Where each field of a ClusterUpdate lands in the cluster."""

import copy
from typing import Any

from moorage.sim.wire import Json

_DEFAULTS = "nodePoolDefaults.nodeConfigDefaults"
_SECTIONS = {
    "networkConfig": (
        "ambientNetworkingConfig datapathProvider defaultEnablePrivateNodes defaultSnatStatus "
        "disableL4LbFirewallReconciliation dnsConfig enableCiliumClusterwideNetworkPolicy "
        "enableFqdnNetworkPolicy enableMultiNetworking gatewayApiConfig inTransitEncryptionConfig "
        "networkPerformanceConfig privateIpv6GoogleAccess serviceExternalIpsConfig"
    ),
    "ipAllocationPolicy": "autoIpamConfig networkTierConfig stackType",
    "privateClusterConfig": "enablePrivateEndpoint",
    _DEFAULTS: "containerdConfig gcfsConfig nodeKubeletConfig",
}
_SWITCHES = {
    "intraNodeVisibilityConfig": "networkConfig.enableIntraNodeVisibility",
    "l4ilbSubsettingConfig": "networkConfig.enableL4ilbSubsetting",
}
_PATHS = {
    **{name: f"{section}.{name}" for section, names in _SECTIONS.items() for name in names.split()},
    **_SWITCHES,
    "clusterAutoscaling": "autoscaling",
    "k8sBetaApis": "enableK8sBetaApis",
    "nodePoolLoggingConfig": f"{_DEFAULTS}.loggingConfig",
    "nodePoolAutoConfigKubeletConfig": "nodePoolAutoConfig.nodeKubeletConfig",
    "nodePoolAutoConfigLinuxNodeConfig": "nodePoolAutoConfig.linuxNodeConfig",
    "nodePoolAutoConfigNetworkTags": "nodePoolAutoConfig.networkTags",
    "nodePoolAutoConfigResourceManagerTags": "nodePoolAutoConfig.resourceManagerTags",
}


def updated_fields(cluster: Json, desired: str, value: Any) -> Json:
    """The cluster's top-level field that the update changes, whole."""
    plain = desired.removeprefix("desired")
    name = plain[0].lower() + plain[1:]
    *parents, last = path = _PATHS.get(name, name).split(".")
    section = changes = {path[0]: copy.deepcopy(cluster.get(path[0], {}))}
    for parent in parents:
        section = section.setdefault(parent, {})
    section[last] = value.get("enabled", False) if name in _SWITCHES else value
    return changes
