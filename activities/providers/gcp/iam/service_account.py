"""A service account, with its project roles and Workload Identity bindings."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.gcp.adapter import (
    GoogleAdapter,
    identity_changes,
    name_of,
    project_of,
)
from moorage.activities.providers.gcp.client import Google, none_if_absent
from moorage.activities.providers.gcp.descriptions import Description, grant_digest
from moorage.activities.providers.gcp.gke.client import Gke
from moorage.activities.providers.gcp.iam.policies import Binding, Policies
from moorage.activities.support.calls import Call
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.location import Location, SearchScope
from moorage.model.resource import Change, Observation, Ownership, ResourceRef
from moorage.stackfile.kinds.gcp.base import ServiceAccount
from moorage.stackfile.problems import Problem

_DESCRIPTION_BYTES = 256
_VISIBLE_WITHIN = 180  # Seconds for which a new account's absence is not believed.
_IDENTITY_USER = "roles/iam.workloadIdentityUser"
_GRANT_FIELDS = ("roles", "workload_identity")


class ServiceAccountAdapter(GoogleAdapter[ServiceAccount]):
    lag = _VISIBLE_WITHIN
    stateless = True

    def __init__(self, cloud: Google) -> None:
        super().__init__(cloud)
        self._policies = Policies(cloud)
        self._gke = Gke(cloud)
        self._created_at: dict[str, float] = {}

    def check(self, spec: ServiceAccount) -> Iterator[Problem]:
        for name in spec.api:
            advice = "an account takes only `name`, `display_name` and `description`"
            yield Problem(("api", name), "IAM has no further field to set", advice)

    def known_outputs(self, desired: DesiredResource[ServiceAccount], generation: int) -> Json:
        return _outputs(_ref(project_of(desired), name_of(desired, generation)))

    async def known_refs(
        self, desired: DesiredResource[ServiceAccount], generation: int
    ) -> list[ResourceRef]:
        return [_ref(project_of(desired), name_of(desired, generation))]

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        return [
            _ref(project, account["email"].partition("@")[0]).with_ownership(ownership)
            for project in scope["projects"]
            for account in await self._list(project)
            if (ownership := _description(account).ownership)
        ]

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[ServiceAccount] | None
    ) -> Observation | None:
        account = await self._read(ref)
        if account is None:
            return None
        return Observation(
            ref=ref.with_ownership(_description(account).ownership),
            phase="ready",
            delivered=True,
            changes=await self._changes(ref, account, desired) if desired else [],
            outputs=_outputs(ref),
            note="disabled" if account.get("disabled") else "",
        )

    async def create(self, desired: DesiredResource[ServiceAccount], ref: ResourceRef) -> None:
        spec = desired.spec
        grants = frozenset(map(grant_digest, [*spec.roles, *spec.workload_identity]))
        description = Description(spec.description or "", ref.ownership, grants)
        account = {
            "displayName": spec.display_name or "",
            "description": description.write(_DESCRIPTION_BYTES),
        }
        path = f"projects/{ref.location.project}/serviceAccounts"
        body = {"accountId": ref.name, "serviceAccount": account}
        # Noted first, in case the reply is lost.
        self._created_at[ref.address] = time.monotonic()
        try:
            await self.cloud.call(_call("create", write=True), "POST", path, body)
        except BaseException as error:
            if not (isinstance(error, CloudError) and error.info.class_ == "already_exists"):
                self._created_at.pop(ref.address, None)
            raise

    async def update(
        self, desired: DesiredResource[ServiceAccount], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        ref = observed.ref
        account = await self._existing(ref)
        if details := [c for c in changes if c.field in ("display_name", "description")]:
            after = {change.field: change.after for change in details}
            description = _description(account)
            description = replace(description, text=after.get("description", description.text))
            await self._describe(ref, description, after.get("display_name"))
            return details
        # Revoking first frees room in the note. Bindings come last, as they may wait for long.
        revoked = [change for change in changes if change.after is None]
        batch = revoked or [c for c in changes if c.field.startswith("roles.")] or changes
        await self._regrant(ref, _description(account), batch)
        return batch

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        description = _description(await self._existing(ref))
        if description.ownership != ownership:
            await self._describe(ref, replace(description, ownership=ownership))

    async def delete(self, ref: ResourceRef) -> None:
        account = await self._read(ref)
        if account is None:
            return
        try:
            await self._policies.remove_member(*_member_of_project(ref))
        except CloudError as error:
            # A caller who granted no role may lack the permission to edit the policy.
            if error.info.class_ != "denied" or _description(account).grants:
                raise
        await none_if_absent(self.cloud.call(_call("delete", write=True), "DELETE", _path(ref)))

    async def delete_orphans(self, ref: ResourceRef) -> None:
        """Remove a deleted account's roles, which stay in the policy under a `deleted:` name."""
        project, member = _member_of_project(ref)
        try:
            await self._policies.remove_member(project, f"deleted:{member}")
        except CloudError as error:
            if error.info.class_ != "denied":
                raise

    async def _list(self, project: str) -> list[Json]:
        path = f"projects/{project}/serviceAccounts?pageSize=100"
        pages = await self.cloud.pages(_call("list"), path)
        return [account for page in pages for account in page.get("accounts", [])]

    async def _read(self, ref: ResourceRef) -> Json | None:
        try:
            account = await none_if_absent(self.cloud.get(_call("get"), _path(ref)))
        except CloudError as error:
            if error.info.class_ != "denied":
                raise
            # IAM also says 403 of an account that it cannot find. The listing tells them apart.
            accounts = await self._list(ref.location.project)
            account = next((each for each in accounts if each["email"] == _email(ref)), None)
        made = self._created_at.get(ref.address)
        if account is None and made and time.monotonic() - made < _VISIBLE_WITHIN:
            raise _not_visible(ref)
        self._created_at.pop(ref.address, None)
        return account

    async def _existing(self, ref: ResourceRef) -> Json:
        if account := await self._read(ref):
            return account
        raise _not_visible(ref)

    async def _describe(
        self, ref: ResourceRef, description: Description, display_name: str | None = None
    ) -> None:
        fields = {"description": description.write(_DESCRIPTION_BYTES)}
        if display_name is not None:
            fields["displayName"] = display_name
        body = {"serviceAccount": fields, "updateMask": ",".join(fields)}
        request = self.cloud.call(_call("patch", write=True), "PATCH", _path(ref), body)
        if await none_if_absent(request) is None:
            raise _not_visible(ref)

    async def _changes(
        self, ref: ResourceRef, account: Json, desired: DesiredResource[ServiceAccount]
    ) -> list[Change]:
        spec, description = desired.spec, _description(account)
        changes = list(identity_changes(ref, desired))
        if spec.display_name not in (None, shown := account.get("displayName", "")):
            changes.append(Change(field="display_name", before=shown, after=spec.display_name))
        if spec.description is not None and not description.says(spec.description):
            before = description.text
            changes.append(Change(field="description", before=before, after=spec.description))
        # A noted grant that the file no longer names could be of either sort.
        dropped = description.grants - set(map(grant_digest, spec.roles + spec.workload_identity))
        for field, asked in zip(_GRANT_FIELDS, (spec.roles, spec.workload_identity), strict=True):
            held = await self._held(ref, field) if asked or dropped else set()
            changes += [Change(field=f"{field}.{g}", after=g) for g in sorted(set(asked) - held)]
            changes += [
                Change(field=f"{field}.{grant}", before=grant, effect="disruptive")
                for grant in sorted(held)
                if grant_digest(grant) in dropped
            ]
        return changes

    async def _held(self, ref: ResourceRef, field: str) -> set[str]:
        if field == "roles":
            project, member = _member_of_project(ref)
            return {role for role, who in await self._policies.bindings(project) if who == member}
        bindings = await none_if_absent(self._policies.bindings(_path(ref)))
        if bindings is None:
            raise _not_visible(ref)
        names = {name for _, who in bindings for name in re.findall(r"\[(.+)\]$", who)}
        return {name for name in names if _identity_binding(ref, name) in bindings}

    async def _regrant(self, ref: ResourceRef, noted: Description, changes: list[Change]) -> None:
        """Record a grant before making it, and remove its record only after revoking it."""
        grant = {change.after for change in changes if change.after}
        revoke = {change.before for change in changes if change.before}
        during = replace(noted, grants=noted.grants | set(map(grant_digest, grant)))
        if during != noted:
            await self._describe(ref, during)
        roles = {c.after or c.before for c in changes if c.field.startswith("roles.")}
        if roles:
            project, member = _member_of_project(ref)
            adding, removing = ({(r, member) for r in some & roles} for some in (grant, revoke))
            await self._policies.edit(project, adding, removing)
        if (grant | revoke) - roles:
            await self._bind(ref, grant - roles, revoke - roles)
        if revoke:
            left = during.grants - set(map(grant_digest, revoke))
            await self._describe(ref, replace(during, grants=left))

    async def _bind(self, ref: ResourceRef, grant: set[str], revoke: set[str]) -> None:
        adding, removing = ({_identity_binding(ref, n) for n in ns} for ns in (grant, revoke))
        try:
            await self._policies.edit(_path(ref), adding, removing)
        except CloudError as error:
            if error.info.class_ == "not_found":
                raise _not_visible(ref) from error
            if error.info.class_ != "not_ready":
                raise
            # The identity pool is created with the project's first cluster, so wait long for that.
            coming = await self._cluster_is_coming(ref.location.project)
            raise CloudError(
                "conflict" if coming else "not_ready",
                error.info.message,
                "the identity pool exists once the project has a cluster with Workload Identity",
            ) from error

    async def _cluster_is_coming(self, project: str) -> bool:
        with suppress(CloudError):
            return any(c.get("status") == "PROVISIONING" for c in await self._gke.clusters(project))
        return False


