"""Everything that exists in one Google Cloud project."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from moorage.sim.gcp.catalog import MOST_GPUS
from moorage.sim.gcp.conventions import project_number
from moorage.sim.gcp.policy import Policy
from moorage.sim.gcp.scenario import GcpScenario
from moorage.sim.ledger import Resource
from moorage.sim.rules import Capacity, Offer
from moorage.sim.scenario import Durations
from moorage.sim.wire import Json
from moorage.sim.world import World

if TYPE_CHECKING:
    from moorage.sim.gcp.cluster import Cluster
    from moorage.sim.gcp.group import Group


@dataclass
class Account:
    resource: Resource
    policy: Policy
    visible_at: float


@dataclass
class Project:
    id: str
    world: World
    clusters: dict[tuple[str, str], "Cluster"] = field(default_factory=dict)
    groups: dict[tuple[str, str], "Group"] = field(default_factory=dict)
    gke_operations: dict[str, Json] = field(default_factory=dict)
    addresses: dict[tuple[str, str], Resource] = field(default_factory=dict)
    compute_operations: dict[str, Json] = field(default_factory=dict)
    accounts: dict[str, Account] = field(default_factory=dict)
    has_identity_pool: bool = False

    def __post_init__(self) -> None:
        self.number = project_number(self.id)
        owner = {"role": "roles/owner", "members": ["user:owner@example.com"]}
        self.policy = Policy(self.world.records, self.id, [owner])

    @property
    def settings(self) -> GcpScenario:
        return self.world.scenario.gcp

    @property
    def durations(self) -> Durations:
        return self.world.scenario.durations

    def sells_gpu(self, zone: str, gpu: str, capacity: Capacity = "on-demand") -> bool:
        current = gpu in MOST_GPUS and gpu not in self.settings.retired_gpus
        return current and self.world.market.sells(Offer(zone, (gpu,), capacity))
