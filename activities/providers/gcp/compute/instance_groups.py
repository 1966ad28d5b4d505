"""A pool's real nodes. GKE keeps no count of them; its instance groups do."""

import asyncio
import re
from dataclasses import dataclass
from datetime import datetime

from moorage.activities.providers.capabilities import Machine, Surplus
from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.client import Google, none_if_absent
from moorage.activities.providers.gcp.documents import dig
from moorage.activities.providers.node_pools import NodeCount
from moorage.activities.support.calls import Call
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo
from moorage.stackfile.kinds.gcp.base import region_of

_GROUP = re.compile(r"projects/([^/]+)/zones/([^/]+)/instanceGroup(?:Manager)?s/([^/]+)")
_LEAVING = ("DELETING", "ABANDONING")
_BOOTING = ("PROVISIONING", "STAGING")


@dataclass(frozen=True)
class _Group:
    url: str
    target: int
    instances: list[Json]
    """The instances, except those being deleted or abandoned."""
    leaving: int
    failures: list[Json]

    @property
    def machines(self) -> list[Machine]:
        return [
            Machine(each["instance"].rpartition("/")[2], self.url, _runs(each))
            for each in self.instances
            if "instance" in each  # One that is only queued has no address.
        ]


async def count_nodes(google: Google, pool: Json) -> NodeCount:
    groups = await _groups(google, pool)
    instances = [each for group in groups for each in group.instances]
    return NodeCount(
        target=sum(group.target for group in groups),
        running=sum(map(_runs, instances)),
        error=errors.compute_failure(error for group in groups for error in group.failures),
        leaving=sum(group.leaving for group in groups),
        booting=sum(map(_boots, instances)),
        lost=sum(map(_is_lost, instances)),
    )


async def list_groups(google: Google, project: str, within: float) -> dict[str, Json]:
    """The project's groups by `zone_and_name`. All who ask within that time share the answer."""
    call = Call("compute", "global", "instanceGroupManagers.aggregatedList", write=False)
    path = f"projects/{project}/aggregated/instanceGroupManagers"

    async def read() -> Json:
        return {
            f"{scope.removeprefix('zones/')}/{group['name']}": group
            for page in await google.pages(call, path)
            for scope, listed in page.get("items", {}).items()
            for group in listed.get("instanceGroupManagers", [])
        }

    return await google.reads.next((path, "by name"), read, within)


def zone_and_name(url: str) -> str:
    path, zone = _locate(url)
    return f"{zone}/{path.rpartition('/')[2]}"


async def logged_error(google: Google, pool: Json, since: float) -> ErrorInfo | None:
    """Why instances have failed since then, including those that are no longer listed."""
    groups = map(_locate, pool.get("instanceGroupUrls", []))
    logs = await asyncio.gather(
        *(
            none_if_absent(google.pages(_call(zone, "listErrors"), f"{path}/listErrors"))
            for path, zone in groups
        )
    )
    items = (item for pages in logs for page in pages or [] for item in page.get("items", []))
    return errors.compute_failure(
        item["error"]
        for item in items
        if "timestamp" in item and datetime.fromisoformat(item["timestamp"]).timestamp() >= since
    )


async def surplus(google: Google, pool: Json, size: int) -> list[Surplus]:
    """Every zone keeps the same number, as GKE's own resize would leave it."""
    each = size // (len(pool.get("locations", [])) or 1)
    return [
        # Either read may lag behind a delete. Using the lower count never removes too many.
        Surplus(group.machines, count)
        for group in await _groups(google, pool)
        if (count := min(group.target, len(group.machines)) - each) > 0
    ]


async def delete_instances(google: Google, machines: list[Machine]) -> None:
    """A group lowers its target by those that it deletes, and skips any that are already going."""
    for url in sorted({machine.group for machine in machines}):
        path, zone = _locate(url)
        urls = [f"zones/{zone}/instances/{each.id}" for each in machines if each.group == url]
        body = {"instances": urls, "skipInstancesOnValidationError": True}
        call = _call(zone, "deleteInstances", write=True)
        operation = await google.call(call, "POST", f"{path}/deleteInstances", body)
        if failed := errors.compute_failure(dig(operation, "error.errors", [])):
            raise CloudError(failed.class_, failed.message, failed.advice)


async def _groups(google: Google, pool: Json) -> list[_Group]:
    is_new = pool.get("status") == "PROVISIONING"
    reads = (_read(google, url, is_new) for url in pool.get("instanceGroupUrls", []))
    return await asyncio.gather(*reads)


async def _read(google: Google, url: str, is_new: bool) -> _Group:
    path, zone = _locate(url)
    listing = _call(zone, "listManagedInstances")
    group, pages = await asyncio.gather(
        none_if_absent(google.get(_call(zone, "get"), path)),
        none_if_absent(google.pages(listing, f"{path}/listManagedInstances", "POST")),
    )
    listed = [each for page in pages or [] for each in page.get("managedInstances", [])]
    instances = [each for each in listed if each.get("currentAction") not in _LEAVING]
    down = [each for each in instances if not _runs(each)]
    target, running = (group or {}).get("targetSize", 0), len(instances) - len(down)
    failures = [error for each in down for error in dig(each, "lastAttempt.errors.errors", [])]
    # The error log keeps old errors, so it is trusted only for a new group.
    if is_new and not failures and not any("instanceStatus" in each for each in instances):
        logged = (
            await none_if_absent(google.get(_call(zone, "listErrors"), f"{path}/listErrors")) or {}
        )
        failures = [item["error"] for item in logged.get("items", [])]
    leaving = len(listed) - len(instances)
    return _Group(url, target, instances, leaving, failures if running < target else [])


def _locate(url: str) -> tuple[str, str]:
    """The group's path and zone."""
    link = _GROUP.search(url)
    if link is None:
        raise CloudError("internal", f"GKE named an instance group that cannot be read: {url}")
    project, zone, name = link.groups()
    return f"projects/{project}/zones/{zone}/instanceGroupManagers/{name}", zone


def _call(zone: str, method: str, *, write: bool = False) -> Call:
    return Call("compute", region_of(zone), f"instanceGroupManagers.{method}", write)


def _runs(instance: Json) -> bool:
    return instance.get("instanceStatus") == "RUNNING"


def _boots(instance: Json) -> bool:
    return instance.get("instanceStatus") in _BOOTING


def _is_lost(instance: Json) -> bool:
    """A preempted instance stops, and a moment later its group begins to recreate it."""
    has_run = instance.get("currentAction") in ("NONE", "RECREATING")
    return has_run and not (_runs(instance) or _boots(instance))