def _call(name: str, write: bool = False) -> Call:
    return Call("iam", "global", f"serviceAccounts.{name}", write)


def _ref(project: str, name: str) -> ResourceRef:
    return ResourceRef(kind="gcp.service_account", name=name, location=Location(project=project))


def _email(ref: ResourceRef) -> str:
    domain = ".".join(reversed(ref.location.project.split(":")))  # example.com:id is id.example…
    return f"{ref.name}@{domain}.iam.gserviceaccount.com"


def _path(ref: ResourceRef) -> str:
    return f"projects/{ref.location.project}/serviceAccounts/{_email(ref)}"


def _outputs(ref: ResourceRef) -> Json:
    return {"name": ref.name, "email": _email(ref), "project": ref.location.project}


def _description(account: Json) -> Description:
    return Description.read(account.get("description", ""))


def _member_of_project(ref: ResourceRef) -> tuple[str, str]:
    return f"projects/{ref.location.project}", f"serviceAccount:{_email(ref)}"


def _identity_binding(ref: ResourceRef, kubernetes_account: str) -> Binding:
    pool = f"{ref.location.project}.svc.id.goog"
    return _IDENTITY_USER, f"serviceAccount:{pool}[{kubernetes_account}]"


def _not_visible(ref: ResourceRef) -> CloudError:
    return CloudError("not_ready", f"IAM does not show {_email(ref)} yet")
