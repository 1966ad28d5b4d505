"""A static IP address, global or regional."""

from collections.abc import Callable, Iterator

from pydantic.alias_generators import to_camel

from moorage.activities.providers.base import Territory, Wanted
from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.adapter import (
    GoogleKind,
    identity_changes,
    name_of,
    project_of,
    replacement,
)
from moorage.activities.providers.gcp.client import Google, if_there
from moorage.activities.providers.gcp.descriptions import Description
from moorage.activities.providers.gcp.dialects import ADDRESS
from moorage.activities.providers.gcp.documents import (
    dig,
    label_changes,
    mark_overrides,
    relabelled,
    remarked,
    tail,
    unknown_field,
)
from moorage.activities.providers.gcp.edits import Edit, api_edit
from moorage.activities.providers.read_back import with_doubts
from moorage.activities.support.calls import Call
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import MARK_PREFIX, Change, Handle, Mark, Seen
from moorage.stackfile.kinds.gcp.base import Address
from moorage.stackfile.problems import Problem

Labels = dict[str, str]

_DESCRIPTION_BYTES = 2048
_RELEASED = f"{MARK_PREFIX}released"
"""A label that cancels the mark in the description, which can never be changed."""
_API_FIELDS: dict[str, type] = {
    "address": str,
    "addressType": str,
    "ipCollection": str,
    "ipVersion": str,
    "ipv6EndpointType": str,
    "labels": dict,
    "network": str,
    "networkTier": str,
    "prefixLength": int,
    "purpose": str,
    "subnetwork": str,
}
_TYPE_NAMES = {str: "text", int: "a whole number", dict: "a mapping"}


class AddressKind(GoogleKind[Address]):
    stateless = True

    def __init__(self, cloud: Google) -> None:
        super().__init__(cloud)
        self._inserts: dict[str, str] = {}

    def check(self, spec: Address) -> Iterator[Problem]:
        for name, value in spec.api.items():
            expected = _API_FIELDS.get(to_camel(name))
            if name in ("name", "description", "region"):
                yield Problem(("api", name), "moorage sets this itself", f"use `{name}`")
            elif expected is None:
                yield unknown_field(("api", name), "Compute Engine's Address", _API_FIELDS)
            elif not isinstance(value, expected):
                yield Problem(("api", name), f"{value!r} is not {_TYPE_NAMES[expected]}")
        yield from mark_overrides(spec.api.get("labels"), ("api", "labels"))

    def forecast(self, wanted: Wanted[Address], generation: int) -> Json:
        name = name_of(wanted, generation)
        return {"name": name, "project": project_of(wanted), "region": wanted.spec.region}

    async def homes(self, wanted: Wanted[Address], generation: int) -> list[Handle]:
        return [_handle(project_of(wanted), wanted.spec.region, name_of(wanted, generation))]

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        call = Call("compute", "global", "addresses.aggregatedList", write=False)
        return [
            _handle(project, tail(address.get("region", "")), address["name"]).marked(mark)
            for project in sorted(territory.projects)
            for page in await self.cloud.pages(call, f"projects/{project}/aggregated/addresses")
            for place in page.get("items", {}).values()
            for address in place.get("addresses", [])
            if (mark := _mark_of(address))
        ]

    async def observe(self, handle: Handle, wanted: Wanted[Address] | None) -> Seen | None:
        address = await self._read(handle)
        if address is None:
            return None
        reserved = address.get("status") != "RESERVING"
        if reserved:
            self._inserts.pop(handle.id, None)
        edits = list(_api_edits(address, wanted.spec)) if wanted else []
        changes = list(_changes(handle, address, wanted)) if wanted else []
        unverified = [name for edit in edits for name in edit.unverified]
        return Seen(
            handle=handle.marked(_mark_of(address)),
            phase="ready" if reserved else "pending",
            status=address.get("status", ""),
            waiting_for="" if reserved else "the address to be reserved",
            delivered=reserved,
            changes=changes + [change for edit in edits for change in edit.changes],
            outputs={
                "name": handle.name,
                "address": address.get("address"),
                "project": handle.where["project"],
                "region": handle.where.get("region"),
            },
            note=with_doubts(address.get("address", ""), unverified),
        )

    async def create(self, wanted: Wanted[Address], handle: Handle) -> None:
        await self._answer_for_last_insert(handle)
        description = Description(wanted.spec.description or "", handle.mark)
        body = _api(wanted.spec) | {
            "name": handle.name,
            "description": description.write(_DESCRIPTION_BYTES),
        }
        operation = await self._write(handle, "insert", "POST", "addresses", body)
        self._inserts[handle.id] = operation["name"]

    async def update(
        self, wanted: Wanted[Address], seen: Seen, changes: list[Change]
    ) -> list[Change]:
        asked = _api(wanted.spec).get("labels", {})
        await self._relabel(seen.handle, lambda labels: relabelled(labels, asked))
        return changes

    async def mark(self, handle: Handle, mark: Mark | None) -> None:
        ours = mark.labels() if mark else {_RELEASED: "true"}
        await self._relabel(handle, lambda labels: remarked(labels, None) | ours)

    async def delete(self, handle: Handle) -> None:
        await if_there(self._write(handle, "delete", "DELETE", f"addresses/{handle.name}"))

    async def _answer_for_last_insert(self, handle: Handle) -> None:
        """An insert that fails leaves no address to observe: only its operation says why."""
        if handle.id not in self._inserts:
            return
        path = _path(handle, f"operations/{self._inserts[handle.id]}")
        operation = await if_there(self.cloud.get(_call(handle, "operations.get"), path))
        if operation and operation.get("status") != "DONE":
            raise CloudError("not_ready", f"{handle.name} is still being reserved")
        self._inserts.pop(handle.id, None)
        _raise_if_failed(operation or {})

    async def _read(self, handle: Handle) -> Json | None:
        path = _path(handle, f"addresses/{handle.name}")
        return await if_there(self.cloud.get(_call(handle, "addresses.get"), path))

    async def _relabel(self, handle: Handle, change: Callable[[Labels], Labels]) -> None:
        address = await self._read(handle)
        if address is None:
            raise CloudError("not_found", f"the address {handle.name} is gone")
        labels = change(address.get("labels", {}))
        if labels != address.get("labels", {}):
            body = {"labels": labels, "labelFingerprint": address.get("labelFingerprint")}
            path = f"addresses/{handle.name}/setLabels"
            await self._write(handle, "setLabels", "POST", path, body)

    async def _write(
        self, handle: Handle, name: str, method: str, path: str, body: Json | None = None
    ) -> Json:
        call = _call(handle, f"addresses.{name}", write=True)
        operation = await self.cloud.call(call, method, _path(handle, path), body)
        _raise_if_failed(operation)
        return operation


