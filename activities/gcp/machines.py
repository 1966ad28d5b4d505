"""How many of a pool's VMs really run. GKE does not say; its instance groups do."""

import asyncio
import re
from dataclasses import dataclass

from moorage.activities.calls import Call
from moorage.activities.gcp import errors
from moorage.activities.gcp.cloud import Google, if_there
from moorage.activities.gcp.documents import dig, tail
from moorage.contracts.base import Json
from moorage.contracts.faults import CloudError, Fault
from moorage.spec.kinds.gcp import region_of

_GROUP = re.compile(r"(projects/[^/]+/zones/([^/]+))/instanceGroup(?:Manager)?s/([^/]+)$")
_LEAVING = ("DELETING", "ABANDONING")


@dataclass(frozen=True)
class Census:
    target: int = 0
    """What the groups are trying to have."""
    running: int = 0
    errors: tuple[Json, ...] = ()
    """What holds back the VMs that are missing now."""

    @property
    def fault(self) -> Fault | None:
        return errors.compute_failure(self.errors)


async def census(google: Google, pool: Json) -> Census:
    urls = pool.get("instanceGroupUrls", [])
    groups = await asyncio.gather(*(if_there(_count(google, url)) for url in urls))
    counted = [group for group in groups if group]
    return Census(
        target=sum(group.target for group in counted),
        running=sum(group.running for group in counted),
        errors=tuple(error for group in counted for error in group.errors),
    )


async def _count(google: Google, url: str) -> Census:
    link = _GROUP.search(url)
    if link is None:
        raise CloudError("internal", f"GKE named an instance group that cannot be read: {url}")
    path = f"{link[1]}/instanceGroupManagers/{link[3]}"

    def call(name: str) -> Call:
        return Call("compute", region_of(link[2]), f"instanceGroupManagers.{name}", write=False)

    group, pages = await asyncio.gather(
        google.get(call("get"), path),
        google.pages(call("listManagedInstances"), f"{path}/listManagedInstances", "POST"),
    )
    listed = [vm for page in pages for vm in page.get("managedInstances", [])]
    staying = [vm for vm in listed if vm.get("currentAction") not in _LEAVING]
    missing = [vm for vm in staying if vm.get("instanceStatus") != "RUNNING"]
    current = [error for vm in missing for error in dig(vm, "lastAttempt.errors.errors", [])]
    if missing and not current:
        log = await google.get(call("listErrors"), f"{path}/listErrors")
        current = _still_applying(log.get("items", []), missing)
    return Census(group.get("targetSize", 0), len(staying) - len(missing), tuple(current))


def _still_applying(log: list[Json], missing: list[Json]) -> list[Json]:
    """The latest error of each VM that has yet to be given a machine."""
    unborn = {tail(vm.get("instance", "")) for vm in missing if not vm.get("instanceStatus")}
    latest = {
        tail(dig(entry, "instanceActionDetails.instance", "")): entry["error"]
        for entry in sorted(log, key=lambda entry: entry.get("timestamp", ""))
    }
    return [error for name, error in latest.items() if name in unborn]
