"""The `aws.role` adapter."""

import json
import textwrap
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.eks.edits import noted, tag_edit
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.aws.iam import policies
from moorage.activities.providers.aws.iam.propagation import CHANGED_TAG
from moorage.activities.providers.aws.iam.users import User, Users
from moorage.activities.providers.base import DesiredResource, ResourceAdapter
from moorage.activities.providers.diff import replacement
from moorage.activities.support.polling import with_retries
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.location import Location, SearchScope
from moorage.model.resource import LABEL_PREFIX, Change, Observation, Ownership, ResourceRef
from moorage.stackfile.fields import listed
from moorage.stackfile.kinds.aws.role import NAME_LIMIT, AwsRole
from moorage.stackfile.kinds.aws.role_for_endpoint import data_and_images
from moorage.stackfile.names import default_name, generation_suffix

_MARK = "Managed by moorage."
"""It ends the description, since ListRoles gives that and no tags."""
_INLINE = "moorage"
_ATTACHED = tags.Note("policies")
"""The policies that moorage attached. Those that others attach are left alone."""
_REGIONS = f"{LABEL_PREFIX}used-in-"
_HOMES = {"cn-": "cn-north-1", "us-gov-": "us-gov-west-1", "": "us-east-1"}
"""IAM is global. A role's address has its partition's first region, wherever it was found from."""
_PARTITIONS = {"cn-north-1": "aws-cn", "us-gov-west-1": "aws-us-gov", "us-east-1": "aws"}


