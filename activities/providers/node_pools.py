"""A pool's machines as its cloud knows them, for shrinking it by chosen ones."""

from dataclasses import dataclass

from moorage.model.resource import Change, ResourceRef, Observation


@dataclass(frozen=True)
class Shrink:
    pool: ResourceRef
    """For a cluster, its system pool."""
    change: Change
    permissions: str
    """What the cloud asks of a caller who names the machines that go."""

    @property
    def size(self) -> int:
        return int(self.change.after)


@dataclass(frozen=True)
class Machine:
    id: str
    """The last part of its node's `spec.providerID`."""
    group: str
    """Its instance group or Auto Scaling group."""
    running: bool


@dataclass(frozen=True)
class Surplus:
    """One zone's machines, of which any `count` must go."""

    machines: list[Machine]
    count: int


def await_departures(observed: Observation, leaving: int) -> None:
    """A machine holds its quota until it has gone, and a preemptor may be counting on that."""
    if leaving and observed.phase == "ready":
        observed.phase, observed.waiting_for = "pending", "its surplus machines to stop"
