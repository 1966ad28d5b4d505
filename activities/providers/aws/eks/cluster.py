"""An EKS cluster."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from functools import partial

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.eks.adapter import EksKind, health_fault, mark_of
from moorage.activities.providers.aws.eks.edits import (
    Edit,
    api_edits,
    noted,
    replacement,
    role_replacement,
    tag_edit,
)
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.aws.schema import api_problems, shape
from moorage.activities.providers.base import Territory, Wanted
from moorage.activities.providers.diff import Dialect
from moorage.activities.support.polling import patiently
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import Change, Handle, Option, Seen
from moorage.stackfile.kinds.aws.eks_cluster import EksCluster, EksLocation
from moorage.stackfile.kinds.gcp.gke_cluster import version_numbers
from moorage.stackfile.merging import merged
from moorage.stackfile.names import default_name, generation_suffix
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

_RESERVED = ("name", "version", "roleArn", "tags", "clientRequestToken")
_DEFAULTS = {"accessConfig": {"authenticationMode": "API_AND_CONFIG_MAP"}}
"""Without it, EKS takes no access entries."""


class EksClusterKind(EksKind[EksCluster]):
    noun = "Cluster"
    must_be_empty = True

    def address(self, handle: Handle) -> Json:
        return {"name": handle.name}

    def check(self, spec: EksCluster) -> Iterator[Problem]:
        yield from api_problems((), spec.api, "eks", "CreateClusterRequest", _RESERVED)
        for index, place in enumerate(spec.locations):
            path = ("locations", index)
            yield from api_problems(path, place.api, "eks", "CreateClusterRequest", _RESERVED)

    def forecast(self, wanted: Wanted[EksCluster], generation: int) -> Json:
        return {"name": _name(wanted, generation)}

    async def require(self, wanted: Wanted[EksCluster], resources: Mapping[str, Resource]) -> None:
        for place in wanted.spec.locations:
            zones = None
            with contextlib.suppress(CloudError):  # A region that is down holds up no other.
                zones = await self.subnets.zones(place.region, place.subnets)
            if zones is None:
                continue
            if absent := [subnet for subnet in place.subnets if subnet not in zones]:
                raise CloudError("not_found", f"{place.region} has no {', '.join(absent)}")
            if len(distinct := set(zones.values())) < 2:
                message = f"EKS needs subnets in two zones, but all are in {distinct.pop()}"
                raise CloudError("invalid", message)

    async def homes(self, wanted: Wanted[EksCluster], generation: int) -> list[Handle]:
        name = _name(wanted, generation)
        return [cluster_handle(region, name) for region in wanted.spec.regions()]

    async def options(self, wanted: Wanted[EksCluster], generation: int) -> list[Option]:
        homes = await self.homes(wanted, generation)
        return [Option(handle=home, region=home.where["region"]) for home in homes]

    async def discover(self, territory: Territory, stack: str | None) -> list[Handle]:
        return await self.marked(
            [
                cluster_handle(region, name)
                for region in sorted(territory.regions)
                for name in await self.cluster_names(region)
                if tags.may_belong(name, stack)
            ]
        )

    async def observe(self, handle: Handle, wanted: Wanted[EksCluster] | None) -> Seen | None:
        if wanted:
            await self.poll(handle)
        if (live := await self.describe(handle)) is None:
            return None
        region, status = handle.where["region"], live["status"]
        kubeconfig = ["aws", "eks", "update-kubeconfig", "--name", handle.name, "--region", region]
        seen = Seen(
            handle=cluster_handle(region, handle.name).marked(mark_of(live)),
            phase="pending",
            status=status,
            waiting_for="EKS to create it",
            quiet=True,
            outputs={"name": handle.name, "region": region}
            | {name: live.get(name) for name in ("arn", "endpoint", "version")},
            commands=[shlex.join(kubeconfig)],
        )
        if status == "DELETING":
            seen.phase = "deleting"
            return seen
        if status == "FAILED":
            seen.phase, seen.fault = "failed", health_fault(live)
            return seen
        if status in ("ACTIVE", "UPDATING"):
            seen.delivered, seen.delivered_at = True, live["createdAt"].timestamp()
            seen.phase = "ready" if status == "ACTIVE" else "pending"
            seen.waiting_for = "EKS to finish changing it"
        if wanted:
            await self.compare(seen, wanted, await self.edits(seen.handle, live, wanted), live)
        return seen

    async def edits(self, handle: Handle, live: Json, wanted: Wanted[EksCluster]) -> list[Edit]:
        spec, region = wanted.spec, handle.where["region"]
        edits = [
            *replacement("name", handle.name, spec.name),
            *role_replacement(live["roleArn"], spec.role),
        ]
        if (place := spec.location(region)) is None:
            return [*edits, *replacement("locations", region, ", ".join(spec.regions()))]
        updatable = shape("eks", "UpdateClusterConfigRequest").members
        api = _comparable(spec, place)
        logging = api.pop("logging", {})
        return [
            *edits,
            tag_edit(live["arn"], live.get("tags", {}), spec.tags),
            _network_edit(live["resourcesVpcConfig"], place),
            *api_edits(Dialect(), live, api, "UpdateClusterConfig", updatable),
            *_logging(live.get("logging", {}), logging),
            *_upgrade(live["version"], spec.version),
        ]

    async def create(self, wanted: Wanted[EksCluster], handle: Handle) -> None:
        spec = wanted.spec
        place = spec.location(handle.where["region"])
        assert place
        ours = {
            "name": handle.name,
            "version": spec.version,
            "roleArn": spec.role,
            "resourcesVpcConfig": _network(place),
            "tags": noted(spec.tags, {}) | tags.labels(handle.mark),
        }
        await self.call(handle, "CreateCluster", **merged(_DEFAULTS, spec.api, place.api, ours))
        self.read_back.created(handle, wanted)

    async def tenants(self, handle: Handle) -> list[Handle]:
        """Its node groups, but for those that are already going."""
        groups, where = [], handle.where | {"cluster": handle.name}
        describe = partial(self.call, handle, "DescribeNodegroup", clusterName=handle.name)
        for name in await self.group_names(where["region"], handle.name):
            with accepting("not_found"):
                live = (await patiently(partial(describe, nodegroupName=name)))["nodegroup"]
                if live["status"] != "DELETING":
                    group = Handle(kind="eks.node_group", name=name, where=where)
                    groups.append(group.marked(mark_of(live)))
        return groups


def cluster_handle(region: str, name: str) -> Handle:
    where = {"region": region}
    return Handle(kind="eks.cluster", name=name, where=where, candidate=dict(where))


def _name(wanted: Wanted[EksCluster], generation: int) -> str:
    spec, suffix = wanted.spec, generation_suffix(generation)
    return spec.name or default_name(
        wanted.stack, wanted.key, limit=spec.longest_name, suffix=suffix
    )


def _network(place: EksLocation) -> Json:
    """Security groups that the file does not mention are left as they are."""
    network = {"subnetIds": sorted(set(place.subnets))}
    if "security_groups" in place.model_fields_set:
        network["securityGroupIds"] = sorted(set(place.security_groups))
    return network


def _network_edit(live: Json, place: EksLocation) -> Edit:
    asked, fields = _network(place), {"subnetIds": "subnets"}
    changes = [
        Change(field=fields.get(name, "security_groups"), before=before, after=after)
        for name, after in asked.items()
        if (before := sorted(live.get(name, []))) != after
    ]
    request = {"securityGroupIds": live.get("securityGroupIds", [])} | asked
    return Edit(changes, "UpdateClusterConfig", {"resourcesVpcConfig": request})


def _comparable(spec: EksCluster, place: EksLocation) -> Json:
    """The `api` fields, without those that never read back or that the location overrules."""
    api = merged(spec.api, place.api)
    api.pop("bootstrapSelfManagedAddons", None)
    api.get("accessConfig", {}).pop("bootstrapClusterCreatorAdminPermissions", None)
    for name in _network(place):
        api.get("resourcesVpcConfig", {}).pop(name, None)
    return api


def _logging(live: Json, asked: Json) -> Iterator[Edit]:
    """EKS regroups the entries and lists every type, so each type is compared by itself."""
    before, after = (
        {
            name: entry.get("enabled", False)
            for entry in each.get("clusterLogging", [])
            for name in entry.get("types", [])
        }
        for each in (live, asked)
    )
    if any(before.get(name, False) != enabled for name, enabled in after.items()):
        change = Change(field="api.logging", before=live or None, after=asked)
        yield Edit([change], "UpdateClusterConfig", {"logging": asked})


def _upgrade(live: str, asked: str | None) -> Iterator[Edit]:
    """EKS upgrades old clusters by itself, so being ahead of the file is no difference."""
    if asked and version_numbers(asked) > version_numbers(live):
        change = Change(field="version", before=live, after=asked, effect="disruptive")
        yield Edit([change], "UpdateClusterVersion", {"version": asked})
