"""Compute Engine quota. A node counts from when it is requested, even if it never starts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from moorage.sim.gcp.context import ProjectContext
from moorage.sim.wire import Refusal

GLOBAL = "global"
ALL_GPUS = "GPUS_ALL_REGIONS"


def usage(project: ProjectContext, region: str) -> Counter[str]:
    used = Counter(STATIC_ADDRESSES=sum(place == region for place, _ in project.addresses))
    for user in project.quota_users:
        used.update(user.quota_usage(region))
    return used


@dataclass(frozen=True)
class Excess:
    metric: str
    region: str
    limit: int
    needed: int
    left: int

    @property
    def message(self) -> str:
        """As Compute Engine puts it."""
        scope = "globally" if self.region == GLOBAL else f"in region {self.region}"
        return f"Quota '{self.metric}' exceeded.  Limit: {self.limit:.1f} {scope}."

    def refusal(self) -> Refusal:
        """As GKE puts it."""
        message = (
            f"Insufficient {'project' if self.region == GLOBAL else 'regional'} quota to satisfy "
            f"request: resource \"{self.metric}\": request requires '{self.needed:.1f}' and is "
            f"short '{self.needed - self.left:.1f}'. project has a quota of '{self.limit:.1f}' "
            f"with '{self.left:.1f}' available."
        )
        return Refusal(403, "PERMISSION_DENIED", message)


def excess(project: ProjectContext, region: str, needs: Mapping[str, int]) -> Excess | None:
    for metric, needed in needs.items():
        scope = GLOBAL if metric == ALL_GPUS else region
        limit = project.world.market.quota(metric, scope)
        if limit is not None and needed > (left := max(0, limit - usage(project, scope)[metric])):
            return Excess(metric, scope, limit, needed, left)
    return None
