"""A cluster's `admins`, as access entries that hold EKS's cluster admin policy."""

from dataclasses import dataclass
from typing import Any

from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.aws.tags import Note
from moorage.activities.providers.diff import Edit
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import Change, ResourceRef

GRANT, REVOKE = "AssociateAccessPolicy", "DisassociateAccessPolicy"

_GRANTED = Note("admins")
"""Those whom moorage made admins. Nobody else, such as the cluster's creator, ever loses access."""


@dataclass(frozen=True)
class Admins:
    aws: Aws
    cluster: ResourceRef

    async def edits(self, live: Json, asked: list[str]) -> list[Edit]:
        """A cluster that has never had `admins` costs no call, and needs no permission."""
        tagged, arn = live.get("tags", {}), live["arn"]
        entries = [] if _GRANTED.is_empty(tagged) else await self._list("AccessEntries")
        ours = [each for each in entries if _GRANTED.holds(tagged, each)]
        missing = [each for each in dict.fromkeys(asked) if not await self._is_admin(each, arn)]
        dropped = [each for each in ours if each not in asked]
        kept = [each for each in ours if each in asked]
        return [
            Edit(
                [Change(field=f"admins.{each}", after="admin") for each in missing],
                GRANT,
                {"arn": arn, "principals": missing, "note": _GRANTED.of(ours + missing, tagged)},
            ),
            Edit(
                [Change(field=f"admins.{e}", before="admin", effect="disruptive") for e in dropped],
                REVOKE,
                {"arn": arn, "principals": dropped, "note": _GRANTED.of(kept, tagged)},
            ),
        ]

    async def grant(self, arn: str, principals: list[str], note: Json) -> None:
        """The note comes first, so that a crash leaves no grant that cannot be taken back."""
        await self._note(arn, note)
        for each in principals:
            with accepting("already_exists", "conflict"):
                await self._call("CreateAccessEntry", principalArn=each)
            try:
                scope = {"type": "cluster"}
                await self._call(
                    GRANT, principalArn=each, policyArn=_policy(arn), accessScope=scope
                )
            except CloudError as error:
                if error.info.class_ != "not_found":
                    raise
                raise CloudError("not_ready", error.info.message) from error

    async def revoke(self, arn: str, principals: list[str], note: Json) -> None:
        """The entry stays, as it may hold access that others gave."""
        for each in principals:
            with accepting("not_found"):
                await self._call(REVOKE, principalArn=each, policyArn=_policy(arn))
        await self._note(arn, note)

    async def _is_admin(self, principal: str, arn: str) -> bool:
        return any(
            each["policyArn"] == _policy(arn) and each["accessScope"]["type"] == "cluster"
            for each in await self._list("AssociatedAccessPolicies", principalArn=principal)
        )

    async def _list(self, noun: str, **request: str) -> list[Any]:
        """It is `invalid` while the cluster's authentication mode allows no entries."""
        listing = ("eks", self.cluster.location.region, f"List{noun}", noun[0].lower() + noun[1:])
        with accepting("not_found", "invalid"):
            return await self.aws.collect(*listing, clusterName=self.cluster.name, **request)
        return []

    async def _note(self, arn: str, note: Json) -> None:
        region = self.cluster.location.region
        await self.aws.call("eks", region, "TagResource", resourceArn=arn, tags=note)

    async def _call(self, operation: str, **request: Any) -> None:
        region, name = self.cluster.location.region, self.cluster.name
        await self.aws.call("eks", region, operation, clusterName=name, **request)


def _policy(cluster_arn: str) -> str:
    partition = cluster_arn.split(":")[1]
    return f"arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
