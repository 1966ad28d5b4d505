"""A GKE node pool, of GPUs or of CPUs."""

from typing import Literal

from pydantic import Field

from moorage.spec.fields import Api, Duration, Many, Spec
from moorage.spec.kinds.gcp import GoogleResource
from moorage.spec.kinds.gke_nodes import Nodes
from moorage.spec.resource import Placement


class ExistingCluster(Spec):
    """A cluster that the stack does not own."""

    name: str
    location: str


class Reservation(Spec):
    reservation: str


class PoolCandidate(Spec):
    gpu: str | None = None
    """Leave out for a CPU pool."""
    count: int = Field(default=1, ge=1)
    """GPUs per node."""
    machine: str | None = None
    """Derived from `gpu` and `count` where they fix it."""
    zones: Many[str] = []
    """Tried one at a time. By default, those of the cluster's region that offer the GPU."""
    spread: bool = False
    """Make one pool over all of `zones`, sharing the nodes evenly, rather than try each."""
    capacity: Many[Literal["on-demand", "spot"] | Reservation] = ["on-demand"]
    api: Api = {}


class NodePool(GoogleResource, Nodes):
    """`api` takes further fields of GKE's NodePool."""

    kind: Literal["gke.node_pool"]
    cluster: str | ExistingCluster
    candidates: Many[PoolCandidate]
    driver: Literal["default", "latest", "none"] = "default"
    placement: Placement = Placement()
    hold: Duration | None = None
    """Keep an autoscaled pool at its delivered size for this long."""

    outputs = ("name", "cluster", "project", "zone", "region", "machine", "gpu", "count")
    outputs += ("capacity", "nodes")
    default_timeout = 2 * 3600
    parent_field = "cluster"
    parent_kinds = ("gke.cluster",)

    def strategy(self) -> Placement:
        return self.placement
