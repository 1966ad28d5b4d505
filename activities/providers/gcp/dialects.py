"""How Google's clusters, pools and addresses read back.

The sources are the discovery documents, the fields that Terraform's provider reads, and the
requests and replies that Config Connector has recorded.
"""

import re
from contextlib import suppress
from ipaddress import ip_address

from moorage.activities.providers.diff import Dialect, Mismatch

_LINK = re.compile(r"(?:.*/)?projects/([^/]+)/(.+)")


def same_text(live: str, asked: str) -> bool:
    """Names come back as links or the reverse, and a mask such as /14 as a whole range."""
    short, long = sorted((asked.lower(), live.lower()), key=len)
    with suppress(ValueError):
        return ip_address(short) == ip_address(long)
    if (one := _LINK.fullmatch(short)) and (other := _LINK.fullmatch(long)):
        by_number = one[1].isdigit() != other[1].isdigit()
        return one[2] == other[2] and (by_number or one[1] == other[1])
    return long == short or long.endswith("/" + short.removeprefix("/"))


def _is_alias(mismatch: Mismatch) -> bool:
    live, asked = mismatch.live, mismatch.asked
    if mismatch.path == "fleet.project" and live:
        return bool(live.isdigit() != asked.isdigit())
    return mismatch.path.endswith(".minCpuPlatform") and not live and asked.lower() == "automatic"


def _under(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


CLUSTER_OUTPUTS = (
    *("conditions", "createTime", "currentEmulatedVersion", "currentMasterVersion"),
    *("currentNodeCount", "currentNodeVersion", "endpoint", "etag", "expireTime", "id"),
    *("instanceGroupUrls", "labelFingerprint", "location", "nodeIpv4CidrSize", "satisfiesPzi"),
    *("satisfiesPzs", "selfLink", "servicesIpv4Cidr", "status", "statusMessage"),
    *("tpuIpv4CidrBlock", "zone", "enterpriseConfig.clusterTier"),
    "autoscaling.autoprovisioningNodePoolDefaults.management.upgradeOptions",
    "userManagedKeysConfig.controlPlaneDiskEncryptionKeyVersions",
    *_under("controlPlaneEndpointsConfig.dnsEndpointConfig", "endpoint"),
    *_under("controlPlaneEndpointsConfig.ipEndpointsConfig", "privateEndpoint publicEndpoint"),
    *_under("databaseEncryption", "currentState decryptionKeys lastOperationErrors"),
    *_under("fleet", "membership preRegistered"),
    *_under("ipAllocationPolicy", "additionalIpRangesConfigs additionalPodRangesConfig"),
    *_under("ipAllocationPolicy", "defaultPodIpv4RangeUtilization"),
    *_under("ipAllocationPolicy", "servicesIpv6CidrBlock subnetIpv6CidrBlock"),
    *_under("maintenancePolicy", "resourceVersion window.dailyMaintenanceWindow.duration"),
    *_under("maintenancePolicy.disruptionBudget", "lastDisruptionTime"),
    *_under("maintenancePolicy.disruptionBudget", "lastMinorVersionDisruptionTime"),
    *_under("networkConfig", "network subnetwork"),
    *_under("privateClusterConfig", "peeringName privateEndpoint publicEndpoint"),
)
"""GKE sets these whatever it is sent. A file that began as an export may still hold them."""

POOL_OUTPUTS = (
    *("conditions", "etag", "instanceGroupUrls", "kubeletCertInfo", "podIpv4CidrSize", "selfLink"),
    *("status", "statusMessage", "updateInfo", "config.effectiveCgroupMode"),
    "management.upgradeOptions",
    *_under("maintenancePolicy.exclusionUntilEndOfSupport", "startTime endTime"),
    *_under("networkConfig", "networkTierConfig podIpv4RangeUtilization"),
)

CLUSTER_CREATE_OPTIONS = (
    "masterAuth",
    *_under("ipAllocationPolicy", "createSubnetwork subnetworkName"),
)
POOL_CREATE_OPTIONS = ("bestEffortProvisioning", "networkConfig.createPodRange")
"""These affect only the create call, and are not settings of the resource."""

CLUSTER = Dialect(
    returned=(
        *("description", "confidentialNodes", "enableKubernetesAlpha"),
        *_under("ipAllocationPolicy", "clusterSecondaryRangeName servicesSecondaryRangeName"),
    ),
    input_only=_under("ipAllocationPolicy", "nodeIpv4Cidr nodeIpv4CidrBlock"),
    extended=("autoscaling.autoprovisioningNodePoolDefaults.oauthScopes", "enableK8sBetaApis"),
    same_text=same_text,
    is_alias=_is_alias,
)

POOL = Dialect(
    returned=(
        *("placementPolicy", "queuedProvisioning", "networkConfig.enablePrivateNodes"),
        *_under("networkConfig", "additionalNodeNetworkConfigs additionalPodNetworkConfigs"),
        *_under(
            "config",
            "accelerators advancedMachineFeatures bootDiskKmsKey confidentialNodes "
            "containerdConfig ephemeralStorageLocalSsdConfig fastSocket flexStart gcfsConfig gvnic "
            "imageType kubeletConfig linuxNodeConfig localNvmeSsdBlockConfig localSsdCount "
            "loggingConfig maxRunDuration metadata minCpuPlatform nodeGroup oauthScopes "
            "preemptible reservationAffinity resourceLabels resourceManagerTags sandboxConfig "
            "secondaryBootDisks shieldedInstanceConfig soleTenantConfig spot windowsNodeConfig "
            "workloadMetadataConfig",
        ),
    ),
    extended=("config.oauthScopes",),
    same_text=same_text,
    is_alias=_is_alias,
)

ADDRESS = Dialect(returned=("network", "subnetwork", "prefixLength"), same_text=same_text)
