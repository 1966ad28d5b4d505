"""What a run would do."""

from typing import Literal

from pydantic import Field

from moorage.model.base import Data, digest
from moorage.model.cost import PlanCost
from moorage.model.errors import ErrorInfo
from moorage.model.graph import CloudIdentity
from moorage.model.resource import Change, ResourceRef

Action = Literal["none", "create", "wait", "adopt", "update", "replace", "delete", "unknown"]
"""`wait`: nothing to send, but it is not ready yet. `unknown`: it could not be read."""


class Step(Data):
    key: str
    kind: str
    action: Action
    name: str | None = None
    changes: list[Change] = []
    reason: str = ""
    note: str = ""
    """How it stands now: "1 of 2 nodes running"."""
    drift: bool = False
    """The file is as it was at the last `up`; it is the cloud that moved."""
    needs_consent: bool = False
    deletes_first: bool = False
    """Its exact name leaves no room to make the new one before the old one goes."""
    removes: list[ResourceRef] = []
    """Working resources that are deleted once everything else is ready."""
    takes_along: list[str] = Field(default=[], exclude_if=lambda names: not names)
    """What no stack owns, and would go with what is deleted."""
    victims: list[str] = []
    """Who would be shrunk to make room for it, in words."""
    error: ErrorInfo | None = None
    """Why the step cannot be taken. One such step stops an `up` before any write."""


class Plan(Data):
    stack: str
    scope: CloudIdentity = Field(default_factory=CloudIdentity)
    steps: list[Step] = []
    specs: str = ""
    """A digest of the stack that was planned."""
    gpus_wanted: int = 0
    gpus_racing: int = 0
    """With the attempts that start at once, and what is being replaced."""
    gpus_peak: int = 0
    """The most that can exist at once: also if every leftover fills before it can be deleted."""
    cost: PlanCost | None = Field(default=None, exclude_if=lambda cost: cost is None)
    warnings: list[str] = []

    @property
    def pending(self) -> list[Step]:
        return [step for step in self.steps if step.action != "none" or step.removes]

    @property
    def needs_consent(self) -> bool:
        return any(step.needs_consent for step in self.steps)

    @property
    def errors(self) -> list[Step]:
        return [step for step in self.steps if step.error]

    @property
    def digest(self) -> str:
        """Equal for two plans exactly when approving one approves the other."""
        substance = {"key", "action", "name", "changes", "deletes_first", "takes_along"}
        implied = {"changes": {"__all__": {"deletes"}}}
        steps = [
            [step.model_dump(include=substance, exclude=implied), [h.id for h in step.removes]]
            for step in self.pending
        ]
        return digest([self.stack, self.scope.model_dump(), self.specs, steps], 16)
