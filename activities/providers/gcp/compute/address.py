"""A static IP address, global or regional."""

from collections.abc import Callable, Iterator

from pydantic.alias_generators import to_camel

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.diff import Edit, replacement
from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.adapter import (
    GoogleAdapter,
    identity_changes,
    name_of,
    project_of,
)
from moorage.activities.providers.gcp.client import Google, none_if_absent
from moorage.activities.providers.gcp.descriptions import Description
from moorage.activities.providers.gcp.dialects import ADDRESS
from moorage.activities.providers.gcp.documents import (
    dig,
    label_changes,
    ownership_overrides,
    relabelled,
    tail,
    unknown_field,
    with_ownership_labels,
)
from moorage.activities.providers.gcp.edits import api_edit
from moorage.activities.providers.read_back import with_unverified
from moorage.activities.support.calls import Call
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.location import Location, SearchScope
from moorage.model.resource import LABEL_PREFIX, Change, Observation, Ownership, ResourceRef
from moorage.stackfile.kinds.gcp.base import Address
from moorage.stackfile.problems import Problem

Labels = dict[str, str]

_DESCRIPTION_BYTES = 2048
_RELEASED = f"{LABEL_PREFIX}released"
"""A label that cancels the ownership suffix in the description, which is immutable."""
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


class AddressAdapter(GoogleAdapter[Address]):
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
        yield from ownership_overrides(spec.api.get("labels"), ("api", "labels"))

    def known_outputs(self, desired: DesiredResource[Address], generation: int) -> Json:
        name = name_of(desired, generation)
        return {"name": name, "project": project_of(desired), "region": desired.spec.region}

    async def known_refs(
        self, desired: DesiredResource[Address], generation: int
    ) -> list[ResourceRef]:
        return [_ref(project_of(desired), desired.spec.region, name_of(desired, generation))]

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        call = Call("compute", "global", "addresses.aggregatedList", write=False)
        return [
            _ref(project, tail(address.get("region", "")), address["name"]).with_ownership(
                ownership
            )
            for project in scope["projects"]
            for page in await self.cloud.pages(call, f"projects/{project}/aggregated/addresses")
            for place in page.get("items", {}).values()
            for address in place.get("addresses", [])
            if (ownership := _ownership_of(address))
        ]

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[Address] | None
    ) -> Observation | None:
        address = await self._read(ref)
        if address is None:
            return None
        reserved = address.get("status") != "RESERVING"
        if reserved:
            self._inserts.pop(ref.id, None)
        edits = list(_api_edits(address, desired.spec)) if desired else []
        changes = list(_changes(ref, address, desired)) if desired else []
        unverified = [name for edit in edits for name in edit.unverified]
        return Observation(
            ref=ref.with_ownership(_ownership_of(address)),
            phase="ready" if reserved else "pending",
            status=address.get("status", ""),
            waiting_for="" if reserved else "the address to be reserved",
            delivered=reserved,
            changes=changes + [change for edit in edits for change in edit.changes],
            outputs={
                "name": ref.name,
                "address": address.get("address"),
                "project": ref.location.project,
                "region": ref.location.region or None,
            },
            note=with_unverified(address.get("address", ""), unverified),
        )

    async def create(self, desired: DesiredResource[Address], ref: ResourceRef) -> None:
        await self._check_last_insert(ref)
        description = Description(desired.spec.description or "", ref.ownership)
        body = _api(desired.spec) | {
            "name": ref.name,
            "description": description.write(_DESCRIPTION_BYTES),
        }
        operation = await self._write(ref, "insert", "POST", "addresses", body)
        self._inserts[ref.id] = operation["name"]

    async def update(
        self, desired: DesiredResource[Address], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        asked = _api(desired.spec).get("labels", {})
        await self._relabel(observed.ref, lambda labels: relabelled(labels, asked))
        return changes

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        ours = ownership.labels() if ownership else {_RELEASED: "true"}
        await self._relabel(ref, lambda labels: with_ownership_labels(labels, None) | ours)

    async def delete(self, ref: ResourceRef) -> None:
        await none_if_absent(self._write(ref, "delete", "DELETE", f"addresses/{ref.name}"))

    async def _check_last_insert(self, ref: ResourceRef) -> None:
        """An insert that fails leaves no address to observe: only its operation says why."""
        if ref.id not in self._inserts:
            return
        path = _path(ref, f"operations/{self._inserts[ref.id]}")
        operation = await none_if_absent(self.cloud.get(_call(ref, "operations.get"), path))
        if operation and operation.get("status") != "DONE":
            raise CloudError("not_ready", f"{ref.name} is still being reserved")
        self._inserts.pop(ref.id, None)
        _raise_if_failed(operation or {})

    async def _read(self, ref: ResourceRef) -> Json | None:
        path = _path(ref, f"addresses/{ref.name}")
        return await none_if_absent(self.cloud.get(_call(ref, "addresses.get"), path))

    async def _relabel(self, ref: ResourceRef, change: Callable[[Labels], Labels]) -> None:
        address = await self._read(ref)
        if address is None:
            raise CloudError("not_found", f"the address {ref.name} is gone")
        labels = change(address.get("labels", {}))
        if labels != address.get("labels", {}):
            body = {"labels": labels, "labelFingerprint": address.get("labelFingerprint")}
            path = f"addresses/{ref.name}/setLabels"
            await self._write(ref, "setLabels", "POST", path, body)

    async def _write(
        self, ref: ResourceRef, name: str, method: str, path: str, body: Json | None = None
    ) -> Json:
        call = _call(ref, f"addresses.{name}", write=True)
        operation = await self.cloud.call(call, method, _path(ref, path), body)
        _raise_if_failed(operation)
        return operation


def _ref(project: str, region: str | None, name: str) -> ResourceRef:
    return ResourceRef(
        kind="gcp.address", name=name, location=Location(project=project, region=region or "")
    )


def _call(ref: ResourceRef, name: str, write: bool = False) -> Call:
    return Call("compute", ref.location.region or "global", name, write)


def _path(ref: ResourceRef, rest: str) -> str:
    place = f"regions/{ref.location.region}" if ref.location.region else "global"
    return f"projects/{ref.location.project}/{place}/{rest}"


def _api(spec: Address) -> Json:
    return {to_camel(name): value for name, value in spec.api.items()}


def _ownership_of(address: Json) -> Ownership | None:
    labels = address.get("labels", {})
    if _RELEASED in labels:
        return None
    return (
        Ownership.from_labels(labels) or Description.read(address.get("description", "")).ownership
    )


def _changes(
    ref: ResourceRef, address: Json, desired: DesiredResource[Address]
) -> Iterator[Change]:
    spec = desired.spec
    yield from identity_changes(ref, desired)
    yield from replacement("region", ref.location.region or "global", spec.region or "global")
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
