"""Everything that the account has in one region."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from uuid import NAMESPACE_URL, uuid5

from moorage.sim.ledger import Resource
from moorage.sim.wire import Json

if TYPE_CHECKING:
    from moorage.sim.aws.eks_things import Cluster
    from moorage.sim.aws.endpoint import Endpoint
    from moorage.sim.aws.group import Group
    from moorage.sim.aws.scenario import AwsScenario
    from moorage.sim.aws.targets import Target
    from moorage.sim.world import World


@dataclass
class Region:
    world: World
    name: str
    models: dict[str, Resource] = field(default_factory=dict)
    configs: dict[str, Resource] = field(default_factory=dict)
    endpoints: dict[str, Endpoint] = field(default_factory=dict)
    """By name in lower case."""
    targets: dict[tuple[str, str], Target] = field(default_factory=dict)
    """By resource id and dimension, as are `lingering_targets`."""
    lingering_targets: dict[tuple[str, str], Json] = field(default_factory=dict)
    alarms: dict[str, Resource] = field(default_factory=dict)
    metrics: dict[tuple[str, ...], list[tuple[float, float]]] = field(default_factory=dict)
    clusters: dict[str, Cluster] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    _ids: int = 0

    @property
    def settings(self) -> AwsScenario:
        return self.world.scenario.aws

    @property
    def now(self) -> float:
        return self.world.clock.now

    def arn(self, service: str, resource: str) -> str:
        return f"arn:aws:{service}:{self.name}:{self.settings.account}:{resource}"

    def new_id(self) -> str:
        """Looks random, and is the same in every run."""
        self._ids += 1
        return str(uuid5(NAMESPACE_URL, f"{self.name}/{self._ids}"))

    def record(self, kind: str, name: str, body: Json, state: str = "active") -> Resource:
        """Enter something new in the ledger."""
        body = {**body, "CreationTime": self.now}
        return self.world.records.add(Resource(kind, name, self.name, state, body))

    def erase(self, resource: Resource) -> None:
        self.world.records.remove(resource)

    def is_visible(self, resource: Resource) -> bool:
        """Whether an eventually consistent read finds it yet."""
        created: float = resource.body["CreationTime"]
        return self.now >= created + self.world.scenario.durations.visibility
