"""Preemption: one stack takes quota by shrinking another's pools."""

from moorage.model.base import Data
from moorage.model.candidate import Candidate
from moorage.model.errors import ErrorInfo
from moorage.model.graph import CloudIdentity, ResolvedResource, Route
from moorage.model.resource import ResourceRef

Amounts = dict[str, float]
"""By quota, named so that equal names mean one quota: `my-project/us-east4/NVIDIA_L4_GPUS`."""

SIZE_FIELDS = ("nodes", "autoscaling")
"""What an override decides in place of the stack file."""


def domain_of(ref: ResourceRef, identity: CloudIdentity) -> str:
    """The project or account whose quota a resource uses."""
    return ref.location.project or identity.account or ""


def turn_id(domain: str) -> str:
    """Preemptions and restorations in one domain share this workflow id, and so take turns."""
    return f"moorage:quota:{domain}"


def is_turn(workflow_id: str) -> bool:
    return workflow_id.startswith(turn_id(""))


class SizeOverride(Data):
    """A pool's size, decided by another stack. It is kept in the victim's own record."""

    ref: ResourceRef
    resource: ResolvedResource
    nodes: int
    had: int
    each: Amounts
    """The quota that one node uses."""
    by: str
    """The preemptor, as `stack/key`."""
    priority: int
    """The preemptor's."""
    at: float
    """When the nodes go, or went."""
    in_grace: bool = False

    @property
    def is_only_notice(self) -> bool:
        return self.in_grace and self.nodes >= self.had


class VictimShrink(Data):
    override: SizeOverride
    nodes_before: int
    earlier: SizeOverride | None = None
    """What to go back to if the shrink is called off."""


class DryRunTask(Data):
    resource: ResolvedResource
    candidates: list[ResourceRef]
    refusals: dict[str, ErrorInfo] = {}
    """Why each was refused, by address."""
    among: list[str] | None = None
    """Consider only the pools at these addresses."""


class Shortfall(Data):
    candidate: Candidate
    error: ErrorInfo


class DryRun(Data):
    """The candidate that can go ahead, if any, and why each of the others cannot."""

    ref: ResourceRef | None = None
    needs: Amounts = {}
    cuts: list[VictimShrink] = []
    shortfalls: list[Shortfall] = []
    warnings: list[str] = []
    """From shrinking the victims, such as that a victim could not be drained."""


class Preemption(Data):
    route: Route
    task: DryRunTask


class QuotaHold(Data):
    """Freed quota that is kept for a preemptor."""

    by: str
    amounts: Amounts
    until: float


class Restoration(Data):
    route: Route
    identity: CloudIdentity
    domain: str
    tried: list[str] = []
    """Addresses."""


class Regrowth(Data):
    """The next victim that quota allows to grow, and to what size."""

    override: SizeOverride | None = None
    nodes: int = 0
    grows: bool = True
