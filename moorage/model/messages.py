"""What workflows ask of activities, and what they get back."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from moorage.model.authority import Destroyed, Mandate
from moorage.model.base import Data, Json
from moorage.model.clusters import Clusters, ClustersTask
from moorage.model.errors import ErrorInfo
from moorage.model.graph import (
    StackGraph,
    SearchScope,
    Route,
    RunOptions,
    CloudIdentity,
    ResolvedResource,
)
from moorage.model.notices import Notice, Webhook
from moorage.model.plan import Plan, Step
from moorage.model.preemption import DryRun, DryRunTask, Regrowth, Restoration
from moorage.model.report import Report
from moorage.model.resource import Change, ResourceRef, Ownership, Offering, Observation
from moorage.model.state import LeaseRequest, RunResult, Record, RunRef, TrackedResource

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True)
class Verb(Generic[In, Out]):
    """An activity's name and types, so that workflows can call it without importing it."""

    name: str
    takes: type[In]
    gives: type[Out]


class Request(Data):
    stack: str
    document: Any = None
    """The stack as plain JSON, or only its name."""
    options: RunOptions = RunOptions()


class Prepared(Data):
    graph: StackGraph | None = None
    webhook: Webhook | None = None
    problems: list[str] = []
    """Faults in the stack itself."""
    error: ErrorInfo | None = None


class ObservedState(Data):
    """All that the cloud holds for one key, sorted by what is to become of it."""

    inputs: str | None = None
    """A digest of the `Want` that it was compared with; None if that was not yet known."""
    current: Observation | None = None
    ownership: Ownership | None = None
    """The mark that `current` should carry."""
    resumable: list[ResourceRef] = []
    """Attempts that an earlier run left in the making."""
    leftovers: list[ResourceRef] = []
    retired: list[ResourceRef] = []
    foreign_children: list[ResourceRef] = []
    """What is not the stack's, and lives in something that is to go."""
    must_be_empty: bool = False
    gone: list[ResourceRef] = []
    """In the record, but no longer in the cloud."""
    unlabelled: list[ResourceRef] = []
    """In the record and in the cloud, but without the stack's labels."""
    side_effects: list[Change] = []
    """What making it, or finishing an earlier run's attempt, would do to something that runs."""
    handed_over: list[str] = []
    """Parts of `current` that the file now gives to another resource."""
    movable: bool = False
    """`current` is an empty cluster from an unfinished move of region, which may go on."""
    generation: int = 1
    """For whatever is made next."""
    name_taken: bool = False
    """A replacement could need the address that `current` has."""
    needs: list[str] = []
    error: ErrorInfo | None = None
    warnings: list[str] = []


class PlanTask(Data):
    graph: StackGraph
    options: RunOptions
    record: Record | None = None
    """None: read it, without taking the lease."""


class PlanResult(Data):
    plan: Plan
    observed_states: dict[str, ObservedState] = {}
    allowances: dict[str, int] = {}
    """Each resource's share of `limits.gpus`."""
    expires: float | None = None
    """When the stack expires. None if its labels give no expiry, whatever the record says."""
    postponed: bool = False
    """An expiry must wait, as a person has started a run on the stack."""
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
    observed_state: ObservedState
    step: Step


class OfferingsTask(Data):
    resource: ResolvedResource
    generation: int
    as_written: bool = False
    """Keep the file's order, whatever was lately found empty."""


class Offerings(Data):
    options: list[Offering] = []
    """In the order to try them."""
    first: Json = {}
    """The candidate that the stack file prefers."""
    crowded: bool = False
    error: ErrorInfo | None = None


class Checkpoint(Data):
    """What an activity carries over a heartbeat or a hand-back. Losing it is safe."""

    clocks: dict[str, float] = {}
    observed: bool = False
    asked: bool = False
    """A create has been sent, whatever the answer."""
    unacknowledged: bool = False
    """A create may have taken effect that no observation has shown yet."""
    sent: list[str] = []
    """Digests of the changes sent."""


class ConvergeTask(Data):
    resource: ResolvedResource
    ref: ResourceRef
    mode: Literal["make", "keep", "redeploy", "resize"]
    approved: bool = False
    approved_fields: list[str] | None = None
    """The fields whose change the approved plan showed. None if it could not list them."""
    new_target: bool = False
    """This run has made or resized whatever the resource is attached to."""
    inherited: bool = False
    """An earlier run began the attempt, perhaps from another stack file."""
    planned: list[Change] = []
    capacity_pool: str = ""
    attached: list[ResourceRef] = []
    """What lives in it or hangs on it."""
    rivals: list[str] = []
    """The addresses of the other candidates."""
    return_early: list[Literal["shortage", "patience"]] = []
    """When to return although the thing is still being made, so that another can start."""
    checkpoint: Checkpoint = Checkpoint()


