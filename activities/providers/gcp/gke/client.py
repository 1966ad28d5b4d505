"""GKE's calls, through Google's client, in plain JSON."""

import asyncio
import threading
from contextlib import suppress
from datetime import datetime
from typing import Any

from google.protobuf import json_format

from moorage.activities.providers.gcp import errors, settings
from moorage.activities.providers.gcp.client import Google, none_if_absent
from moorage.activities.providers.gcp.gke import access
from moorage.activities.providers.gcp.schema import sdk
from moorage.activities.support.calls import HTTP_TIMEOUT, Call
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo
from moorage.model.resource import ResourceRef
from moorage.stackfile.kinds.gcp.base import region_of


def location_path(project: str, location: str) -> str:
    return f"projects/{project}/locations/{location}"


def cluster_path(ref: ResourceRef) -> str:
    """The path of the cluster that `ref` is, or is in."""
    return access.cluster_path(ref.location.replace(cluster=ref.location.cluster or ref.name))


def path_of(ref: ResourceRef) -> str:
    pool = f"/nodePools/{ref.name}" if ref.location.cluster else ""
    return cluster_path(ref) + pool


def named(items: list[Json], name: str) -> Json | None:
    return next((item for item in items if item["name"] == name), None)


def ended_at(operation: Json | None) -> float | None:
    with suppress(ValueError):
        return datetime.fromisoformat((operation or {}).get("endTime", "")).timestamp()
    return None


class Gke:
    """Reads are merged across all users of one `Google`, so answers must not be changed."""

    def __init__(self, google: Google) -> None:
        self._google = google
        self._client: Any = None
        self._connecting = threading.Lock()
        self._updates: dict[str, str] = {}

    async def load(self) -> None:
        """Import the SDK off the event loop, ahead of code that needs its schema."""
        await asyncio.to_thread(sdk)

    async def cluster(self, ref: ResourceRef, *, by_sdk: bool = False) -> Json | None:
        """The cluster that `ref` is, or is in, with all its pools.

        Read it `by_sdk` to send parts of it back, or to compare it with `api:` fields. It then
        holds nothing that a request could not carry.
        """
        path = cluster_path(ref)
        read = (
            self._read("get_cluster", {"name": path}) if by_sdk else self._get("get_cluster", path)
        )
        return await none_if_absent(read)

    async def clusters(self, project: str, location: str = "-", within: float = 0) -> list[Json]:
        path = f"{location_path(project, location)}/clusters"
        listing = await self._get("list_clusters", path, within)
        if missing := listing.get("missingZones"):
            raise CloudError("transient", f"GKE could not list clusters in {', '.join(missing)}")
        return list(listing.get("clusters", []))

    async def status(self, ref: ResourceRef, within: float) -> str | None:
        """A cluster's or pool's status, from the listing that pollers in its location share."""
        at = ref.location
        clusters = await self.clusters(at.project, at.zone_or_region, within)
        found = named(clusters, at.cluster or ref.name)
        if found and at.cluster:
            found = named(found.get("nodePools", []), ref.name)
        return found.get("status") if found else None

    async def operations(self, ref: ResourceRef) -> list[Json]:
        """The listed operations on the resource since it was last created, oldest first."""
        place, _, rest = path_of(ref).partition("/clusters/")
        listing = await self._read("list_operations", {"parent": place})
        # Links may hold the project's number, so only their ends are compared.
        its_own = [
            operation
            for operation in listing.get("operations", [])
            if operation.get("targetLink", "").endswith(f"/clusters/{rest}")
        ]
        its_own.sort(key=lambda operation: (operation.get("startTime", ""), operation["name"]))
        creates = [index for index, operation in enumerate(its_own) if _is_create(operation)]
        return its_own[max(creates, default=0) :]

    async def creation(self, ref: ResourceRef) -> Json | None:
        return next(filter(_is_create, await self.operations(ref)), None)

    async def write(self, method: str, request: Json) -> None:
        await self._call(method, request, write=True)

    async def update(self, ref: ResourceRef, method: str, request: Json) -> str:
        """Send an update, and return the path of its operation."""
        operation = await self._call(method, {"name": path_of(ref)} | request, write=True)
        place = location_path(ref.location.project, ref.location.zone_or_region)
        self._updates[ref.id] = f"{place}/operations/{operation.get('name')}"
        return self._updates[ref.id]

    async def has_succeeded(self, path: str) -> bool:
        operation = await none_if_absent(self._read("get_operation", {"name": path})) or {}
        return operation.get("status") == "DONE" and errors.gke_failure(operation) is None

    async def failed_update(self, ref: ResourceRef) -> ErrorInfo | None:
        """Why this worker's last update of the resource failed. It is reported only once."""
        name = self._updates.get(ref.id)
        operation = (
            await none_if_absent(self._read("get_operation", {"name": name})) if name else None
        )
        if operation and operation.get("status") != "DONE":
            return None
        self._updates.pop(ref.id, None)
        return errors.gke_failure(operation) if operation else None

    async def _get(self, method: str, path: str, within: float = 0) -> Json:
        """Without the client, which is slow to import and to turn a cluster into a message."""
        return await self._google.get(_call_for(method, path, write=False), path, within)

    async def _read(self, method: str, request: Json) -> Json:
        key = (method, *request.values())
        return await self._google.reads.next(key, lambda: self._call(method, request))

    async def _call(self, method: str, request: Json, write: bool = False) -> Json:
        call = _call_for(method, request.get("name") or request["parent"], write=write)
        return await self._google.send(call, lambda: self._request(method, request))

    def _request(self, method: str, fields: Json) -> Json:
        from google.api_core.exceptions import GoogleAPICallError  # It brings gRPC with it.

        request = getattr(sdk(), method.title().replace("_", "") + "Request")()
        try:
            json_format.ParseDict(fields, type(request).pb(request))
        except json_format.ParseError as error:
            raise CloudError("invalid", str(error)) from error
        try:
            reply = getattr(self._connect(), method)(request, retry=None, timeout=HTTP_TIMEOUT)
        except GoogleAPICallError as error:
            raise errors.refusal(error.response.status_code, error.response.text) from error
        except json_format.ParseError as error:
            raise CloudError("transient", f"GKE's reply could not be read: {error}") from error
        except ValueError as error:
            raise CloudError("invalid", f"GKE's client refused the request: {error}") from error
        return json_format.MessageToDict(type(reply).pb(reply))

    def _connect(self) -> Any:
        with self._connecting:
            if self._client is None:
                origin = settings.endpoint(self._google.environ, "container")
                self._client = sdk().ClusterManagerClient(
                    transport="rest",
                    credentials=self._google.connection.credentials(),
                    client_options={"api_endpoint": origin},
                )
                self._google.connection.tune(self._client.transport._session, origin)
            return self._client


def _call_for(method: str, path: str, *, write: bool) -> Call:
    location = path.split("/")[3]
    return Call("container", "global" if location == "-" else region_of(location), method, write)


def _is_create(operation: Json) -> bool:
    return operation.get("operationType") in ("CREATE_CLUSTER", "CREATE_NODE_POOL")
