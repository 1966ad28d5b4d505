"""How GKE returns what it was given: it omits some fields and normalises others."""

from moorage.sim.gcp_scenario import GcpScenario
from moorage.sim.wire import Json
from moorage.sim.withholding import withheld

_CLUSTER_INPUTS = ("ipAllocationPolicy.nodeIpv4CidrBlock", "ipAllocationPolicy.nodeIpv4Cidr")
_POOL_INPUTS = ("networkConfig.createPodRange",)
_RANGES = {"clusterIpv4CidrBlock": "10.64.0.0", "servicesIpv4CidrBlock": "10.128.0.0"}
_MONITORING = "https://www.googleapis.com/auth/monitoring"


def cluster_fields(settings: GcpScenario, asked: Json) -> Json:
    """Some or all of a cluster's fields, as they will read back."""
    fields = withheld(asked, [*_CLUSTER_INPUTS, *settings.unreturned])
    if (policy := fields.get("ipAllocationPolicy")) is not None:
        # A false never reaches GKE, whose own default is true.
        if not policy.get("useRoutes"):
            policy["useIpAliases"] = True
        for name, start in _RANGES.items():
            _allocate(policy, name, start)
    defaults = fields.get("autoscaling", {}).get("autoprovisioningNodePoolDefaults", {})
    if defaults.get("minCpuPlatform") == "automatic":
        del defaults["minCpuPlatform"]
    if "oauthScopes" in defaults:
        defaults["oauthScopes"] = sorted({*defaults["oauthScopes"], _MONITORING})
    if fields.get("databaseEncryption", {}).get("state") == "ALL_OBJECTS_ENCRYPTION_ENABLED":
        fields["databaseEncryption"]["state"] = "ENCRYPTED"
    return fields


def pool_fields(settings: GcpScenario, asked: Json) -> Json:
    """Some or all of a pool's fields, as they will read back."""
    fields = withheld(asked, [*_POOL_INPUTS, *settings.unreturned])
    network, config = fields.get("networkConfig", {}), fields.get("config", {})
    _allocate(network, "podIpv4CidrBlock", "10.192.0.0")
    if "/projects/" in network.get("subnetwork", ""):
        network["subnetwork"] = "projects/" + network["subnetwork"].partition("/projects/")[2]
    if "imageType" in config:
        config["imageType"] = config["imageType"].upper()
    if "oauthScopes" in config:
        config["oauthScopes"] = sorted(set(config["oauthScopes"]))
    return fields


def _allocate(section: Json, name: str, start: str) -> None:
    if section.get(name, "").startswith("/"):
        section[name] = start + section[name]
