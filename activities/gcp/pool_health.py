"""What a pool's status, operations and machines add up to."""

from dataclasses import dataclass
from typing import Literal

from moorage.activities.gcp.errors import gke_failure
from moorage.activities.gcp.machines import Census
from moorage.contracts.base import Json
from moorage.contracts.faults import Fault, fault

TROUBLED = ("ERROR", "RUNNING_WITH_ERROR")


@dataclass(frozen=True)
class Health:
    phase: Literal["pending", "ready", "failed", "deleting"]
    delivered: bool = False
    waiting_for: str = ""
    fault: Fault | None = None
    remark: str = ""


def health(pool: Json, count: Census, needed: int, operations: list[Json]) -> Health:
    """`operations` are the pool's, oldest first; they matter only if it is troubled or short."""
    status = pool.get("status")
    if status == "STOPPING":
        return Health("deleting", waiting_for="GKE to delete the pool")
    if status in TROUBLED:
        return _troubled(pool, count, needed, operations)
    if status == "RECONCILING":
        return Health("pending", True, "GKE to finish changing the pool", count.fault)
    if status != "RUNNING":
        return Health("pending", False, "its nodes to start", count.fault)
    return Health("ready", True) if count.running >= needed else _short(count, operations)


def _troubled(pool: Json, count: Census, needed: int, operations: list[Json]) -> Health:
    creation = next((o for o in operations if o.get("operationType") == "CREATE_NODE_POOL"), None)
    delivered = gke_failure(creation) is None if creation else count.running > 0
    cause = gke_failure(creation, pool)
    if cause is None or cause.class_ == "internal":
        cause = count.fault or cause
    # VMs that run do not cure a create that failed for another reason: they may never have joined.
    cured = delivered or (count.running > 0 and (cause is None or cause.is_shortage))
    if cured and count.running >= needed:
        return Health("ready", True, remark=f"GKE still shows {pool['status']}")
    if delivered:
        return _short(count, operations, cause)
    return Health("failed", fault=cause or fault("internal", "GKE gives no reason for ERROR"))


def _short(count: Census, operations: list[Json], cause: Fault | None = None) -> Health:
    why = count.fault or gke_failure(*operations[-1:]) or cause
    return Health("pending", True, "its missing nodes to start", why)
