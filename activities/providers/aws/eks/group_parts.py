"""The launch template, placement group and security group that moorage makes for one node group.

They share a name that holds the group's uid, so a repeated create meets its own first try, and no
clean-up can take those of a later group.
"""

from dataclasses import dataclass
from typing import Any

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.support.recent import recent
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.location import Location
from moorage.model.resource import Ownership, ResourceRef

PARTS_TAG = "moorage:parts"
"""The parts' name, on them and on their group. Tags spelt so outlast a release of ownership."""
_GROUP_TAG, _CLUSTER_TAG = "moorage:node-group", "moorage:cluster"
_NOUNS = {
    "security-group": "SecurityGroup",
    "placement-group": "PlacementGroup",
    "launch-template": "LaunchTemplate",
}
"""In the order of deletion. EC2 itself refuses to delete the first two while machines use them."""
_LISTING_LAG = 300


@dataclass(frozen=True)
class Part:
    type: str
    id: str
    tags: tags.Tags

    @property
    def name(self) -> str:
        return self.tags[PARTS_TAG]

    def group(self, region: str) -> ResourceRef:
        return ResourceRef(
            kind="eks.node_group",
            name=self.tags[_GROUP_TAG],
            location=Location(region=region, cluster=self.tags[_CLUSTER_TAG]),
        ).with_ownership(Ownership.from_labels(self.tags))


def parts_name(group: ResourceRef) -> str:
    return f"moorage-{group.id}".rstrip("-")


def _not_shown(name: str) -> CloudError:
    return CloudError("not_ready", f"EC2 does not show `{name}` yet")


class GroupParts:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._made = recent(_LISTING_LAG)
        """EC2 lists a new part late, perhaps only after its create has failed and been tidied."""

    async def in_region(self, region: str) -> list[Part]:
        """Making a part needs this call too, so whoever is denied it has made none."""
        keys = [PARTS_TAG, _GROUP_TAG, _CLUSTER_TAG, *Ownership.label_keys()]
        found: dict[tuple[str, str], tags.Tags] = {}
        with accepting("denied"):
            for tag in await self._tags(region, "key", keys):
                on = found.setdefault((tag["ResourceType"], tag["ResourceId"]), {})
                on[tag["Key"]] = tag.get("Value", "")
        return [
            Part(type_, id_, its)
            for (type_, id_), its in found.items()
            if type_ in _NOUNS and {PARTS_TAG, _GROUP_TAG, _CLUSTER_TAG} <= its.keys()
        ]

    async def of(self, group: ResourceRef) -> list[Part]:
        region = group.location.region
        listed = [
            part for part in await self.in_region(region) if part.group(region).id == group.id
        ]
        for part in listed:
            self._made.pop((group.id, part.type), None)
        made = [part for (of, _), part in list(self._made.items()) if of == group.id]
        parts = {part.type: part for part in [*made, *listed]}
        return [parts[type_] for type_ in _NOUNS if type_ in parts]

    async def make_security_group(self, group: ResourceRef, vpc: str) -> str:
        """EFA's traffic is not IP, so only rules that name the group itself let it pass."""
        request = {"GroupName": parts_name(group), "VpcId": vpc}
        id_ = await self._make(
            group, "security-group", **request, Description=f"EFA between the nodes of {group.name}"
        )
        everything = [{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": id_}]}]
        for direction in ("Ingress", "Egress"):
            operation = f"AuthorizeSecurityGroup{direction}"
            try:
                await self._call(group, operation, GroupId=id_, IpPermissions=everything)
            except CloudError as error:
                if error.info.class_ == "not_found":
                    raise _not_shown(parts_name(group)) from error
                if error.info.class_ != "already_exists":
                    raise
        return id_

    async def make_placement_group(self, group: ResourceRef) -> str:
        name = parts_name(group)
        await self._make(group, "placement-group", GroupName=name, Strategy="cluster")
        return name

    async def make_template(self, group: ResourceRef, data: Json) -> Json:
        """Gives EKS's `launchTemplate`."""
        request = {"LaunchTemplateName": parts_name(group), "LaunchTemplateData": data}
        return {"id": await self._make(group, "launch-template", **request), "version": "1"}

    async def set_ownership(
        self, group: ResourceRef, name: str, ownership: Ownership | None
    ) -> None:
        for part in await self.in_region(group.location.region):
            if part.name != name:
                continue
            add, remove = tags.ownership_edit(part.tags, ownership)
            if remove:
                keys = [{"Key": key} for key in remove]
                await self._call(group, "DeleteTags", Resources=[part.id], Tags=keys)
            if add:
                await self._call(group, "CreateTags", Resources=[part.id], Tags=tags.as_list(add))

    async def delete(self, group: ResourceRef, part: Part) -> None:
        try:
            if part.type == "security-group":
                await self._delete_detached_interfaces(group, part)
                await self._call(group, "DeleteSecurityGroup", GroupId=part.id)
            elif part.type == "placement-group":
                await self._call(group, "DeletePlacementGroup", GroupName=part.name)
            else:
                await self._call(group, "DeleteLaunchTemplate", LaunchTemplateId=part.id)
        except CloudError as error:
            if error.info.class_ != "not_found":
                raise
            if (group.id, part.type) in self._made:
                raise _not_shown(part.name) from error
        self._made.pop((group.id, part.type), None)

    async def _delete_detached_interfaces(self, group: ResourceRef, part: Part) -> None:
        """The VPC CNI can leave one behind when its node ends, and that holds the group."""
        filters = {"group-id": part.id, "status": "available"}
        for each in await self._aws.collect(
            *("ec2", group.location.region, "DescribeNetworkInterfaces", "NetworkInterfaces"),
            Filters=[{"Name": name, "Values": [value]} for name, value in filters.items()],
        ):
            if each.get("Description", "").startswith("aws-K8S-"):
                with accepting("not_found"):
                    id_ = each["NetworkInterfaceId"]
                    await self._call(group, "DeleteNetworkInterface", NetworkInterfaceId=id_)

    async def _make(self, group: ResourceRef, type_: str, /, **request: Any) -> str:
        name, noun = parts_name(group), _NOUNS[type_]
        marks = {PARTS_TAG: name, _GROUP_TAG: group.name, _CLUSTER_TAG: group.location.cluster}
        marks |= tags.labels(group.ownership)
        listed = await self._tags(group.location.region, "value", [name])
        id_ = next((each["ResourceId"] for each in listed if each["ResourceType"] == type_), None)
        if id_ is None and (made := self._made.get((group.id, type_))):
            id_ = made.id
        if id_ is None:
            request["TagSpecifications"] = [{"ResourceType": type_, "Tags": tags.as_list(marks)}]
            try:
                reply = await self._call(group, f"Create{noun}", **request)
            except CloudError as error:
                if error.info.class_ != "already_exists":
                    raise
                raise _not_shown(name) from error
            created = reply.get(noun, reply)
            id_ = created.get("LaunchTemplateId") or created["GroupId"]
        self._made[group.id, type_] = Part(type_, id_, marks)
        return str(id_)

    async def _tags(self, region: str, by: str, values: list[str]) -> list[Json]:
        filters = [{"Name": by, "Values": values}]
        return await self._aws.shared("ec2", region, "DescribeTags", "Tags", Filters=filters)

    async def _call(self, group: ResourceRef, operation: str, /, **request: Any) -> Json:
        return await self._aws.call("ec2", group.location.region, operation, **request)
