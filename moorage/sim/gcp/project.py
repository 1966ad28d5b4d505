"""Everything that exists in one Google Cloud project. The API handlers work on this."""

from dataclasses import dataclass, field

from moorage.sim.gcp.cluster import Cluster
from moorage.sim.gcp.context import ProjectContext
from moorage.sim.gcp.group import Group


@dataclass
class Project(ProjectContext):
    clusters: dict[tuple[str, str], Cluster] = field(default_factory=dict)
    """Keyed by location and name."""

    def groups_in(self, zone: str) -> list[Group]:
        """The zone's instance groups, oldest first. A group uses quota for as long as it exists."""
        return [each for each in self.quota_users if isinstance(each, Group) and each.zone == zone]
