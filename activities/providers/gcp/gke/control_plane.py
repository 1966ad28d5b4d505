"""When a zonal cluster's only API server is down for GKE's own work."""

from contextlib import suppress
from typing import TYPE_CHECKING

from moorage.activities.support.calls import Call
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.location import Location
from moorage.stackfile.kinds.gcp.base import region_of

if TYPE_CHECKING:
    from moorage.activities.providers.gcp.client import Google

_OUTAGES = ("UPGRADE_MASTER", "RESIZE_CLUSTER", "REPAIR_CLUSTER")
"""UPDATE_CLUSTER is left out, as most updates only change metadata."""


async def find_outage(google: "Google", at: Location, cluster: Json) -> str | None:
    """The name of the operation that has it down. None if the operations cannot be read."""
    if cluster.get("status") != "RECONCILING" or at.zone_or_region == region_of(at.zone_or_region):
        return None
    listing = await _read(google, at, "list_operations", "operations")
    names = (
        operation["name"]
        for operation in listing.get("operations", [])
        if operation.get("targetLink", "").endswith(f"/clusters/{at.cluster}")
        if _is_outage(operation)
    )
    return next(names, None)


async def require_ended(google: "Google", at: Location, name: str) -> None:
    """Raises `conflict`, which is retried for longer than a server that does not answer."""
    operation = await _read(google, at, "get_operation", f"operations/{name}")
    if _is_outage(operation):
        message = f"the control plane of {at.cluster} is down for {operation['operationType']}"
        raise CloudError("conflict", message, "try again once GKE has finished")


def _is_outage(operation: Json) -> bool:
    return operation.get("operationType") in _OUTAGES and operation.get("status") == "RUNNING"


async def _read(google: "Google", at: Location, method: str, path: str) -> Json:
    call = Call("container", region_of(at.zone_or_region), method, write=False)
    with suppress(CloudError):
        return await google.get(call, f"projects/{at.project}/locations/{at.zone_or_region}/{path}")
    return {}