def _handle(project: str, region: str | None, name: str) -> Handle:
    where = {"project": project} | ({"region": region} if region else {})
    return Handle(kind="gcp.address", name=name, where=where)


def _call(handle: Handle, name: str, write: bool = False) -> Call:
    return Call("compute", handle.where.get("region", "global"), name, write)


def _path(handle: Handle, rest: str) -> str:
    place = f"regions/{handle.where['region']}" if "region" in handle.where else "global"
    return f"projects/{handle.where['project']}/{place}/{rest}"


def _api(spec: Address) -> Json:
    return {to_camel(name): value for name, value in spec.api.items()}


def _mark_of(address: Json) -> Mark | None:
    labels = address.get("labels", {})
    if _RELEASED in labels:
        return None
    return Mark.from_labels(labels) or Description.read(address.get("description", "")).mark


def _changes(handle: Handle, address: Json, wanted: Wanted[Address]) -> Iterator[Change]:
    spec = wanted.spec
    yield from identity_changes(handle, wanted)
    yield from replacement("region", handle.where.get("region", "global"), spec.region or "global")
    description = Description.read(address.get("description", ""))
    if not description.says(spec.description or ""):
        yield from replacement("description", description.text, spec.description)


def _api_edits(address: Json, spec: Address) -> Iterator[Edit]:
    live = {"ipVersion": "IPV4", "addressType": "EXTERNAL"} | address
    for name, asked in _api(spec).items():
        if name == "labels":
            yield Edit(label_changes("api.labels", address.get("labels", {}), asked))
        elif asked != "" and not str(asked).startswith("UNSPECIFIED_"):
            yield api_edit(ADDRESS, name, live.get(name), asked, "replace", destroys=True)


def _raise_if_failed(operation: Json) -> None:
    if failed := errors.compute_failure(dig(operation, "error.errors", [])):
        raise CloudError(failed.class_, failed.message, failed.advice)
