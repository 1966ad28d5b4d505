"""A pool's real nodes. GKE keeps no count of them; its instance groups do."""

import asyncio
import re
from dataclasses import dataclass

from moorage.activities.calls import Call
from moorage.activities.gcp import errors
from moorage.activities.gcp.cloud import Google, if_there
from moorage.activities.gcp.documents import dig
from moorage.contracts.base import Json
from moorage.contracts.faults import CloudError, Fault
from moorage.spec.kinds.gcp import region_of

_GROUP = re.compile(r"projects/([^/]+)/zones/([^/]+)/instanceGroup(?:Manager)?s/([^/]+)")


@dataclass(frozen=True)
class Headcount:
    target: int = 0
    running: int = 0
    fault: Fault | None = None
    """Why those that are missing could not be made."""
    counted: bool = True

    @classmethod
    def assumed(cls, size: int) -> "Headcount":
        return cls(size, size, counted=False)

    @property
    def note(self) -> str:
        if not self.counted:
            return "its nodes were not counted: grant compute.instanceGroupManagers.get"
        if not self.target:
            return "0 nodes, which proves nothing about capacity"
        return f"{self.running} of {self.target} node{'s' * (self.target > 1)} running"


async def headcount(google: Google, pool: Json) -> Headcount:
    is_new = pool.get("status") == "PROVISIONING"
    groups = (_read(google, url, is_new) for url in pool.get("instanceGroupUrls", []))
    found = await asyncio.gather(*groups)
    return Headcount(
        target=sum(target for target, _, _ in found),
        running=sum(running for _, running, _ in found),
        fault=errors.compute_failure(error for _, _, its in found for error in its),
    )


async def _read(google: Google, url: str, is_new: bool) -> tuple[int, int, list[Json]]:
    link = _GROUP.search(url)
    if link is None:
        raise CloudError("internal", f"GKE named an instance group that cannot be read: {url}")
    project, zone, name = link.groups()
    path = f"projects/{project}/zones/{zone}/instanceGroupManagers/{name}"

    def call(method: str) -> Call:
        return Call("compute", region_of(zone), f"instanceGroupManagers.{method}", write=False)

    group, pages = await asyncio.gather(
        if_there(google.get(call("get"), path)),
        if_there(
            google.pages(call("listManagedInstances"), f"{path}/listManagedInstances", "POST")
        ),
    )
    instances = [each for page in pages or [] for each in page.get("managedInstances", [])]
    down = [each for each in instances if each.get("instanceStatus") != "RUNNING"]
    target, running = (group or {}).get("targetSize", 0), len(instances) - len(down)
    failures = [error for each in down for error in dig(each, "lastAttempt.errors.errors", [])]
    # The log of errors outlives their cause, so it speaks only for a group with no past.
    if is_new and not failures and not any("instanceStatus" in each for each in instances):
        logged = await if_there(google.get(call("listErrors"), f"{path}/listErrors")) or {}
        failures = [item["error"] for item in logged.get("items", [])]
    return target, running, failures if running < target else []
