"""What GKE itself does to a pool's size: upgrades add nodes, and the autoscaler drops failures."""

import time

from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.client import Google
from moorage.activities.providers.gcp.compute.instance_groups import logged_error
from moorage.activities.providers.gcp.documents import dig
from moorage.activities.providers.gcp.gke.client import Gke, ended_at
from moorage.model.base import Json
from moorage.model.errors import ErrorInfo
from moorage.model.resource import ResourceRef

_SCALE_DOWN_DELAY = 600
"""Seconds for which the autoscaler usually keeps an idle node. One missing sooner never came."""


async def size_without_surge(gke: Gke, ref: ResourceRef, pool: Json, target: int, size: int) -> int:
    """`size` if a running upgrade explains the nodes beyond it, else `target`."""
    if pool.get("status") != "RECONCILING" or dig(pool, "autoscaling.enabled"):
        return target
    surge = dig(pool, "upgradeSettings.maxSurge", 0) * len(pool.get("locations", []))
    if dig(pool, "upgradeSettings.strategy") == "BLUE_GREEN":
        surge = size  # Both sets of instance groups are listed.
    if not size < target <= size + surge:
        return target
    is_upgrading = any(
        operation.get("operationType") == "UPGRADE_NODES" and operation.get("status") != "DONE"
        for operation in await gke.operations(ref)
    )
    return size if is_upgrading else target


async def erased_shortage(google: Google, pool: Json, target: int, size: int) -> ErrorInfo | None:
    """The capacity error that has just left an autoscaled pool below `size`.

    The autoscaler deletes instances that cannot be created, which lowers the target, even below
    the minimum. The pool then looks full, and only its groups' error logs say otherwise.
    """
    is_busy = pool.get("status") in ("PROVISIONING", "RECONCILING")
    if is_busy or target >= size or not dig(pool, "autoscaling.enabled"):
        return None
    error = await logged_error(google, pool, since=time.time() - _SCALE_DOWN_DELAY)
    return error if error and error.is_capacity_error else None


def has_just_failed(creation: Json | None) -> bool:
    """Too recently for the pool to have filled and then been scaled down."""
    is_recent = (ended_at(creation) or 0) > time.time() - _SCALE_DOWN_DELAY
    return is_recent and errors.gke_failure(creation) is not None
