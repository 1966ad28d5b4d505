"""What AWS can say about a stack before any of it is created."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from moorage.activities.providers.aws import permissions
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.ec2.preflight import Preflight
from moorage.activities.providers.aws.ec2.routes import public_without_addresses
from moorage.activities.providers.aws.typos import is_known_type, nearest_type
from moorage.activities.providers.capabilities import StackChecks
from moorage.model.base import Json
from moorage.model.checks import Finding
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.model.references import REFERENCE
from moorage.stackfile.kinds.aws.eks_node_group import NodeGroup
from moorage.stackfile.kinds.aws.sagemaker_endpoint import Endpoint
from moorage.stackfile.resource import Resource

_Refusals = dict[str, list[ErrorInfo | None]]


@dataclass
class AwsChecks(StackChecks):
    cloud: Aws
    _preflights: dict[str, tuple[Preflight, asyncio.Lock]] = field(default_factory=dict)
    """The groups in a region take turns, so that each of its quotas is read once."""

    def least_privilege(self) -> Json:
        resources = self.resources.values()
        return permissions.policy(each for spec in resources for each in spec.with_alternatives())

    async def access(self, keys: Collection[str]) -> list[Finding]:
        found = await asyncio.gather(self._permissions(keys), self._subnets(keys))
        return [finding for findings in found for finding in findings]

    async def refusals(self, spec: Resource) -> _Refusals:
        if isinstance(spec, NodeGroup):
            return await self._of_group(spec)
        return await self._of_endpoint(spec) if isinstance(spec, Endpoint) else {}

    async def _subnets(self, keys: Collection[str]) -> list[Finding]:
        """Only ever warnings: a candidate in another subnet may deliver first."""
        users: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for key in keys:
            if isinstance(group := self.resources[key], NodeGroup):
                for region, subnet in group.plain_subnets(self.resources):
                    users[region][subnet].append(key)
        found = await asyncio.gather(
            *(public_without_addresses(self.cloud, *each) for each in users.items())
        )
        return [
            Finding(error=error, keys=users[region][subnet])
            for region, errors in zip(users, found, strict=True)
            for subnet, error in errors.items()
        ]

    async def _permissions(self, keys: Collection[str]) -> list[Finding]:
        """Only ever warnings: a policy may allow an action on the stack's own resources alone."""
        users: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        specs = [(key, each) for key in keys for each in self.resources[key].with_alternatives()]
        for key, spec in specs:
            needs = [
                ("*", permissions.needed_actions(spec)),
                *permissions.role_actions(spec).items(),
            ]
            for resource, actions in needs:
                for action in actions:
                    users[resource][action].append(key)
        region = self.cloud.region_of([s for _, s in specs if permissions.needed_actions(s)])
        if (principal := await self._principal(region)) is None:
            return []
        found = await asyncio.gather(
            *(self._simulate(region, principal, *each) for each in sorted(users.items()))
        )
        return list(filter(None, found))

    async def _of_endpoint(self, endpoint: Endpoint) -> _Refusals:
        offers = endpoint.offers()
        if any(REFERENCE.search(offer.region) for offer in offers):
            return {}
        errors = await asyncio.gather(*map(self.cloud.endpoint_quotas.refusal, offers))
        found: _Refusals = {}
        for offer, error in zip(offers, errors, strict=True):
            found.setdefault(offer.region, []).append(error)
        return found

    async def _of_group(self, group: NodeGroup) -> _Refusals:
        regions = group.reachable(self.resources)
        written = [(each.region, each.instance_types) for each in group.candidates]
        if not regions or REFERENCE.search(f"{regions} {written}"):
            return {}
        if typo := await self._no_real_type(group, regions):
            return {region: [typo] for region in regions}
        found = await asyncio.gather(*(self._in_region(group, each) for each in regions))
        return dict(zip(regions, found, strict=True))

    async def _no_real_type(self, group: NodeGroup, regions: list[str]) -> ErrorInfo | None:
        """Types that neither the SDK nor any of the regions knows are slips, and no shortage."""
        types = list(dict.fromkeys(t for entry in group.candidates for t in entry.instance_types))
        if any(map(is_known_type, types)):
            return None
        for region in regions:
            preflight = Preflight(self.cloud, region, types)
            await preflight.load()
            if not preflight.sells_none:
                return None
        message = f"EC2 has no instance type {' or '.join(types)} in {' or '.join(regions)}"
        return error_info("invalid", message, nearest_type(types[0]))

    async def _in_region(self, group: NodeGroup, region: str) -> list[ErrorInfo | None]:
        """An item for each candidate that the group has there."""
        new = Preflight(self.cloud, region, ()), asyncio.Lock()
        preflight, turn = self._preflights.setdefault(region, new)
        async with turn:  # It has not loaded what zones sell, so it judges the quota alone.
            return [
                await preflight.refusal(types, region, capacity, group.size)
                for entry in group.candidates
                if entry.region in (None, region)
                for capacity in entry.capacities
                for types in entry.type_choices()
            ]

    async def _principal(self, region: str) -> str | None:
        """The caller's user or role. IAM cannot simulate the root user or a federated one."""
        arn: str = (await self.cloud.caller(region))["Arn"]
        _, partition, _, _, account, name = arn.split(":", 5)
        if not name.startswith("assumed-role/"):
            return arn if name.startswith("user/") else None
        role = name.split("/")[1]
        with contextlib.suppress(CloudError):  # A session's ARN leaves out its role's path.
            reply = await self.cloud.call("iam", region, "GetRole", RoleName=role)
            return str(reply["Role"]["Arn"])
        return f"arn:{partition}:iam::{account}:role/{role}"

    async def _simulate(
        self, region: str, principal: str, resource: str, users: dict[str, list[str]]
    ) -> Finding | None:
        request: Json = {"PolicySourceArn": principal, "ActionNames": sorted(users)}
        if resource != "*":
            request["ResourceArns"] = [resource]
        results = await self.cloud.shared(
            "iam", region, "SimulatePrincipalPolicy", "EvaluationResults", **request
        )
        missing = sorted(
            each["EvalActionName"]
            for each in results
            # With a condition that IAM could not evaluate, the real call may be allowed.
            if each["EvalDecision"] != "allowed" and not each.get("MissingContextValues")
        )
        if not missing:
            return None
        where = "" if resource == "*" else f" on {resource}"
        message = f"IAM does not allow {principal} {', '.join(missing)}{where}"
        advice = (
            "grant them, unless they are granted on single resources or under a condition "
            "(`moorage doctor FILE` prints the policy)"
        )
        keys = sorted({key for action in missing for key in users.get(action, [])})
        return Finding(error=error_info("denied", message, advice), keys=keys)
