"""What an autoscaler is told, and what it keeps."""

from pydantic import Field

from moorage.autoscale import State
from moorage.autoscale.windows import Windows
from moorage.model.base import Data, Json
from moorage.model.graph import CloudIdentity
from moorage.model.resource import ResourceRef

KIND = "autoscaler"
TIMER = "autoscaling"
"""In `Report.timers` while the stack has an autoscaler."""


class Decision(Data):
    at: float
    stable: float | None = None
    """The total load over the long window; None if unknown."""
    panic: float | None = None
    ready: int | None = None
    before: int | None = None
    after: int | None = None
    """None for no decision."""
    reason: str = ""
    panicking: bool = False
    problem: str = ""
    """What could not be read or written."""
    count: int = 1
    """How many decisions in a row came out like this. The inputs are the last one's."""


class AutoscalerCheckpoint(Data):
    """All that must outlive a worker. It travels in heartbeats, so it adds no history."""

    clock: float = 0
    """Seconds spent watching. It stands still with no worker, so no cool-down passes unseen."""
    state: State | None = None
    windows: Windows = Field(default_factory=Windows)
    decisions: list[Decision] = []


class AutoscalerConfig(Data):
    ref: ResourceRef
    """The target, with the autoscaler's ownership labels."""
    identity: CloudIdentity
    spec: Json
    token: str
    """Also on the target. An autoscaler that finds another there leaves the count alone."""


class AutoscaleTask(Data):
    stack: str
    config: AutoscalerConfig
    checkpoint: AutoscalerCheckpoint = Field(default_factory=AutoscalerCheckpoint)
