"""One cluster's API, in plain JSON."""

import asyncio
import json
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from moorage.activities.providers.kubernetes import errors
from moorage.activities.providers.kubernetes.address import describe
from moorage.activities.providers.kubernetes.auth import ApiServer, Authenticator, api_client
from moorage.activities.support.calls import HTTP_TIMEOUT, Call, send
from moorage.activities.support.rate_limit import Limiter
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.location import Location

MANAGER = "moorage"
"""The field manager that Kubernetes records for our writes."""

_ENDPOINT_LIFETIME = 60
"""Seconds to cache an endpoint. A cluster can be recreated under the same name."""
_PAGE = 500


class Cluster:
    """A lazy client for one cluster. Any request raises `NoSuchCluster` if the cluster is gone."""

    def __init__(self, authenticator: Authenticator, location: Location) -> None:
        self.location = location
        self._authenticator = authenticator
        self._limiter = Limiter()
        self._opened: tuple[ApiServer, Any] | None = None
        self._stale_at = 0.0
        self._opening = asyncio.Lock()
        self._served: dict[tuple[str, str], Json] = {}
        self._kinds = SharedListing[Json | None]()

    async def get(self, path: str) -> Json | None:
        """None if there is no such object."""
        return await self._none_if_absent("GET", path)

    async def items(self, path: str, labels: str = "", fields: str = "") -> list[Json]:
        """Every page of a collection. `labels` and `fields` are selectors such as `app=chat`."""
        found: list[Json] = []
        query = {"limit": str(_PAGE), "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = await self.request("GET", path, query=query)
            found += page.get("items") or []
            if not (more := page["metadata"].get("continue")):
                return found
            query["continue"] = more

    async def apply(self, path: str, body: Json, *, dry_run: bool = False) -> Json:
        """Server-side apply, which takes the fields in `body` from any other manager."""
        query = {"fieldManager": MANAGER, "force": "true"} | ({"dryRun": "All"} if dry_run else {})
        return await self.request("PATCH", path, body, query, "application/apply-patch+yaml")

    async def patch(self, path: str, body: Json, manager: str = MANAGER) -> Json:
        """A JSON merge patch, in which None removes a field."""
        query = {"fieldManager": manager}
        return await self.request("PATCH", path, body, query, "application/merge-patch+json")

    async def delete(self, path: str, live: Json, *, dependents_first: bool = False) -> None:
        """Start deleting the object, unless it has changed since `live`. Absence is no error."""
        options = {
            "propagationPolicy": "Foreground" if dependents_first else "Background",
            "preconditions": {name: live["metadata"][name] for name in ("uid", "resourceVersion")},
        }
        await self._none_if_absent("DELETE", path, options)

    async def evict(self, pod: Json, *, dry_run: bool = False) -> None:
        """Raises `OverBudget` if a PodDisruptionBudget forbids it. Absence is no error."""
        namespace, name, uid = (pod["metadata"][key] for key in ("namespace", "name", "uid"))
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": namespace, "name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        path = f"{path_of('v1', 'pods', namespace, name)}/eviction"
        await self._none_if_absent("POST", path, eviction, {"dryRun": "All"} if dry_run else {})

    async def served(self, api_version: str, kind: str) -> Json | None:
        """The kind's plural `name` and whether it is `namespaced`; None if the cluster lacks it."""
        if (api_version, kind) not in self._served:
            listing = await self._kinds.next(api_version, lambda: self.get(_root(api_version)))
            for each in (listing or {}).get("resources", []):
                if "/" not in each["name"]:
                    self._served[api_version, each["kind"]] = each
        return self._served.get((api_version, kind))

    async def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] = {},
        content_type: str = "application/json",
    ) -> Json:
        data = await self._exchange(method, path, body, query, content_type)
        with errors.classified(describe(self.location)):
            answer: Json = json.loads(data)
        return answer

    async def text(self, path: str, **query: str) -> str:
        """A page that the API server passes on, such as a pod's metrics."""
        page = await self._exchange("GET", path, None, query, "text/plain")
        return page.decode(errors="replace")

    async def _exchange(
        self, method: str, path: str, body: Json | None, query: Mapping[str, str], content_type: str
    ) -> bytes:
        api_server, client = await self._open()
        headers = {"Accept": "application/json, */*", "Content-Type": content_type}
        if authorization := await api_server.authorization():
            headers["Authorization"] = authorization
        url = f"{api_server.configuration.host.rstrip('/')}{path}?{urlencode(query)}"

        def exchange() -> bytes:
            with errors.classified(describe(self.location)):
                reply = client.call_api(method, url, headers, body, _request_timeout=HTTP_TIMEOUT)
                data: bytes = reply.read()
                if not 200 <= reply.status < 300:
                    raise errors.refusal(reply.status, data)
                return data

        write = method != "GET" and "dryRun" not in query
        try:
            call = Call("kubernetes", "global", method.lower(), write)
            return await send(call, exchange, self._limiter)
        except CloudError as error:
            if error.info.class_ in ("transient", "denied"):
                self._stale_at = 0  # The cluster may have moved or gone.
            raise

    async def api_server(self) -> ApiServer:
        return (await self._open())[0]

    async def _none_if_absent(
        self, method: str, path: str, body: Json | None = None, query: Mapping[str, str] = {}
    ) -> Json | None:
        try:
            return await self.request(method, path, body, query)
        except CloudError as error:
            if error.info.class_ != "not_found" or isinstance(error, errors.NoSuchCluster):
                raise
            return None

    async def _open(self) -> tuple[ApiServer, Any]:
        async with self._opening:
            if self._opened is None or time.monotonic() >= self._stale_at:
                api_server = await self._authenticator.find(self.location)
                self._opened = api_server, api_client(api_server.configuration)
                self._stale_at = time.monotonic() + _ENDPOINT_LIFETIME
            return self._opened


def path_of(api_version: str, plural: str, namespace: str = "", name: str = "") -> str:
    """The API path of an object or, without `name`, of a collection."""
    parts = [*(["namespaces", namespace] if namespace else []), plural, *([name] if name else [])]
    return "/".join([_root(api_version), *(quote(part, safe="") for part in parts)])


def selector_of(selector: Json) -> str:
    """A workload's `spec.selector`, as `Cluster.items` takes it."""
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [f"{name}={value}" for name, value in selector.get("matchLabels", {}).items()]
    terms += [
        forms[term["operator"]].format(term["key"], ",".join(term.get("values", [])))
        for term in selector.get("matchExpressions", [])
    ]
    return ",".join(terms)


def _root(api_version: str) -> str:
    return ("/apis/" if "/" in api_version else "/api/") + quote(api_version)
