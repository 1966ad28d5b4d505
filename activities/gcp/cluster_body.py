"""GKE's Cluster, as a stack file asks for it."""

from moorage.activities.gcp.documents import merged
from moorage.activities.gcp.pool_body import nodes_body
from moorage.activities.gcp.schema import canonical
from moorage.contracts.base import Json
from moorage.spec.kinds.gke_cluster import Autoprovisioning, Cluster, Location


def cluster_api(spec: Cluster, place: Location) -> Json:
    return merged(canonical(spec.api, "Cluster"), canonical(place.api, "Cluster"))


def cluster_body(spec: Cluster, place: Location, project: str) -> Json:
    """All that is asked for, but for the system pool; defaults are added at creation."""
    pool = {"workloadPool": f"{project}.svc.id.goog"}
    modelled = {
        "initialClusterVersion": spec.version,
        "releaseChannel": spec.channel and {"channel": spec.channel.upper()},
        "network": place.network or spec.network,
        "subnetwork": place.subnet or spec.subnet,
        "networkConfig": {"defaultEnablePrivateNodes": True} if spec.private_nodes else None,
        "ipAllocationPolicy": {"useIpAliases": True} if spec.private_nodes else None,
        "workloadIdentityConfig": pool if spec.workload_identity else None,
        "resourceLabels": spec.labels,
        "autoscaling": spec.autoprovisioning and _autoscaling(spec.autoprovisioning),
    }
    return merged(modelled, cluster_api(spec, place))


def system_pool_body(spec: Cluster) -> Json:
    pool = spec.system_pool
    return merged(
        {"name": pool.name, "config": {"serviceAccount": spec.service_account}},
        nodes_body(pool, pool.machine),
        canonical(pool.api, "NodePool"),
    )


def _autoscaling(limits: Autoprovisioning) -> Json:
    most = {"cpu": limits.cpu, "memory": limits.memory_gb} | limits.gpus
    return {
        "enableNodeAutoprovisioning": True,
        "resourceLimits": [{"resourceType": kind, "maximum": str(n)} for kind, n in most.items()],
    }
