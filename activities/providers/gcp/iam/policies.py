"""IAM policies, edited one binding at a time and leaving all others as they are."""

import asyncio
from collections import defaultdict
from collections.abc import Set

from moorage.activities.providers.gcp.client import Google
from moorage.activities.support.calls import Call
from moorage.model.base import Json

Binding = tuple[str, str]
"""A role and a member."""

_VERSION = 3  # An older one hides conditions, and writing it back would lose them.


class Policies:
    """A resource is `projects/ID`, or a service account's path."""

    def __init__(self, google: Google) -> None:
        self._google = google
        self._editing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def bindings(self, resource: str) -> set[Binding]:
        """The unconditional bindings. moorage grants no others."""
        return _unconditional(await self._read(resource))

    async def edit(self, resource: str, grant: Set[Binding], revoke: Set[Binding]) -> None:
        async with self._editing[resource]:
            policy = await self._read(resource)
            bindings = [
                each
                if "condition" in each
                else _keeping(each, {m for role, m in revoke if role == each["role"]})
                for each in policy.get("bindings", [])
            ]
            for role, member in sorted(grant - _unconditional(policy)):
                _add(bindings, role, member)
            await self._write(resource, policy, bindings)

    async def remove_member(self, resource: str, member: str) -> None:
        """Take a member out of every binding. The `?uid=` of a deleted one is disregarded."""
        async with self._editing[resource]:
            policy = await self._read(resource)
            bindings = policy.get("bindings", [])
            named = {m for each in bindings for m in each.get("members", [])}
            going = {m for m in named if m.partition("?uid=")[0] == member}
            await self._write(resource, policy, [_keeping(each, going) for each in bindings])

    async def _read(self, resource: str) -> Json:
        call, path = _call(resource, "getIamPolicy"), f"{resource}:getIamPolicy"
        body = {"options": {"requestedPolicyVersion": _VERSION}}
        query = {"options.requestedPolicyVersion": str(_VERSION)}
        options = (None, query) if call.service == "iam" else (body, None)
        return await self._google.reads.next(
            path, lambda: self._google.call(call, "POST", path, *options)
        )

    async def _write(self, resource: str, policy: Json, bindings: list[Json]) -> None:
        bindings = [each for each in bindings if each["members"]]
        if bindings != policy.get("bindings", []):
            body = {"policy": policy | {"version": _VERSION, "bindings": bindings}}
            call = _call(resource, "setIamPolicy")
            await self._google.call(call, "POST", f"{resource}:setIamPolicy", body)


def _call(resource: str, name: str) -> Call:
    service = "iam" if "/serviceAccounts/" in resource else "cloudresourcemanager"
    return Call(service, "global", name, write=name == "setIamPolicy")


def _unconditional(policy: Json) -> set[Binding]:
    plain = (each for each in policy.get("bindings", []) if "condition" not in each)
    return {(each["role"], member) for each in plain for member in each.get("members", [])}


def _keeping(binding: Json, but: Set[str]) -> Json:
    return binding | {"members": [m for m in binding.get("members", []) if m not in but]}


def _add(bindings: list[Json], role: str, member: str) -> None:
    for each in bindings:
        if each["role"] == role and "condition" not in each:
            each["members"].append(member)
            return
    bindings.append({"role": role, "members": [member]})