class RoleAdapter(ResourceAdapter[Aws, AwsRole]):
    stateless = True

    def __init__(self, cloud: Aws) -> None:
        super().__init__(cloud)
        self._listings = SharedListing[list[ResourceRef]]()

    def search_scope(self, spec: AwsRole, identity: CloudIdentity) -> SearchScope:
        return SearchScope.of(regions=[self.cloud.region_of([spec])])

    def known_outputs(self, desired: DesiredResource[AwsRole], generation: int) -> Json:
        ref, account = self._ref_for(desired, generation), desired.identity.account
        arn = f"arn:{_partition(ref)}:iam::{account}:role/{ref.name}"
        return {"name": ref.name, **({"arn": arn} if account else {})}

    async def known_refs(
        self, desired: DesiredResource[AwsRole], generation: int
    ) -> list[ResourceRef]:
        return [self._ref_for(desired, generation)]

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        found = []
        for home in dict.fromkeys(map(_home, scope["regions"])):
            read = partial(self._labelled, home, stack)
            found += await self._listings.next(f"{home} {stack}", read)
        return found

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[AwsRole] | None
    ) -> Observation | None:
        with accepting("not_found"):
            role = await self._read(ref)
            return Observation(
                ref=ref.with_ownership(Ownership.from_labels(_tags(role))),
                phase="ready",
                delivered=True,
                delivered_at=role["CreateDate"].timestamp(),
                outputs={"name": role["RoleName"], "arn": role["Arn"]},
                changes=await self._changes(ref, role, desired.spec) if desired else [],
            )
        return None

    async def create(self, desired: DesiredResource[AwsRole], ref: ResourceRef) -> None:
        """Its policies follow as changes, so whichever run sees it next attaches them."""
        spec = desired.spec
        await self._call(
            ref,
            "CreateRole",
            AssumeRolePolicyDocument=json.dumps(policies.document([policies.trust(spec.preset)])),
            Description=_MARK,
            Tags=tags.as_list(
                noted(spec.tags, {}) | _region_tags(spec.used_in) | tags.labels(ref.ownership)
            ),
        )

    async def update(
        self, desired: DesiredResource[AwsRole], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        try:
            await self._apply(observed.ref, desired.spec, changes)
        except CloudError as error:
            if error.info.class_ == "not_found" and "role with name" in error.info.message:
                raise CloudError("not_ready", error.info.message) from error
            raise
        return changes

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        role = await self._read(ref)
        before = role.get("Description", "")
        after = f"{before.removesuffix(_MARK).strip()} {_MARK if ownership else ''}".strip()
        if after != before:
            await self._call(ref, "UpdateRole", Description=after)
        await self._retag(ref, *tags.ownership_edit(_tags(role), ownership))

    async def delete(self, ref: ResourceRef) -> None:
        with accepting("not_found"):
            await self._require_unused(ref, await self._read(ref))
            for arn in await self._attached(ref):
                with accepting("not_found"):
                    await self._call(ref, "DetachRolePolicy", PolicyArn=arn)
            for name in await self._list(ref, "ListRolePolicies", "PolicyNames"):
                with accepting("not_found"):
                    await self._call(ref, "DeleteRolePolicy", PolicyName=name)
            await self._call(ref, "DeleteRole")

    async def _changes(self, ref: ResourceRef, role: Json, spec: AwsRole) -> list[Change]:
        tagged, trusted = _tags(role), policies.trusted_presets(role)
        changes = list(replacement("name", ref.name, spec.name))
        if spec.preset not in trusted:
            changes += replacement("preset", ", ".join(trusted) or "another", spec.preset)
        asked, attached = policies.managed(spec, _partition(ref)), await self._attached(ref)
        changes += [_policy_change(arn, after=arn) for arn in asked if arn not in attached]
        changes += [
            _policy_change(arn, before=arn, effect="disruptive")
            for arn in attached
            if arn not in asked and _ATTACHED.holds(tagged, arn)
        ]
        changes += await self._access_changes(ref, spec)
        if not set(spec.used_in) <= set(before := _regions(tagged)):
            after = sorted({*before, *spec.used_in})
            changes.append(Change(field="used_in", before=before or None, after=after))
        return changes + tag_edit(role["Arn"], tagged, spec.tags).changes

    async def _access_changes(self, ref: ResourceRef, spec: AwsRole) -> list[Change]:
        """A SageMaker role may allow more than its spec, as `_put_inline` explains."""
        asked, live = policies.grants(policies.inline(spec, _partition(ref))), set()
        with accepting("not_found"):
            policy = (await self._call(ref, "GetRolePolicy", PolicyName=_INLINE))["PolicyDocument"]
            live = policies.grants(listed(policy["Statement"]))
        loses = spec.preset != "sagemaker" and not live <= asked
        if asked <= live and not loses:
            return []
        before, after = (sorted({grant[0] for grant in each}) or None for each in (live, asked))
        effect = "disruptive" if loses else "harmless"
        return [Change(field="access", before=before, after=after, effect=effect)]

    async def _apply(self, ref: ResourceRef, spec: AwsRole, changes: list[Change]) -> None:
        role = await self._read(ref)
        tagged, fields = _tags(role), {change.field for change in changes}
        moved = [change for change in changes if change.field.startswith("policies.")]
        attach = [change.after for change in moved if change.after]
        # The notes come first, so that a crash leaves no policy that cannot be taken back.
        ours = [arn for arn in await self._attached(ref) if _ATTACHED.holds(tagged, arn)]
        edit = tag_edit(role["Arn"], tagged, spec.tags).request
        notes = _ATTACHED.of(ours + attach, tagged) | _region_tags(_regions(tagged) + spec.used_in)
        if attach or "access" in fields:
            notes[CHANGED_TAG] = str(int(time.time()))
        await self._retag(ref, edit["add"] | tags.differing(notes, tagged), edit["remove"])
        for arn in attach:
            await self._call(ref, "AttachRolePolicy", PolicyArn=arn)
        if "access" in fields:
            await self._put_inline(ref, role, spec)
        for arn in (change.before for change in moved if change.before):
            with accepting("not_found"):
                await self._call(ref, "DetachRolePolicy", PolicyArn=arn)

    async def _put_inline(self, ref: ResourceRef, role: Json, spec: AwsRole) -> None:
        """A model that still serves keeps its data, which it needs to scale out or roll back."""
        statements = policies.inline(spec, _partition(ref))
        if spec.preset == "sagemaker" and await self._list(ref, "ListRolePolicies", "PolicyNames"):
            serving = [user.models async for user in self._users(ref, role)]
            statements += policies.reading(*data_and_images(serving), _partition(ref))
        if statements:
            policy = json.dumps(policies.document(statements))
            await self._call(ref, "PutRolePolicy", PolicyName=_INLINE, PolicyDocument=policy)
        else:
            with accepting("not_found"):
                await self._call(ref, "DeleteRolePolicy", PolicyName=_INLINE)

    async def _require_unused(self, ref: ResourceRef, role: Json) -> None:
        """The stack's own users are waited for, as a leftover's clean-up may be under way."""
        async for user in self._users(ref, role):
            message = f"{user.name} still runs as the role `{ref.name}`"
            if user.is_deleting or tags.owned_with(user.tags, ref.ownership):
                raise CloudError("conflict", message)
            raise CloudError("invalid", message, "delete that first, or give it another role")
        for profile in await self._list(ref, "ListInstanceProfilesForRole", "InstanceProfiles"):
            name = profile["InstanceProfileName"]
            message = f"the role `{ref.name}` is still in the instance profile `{name}`"
            if name.startswith("eks-"):  # EKS deletes a node group's own.
                raise CloudError("conflict", message)
            raise CloudError("invalid", message, "take it out, once no instance uses that profile")

    async def _users(self, ref: ResourceRef, role: Json) -> AsyncIterator[User]:
        for region in _regions(_tags(role)):
            for preset in policies.trusted_presets(role):
                async for user in Users(self.cloud, region, ref.name).of(preset):
                    yield user

    async def _labelled(self, home: str, stack: str | None) -> list[ResourceRef]:
        found = []
        for role in await self.cloud.shared("iam", home, "ListRoles", "Roles", MaxItems=1000):
            ref = _ref(role["RoleName"], home)
            if role.get("Description", "").endswith(_MARK) and tags.may_belong(ref.name, stack):
                with accepting("not_found"):
                    tagged = await with_retries(partial(self._list, ref, "ListRoleTags", "Tags"))
                    found.append(ref.with_ownership(Ownership.from_labels(tags.from_list(tagged))))
        return [ref for ref in found if ref.ownership]

    def _ref_for(self, desired: DesiredResource[AwsRole], generation: int) -> ResourceRef:
        name = desired.spec.name or default_name(
            desired.stack, desired.key, limit=NAME_LIMIT, suffix=generation_suffix(generation)
        )
        return _ref(name, _home(self.cloud.region_of([desired.spec])))

    async def _read(self, ref: ResourceRef) -> Json:
        return dict((await self._call(ref, "GetRole"))["Role"])

    async def _attached(self, ref: ResourceRef) -> list[str]:
        attached = await self._list(ref, "ListAttachedRolePolicies", "AttachedPolicies")
        return [each["PolicyArn"] for each in attached]

    async def _retag(self, ref: ResourceRef, add: tags.Tags, remove: list[str]) -> None:
        if remove:
            await self._call(ref, "UntagRole", TagKeys=remove)
        if add:
            await self._call(ref, "TagRole", Tags=tags.as_list(add))

    async def _list(self, ref: ResourceRef, operation: str, items: str) -> list[Any]:
        region = ref.location.region
        return await self.cloud.collect("iam", region, operation, items, RoleName=ref.name)

    async def _call(self, ref: ResourceRef, operation: str, **request: Any) -> Json:
        region = ref.location.region
        return await self.cloud.call("iam", region, operation, RoleName=ref.name, **request)


def _ref(name: str, home: str) -> ResourceRef:
    return ResourceRef(kind="aws.role", name=name, location=Location(region=home))


def _home(region: str) -> str:
    return next(home for prefix, home in _HOMES.items() if region.startswith(prefix))


def _partition(ref: ResourceRef) -> str:
    return _PARTITIONS[ref.location.region]


def _tags(role: Json) -> tags.Tags:
    return tags.from_list(role.get("Tags", []))


def _policy_change(arn: str, **fields: Any) -> Change:
    return Change(field=f"policies.{arn.partition(':policy/')[2]}", **fields)


def _regions(tagged: tags.Tags) -> list[str]:
    """Every region that it was ever meant for, so that a delete needs no stack file."""
    return " ".join(line for key, line in tagged.items() if key.startswith(_REGIONS)).split()


def _region_tags(regions: list[str]) -> tags.Tags:
    lines = textwrap.wrap(" ".join(sorted(set(regions))), 256, break_on_hyphens=False)
    return {f"{_REGIONS}{number}": line for number, line in enumerate(lines, 1)}
