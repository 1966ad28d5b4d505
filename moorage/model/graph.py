"""A checked stack as the workflows see it: a graph of nodes whose specs they do not read."""

from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter
from typing import Literal

from pydantic import Field

from moorage.model.base import Data, Json, digest
from moorage.model.cost import Budget
from moorage.model.errors import ErrorInfo
from moorage.model.jobs import UNTIL_JOBS_END
from moorage.model.location import SearchScope
from moorage.model.price import without_price
from moorage.model.references import resolve
from moorage.model.resource import ResourceRef

Timer = Literal["ttl", "watch", "hold", "yields", "keep", "budget"]
Order = Literal["listed", "cheapest"]

USUAL_TIME = 600.0
RELOCATE = "relocate"
"""The term in a pool's `keep` label that lets its cluster leave the region."""


class CloudIdentity(Data):
    """The project and account of a stack. Its record keeps them, and refuses any other."""

    project: str | None = None
    account: str | None = None
    simulated: bool = False


class Route(Data):
    """Where a stack's activities go."""

    queue: str
    heartbeat: float
    """Seconds of silence after which an activity's worker counts as dead."""
    idle_heartbeat: float = 0
    """The same, if it is longer, for an activity that lasts for days and holds up no run."""
    searchable: bool = False
    """The namespace has moorage's search attributes."""


class PlacementPolicy(Data):
    race: int = 1
    patience: float | None = None
    wait: float = 0
    order: Order = Field(default="listed", exclude_if=lambda order: order == "listed")
    ready_at: float | None = Field(default=None, exclude_if=lambda time: time is None)
    ready_within: float | None = Field(default=None, exclude_if=lambda seconds: seconds is None)

    def ready_by(self, run_began: float) -> float | None:
        return self.ready_at if self.ready_within is None else run_began + self.ready_within

    def longest_wait(self, now: float) -> float:
        return max(self.wait, (self.ready_by(now) or now) - now)


class Yields(Data):
    down_to: int = 0
    grace: float = 0


class KeepPolicy(Data):
    heal: float | None = 30.0
    """None only reports."""
    return_after: float | None = None
    trial: float = 3600.0
    drain: bool = True
    returns_a_day: int = 4
    """The most voluntary moves in any 24 hours."""
    relocate: float | None = Field(default=None, exclude_if=lambda after: after is None)
    """How long heals may fail before a portable resource tries its other regions."""


class ResourceNode(Data):
    key: str
    kind: str
    other_kinds: list[str] = []
    """The kinds of its alternatives, any of which may stand in for it."""
    spec: Json
    needs: list[str] = []
    """Everything that must be ready first."""
    parent: str | None = None
    """The resource that this one lives in, or is attached to."""
    parent_ready: str = ""
    """The cloud's word for the state that the parent must reach."""
    timeout: float
    usual_time: float = Field(default=USUAL_TIME, exclude_if=lambda time: time == USUAL_TIME)
    """The seconds to allow for one attempt to deliver or fail, when planning ahead."""
    placement: PlacementPolicy = Field(default_factory=PlacementPolicy)
    adopt: bool = False
    protect: bool | None = None
    gpus: list[int] = []
    """The GPUs that each candidate would hold."""
    regions: list[str] | None = None
    """The regions that its candidates allow; None for any."""
    follows_cluster: bool = False
    """It is regional, and is placed wherever the one cluster that needs it is."""
    priority: int = 0
    yields: Yields | None = None
    preempt: bool = False
    may_queue: bool = Field(default=False, exclude_if=lambda may: not may)
    """A candidate waits for capacity, where others would fail for want of it."""
    keep: KeepPolicy | None = None
    redeploys: bool = False
    """It can change candidate under one name, keeping the old until the new one runs."""
    releases: list[str] = Field(default=[], exclude_if=lambda keys: not keys)
    """The pools that are deleted once its Jobs have ended."""
    released_by: list[str] = Field(default=[], exclude_if=lambda keys: not keys)
    """The resources whose `releases` name it. All their Jobs must have ended."""
    has_cost_limit: bool = Field(default=False, exclude_if=lambda has: not has)
    """Its stack has `limits.cost_per_hour` or `limits.budget`, so its price must be known."""
    budget_term: str = Field(default="", exclude_if=lambda term: not term)
    """Set if it is deleted once `limits.budget` is spent."""

    @property
    def digest(self) -> str:
        return digest(self.spec)

    @property
    def yield_terms(self) -> str:
        """`yields` and the stack's priority, as one label's value. Empty if it does not yield."""
        return f"to-{self.yields.down_to}-at-priority-{self.priority}" if self.yields else ""

    @property
    def keep_terms(self) -> str:
        """What `keep` may do that it does not by default, or may not, as one label's value."""
        keep = self.keep or KeepPolicy()
        terms = {
            "no-heal": keep.heal is None and not self.redeploys,
            "return": keep.return_after is not None,
            RELOCATE: keep.relocate is not None,
            "no-drain": not keep.drain,
            UNTIL_JOBS_END: bool(self.released_by),
            self.budget_term: bool(self.budget_term),
        }
        return "_".join(term for term, holds in terms.items() if holds)

    @property
    def kinds(self) -> list[str]:
        return [self.kind, *self.other_kinds]


