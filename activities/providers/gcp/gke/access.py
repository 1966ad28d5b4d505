"""Reaching the API server of a GKE cluster."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from moorage.activities.providers.capabilities import ClusterEndpoint, ClusterHost
from moorage.activities.providers.gcp.documents import dig
from moorage.activities.providers.gcp.gke import control_plane
from moorage.activities.support.calls import Call
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.model.graph import CloudIdentity
from moorage.model.location import Location

if TYPE_CHECKING:
    from moorage.activities.providers.gcp.client import Google

_STATES = {"PROVISIONING": "creating", "STOPPING": "deleting"}


def cluster_path(at: Location) -> str:
    return f"projects/{at.project}/locations/{at.zone_or_region}/clusters/{at.cluster}"


class GkeAccess(ClusterHost["Google"]):
    kind = "gke.cluster"
    pool_label = "cloud.google.com/gke-nodepool"

    def cluster_at(self, location: Location) -> Location | None:
        place, name = location.zone_or_region, location.cluster
        if not (place and name):
            return None
        return Location(project=location.project, zone_or_region=place, cluster=name)

    async def identify(
        self, cloud: "Google", identity: CloudIdentity, clusters: list[Location]
    ) -> CloudIdentity:
        identity = await cloud.identify(identity, [])
        if not (identity.project or all(each.project for each in clusters)):
            advice = "give the cluster's `project`"
            raise CloudError("invalid", "no Google Cloud project is set", advice)
        return identity

    async def endpoint(self, cloud: "Google", cluster: Location) -> ClusterEndpoint:
        call = Call("container", "global", "get_cluster", write=False)
        live = await cloud.get(call, cluster_path(cluster))
        outage = await control_plane.find_outage(cloud, cluster, live)

        async def authorization() -> str:
            if outage:  # It holds up requests alone, so a kubeconfig can still be printed.
                await control_plane.require_ended(cloud, cluster, outage)
            if not cloud.connection.credentials().valid:
                await cloud.identify(CloudIdentity(project=cluster.project), [])
            return f"Bearer {cloud.connection.credentials().token}"

        state = _STATES.get(live.get("status", ""), "serving")
        if name := _dns_endpoint(live):
            return ClusterEndpoint(
                state, f"https://{name}", None, authorization, publicly_trusted=True
            )
        return ClusterEndpoint(
            state=state,
            server=live.get("endpoint") and f"https://{live['endpoint']}",
            authority=live.get("masterAuth", {}).get("clusterCaCertificate"),
            authorization=authorization,
        )

    def kubeconfig_user(self, cluster: Location) -> tuple[str, Json]:
        hint = "Install it with `gcloud components install gke-gcloud-auth-plugin`."
        plugin = {"command": "gke-gcloud-auth-plugin", "installHint": hint}
        return f"gke_{cluster.project}_{cluster.zone_or_region}_{cluster.cluster}", plugin

    async def why_no_gpus(self, daemon_sets: Callable[[], Awaitable[list[Json]]]) -> ErrorInfo:
        return error_info(
            "not_ready",
            "nvidia.com/gpu is not allocatable, as no driver runs yet",
            "GKE installs the driver unless the pool has `driver: none`.",
        )


def _dns_endpoint(cluster: Json) -> str | None:
    """It needs a further permission, so it is used only where there is no public address."""
    config = cluster.get("controlPlaneEndpointsConfig", {})
    name: str | None = dig(config, "dnsEndpointConfig.endpoint")
    if name == cluster.get("endpoint"):
        return name
    is_public = (
        dig(config, "ipEndpointsConfig.enabled") is not False
        and dig(config, "ipEndpointsConfig.enablePublicEndpoint") is not False
        and not dig(cluster, "privateClusterConfig.enablePrivateEndpoint")
    )
    return name if dig(config, "dnsEndpointConfig.allowExternalTraffic") and not is_public else None
