"""An IAM policy: written whole, guarded by an etag, each grant a resource in the ledger."""

import json
from typing import NamedTuple

from moorage.sim.gcp.conventions import digest, fingerprint, listing
from moorage.sim.gcp.errors import invalid
from moorage.sim.gcp.schema import check_fields, field
from moorage.sim.ledger import Records, Resource
from moorage.sim.wire import Json, Refusal

CONDITIONS_VERSION = 3


class Grant(NamedTuple):
    role: str
    member: str
    condition: str
    """As JSON, so that a grant can be a key."""


def grants_in(bindings: list[Json]) -> list[Grant]:
    grants: list[Grant] = []
    for binding in bindings:
        if not isinstance(binding, dict):
            raise invalid("Invalid JSON payload received. Invalid value at 'bindings'.")
        check_fields(binding, "role members condition")
        role, condition = field(binding, "role", ""), json.dumps(binding.get("condition"))
        members: list[object] = field(binding, "members", [])
        grants += (Grant(role, str(member), condition) for member in members)
    return grants


class Policy:
    def __init__(self, records: Records, place: str, bindings: list[Json]) -> None:
        """`bindings` were there before the simulation, so the ledger leaves them out."""
        self.grants: dict[Grant, Resource | None] = dict.fromkeys(grants_in(bindings))
        self._records = records
        self._place = place
        self._writes = 0

    @property
    def etag(self) -> str:
        return fingerprint([self._place, self._writes])

    def read(self, version: int) -> Json:
        """The policy as the API returns it. Older versions get conditional roles renamed."""
        bindings: dict[tuple[str, str], Json] = {}
        for role, member, text in self.grants:
            binding: Json = {"role": role, "members": []}
            if (condition := json.loads(text)) and version == CONDITIONS_VERSION:
                binding["condition"] = condition
            elif condition:
                binding["role"] = f"{role}_withcond_{digest(text).hex()[:20]}"
            bindings.setdefault((role, text), binding)["members"].append(member)
        conditional = any("condition" in binding for binding in bindings.values())
        return {
            "version": CONDITIONS_VERSION if conditional else 1,
            "etag": self.etag,
            **listing("bindings", list(bindings.values())),
        }

    def check_etag(self, etag: str) -> None:
        if etag and etag != self.etag:
            message = (
                "There were concurrent policy changes. "
                "Please retry the whole read-modify-write with exponential backoff."
            )
            raise Refusal(409, "ABORTED", message)

    def write(self, grants: list[Grant]) -> None:
        for grant in self.grants.keys() - grants:
            if resource := self.grants.pop(grant):
                self._records.remove(resource)
        for grant in grants:
            if grant not in self.grants:
                name, body = f"{grant.role} {grant.member}", grant._asdict()
                body["condition"] = json.loads(grant.condition)
                resource = Resource("gcp.role_binding", name, self._place, "bound", body)
                self.grants[grant] = self._records.add(resource)
        self._writes += 1

    def orphan(self, email: str, unique_id: str) -> None:
        """Rename a deleted account's grants to `deleted:...`, as IAM does."""
        for grant in [each for each in self.grants if each.member == f"serviceAccount:{email}"]:
            member = f"deleted:{grant.member}?uid={unique_id}"
            resource = self.grants[grant._replace(member=member)] = self.grants.pop(grant)
            if resource:
                resource.state, resource.body["member"] = "orphaned", member
            self._writes += 1