class Watch(Data):
    every: float
    repair: bool = False


class ResolvedResource(Data):
    """One node with its references filled in."""

    stack: str
    identity: CloudIdentity
    node: ResourceNode
    parent: Json | None = None
    """The outputs of `node.parent`."""
    handed_over: list[str] = []
    """Its parts that the file now gives to another resource. They are left for that to take."""

    @property
    def digest(self) -> str:
        return digest([self.node.spec, self.parent])


class Portable(Data):
    """A resource that becomes a pool, a cluster and what those need, on one of several clouds."""

    key: str
    """Also that of its pool."""
    cluster: str
    regions: dict[str, str]
    """The cloud of each, in order of preference. A skipped cloud has none."""
    layouts: dict[str, dict[str, ResourceNode]]
    """Its nodes on each cloud."""
    skipped: dict[str, ErrorInfo] = {}
    """The clouds for which the worker has no credentials."""

    @property
    def clouds(self) -> list[str]:
        return list(dict.fromkeys(self.regions.values()))

    @property
    def keys(self) -> set[str]:
        return {key for layout in self.layouts.values() for key in layout}

    def clouds_of(self, ref: ResourceRef) -> list[str]:
        """The clouds in whose layout it has a place."""
        nodes = {cloud: layout.get(ref.key) for cloud, layout in self.layouts.items()}
        return [cloud for cloud, node in nodes.items() if node and node.kind == ref.kind]


class StackGraph(Data):
    stack: str
    identity: CloudIdentity
    search_scope: SearchScope = Field(default_factory=SearchScope)
    nodes: dict[str, ResourceNode] = {}
    """In an order where each comes after all that it needs."""
    portable: dict[str, Portable] = Field(default={}, exclude_if=lambda portable: not portable)
    """`nodes` has one layout of each."""
    gpu_limit: int | None = None
    cost_limit: float | None = None
    budget: Budget = Field(default_factory=Budget)
    ttl: float | None = None
    watch: Watch | None = None
    warnings: list[str] = []

    def without(self, keys: Collection[str]) -> "StackGraph":
        """What only came after these no longer waits for them."""
        nodes = {
            key: node.model_copy(update={"needs": [n for n in node.needs if n not in keys]})
            for key, node in self.nodes.items()
            if key not in keys
        }
        return self.model_copy(update={"nodes": nodes})

    def move(self, key: str, cloud: str) -> None:
        """Give a portable resource that cloud's layout, in place, so that what waits sees it."""
        portable = self.portable[key]
        layout, parts = portable.layouts[cloud], portable.keys
        nodes = {other: node for other, node in self.nodes.items() if other not in parts}
        # A workload comes after the cluster's add-ons, and so is deleted while they still run.
        inside = [part for part, node in layout.items() if node.parent == portable.cluster]
        for node in nodes.values():
            if node.parent == portable.cluster:
                node.needs = [portable.cluster, *inside, *(n for n in node.needs if n not in parts)]
        nodes |= layout
        order = TopologicalSorter({other: node.needs for other, node in nodes.items()})
        self.nodes.clear()
        self.nodes.update({other: nodes[other] for other in order.static_order()})

    def on(self, key: str, cloud: str) -> "StackGraph":
        """A copy in which a portable resource has that cloud's layout."""
        nodes = {other: node.model_copy() for other, node in self.nodes.items()}
        graph = self.model_copy(update={"nodes": nodes})
        graph.move(key, cloud)
        return graph

    def resolve(self, key: str, outputs: Mapping[str, Json]) -> ResolvedResource:
        node = self.nodes[key]
        return ResolvedResource(
            stack=self.stack,
            identity=self.identity,
            node=node.model_copy(update={"spec": resolve(node.spec, outputs)}),
            parent=without_price(outputs[node.parent]) if node.parent else None,
        )


class RunOptions(Data):
    """The optional second argument of `Up`, `Down` and `Plan`."""

    yes: bool = False
    """Approve whatever the plan turns out to hold."""
    reviewed: str | None = None
    """The digest of the one plan that may be applied."""
    replace: list[str] = []
    """Keys to place afresh."""
    rollback: bool = Field(default=False, exclude_if=lambda rollback: not rollback)
    """`Up` only: the stack comes from the record's history."""
    release: list[str] = []
    """`Down` only: keys to let go of, deleting nothing."""
    search_scope: SearchScope = Field(default=SearchScope(), alias="reach")
    """`Down` only: further places to look in."""
    down: bool = False
    """`Plan` only: plan the deletion of the stack."""
