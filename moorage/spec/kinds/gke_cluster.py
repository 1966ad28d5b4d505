"""A GKE cluster."""

from typing import Literal

from moorage.spec.fields import Api, Many, Spec, Text
from moorage.spec.kinds.gcp import GoogleResource
from moorage.spec.kinds.gke_nodes import Nodes
from moorage.spec.resource import Placement


class Location(Spec):
    """A zone or a region. A bare name means `{location: that}`."""

    location: str
    network: str | None = None
    subnet: str | None = None
    api: Api = {}


class SystemPool(Nodes):
    name: str = "system"
    machine: str = "e2-standard-4"
    api: Api = {}
    """Further fields of GKE's NodePool."""


class Autoprovisioning(Spec):
    """Upper limits for node auto-provisioning, over the whole cluster."""

    cpu: int
    memory_gb: int
    gpus: dict[str, int] = {}


class Cluster(GoogleResource):
    """`api` takes further fields of GKE's Cluster."""

    kind: Literal["gke.cluster"]
    locations: Many[Location]
    """In order of preference."""
    version: Text | None = None
    channel: Literal["rapid", "regular", "stable", "extended"] | None = None
    network: str | None = None
    subnet: str | None = None
    private_nodes: bool = False
    workload_identity: bool = True
    service_account: str | None = None
    """The nodes' account."""
    labels: dict[str, Text] = {}
    system_pool: SystemPool = SystemPool()
    autoprovisioning: Autoprovisioning | None = None
    placement: Placement = Placement()

    outputs = ("name", "project", "location", "region", "endpoint", "version")
    default_timeout = 90 * 60

    def strategy(self) -> Placement:
        return self.placement
