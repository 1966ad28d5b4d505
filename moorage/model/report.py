"""The document that a run returns and that `--json` prints."""

from typing import Literal

from pydantic import Field

from moorage.model.authority import Destroyed
from moorage.model.autoscaling import Decision
from moorage.model.base import Data, Json
from moorage.model.cost import RunningCost
from moorage.model.errors import ErrorClass, ErrorInfo
from moorage.model.graph import CloudIdentity
from moorage.model.keep import Move
from moorage.model.plan import Plan

Outcome = Literal[
    "ready", "degraded", "no_capacity", "failed", "cancelled", "needs_approval", "deleted"
]
Working = Literal["pending", "waiting", "creating", "updating", "deleting"]
Settled = Literal[
    "ready", "degraded", "no_capacity", "failed", "cancelled", "skipped", "deleted", "released"
]


class AttemptResult(Data):
    candidate: Json
    outcome: ErrorClass | Literal["placed", "superseded"]
    message: str = ""
    advice: str | None = None
    name: str = ""
    seconds: float = 0


class Operation(Data):
    """What a resource is doing now. In a race, each attempt has one."""

    address: str = ""
    candidate: Json = {}
    region: str = Field(default="", exclude_if=lambda region: not region)
    """Set while a resource is tried in several regions, each by a workflow of its own."""
    state: Working = "creating"
    waiting_for: str = ""


class Round(Data):
    """One turn for every candidate."""

    number: int
    starts: float


class ResourceStatus(Data):
    """How one resource stands."""

    kind: str
    state: Working | Settled = "pending"
    outputs: Json = {}
    images: list[str] = Field(default=[], exclude_if=lambda images: not images)
    """The container images that serve."""
    error: ErrorInfo | None = None
    attempts: list[AttemptResult] = []
    waiting_for: str = ""
    waits_until: float | None = Field(default=None, exclude_if=lambda until: until is None)
    """Once every candidate has lacked capacity: when `placement.wait` runs out."""
    round: Round | None = Field(default=None, exclude_if=lambda round: round is None)
    """While it waits for capacity: the round that is next, or under way."""
    made_in: list[str] = Field(default=[], exclude_if=lambda regions: not regions)
    """While regions compete: those in which it has been made."""
    trying: list[Operation] = []
    note: str = ""
    warnings: list[str] = []
    commands: list[str] = []
    log: list[str] = Field(default=[], exclude_if=lambda lines: not lines)
    """The last lines of a Job that has ended."""
    started: float | None = None
    finished: float | None = None


class Leftover(Data):
    """An abandoned attempt that is still being deleted."""

    key: str
    kind: str
    name: str
    candidate: Json = {}
    waiting_for: str = ""
    error: ErrorInfo | None = None
    """Set while removal is stuck. It goes on being retried."""


class Kept(Data):
    """An attempt that was given up but runs, and that moorage had no authority to delete."""

    key: str
    kind: str
    name: str
    candidate: Json = {}
    gpus: int = 0
    reason: str


class Trial(Data):
    """A pool on a better candidate, which runs beside the current one."""

    key: str
    name: str
    candidate: Json = {}
    ends: float | None = None
    """When it may take over. None if it will not."""


class Report(Data):
    stack: str
    outcome: Outcome | None = None
    """None while the run goes on."""
    resources: dict[str, ResourceStatus] = {}
    waiting_for: str = ""
    """What holds up the run as a whole, such as an earlier run."""
    error: ErrorInfo | None = None
    """A fault of the run as a whole, such as missing credentials."""
    warnings: list[str] = []
    cleanup: list[Leftover] = []
    kept: list[Kept] = []
    destroyed: list[Destroyed] = []
    """Since this run began, oldest first: also by its clean-up, and by a preemption."""
    moves: list[Move] = Field(default=[], exclude_if=lambda moves: not moves)
    """The latest that `keep` has made, oldest first."""
    trials: list[Trial] = Field(default=[], exclude_if=lambda trials: not trials)
    cost: RunningCost | None = Field(default=None, exclude_if=lambda cost: cost is None)
    plan: Plan | None = None
    scope: CloudIdentity = Field(default_factory=CloudIdentity)
    run: str = ""
    """The workflow id of the run."""
    started: float | None = None
    finished: float | None = None
    pools: list[str] = Field(default=[], exclude_if=lambda keys: not keys)
    """The keys that `status` reads from the cloud."""
    as_of: float | None = Field(default=None, exclude_if=lambda time: time is None)
    """When the record last had news of the stack, or when `status` read its pools."""
    age: float | None = Field(default=None, exclude_if=lambda age: age is None)
    """Seconds since `as_of`. Only `status` fills this in, unless it has read every pool."""
    expires: float | None = None
    timers: list[str] = []
    """What needs a worker: a `Timer`, `jobs` or `autoscaling`."""
    decisions: dict[str, list[Decision]] = {}
    """Each autoscaler's latest, oldest first. Only `status` fills this in."""
    drift: Plan | None = None
    """What `watch` last found and did not repair."""

    def spent_until(self, now: float) -> "Report":
        """The record knows its spend only as of its last change."""
        return self.model_copy(update={"cost": self.cost and self.cost.at(now)})
