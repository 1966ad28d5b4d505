"""GKE's NodePool, as a stack file asks for it."""

from math import ceil

from moorage.activities.gcp.candidates import RESERVATION, VARIANT_LABEL, Choice
from moorage.activities.gcp.documents import dig, merged, without
from moorage.activities.gcp.schema import canonical
from moorage.activities.gcp.settings import CLOUD_PLATFORM
from moorage.contracts.base import Json
from moorage.spec.kinds import gke_gpus
from moorage.spec.kinds.gke_node_pool import NodePool
from moorage.spec.kinds.gke_nodes import Nodes

EFFECTS = {
    "NoSchedule": "NO_SCHEDULE",
    "PreferNoSchedule": "PREFER_NO_SCHEDULE",
    "NoExecute": "NO_EXECUTE",
}
DRIVERS = {"default": "DEFAULT", "latest": "LATEST", "none": "INSTALLATION_DISABLED"}
DRIVER_FIELD = "gpuDriverInstallationConfig.gpuDriverVersion"
_DEFAULT_SCOPES = [
    f"https://www.googleapis.com/auth/{scope}"
    for scope in (
        "devstorage.read_only",
        "logging.write",
        "monitoring",
        "service.management.readonly",
        "servicecontrol",
        "trace.append",
    )
]


def per_zone(nodes: int, zones: int) -> int:
    return ceil(nodes / max(zones, 1))


def identity(service_account: str | None) -> Json:
    """An account of the user's is limited by its roles; the project's default one, by scopes."""
    if service_account in (None, "default"):
        return {"oauthScopes": _DEFAULT_SCOPES}
    return {"serviceAccount": service_account, "oauthScopes": [CLOUD_PLATFORM]}


def nodes_body(spec: Nodes, machine: str, least: int = 0) -> Json:
    """What system pools and other pools share. `least` raises the autoscaler's minimum."""
    config = {
        "machineType": machine,
        "diskSizeGb": spec.disk.size_gb,
        "diskType": spec.disk.type and gke_gpus.boot_disk(machine, spec.disk.type),
        "serviceAccount": spec.service_account,
        "labels": spec.labels,
        "taints": [
            {"key": taint.key, "value": taint.value, "effect": EFFECTS[taint.effect]}
            for taint in spec.taints
        ],
    }
    bounds = spec.autoscaling and {
        "enabled": True,
        "totalMinNodeCount": max(spec.autoscaling.min, least),
        "totalMaxNodeCount": spec.autoscaling.max,
    }
    return merged({"config": config, "autoscaling": bounds})


def pool_api(spec: NodePool, choice: Choice) -> Json:
    """The `api` fields of one choice, less what only suits the pool's other machines."""
    shared = canonical(spec.api, "NodePool")
    machine = choice.written.machine_type
    if not gke_gpus.takes_cpu_platform(machine):
        shared = without(shared, ["config.minCpuPlatform"])
    if disk := dig(shared, "config.diskType"):
        shared["config"]["diskType"] = gke_gpus.boot_disk(machine, disk)
    if not choice.written.gpu:
        shared = without(shared, ["config.accelerators"])
    return merged(shared, canonical(choice.written.api, "NodePool"))


def pool_body(spec: NodePool, choice: Choice, held: bool) -> Json:
    """All that is asked for; defaults and the mark are added at creation."""
    written, api = choice.written, pool_api(spec, choice)
    body = merged(
        nodes_body(spec, written.machine_type, least=spec.size if held else 0),
        {
            "locations": list(choice.zones),
            "initialNodeCount": per_zone(spec.size, len(choice.zones)),
            "config": _capacity(choice.capacity),
        },
        {"config": {"labels": {VARIANT_LABEL: str(choice.variant) if choice.variant else None}}},
        api,
    )
    if written.gpu:
        gpus = {
            "acceleratorType": written.gpu,
            "acceleratorCount": str(written.count),
            "gpuDriverInstallationConfig": {"gpuDriverVersion": DRIVERS[spec.driver]},
        }
        extras = dig(api, "config.accelerators") or [{}]
        body["config"]["accelerators"] = [merged(gpus, extra) for extra in extras]
    return body


def _capacity(capacity: str) -> Json:
    if not capacity.startswith(RESERVATION):
        return {"spot": True} if capacity == "spot" else {}
    affinity = {
        "consumeReservationType": "SPECIFIC_RESERVATION",
        "key": "compute.googleapis.com/reservation-name",
        "values": [capacity.removeprefix(RESERVATION)],
    }
    return {"reservationAffinity": affinity}
