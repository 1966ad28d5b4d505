"""A node group's candidates, one zone at a time."""

from dataclasses import dataclass

from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.ec2.preflight import Preflight, Subnets
from moorage.activities.providers.aws.eks.group_requests import candidate_of
from moorage.activities.providers.base import DesiredResource
from moorage.model.base import Json, digest
from moorage.model.errors import CloudError, error_info
from moorage.model.resource import ResourceRef, Offering
from moorage.stackfile.kinds.aws.eks_node_group import GroupCandidate, NodeGroup
from moorage.stackfile.names import default_name


@dataclass(frozen=True)
class Choice:
    entry: GroupCandidate
    candidate: Json
    subnets: list[str]
    """Those of the entry that are in the candidate's zone."""


@dataclass(frozen=True)
class Chooser:
    aws: Aws
    subnets: Subnets
    desired: DesiredResource[NodeGroup]
    where: dict[str, str]

    @property
    def region(self) -> str:
        return self.where["region"]

    @property
    def entries(self) -> list[GroupCandidate]:
        return [each for each in self.desired.spec.candidates if each.region in (None, self.region)]

    async def choices(self) -> list[Choice]:
        choices: list[Choice] = []
        for number, entry in enumerate(self.entries, 1):
            zones = await self.subnets.zones(self.region, entry.subnets or await self._clusters())
            for capacity in dict.fromkeys(entry.capacity):
                for types in entry.type_choices():
                    for zone in dict.fromkeys(zones.values()):
                        candidate = candidate_of(types, [zone], capacity)
                        if any(earlier.candidate == candidate for earlier in choices):
                            candidate["entry"] = number  # It differs in subnets or `api`.
                        subnets = [subnet for subnet in zones if zones[subnet] == zone]
                        choices.append(Choice(entry, candidate, subnets))
        return choices

    async def options(self, generation: int) -> list[Offering]:
        await self._insist_on_subnets()
        choices = await self.choices()
        if not choices:
            error = error_info("not_offered", f"no candidate has a subnet in {self.region}")
            nowhere = self._ref({"region": self.region}, generation)
            return [Offering(ref=nowhere, region=self.region, refusal=error)]
        types = {each for entry in self.entries for each in entry.instance_types}
        preflight = Preflight(self.aws, self.region, types)
        await preflight.load()
        options = [await self._option(choice, preflight, generation) for choice in choices]
        # Nobody asked for a zone that was only the cluster's, so its lacking the type is no news.
        return [
            offering
            for offering, choice in zip(options, choices, strict=True)
            if choice.entry.subnets
            or not (offering.refusal and offering.refusal.class_ == "not_offered")
        ] or options

    async def _option(self, choice: Choice, preflight: Preflight, generation: int) -> Offering:
        size = self.desired.spec.size
        types, zone, capacity = (choice.candidate[n] for n in ("instance_type", "zone", "capacity"))
        return Offering(
            ref=self._ref(choice.candidate, generation),
            region=self.region,
            capacity_pool=f"aws/{zone}/{types}/{capacity}" if size else "",
            refusal=await preflight.refusal(types.split(","), zone, capacity, size),
        )

    def _ref(self, candidate: Json, generation: int) -> ResourceRef:
        desired, spec = self.desired, self.desired.spec
        suffix = digest([candidate, generation], 5)
        name = default_name(desired.stack, desired.key, limit=spec.longest_name, suffix=suffix)
        gpus = spec.size * candidate.get("count", 0)
        return ResourceRef(
            kind=spec.kind, name=spec.name or name, where=self.where, candidate=candidate, gpus=gpus
        )

    async def _insist_on_subnets(self) -> None:
        """A mistyped subnet must not pass for a shortage."""
        named = [subnet for entry in self.entries for subnet in entry.subnets]
        zones = await self.subnets.zones(self.region, named)
        if absent := [subnet for subnet in dict.fromkeys(named) if subnet not in zones]:
            advice = "if it is in another of the cluster's regions, give its candidate a `region`"
            raise CloudError("not_found", f"{self.region} has no {', '.join(absent)}", advice)

    async def _clusters(self) -> list[str]:
        """The cluster's own subnets, in an order that does not depend on EKS's."""
        name = self.where["cluster"]
        reply = await self.aws.call("eks", self.region, "DescribeCluster", name=name)
        zones = await self.subnets.zones(
            self.region, reply["cluster"]["resourcesVpcConfig"]["subnetIds"]
        )
        return sorted(zones, key=lambda subnet: (zones[subnet], subnet))
