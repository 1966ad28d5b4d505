"""Quota that one stack lends to another."""

from moorage.model.base import Data, Json
from moorage.model.errors import Fault
from moorage.model.graph import Route, Scope, Want
from moorage.model.resource import Handle

Amounts = dict[str, float]
"""By quota, named so that equal names mean one quota: `my-project/us-east4/NVIDIA_L4_GPUS`."""

SIZE_FIELDS = ("nodes", "autoscaling")
"""What an override decides in place of the stack file."""


def domain_of(handle: Handle, scope: Scope) -> str:
    """The project or account whose quota a thing uses."""
    return handle.where.get("project") or scope.account or ""


def turn_id(domain: str) -> str:
    """Preemptions and restorations in one domain share this workflow id, and so take turns."""
    return f"moorage:quota:{domain}"


def is_turn(workflow_id: str) -> bool:
    return workflow_id.startswith(turn_id(""))


class Override(Data):
    """A pool's size, decided by another stack. It is kept in the victim's own record."""

    handle: Handle
    want: Want
    nodes: int
    had: int
    each: Amounts
    """What one node draws."""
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


class Cut(Data):
    override: Override
    nodes_before: int
    earlier: Override | None = None
    """What to go back to if the cut is called off."""


class DryRunTask(Data):
    want: Want
    candidates: list[Handle]
    refusals: dict[str, str] = {}
    """The cloud's words, by address."""
    among: list[str] | None = None
    """Consider only the things at these addresses."""


class Shortfall(Data):
    candidate: Json
    fault: Fault


class DryRun(Data):
    """The candidate that can go ahead, if any, and why each of the others cannot."""

    handle: Handle | None = None
    needs: Amounts = {}
    cuts: list[Cut] = []
    shortfalls: list[Shortfall] = []
    warnings: list[str] = []
    """From making the cuts, such as that a victim could not be drained."""


class Preemption(Data):
    route: Route
    task: DryRunTask


class Hold(Data):
    """Freed quota that is kept for a preemptor."""

    by: str
    amounts: Amounts
    until: float


class Restoration(Data):
    route: Route
    scope: Scope
    domain: str
    tried: list[str] = []
    """Addresses."""


class Refund(Data):
    """The next victim that quota allows to grow, and to what size."""

    override: Override | None = None
    nodes: int = 0
    grows: bool = True
