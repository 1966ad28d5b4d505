"""The inputs and results of activities."""

from typing import Any, Literal

from pydantic import Field

from moorage.model.action import Action
from moorage.model.authority import Destroyed, Mandate
from moorage.model.base import Data, Json
from moorage.model.checks import StackDiagnosis
from moorage.model.cost import Costing
from moorage.model.errors import ErrorInfo
from moorage.model.graph import CloudIdentity, ResolvedResource, RunOptions, StackGraph, Timer
from moorage.model.keep import KeepStep
from moorage.model.location import SearchScope
from moorage.model.notices import Webhook
from moorage.model.offering import Offering
from moorage.model.plan import Plan, Step
from moorage.model.relocation import Departure
from moorage.model.report import Report
from moorage.model.resource import Change, MoveReason, Observation, Ownership, ResourceRef
from moorage.model.state import Record, TrackedResource


class Request(Data):
    stack: str
    document: Any = None
    """The stack as plain JSON, or only its name."""
    options: RunOptions = Field(default_factory=RunOptions)


class Prepared(Data):
    graph: StackGraph | None = None
    webhook: Webhook | None = None
    problems: list[str] = []
    """What is wrong with the stack file."""
    error: ErrorInfo | None = None


class Release(Data):
    """A key's pools are no longer wanted, as the Jobs that they were for have ended."""

    pools: list[ResourceRef]
    """Those that still exist."""
    manifests: list[ResourceRef]
    reason: str


class ObservedState(Data):
    """All that the cloud holds for one key, sorted by what is to become of it."""

    inputs: str | None = None
    """A digest of the resolved spec that it was compared with. None if that was not yet known."""
    current: Observation | None = None
    action: Action = Field(default_factory=Action)
    ownership: Ownership | None = None
    """The labels that `current` should carry."""
    resumable: list[ResourceRef] = []
    """Attempts that an earlier run left unfinished."""
    regions: dict[str, str] = {}
    """The region of `current` and of each resumable attempt, by address."""
    leftovers: list[ResourceRef] = []
    """Abandoned attempts, which clean-up is to delete."""
    retired: list[ResourceRef] = []
    """Resources that work, but that the stack file no longer asks for."""
    trial: ResourceRef | None = None
    moved_from: list[ResourceRef] = []
    """Resources that work, and that `keep` deletes once `current` is whole."""
    release: Release | None = Field(default=None, exclude_if=lambda release: release is None)
    foreign_children: list[ResourceRef] = []
    """Resources that the stack does not own, inside one that is to be deleted."""
    must_be_empty: bool = False
    gone: list[ResourceRef] = []
    """In the record, but no longer in the cloud."""
    unlabelled: list[ResourceRef] = []
    """In the record and in the cloud, but without the stack's labels."""
    side_effects: list[Change] = []
    """What creating it, or finishing an earlier attempt, would do to something that runs."""
    handed_over: list[str] = []
    """Parts of `current` that the file now gives to another resource."""
    movable: bool = False
    """`current` is an empty cluster from an unfinished region failover, which may go on."""
    generation: int = 1
    """For whatever is created next."""
    needs: list[str] = []
    error: ErrorInfo | None = None
    warnings: list[str] = []

    @property
    def with_jobs_done(self) -> Observation | None:
        """`current`, if it stays and has Jobs of which nothing more is to run."""
        current = self.current if self.action.keeps_current else None
        return current if current and current.jobs and current.jobs.are_done else None

    @property
    def others(self) -> list[ResourceRef]:
        """All that works for this key besides `current`."""
        return [*self.retired, *self.moved_from, *filter(None, [self.trial])]

    @property
    def working(self) -> list[ResourceRef]:
        return [self.current.ref, *self.others] if self.current else self.others


class PlanTask(Data):
    graph: StackGraph
    options: RunOptions
    record: Record | None = None
    """None: read it, without taking the lease."""
    timer: Timer | None = None
    """Set if a timer started the run, and not a person."""
    keep_steps: dict[str, KeepStep] = {}
    """Those that a timer asks for. A person's run heals whatever lacks capacity."""
    leaving: dict[str, Departure] = Field(default={}, exclude_if=lambda leaving: not leaving)
    """The portable resources to plan in their other regions."""


