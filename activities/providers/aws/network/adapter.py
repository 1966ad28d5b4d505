"""A VPC for EKS. The create makes the VPC alone, and each other part is a change to it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Network
from itertools import chain

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.eks.edits import noted, replacing, tag_edit
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.aws.network.layout import Layout, nat_error, tagged
from moorage.activities.providers.aws.network.parts import (
    NAME_TAG,
    Ec2,
    Loose,
    Network,
    Vpc,
    live,
    owner_of,
    tags_of,
)
from moorage.activities.providers.aws.network.teardown import remove_loose, tear_down
from moorage.activities.providers.aws.network.zones import needed_zones
from moorage.activities.providers.aws.typos import region_typos
from moorage.activities.providers.base import DesiredResource, ResourceAdapter
from moorage.activities.providers.diff import Edit
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.candidate import Candidate
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.location import Location, SearchScope
from moorage.model.offering import Offering
from moorage.model.references import REFERENCE
from moorage.model.resource import Change, Observation, Ownership, ResourceRef
from moorage.stackfile.kinds.aws.network import AwsNetwork
from moorage.stackfile.names import default_name, generation_suffix
from moorage.stackfile.problems import Problem

_DNS = {"EnableDnsSupport": "enableDnsSupport", "EnableDnsHostnames": "enableDnsHostnames"}


class NetworkAdapter(ResourceAdapter[Aws, AwsNetwork]):
    stateless = True

    def __init__(self, cloud: Aws) -> None:
        super().__init__(cloud)
        self._nats = SharedListing[list[Json]]()

    def check(self, spec: AwsNetwork) -> Iterator[Problem]:
        for index, region in enumerate(spec.allowed_regions):
            yield from region_typos(("regions", index), region)

    def search_scope(self, spec: AwsNetwork, identity: CloudIdentity) -> SearchScope:
        return SearchScope.of(regions=[r for r in spec.regions() if not REFERENCE.search(r)])

    def known_outputs(self, desired: DesiredResource[AwsNetwork], generation: int) -> Json:
        return {"name": _name(desired, generation), "cidr": desired.spec.cidr}

    async def known_refs(
        self, desired: DesiredResource[AwsNetwork], generation: int
    ) -> list[ResourceRef]:
        return [_ref(region, _name(desired, generation)) for region in desired.spec.regions()]

    async def offerings(
        self, desired: DesiredResource[AwsNetwork], generation: int
    ) -> list[Offering]:
        known_refs = await self.known_refs(desired, generation)
        return [Offering(ref=ref, region=ref.location.region) for ref in known_refs]

    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        """A gateway or an address can land after its VPC has gone, so those are listed too."""
        found: dict[str, ResourceRef] = {}
        for region in scope["regions"]:
            every = Ec2(self.cloud, region).of_any_network
            listings = await asyncio.gather(*map(every, ("Vpcs", "InternetGateways", "Addresses")))
            for part in chain.from_iterable(listings):
                ref = _ref(region, tags_of(part)[NAME_TAG]).with_ownership(owner_of(part))
                found.setdefault(ref.address, ref)
        return [ref for ref in found.values() if ref.ownership]

    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[AwsNetwork] | None
    ) -> Observation | None:
        if (network := await Network.read(self._ec2(ref), ref.name)) is None:
            return None
        vpc, region = network.vpc, ref.location.region
        zones = dict.fromkeys(each["AvailabilityZone"] for each in vpc.own_subnets)
        observed = Observation(
            ref=_ref(region, ref.name).with_ownership(owner_of(vpc.described)),
            phase="ready",
            status=_status(vpc.nats),
            delivered=True,
            outputs={"name": ref.name, "id": vpc.id, "region": region}
            | {"cidr": vpc.described["CidrBlock"]},
            note=f"{vpc.id} in {', '.join(zones) or region}",
        )
        if desired:
            observed.changes = [
                change
                for edit in await self._edits(ref, network, desired.spec)
                for change in edit.changes
            ]
        if observed.status != "available" and (vpc.live_nats or not observed.changes):
            observed.phase, observed.waiting_for = "pending", "its NAT gateway"
            observed.error = nat_error(vpc)
        return observed

    async def watch(self, ref: ResourceRef, within: float) -> str | None:
        nats = await self._nats.next(
            ref.address, lambda: self._ec2(ref).named("NatGateways", ref.name), within
        )
        return _status(nats) if live(nats) else None

    async def create(self, desired: DesiredResource[AwsNetwork], ref: ResourceRef) -> None:
        spec = desired.spec
        given = {"Name": ref.name} | noted(spec.tags, {}) | tags.labels(ref.ownership)
        request = tagged("vpc", given | {NAME_TAG: ref.name})
        await self._ec2(ref).call("CreateVpc", CidrBlock=spec.cidr, **request)

    async def update(
        self, desired: DesiredResource[AwsNetwork], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        ref, ec2 = observed.ref, self._ec2(observed.ref)
        network, sent = await self._read(ref), list[Change]()
        try:
            for edit in await self._edits(ref, network, desired.spec):
                if not any(change in changes for change in edit.changes):
                    continue
                if duplicate := edit.request.get("duplicate"):
                    await remove_duplicate(ec2, network, duplicate)
                else:
                    await _send(ec2, network, edit)
                sent += edit.changes
        except CloudError:
            # What has been sent must be reported, or it would be sent again before it shows.
            if not sent:
                raise
        return sent

    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        """A network that is released keeps its name, by which it can be adopted."""
        network = await self._read(ref)
        add, remove = tags.ownership_edit(network.vpc.tags, ownership)
        remove = [key for key in remove if key != NAME_TAG]
        await _retag(self._ec2(ref), network.ids, add, remove)

    async def delete(self, ref: ResourceRef) -> None:
        ec2 = self._ec2(ref)
        if network := await Network.read(ec2, ref.name):
            for duplicate in network.duplicates:
                await tear_down(ec2, duplicate)
            await tear_down(ec2, network.vpc, network.loose.of_stack(ref.ownership))

    async def delete_orphans(self, ref: ResourceRef) -> None:
        ec2 = self._ec2(ref)
        if not await ec2.named("Vpcs", ref.name):
            loose = (await Loose.read(ec2, ref.name)).of_stack(ref.ownership)
            await remove_loose(ec2, [*loose.free_gateways, *loose.free_addresses])

    def _ec2(self, ref: ResourceRef) -> Ec2:
        return Ec2(self.cloud, ref.location.region)

    async def _read(self, ref: ResourceRef) -> Network:
        if (network := await Network.read(self._ec2(ref), ref.name)) is None:
            raise CloudError("not_ready", f"EC2 does not list the VPC of `{ref.name}`")
        return network

    async def _edits(self, ref: ResourceRef, network: Network, spec: AwsNetwork) -> list[Edit]:
        ec2, vpc = self._ec2(ref), network.vpc
        edits = [
            *replacing("name", ref.name, spec.name),
            *replacing("cidr", vpc.described["CidrBlock"], spec.cidr),
        ]
        if ec2.region not in spec.regions():
            edits += replacing("regions", ec2.region, ", ".join(spec.regions()))
        for spare in network.spares:
            change = Change(field=f"duplicates.{spare}", before="unused")
            edits.append(Edit([change], request={"duplicate": spare}))
        if edits:  # Nothing is built until it is certain which VPC stays.
            return edits
        present = [each["AvailabilityZone"] for each in vpc.own_subnets]
        zones, dns_lacking = await asyncio.gather(
            needed_zones(ec2, spec.instance_types, present), _dns_lacking(ec2, vpc.id)
        )
        return [*Layout(network, zones, dns_lacking).edits(), tag_edit(vpc.id, vpc.tags, spec.tags)]


async def remove_duplicate(ec2: Ec2, network: Network, duplicate: str) -> None:
    if vpc := next((each for each in network.duplicates if each.id == duplicate), None):
        await tear_down(ec2, vpc)
    else:
        await remove_loose(ec2, [duplicate])


async def _send(ec2: Ec2, network: Network, edit: Edit) -> None:
    if edit.operation == "TagResource":
        await _retag(ec2, network.ids, edit.request["add"], edit.request["remove"])
        return
    if edit.operation == "CreateSubnet":
        _require_room(network.vpc, edit.request["CidrBlock"])
    with _new_parts(), accepting("already_exists"):
        await ec2.call(edit.operation, **edit.request)


def _require_room(vpc: Vpc, block: str) -> None:
    """EC2's own refusal would read like that of a create that was sent twice."""
    for each in vpc.subnets:
        if IPv4Network(each["CidrBlock"]).overlaps(IPv4Network(block)):
            message = f"a new subnet needs {block}, but {each['SubnetId']} has {each['CidrBlock']}"
            raise CloudError("invalid", message, "move that subnet to a second block of the VPC")