class ConvergeResult(Data):
    ref: ResourceRef
    observed: Observation | None = None
    """The last observation of it."""
    error: ErrorInfo | None = None
    stalled: bool = False
    """Handed back: it is still being made."""
    leaves: Literal["nothing", "something", "unknown"] = "unknown"
    keeps: bool = False
    """The attempt failed, but what it made runs or holds data, and so it stays."""
    warnings: list[str] = []
    retry: bool = False
    """The cloud took the request and then failed in a way that may not repeat."""
    stops_placement: bool = False
    """What it waited for in vain is needed by every other candidate too."""
    cleanup_warning: str = ""
    """A warning that tidying up after a change failed."""
    crowded: bool = False
    """The stack's own racers or losers were using quota."""
    checkpoint: Checkpoint = Checkpoint()


class DeleteTask(Data):
    stack: str
    identity: CloudIdentity
    ref: ResourceRef
    timeout: float = 2 * 3600
    unacknowledged: bool = False
    """If it reads as absent, a create may yet land."""
    inherited: bool = False
    """Another install may have begun it, so it is given the time to deliver."""
    mandate: Mandate | None = None
    leftover: bool = False
    """It is an abandoned attempt, so the record has the grounds for deleting it."""
    drain: bool = False
    """Evict its pods first."""
    takes_along: list[str] | None = None
    """The unowned pools that the plan named, if a wait for capacity may have come between."""
    off_record: bool = False
    """The record is of a stack of this name in another project, and is told nothing."""


class LabelUpdate(Data):
    ref: ResourceRef
    """With the mark that it has now."""
    ownership: Ownership | None


class LabelTask(Data):
    stack: str
    identity: CloudIdentity
    updates: list[LabelUpdate]
    only_expiry: bool = False
    """Change nothing else, and stop once the record has another: this may outlive its run."""


class CleanUpWait(Data):
    """Wait for losers to go: the one at an address, one kind's crowd, or else all of them."""

    stack: str
    address: str | None = None
    kind: str | None = None
    timeout: float = 2 * 3600


class Done(Data):
    error: ErrorInfo | None = None
    kept: list[TrackedResource] = []
    """Losers that were to go, and stay because they run."""
    destroyed: list[Destroyed] = []
    """What an off-record delete could not tell the record."""
    warnings: list[str] = []


class Expired(Data):
    stack: str
    expires: float
    names: list[str] = []
    search_scope: SearchScope = SearchScope()
    """Where it has expired. A stack of the same name elsewhere is another stack."""
    report: Report | None = None
    """Of its deletion, if that was asked for."""


class Reaping(Data):
    stacks: list[Expired] = []
    warnings: list[str] = []
    error: ErrorInfo | None = None


class DiagnoseTask(Data):
    clouds: list[Literal["gcp", "aws"]] = ["gcp", "aws"]


class Access(Data):
    """Where a worker's credentials for one cloud lead, or why they do not work."""

    cloud: str
    identity: CloudIdentity | None = None
    error: ErrorInfo | None = None


class Diagnosis(Data):
    worker: str
    access: list[Access]


ROUTE = Verb("route", str, Route)
PREPARE = Verb("prepare", Request, Prepared)
CLAIM = Verb("claim", LeaseRequest, Record)
FINISH = Verb("finish", RunResult, Report)
AWAIT_CLOSED = Verb("await_closed", RunRef, Done)
AWAIT_ROOM = Verb("await_room", CleanUpWait, Done)
SURVEY = Verb("survey", PlanTask, PlanResult)
INSPECT = Verb("inspect", InspectTask, Inspection)
CHOOSE = Verb("choose", OfferingsTask, Offerings)
CONVERGE = Verb("converge", ConvergeTask, ConvergeResult)
REMOVE = Verb("remove", DeleteTask, Done)
MARK = Verb("mark", LabelTask, Done)
CHECK_UP = Verb("check_up", DiagnoseTask, Diagnosis)
VIEW_CLUSTERS = Verb("view_clusters", ClustersTask, Clusters)
DRY_RUN = Verb("dry_run", DryRunTask, DryRun)
NEXT_REFUND = Verb("next_refund", Restoration, Regrowth)
NOTIFY = Verb("notify", Notice, Done)
FIND_EXPIRED = Verb("find_expired", SearchScope, Reaping)