class CloudPlan(Data):
    """The plan for a portable resource's layout on one cloud, by key."""

    steps: dict[str, Step]
    states: dict[str, ObservedState]


class CountTask(Data):
    identity: CloudIdentity
    refs: list[ResourceRef]


class PlanResult(Data):
    plan: Plan
    states: dict[str, ObservedState] = {}
    clouds: dict[str, str] = Field(default={}, exclude_if=lambda clouds: not clouds)
    """For each portable resource, the cloud whose layout the plan shows."""
    races: dict[str, dict[str, CloudPlan]] = Field(default={}, exclude_if=lambda races: not races)
    """For each portable resource that is still to be placed, its plan on each cloud."""
    allowances: dict[str, int] = {}
    """Each resource's share of `limits.gpus`."""
    costings: dict[str, Costing] = {}
    """For each key that is billed by the hour."""
    lingering: list[ResourceRef] = Field(default=[], exclude_if=lambda refs: not refs)
    """Leftovers for which the limits have no room, so each placement counts them as its own."""
    growing: list[str] = Field(default=[], exclude_if=lambda keys: not keys)
    """The keys whose update must wait until `lingering` are gone."""
    expires: float | None = None
    """When the stack expires. None if its labels give no expiry, whatever the record says."""
    postponed: bool = False
    """An expiry must wait, as a person has started a run, or the labels are still being written."""
    off_record: bool = False
    """The record is of a stack of this name in another project, and must not be changed."""
    unread: ErrorInfo | None = None
    """A listing that failed, so that a `down` cannot claim to have found everything."""
    error: ErrorInfo | None = None


class InspectTask(Data):
    resource: ResolvedResource
    earlier: ObservedState
    replace: bool = False


class Inspection(Data):
    existing: ObservedState
    step: Step


class OfferingsTask(Data):
    resource: ResolvedResource
    generation: int
    as_written: bool = False
    """Keep the order of preference, whatever the recent stockouts."""
    move: MoveReason | None = None
    leaving: ResourceRef | None = None
    """What it moves from."""


class Offerings(Data):
    offerings: list[Offering] = []
    """In the order to try them."""
    crowded: bool = False
    """The stack's other attempts or leftovers are using quota."""
    error: ErrorInfo | None = None


class Checkpoint(Data):
    """What an activity carries from one try to the next. It holds none of the cloud's text."""

    clocks: dict[str, float] = {}
    """When each kind of wait began."""
    observed: bool = False
    """The resource has been seen to exist."""
    asked: bool = False
    """A create has been sent, whatever the answer."""
    created: bool = False
    """A create has been accepted."""
    unacknowledged: bool = False
    """A create may have taken effect that no observation has shown yet."""
    sent: list[str] = []
    """Digests of the changes sent."""
    growth: list[Change] = []
    """The changes sent that asked for more nodes."""
    destroyed: list[Destroyed] = []
    """What an off-record delete could not tell the record."""
    announced: str = ""
    """A digest of the wait that the record was last told of."""
    failures: int = 0
    internal_in_a_row: int = 0
    ended_attempt: int = 0
    """The last try of the activity that ended by asking for a retry, and so did not crash."""
    resume_at: float = 0


class ConvergeTask(Data):
    resource: ResolvedResource
    ref: ResourceRef
    mode: Literal["create", "keep", "redeploy", "resize"]
    approved: bool = False
    approved_fields: list[str] | None = None
    """The fields whose change the approved plan showed. None if it could not list them."""
    is_move: bool = False
    """`keep` asks for this redeployment."""
    new_target: bool = False
    """This run has created or resized whatever the resource is attached to."""
    inherited: bool = False
    """An earlier run began the attempt, perhaps from another stack file."""
    planned: list[Change] = []
    capacity_pool: str = ""
    attached: list[ResourceRef] = []
    """Its child resources."""
    rivals: list[str] = []
    """The addresses of the other offerings."""
    return_early: list[Literal["shortage", "patience"]] = []
    """When to return although the resource is not ready, so that another attempt can start."""
    checkpoint: Checkpoint = Field(default_factory=Checkpoint)


