"""Compute Engine quota. A node counts from when it is requested, even if it never starts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from moorage.sim.gcp.catalog import region_of
from moorage.sim.gcp.context import ProjectContext
from moorage.sim.gcp.shape import Shape
from moorage.sim.wire import Refusal

GLOBAL = "global"
ALL_GPUS = "GPUS_ALL_REGIONS"


def usage(project: ProjectContext, region: str) -> Counter[str]:
    used = Counter(STATIC_ADDRESSES=sum(place == region for place, _ in project.addresses))
    for user in project.quota_users:
        used.update(_charged(project, region, user.quota_usage(region)))
    for each in project.settings.open_reservations:
        if machine := project.find_machine(each.machine):
            shape = Shape(machine, machine.gpu, machine.gpus, "on-demand", None)
            idle = idle_reserved(project, shape, each.zone)
            used.update(node_usage(shape, each.zone, idle, region))
    return used


def node_usage(shape: Shape, zone: str, nodes: int, region: str) -> Counter[str]:
    """How much of each metric so many nodes in a zone count against `region`."""
    return Counter(
        {
            metric: each * nodes
            for metric, each in shape.quota.items()
            if metric == ALL_GPUS or region_of(zone) == region
        }
    )


def idle_reserved(project: ProjectContext, shape: Shape, zone: str) -> int:
    """How many more such nodes an open reservation holds, and so need no further quota."""
    reserved = sum(
        each.count
        for each in project.settings.open_reservations
        if (each.zone, each.machine, "on-demand") == (zone, shape.machine.name, shape.capacity)
    )
    offer = shape.offer(zone)
    return max(0, reserved - sum(user.admitted_as(offer) for user in project.quota_users))


def _charged(project: ProjectContext, region: str, amounts: Mapping[str, int]) -> Counter[str]:
    """Where a preemptible quota is 0, spot machines count against the ordinary one."""
    charged: Counter[str] = Counter()
    for metric, amount in amounts.items():
        has_none = project.world.market.quota(metric, region) == 0
        charged[metric.removeprefix("PREEMPTIBLE_") if has_none else metric] += amount
    return charged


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
    for metric, needed in _charged(project, region, needs).items():
        scope = GLOBAL if metric == ALL_GPUS else region
        limit = project.world.market.quota(metric, scope)
        if limit is not None and needed > (left := max(0, limit - usage(project, scope)[metric])):
            return Excess(metric, scope, limit, needed, left)
    return None
