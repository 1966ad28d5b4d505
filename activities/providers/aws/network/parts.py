"""The parts of one network, as EC2 lists them.

EC2 has no unique names. Each part gets the network's name as a tag in its create, and is found by
that. So a create that was sent twice shows as a duplicate.
"""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import Aws
from moorage.activities.support.polling import with_quick_retries
from moorage.model.base import Json
from moorage.model.resource import LABEL_PREFIX, Ownership

NAME_TAG = f"{LABEL_PREFIX}network"
CLUSTER_TAG = f"{LABEL_PREFIX}cluster-"
"""Begins the key of a VPC's tag for each cluster that its own stack has made in it."""
PUBLIC_TAG = "kubernetes.io/role/elb"
PRIVATE_TAG = "kubernetes.io/role/internal-elb"


@dataclass(frozen=True)
class Ec2:
    """EC2 in one region, and the services whose resources can be in its networks."""

    aws: Aws
    region: str

    async def call(self, operation: str, /, **request: object) -> Json:
        return await self.aws.call("ec2", self.region, operation, **request)

    async def read(self, service: str, operation: str, /, **request: object) -> Json:
        call = partial(self.aws.call, service, self.region, operation, **request)
        return await with_quick_retries(call)

    async def collect(
        self, service: str, operation: str, items: str, /, **request: object
    ) -> list[Json]:
        listing = partial(self.aws.collect, service, self.region, operation, items, **request)
        return await with_quick_retries(listing)

    async def find(self, items: str, name: str, values: Collection[str]) -> list[Json]:
        """Under a filter, an unknown id is left out instead of failing the call."""
        field = "Filter" if items == "NatGateways" else "Filters"
        request = {field: [{"Name": name, "Values": list(values)}]}
        return await self.collect("ec2", f"Describe{items}", items, **request)

    async def named(self, items: str, name: str) -> list[Json]:
        return await self.find(items, f"tag:{NAME_TAG}", [name])

    async def of_any_network(self, items: str) -> list[Json]:
        """Every new stack looks for these, so they share the listing."""
        filters = [{"Name": "tag-key", "Values": [NAME_TAG]}]
        listing = ("ec2", self.region, f"Describe{items}", items)
        return await with_quick_retries(partial(self.aws.shared, *listing, Filters=filters))


def tags_of(part: Json) -> tags.Tags:
    return tags.from_list(part.get("Tags", []))


def owner_of(part: Json) -> Ownership | None:
    return Ownership.from_labels(tags_of(part))


def is_a_part(described: Json) -> bool:
    return NAME_TAG in tags_of(described)


def is_main(table: Json) -> bool:
    return any(each.get("Main") for each in table.get("Associations", []))


@dataclass(frozen=True)
class Vpc:
    """A VPC and what is in it. The subnets and tables include other people's."""

    described: Json
    subnets: list[Json]
    tables: list[Json]
    gateways: list[Json]
    nats: list[Json]
    """EC2 lists those that have failed or been deleted for about an hour."""

    @property
    def id(self) -> str:
        return str(self.described["VpcId"])

    @property
    def tags(self) -> tags.Tags:
        return tags_of(self.described)

    @property
    def noted_clusters(self) -> dict[str, str]:
        return {key: name for key, name in self.tags.items() if key.startswith(CLUSTER_TAG)}

    @property
    def own_subnets(self) -> list[Json]:
        return sorted(filter(is_a_part, self.subnets), key=lambda each: each["AvailabilityZone"])

    @property
    def own_tables(self) -> list[Json]:
        return sorted(filter(is_a_part, self.tables), key=lambda each: each["RouteTableId"])

    @property
    def live_nats(self) -> list[Json]:
        return live(self.nats)

    @property
    def part_ids(self) -> list[str]:
        return [
            *(each["SubnetId"] for each in self.own_subnets),
            *(each["RouteTableId"] for each in self.own_tables),
            *(each["InternetGatewayId"] for each in self.gateways),
            *(each["NatGatewayId"] for each in self.live_nats),
        ]


def live(nats: Iterable[Json]) -> list[Json]:
    return [each for each in nats if each["State"] not in ("failed", "deleted")]


@dataclass(frozen=True)
class Loose:
    """The parts that are made outside any VPC."""

    gateways: list[Json]
    addresses: list[Json]

    @classmethod
    async def read(cls, ec2: Ec2, name: str) -> "Loose":
        listings = (ec2.named(items, name) for items in ("InternetGateways", "Addresses"))
        return cls(*await asyncio.gather(*listings))

    @property
    def free_gateways(self) -> list[str]:
        return sorted(g["InternetGatewayId"] for g in self.gateways if not g.get("Attachments"))

    @property
    def free_addresses(self) -> list[str]:
        return sorted(a["AllocationId"] for a in self.addresses if not a.get("AssociationId"))

    def of_stack(self, ownership: Ownership | None) -> "Loose":
        def owned(parts: list[Json]) -> list[Json]:
            return [each for each in parts if tags.owned_with(tags_of(each), ownership)]

        return Loose(owned(self.gateways), owned(self.addresses))


@dataclass(frozen=True)
class Network:
    name: str
    vpc: Vpc
    duplicates: list[Vpc]
    loose: Loose

    @classmethod
    async def read(cls, ec2: Ec2, name: str) -> "Network | None":
        """Of several VPCs the one with the most parts counts, so that a late one never does."""
        if not (described := await ec2.named("Vpcs", name)):
            return None
        ids = [each["VpcId"] for each in described]
        subnets, tables, nats, loose = await asyncio.gather(
            ec2.find("Subnets", "vpc-id", ids),
            ec2.find("RouteTables", "vpc-id", ids),
            ec2.named("NatGateways", name),
            Loose.read(ec2, name),
        )

        def with_parts(vpc: Json) -> Vpc:
            def inside(parts: list[Json]) -> list[Json]:
                return [each for each in parts if each.get("VpcId") == vpc["VpcId"]]

            gateways = [each for each in loose.gateways if inside(each.get("Attachments", []))]
            return Vpc(vpc, inside(subnets), inside(tables), gateways, inside(nats))

        first, *others = sorted(map(with_parts, described), key=lambda v: (-len(v.part_ids), v.id))
        owner = owner_of(first.described)
        duplicates = [each for each in others if owner and tags.owned_with(each.tags, owner)]
        return cls(name, first, duplicates, loose)

    @property
    def ids(self) -> list[str]:
        """Of all that carries its tags."""
        addresses = [each["AllocationId"] for each in self.loose.addresses]
        return [self.vpc.id, *self.vpc.part_ids, *self.loose.free_gateways, *addresses]

    @property
    def spares(self) -> list[str]:
        """The duplicates that may go now. Until the NAT gateway works, any loose part may serve."""
        if self.duplicates or not any(each["State"] == "available" for each in self.vpc.nats):
            return [each.id for each in self.duplicates]
        gateways = self.loose.free_gateways if self.vpc.gateways else []
        # The addresses' listing may be older than the NAT gateways'.
        held = {
            each.get("AllocationId")
            for nat in self.vpc.live_nats
            for each in nat.get("NatGatewayAddresses", [])
        }
        return [*gateways, *(each for each in self.loose.free_addresses if each not in held)]