class ConvergeResult(Data):
    ref: ResourceRef
    observed: Observation | None = None
    """The last observation."""
    error: ErrorInfo | None = None
    stalled: bool = False
    """The activity returned early, and the cloud is still creating the resource."""
    stopped: bool = False
    """The activity was cancelled, and will send nothing more."""
    leaves: Literal["nothing", "something", "unknown"] = "unknown"
    keeps: bool = False
    """The attempt failed, but what it created runs or holds data, and so stays."""
    warnings: list[str] = []
    retry: bool = False
    """The cloud took the request and then failed in a way that may not repeat."""
    stops_placement: bool = False
    """Every other offering would fail in the same way."""
    cleanup_warning: str = ""
    """Set if deleting orphaned parts after a change failed."""
    crowded: bool = False
    """The stack's other attempts or leftovers were using quota."""
    checkpoint: Checkpoint = Field(default_factory=Checkpoint)


class DeleteTask(Data):
    stack: str
    identity: CloudIdentity
    ref: ResourceRef
    timeout: float = 2 * 3600
    unacknowledged: bool = False
    """A create may yet land, even after the resource has been deleted."""
    inherited: bool = False
    """Another install may have begun it, so it is given the time to deliver."""
    mandate: Mandate | None = None
    successor: ResourceRef | None = None
    """What `keep` has moved to. It must be whole at the moment of the delete."""
    departure: Departure | None = Field(default=None, exclude_if=lambda each: not each)
    """It is left behind by this move. Nothing may have to stay at the moment of the delete."""
    only_if_empty: bool = Field(default=False, exclude_if=lambda only: not only)
    """A heal needs its room. It must have no machine at the moment of the delete."""
    released_by: list[ResourceRef] = []
    """The manifests whose Jobs must have ended at the moment of the delete."""
    leftover: bool = False
    """It is an abandoned attempt, so the record has the grounds for deleting it."""
    drain: bool = False
    """Evict its pods first."""
    takes_along: list[str] = []
    """The unowned pools in it that the approved plan named. Any other keeps it."""
    off_record: bool = False
    """The record is of a stack of this name in another project, and is told nothing."""


class LabelUpdate(Data):
    ref: ResourceRef
    """With the ownership that it has now."""
    ownership: Ownership | None


class LabelTask(Data):
    stack: str
    identity: CloudIdentity
    updates: list[LabelUpdate]
    only_expiry: bool = False
    """Change nothing else, and stop once the record has another: this may outlive its run."""


class CleanUpWait(Data):
    """Wait for leftovers to go: the one at an address, those of one kind, or else all."""

    stack: str
    address: str | None = None
    kind: str | None = None
    timeout: float = 2 * 3600


class Done(Data):
    error: ErrorInfo | None = None
    kept: list[TrackedResource] = []
    """Leftovers that were to be deleted, and stay because they run."""
    destroyed: list[Destroyed] = []
    """What an off-record delete could not tell the record."""
    warnings: list[str] = []


class Expired(Data):
    stack: str
    expires: float
    names: list[str] = []
    search_scope: SearchScope = Field(default=SearchScope(), alias="reach")
    """Where it has expired. A stack of the same name elsewhere is another stack."""
    report: Report | None = None
    """Of its deletion, if that was asked for."""


class Reaping(Data):
    stacks: list[Expired] = []
    warnings: list[str] = []
    error: ErrorInfo | None = Field(default=None, alias="fault")


class DiagnoseTask(Data):
    clouds: list[str] = []
    """Empty for every provider that has credentials of its own."""
    document: Json | None = Field(default=None, exclude_if=lambda document: document is None)
    """A stack to check as well."""


class Access(Data):
    """Where a worker's credentials for one cloud lead, or why they do not work."""

    cloud: str
    identity: CloudIdentity | None = None
    error: ErrorInfo | None = None


class Diagnosis(Data):
    worker: str
    access: list[Access]
    stack: StackDiagnosis | None = Field(default=None, exclude_if=lambda stack: stack is None)