async def _retag(ec2: Ec2, ids: list[str], add: tags.Tags, remove: list[str]) -> None:
    with _new_parts():
        if remove:
            await ec2.call("DeleteTags", Resources=ids, Tags=[{"Key": key} for key in remove])
        if add:
            await ec2.call("CreateTags", Resources=ids, Tags=tags.as_list(add))


@contextmanager
def _new_parts() -> Iterator[None]:
    """A write can miss a part that a read has already shown."""
    try:
        yield
    except CloudError as error:
        if error.info.class_ != "not_found":
            raise
        raise CloudError("not_ready", error.info.message) from error


async def _dns_lacking(ec2: Ec2, vpc: str) -> list[str]:
    with _new_parts():
        replies = await asyncio.gather(
            *(
                ec2.read("ec2", "DescribeVpcAttribute", VpcId=vpc, Attribute=a)
                for a in _DNS.values()
            )
        )
    return [name for name, reply in zip(_DNS, replies, strict=True) if not reply[name]["Value"]]


def _status(nats: list[Json]) -> str:
    return str(next((each["State"] for each in live(nats)), "incomplete"))


def _name(desired: DesiredResource[AwsNetwork], generation: int) -> str:
    suffix = generation_suffix(generation)
    return desired.spec.name or default_name(desired.stack, desired.key, limit=100, suffix=suffix)


def _ref(region: str, name: str) -> ResourceRef:
    location, candidate = Location(region=region), Candidate(region=region)
    return ResourceRef(kind="aws.network", name=name, location=location, candidate=candidate)
