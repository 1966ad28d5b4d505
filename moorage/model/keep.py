"""What `keep` knows of a resource, and the steps that it can take."""

from typing import Literal

from pydantic import Field

from moorage.model.base import Data, Json
from moorage.model.graph import ResolvedResource
from moorage.model.jobs import Jobs
from moorage.model.resource import MoveReason, Observation, ResourceRef

TIMER = "keep"

Condition = Literal["whole", "short", "no_capacity", "missing"]
"""`short`: it lacks machines, for no known cause. `no_capacity`: the cloud has none to give it."""

KeepStep = Literal["heal", "try_return", "take_over", "drop_trial", "finish", "release", "relocate"]
"""What the policy can ask for.

- `heal`: place a replacement on any other candidate.
- `try_return`: place one on a better candidate, and put it on trial.
- `take_over`: the one on trial becomes the current one.
- `drop_trial`: the one on trial is deleted.
- `finish`: see through what an earlier move left undone, and bring the record up to date.
- `release`: note that a resource's Jobs have ended, and delete the pools that were for them.
- `relocate`: race for a new cluster in the other regions, and hand over to it.
"""


class Health(Data):
    condition: Condition = "whole"
    size: int = 0
    running: int = 0
    note: str = ""
    cause: str = ""
    """The cloud's words for why it is short."""
    jobs: Jobs | None = None


class Upkeep(Data):
    """The policy's state for one resource. decisions/keep.py changes it."""

    condition: Condition = "whole"
    short_since: float = 0
    settled_at: float = 0
    """When it was placed, or last tried to return."""
    trial_since: float | None = None
    trial_failed: bool = False
    is_unfinished: bool = False
    """A move has left something undone, or the record is behind the cloud."""
    tried_elsewhere_at: float = Field(default=0, exclude_if=lambda at: not at)
    """When it last set out to relocate."""
    tries: int = 0
    """Since its condition last changed."""
    retry_at: float = 0
    returns: list[float] = []
    """When its latest voluntary moves were made."""


class Watched(Data):
    """A resource that `keep` looks after, and how it was last seen."""

    resource: ResolvedResource
    ref: ResourceRef
    health: Health = Field(default_factory=Health)


class Keeping(Data):
    watched: Watched
    upkeep: Upkeep
    is_redeploying: bool = False
    """A return has begun and not been seen through, so what was attached may be missing."""
    told_no_capacity: bool = False
    """The webhook knows that it could not be healed."""
    refusal: str = Field(default="", exclude_if=lambda refusal: not refusal)
    """Why it could not relocate, as the webhook has been told."""
    told_released: list[str] | None = None
    """The pools that the webhook knows to be released. None until it knows that the Jobs ended."""


class Sighting(Data):
    """One fresh look at a watched resource."""

    ref: ResourceRef
    observed: Observation | None = None
    """None if it is gone, or is no longer the stack's."""


class Move(Data):
    key: str
    at: float
    reason: MoveReason
    before: Json
    after: Json
    """The candidates."""
