"""From a stack's nodes to GKE's NodePool, and from a live one back to its candidate."""

from collections.abc import Iterator, Sequence

from moorage.activities.providers.gcp.dialects import same_text
from moorage.activities.providers.gcp.documents import dig, without
from moorage.activities.providers.gcp.schema import canonical
from moorage.activities.providers.gcp.settings import CLOUD_PLATFORM
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.stackfile.kinds.gcp import gpu_table
from moorage.stackfile.kinds.gcp.gke_cluster import Cluster
from moorage.stackfile.kinds.gcp.gke_node_pool import NodePool, PoolCandidate, Reservation
from moorage.stackfile.kinds.nodes import Nodes
from moorage.stackfile.merging import merged

EFFECTS = {
    "NoSchedule": "NO_SCHEDULE",
    "PreferNoSchedule": "PREFER_NO_SCHEDULE",
    "NoExecute": "NO_EXECUTE",
}
DRIVERS = {"default": "DEFAULT", "latest": "LATEST", "none": "INSTALLATION_DISABLED"}

_RESERVED = "reservation:"
_NARROW_SCOPES = [
    f"https://www.googleapis.com/auth/{identity}"
    for identity in ("devstorage.read_only", "logging.write", "monitoring")
]
"""Enough to pull images and report. Nodes with an account of their own are limited by IAM."""


def capacities(entry: PoolCandidate) -> list[str]:
    return [
        _RESERVED + each.reservation if isinstance(each, Reservation) else each
        for each in entry.capacity
    ]


def candidate_for(entry: PoolCandidate, capacity: str, zones: Sequence[str]) -> Json:
    return _candidate(entry.gpu, entry.count, entry.machine_type, zones, capacity)


def candidate_of(pool: Json) -> Json:
    config = pool.get("config", {})
    gpu: Json = next(iter(config.get("accelerators", [])), {})
    capacity = "spot" if config.get("spot") or config.get("preemptible") else "on-demand"
    if dig(config, "reservationAffinity.consumeReservationType") == "SPECIFIC_RESERVATION":
        capacity = _RESERVED + ",".join(dig(config, "reservationAffinity.values", []))
    count = int(gpu.get("acceleratorCount", 0))
    zones = pool.get("locations", [])
    return _candidate(gpu.get("acceleratorType"), count, config.get("machineType"), zones, capacity)


def entries_allowing(spec: NodePool, candidate: Json) -> Iterator[PoolCandidate]:
    """The entries of `candidates` that a pool with these machines, in these zones, satisfies."""
    zones = set(candidate["zone"].split(","))
    for entry in spec.candidates:
        gpus = (entry.gpu, entry.gpus_per_node) == (candidate.get("gpu"), candidate.get("count", 0))
        any_machine_will_do = entry.gpu is not None and entry.machine is None
        machine = any_machine_will_do or entry.machine_type == candidate["machine"]
        placed = zones == set(entry.zones) if entry.spread else zones <= set(entry.zones or zones)
        if gpus and machine and placed and candidate["capacity"] in capacities(entry):
            yield entry


def requests_matching(spec: NodePool, pool: Json) -> Iterator[tuple[PoolCandidate, Json]]:
    """Each entry of `candidates` that would make a pool like this one, with its candidate.

    An entry's whole request is compared, as `api` can overrule its machine, GPUs and capacity.
    """
    live = candidate_of(pool)
    zones = pool.get("locations", [])
    for entry in spec.candidates:
        listed = set(entry.zones)
        if not (listed == set(zones) if entry.spread else listed >= set(zones) or not listed):
            continue
        for capacity in capacities(entry):
            candidate = candidate_for(entry, capacity, zones)
            if entry.gpu and not entry.machine:  # Any machine that holds the GPU will do.
                candidate["machine"] = live["machine"]
            if _reads_as(candidate_of(node_pool(spec, entry, candidate, None)), live):
                yield entry, candidate


def _reads_as(asked: Json, live: Json) -> bool:
    names = ["machine", "capacity"]
    # Outside n1, GKE adds the GPUs that the machine comes with.
    if "gpu" in asked or gpu_table.family(asked["machine"]) == "n1":
        names += ["gpu", "count"]
    values = [
        [str(each.get(name)).removeprefix(_RESERVED) for each in (live, asked)] for name in names
    ]
    return all(same_text(*pair) for pair in values)


def pool_api(spec: NodePool, entry: PoolCandidate, machine: str) -> Json:
    """What the whole pool asks for gives way where a family of machines would refuse it."""
    shared = canonical(spec.api, "NodePool")
    if not gpu_table.takes_cpu_platform(machine):
        shared = without(shared, ["config.minCpuPlatform"])
    return merged(shared, canonical(entry.api, "NodePool"))


def node_pool(spec: NodePool, entry: PoolCandidate, candidate: Json, account: str | None) -> Json:
    machine, zones, capacity = (
        candidate["machine"],
        candidate["zone"].split(","),
        candidate["capacity"],
    )
    api = pool_api(spec, entry, machine)
    config: Json = {"spot": (capacity == "spot" and not dig(api, "config.preemptible")) or None}
    if capacity.startswith(_RESERVED):
        config["reservationAffinity"] = {
            "consumeReservationType": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [capacity.removeprefix(_RESERVED)],
        }
    request = merged(_nodes(spec, machine, len(zones), account), {"config": config}, api)
    if entry.gpu:
        gpu = {
            "acceleratorType": entry.gpu,
            "acceleratorCount": str(entry.count),
            "gpuDriverInstallationConfig": {"gpuDriverVersion": DRIVERS[spec.driver]},
        }
        extras = dig(api, "config.accelerators") or [{}]
        request["config"]["accelerators"] = [merged(gpu, extra) for extra in extras]
    return request | {"locations": zones}


def system_pool(cluster: Cluster, zones: int) -> Json:
    spec = cluster.system_pool
    request = _nodes(spec, spec.machine, zones, cluster.service_account)
    return merged(request, canonical(spec.api, "NodePool"), {"name": spec.name})


def per_zone(nodes: int, zones: int) -> int:
    if nodes % zones:
        message = f"{nodes} nodes cannot be shared evenly by the pool's {zones} zones"
        raise CloudError("invalid", message, f"Use a multiple of {zones}.")
    return nodes // zones


def _nodes(spec: Nodes, machine: str, zones: int, account: str | None) -> Json:
    account = spec.service_account or account
    taints = [{"key": t.key, "value": t.value, "effect": EFFECTS[t.effect]} for t in spec.taints]
    bounds = spec.autoscaling and {
        "enabled": True,
        "totalMinNodeCount": spec.autoscaling.min,
        "totalMaxNodeCount": spec.autoscaling.max,
    }
    config = {
        "machineType": machine,
        "labels": spec.labels,
        "taints": taints or None,
        "diskSizeGb": spec.disk.size_gb,
        "diskType": spec.disk.type and gpu_table.boot_disk(machine, spec.disk.type),
        "serviceAccount": account,
        "oauthScopes": _NARROW_SCOPES if account in (None, "default") else [CLOUD_PLATFORM],
    }
    count = -(-spec.size // zones)
    return merged({"initialNodeCount": count, "autoscaling": bounds, "config": config})


def _candidate(
    gpu: str | None, count: int, machine: str, zones: Sequence[str], capacity: str
) -> Json:
    gpus = {"gpu": gpu, "count": count} if gpu else {}
    return gpus | {"machine": machine, "zone": ",".join(sorted(zones)), "capacity": capacity}
