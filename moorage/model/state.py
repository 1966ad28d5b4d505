"""What is remembered about a stack between runs, and the messages that change it."""

from collections import Counter
from typing import Literal

from pydantic import Field

from moorage.model.authority import Destroyed, Mandate
from moorage.model.base import Data, Json, PerResource
from moorage.model.cost import Budget, Rate, Spend
from moorage.model.errors import ErrorInfo
from moorage.model.graph import CloudIdentity, ResolvedResource, Route, Timer, Watch
from moorage.model.history import Cause, History
from moorage.model.keep import Keeping, KeepStep, Move, Watched
from moorage.model.location import SearchScope
from moorage.model.notices import Unsent, Webhook
from moorage.model.plan import Plan
from moorage.model.preemption import SizeOverride
from moorage.model.relocation import Departure
from moorage.model.report import Operation, Report, ResourceStatus
from moorage.model.resource import ResourceRef

Role = Literal[
    "attempt",
    "provisional",
    "abandoned",
    "trial",
    "current",
    "retired",
    "pending_deletion",
    "kept",
    "gone",
]
"""What the stack means to do with a resource.

- `attempt`: it is being created.
- `provisional`: it is ready, but in a region that may yet lose the race.
- `abandoned`: its run was stopped. It will be deleted, unless the next run takes it over.
- `trial`: it is on a better candidate, and becomes current if it stays whole.
- `current`: it is what the stack file asks for.
- `retired`: it has been replaced or dropped, still works, and is deleted with approval, or by
  `keep` if that replaced it.
- `pending_deletion`: clean-up is to delete it.
- `kept`: it was pending deletion, but it runs and clean-up has no authority to delete it.
- `gone`: only in an update, which then takes it out of the record.
"""


class TrackedResource(Data):
    ref: ResourceRef
    role: Role
    since: float = 0
    """When it was first recorded."""
    unacknowledged: bool = False
    """A create may have been sent whose result nobody has seen."""
    inherited: bool = False
    """Another run or install began it, and this run has found no winner of its own."""
    lost_to: str = Field(default="", exclude_if=lambda winner: not winner)
    """The id of what won a race between clouds, which may be of another kind and key."""
    started_by: str = ""
    """The id of the run that began it."""
    interrupted: bool = False
    """Its run was terminated, so nobody gave it up."""
    was_to_replace: ResourceRef | None = Field(default=None, exclude_if=lambda old: not old)
    """It was made for a move away from this cluster, which was given up."""
    won_generation: int = 0
    """That of the last race that it won. One that was redeployed keeps an older label."""
    mandate: Mandate | None = None
    """What allows clean-up to delete it even if it runs and has no winner beside it."""
    times_spared: int = 0
    """How often it has been pending deletion and then spared."""
    rejected_grounds: list[str] = []
    """While it is kept: the `Record.grounds` that clean-up found not to be enough."""
    waiting_for: str = ""
    stuck: ErrorInfo | None = None
    """Why it could not be deleted, or is kept."""
    told: bool = False
    """The webhook has been told that it is stuck."""

    @property
    def is_left_by_a_move(self) -> bool:
        is_attempt = self.role in ("abandoned", "kept") and self.ref.move is not None
        return is_attempt or (self.role == "retired" and self.mandate == "policy")

    def could_beat(self, other: "TrackedResource") -> bool:
        """Whether it is its named winner, or for the same key and from its race or a later one."""
        ours, theirs = self.ref, other.ref
        if other.lost_to == ours.id:
            return True
        same_race = bool(self.started_by) and self.started_by == other.started_by
        same_key = ours.key == theirs.key and (ours.kind == theirs.kind or same_race)
        is_as_new = max(ours.generation, self.won_generation) >= theirs.generation
        return same_key and ours.address != theirs.address and is_as_new


class Entry(Data):
    """A resource as of the last time that it was ready."""

    needs: list[str] = []
    digest: str = ""
    """Of its spec. Empty from when a run sets out to change it until that is done."""
    revisit: float | None = None
    timeout: float | None = None
    """It still bounds the drain and the delete once the file has dropped the resource."""
    resource: ResolvedResource | None = None
    """Kept if it yields or preempts, so that another stack's run can resize it."""
    awaits_replacement: bool = Field(default=False, exclude_if=lambda awaits: not awaits)
    """A heal has set out to delete it first, so `keep` may place one where it finds none."""

    @classmethod
    def of(cls, resource: ResolvedResource, digest: str, revisit: float | None) -> "Entry":
        kept = resource if resource.node.yields or resource.node.preempt else None
        needs, timeout = resource.node.needs, resource.node.timeout
        return cls(needs=needs, digest=digest, revisit=revisit, timeout=timeout, resource=kept)


class RunRef(Data):
    workflow_id: str
    run_id: str


class Record(Data):
    stack: str
    identity: CloudIdentity = Field(default_factory=CloudIdentity)
    search_scope: SearchScope = Field(default_factory=SearchScope)
    resources: dict[str, TrackedResource] = {}
    """By address."""
    entries: dict[str, Entry] = {}
    overrides: dict[str, SizeOverride] = {}
    """By key."""
    cordoned: dict[str, ResourceRef] = {}
    """The pools whose nodes may carry a drain's cordons, by address."""
    expires: float | None = None
    expires_if_unfinished: float | None = None
    """The later expiry that the last run put on what it created, until it knew the real one."""
    expected: RunRef | None = None
    """A person's run that found the stack expired. Expiry waits until that run has ended."""
    spend: Spend = Field(default_factory=Spend)
    departures: dict[str, Departure] = Field(default={}, exclude_if=lambda each: not each)
    """The moves to another region that are under way, by key."""

    def find(self, ref: ResourceRef) -> TrackedResource | None:
        tracked = self.resources.get(ref.address)
        return tracked if tracked and tracked.ref.id == ref.id else None

    def winners(self, leftover: TrackedResource) -> list[ResourceRef]:
        return [
            tracked.ref
            for tracked in self.resources.values()
            if tracked.role in ("current", "provisional", "trial") and tracked.could_beat(leftover)
        ]

    def grounds(self, tracked: TrackedResource) -> list[str]:
        """All that the record can offer for deleting it."""
        grounds = [*filter(None, [tracked.mandate]), *(each.id for each in self.winners(tracked))]
        children = (each for each in self.resources.values() if tracked.ref.holds(each.ref))
        if tracked.ref.is_a_parent and all(each.role == "pending_deletion" for each in children):
            grounds.append("its children are given up")
        if tracked.ref.is_a_network:
            left = self.refs("pending_deletion", "kept")
            grounds += [] if any(ref.is_a_parent for ref in left) else ["no cluster is left over"]
        return grounds

    def refs(self, *roles: Role, key: str | None = None) -> list[ResourceRef]:
        return [
            tracked.ref
            for tracked in self.resources.values()
            if tracked.role in roles and (key is None or tracked.ref.key == key)
        ]

    def awaits_replacement(self, key: str) -> bool:
        return key in self.entries and self.entries[key].awaits_replacement

    def is_overridden(self, ref: ResourceRef) -> bool:
        override = self.overrides.get(ref.key)
        return bool(override and override.ref.id == ref.id and not override.is_only_notice)

    def crowding(self, kind: str) -> list[TrackedResource]:
        """Leftovers and racing attempts, which use quota now that will be free later."""
        resources = [tracked for tracked in self.resources.values() if tracked.ref.kind == kind]
        attempts = Counter(tracked.ref.key for tracked in resources if tracked.role == "attempt")
        return [
            tracked
            for tracked in resources
            if tracked.role == "pending_deletion"
            or (tracked.role == "attempt" and attempts[tracked.ref.key] > 1)
        ]


class LeaseRequest(Data):
    stack: str
    run: RunRef
    route: Route
    closed: RunRef | None = None
    """Another run, which this one has seen end."""
    supersedes: bool = False
    """A person started this run, so a run that only waits for capacity gives way to it."""
    by_name: bool = False
    """This run has no stack file, so it needs the places of a record that has ended."""
    cause: Cause | None = None


class Lease(Data):
    """The record if the lease was granted; otherwise the run to wait for."""

    record: Record | None = None
    ahead: RunRef | None = None


class Intent(Data):
    """Where a run is about to act, and an expiry that holds if it never ends."""

    identity: CloudIdentity
    search_scope: SearchScope
    expires: float | None = None
    webhook: Webhook | None = None
    deleting: bool = False
    mandate: Mandate | None = None
    """For what is pending deletion already."""


class DesiredStack(Data):
    """What the stack's timers work from."""

    document: Json | None = None
    watch: Watch | None = None


class StateUpdate(PerResource):
    """Changes from a run, which are applied together."""

    resources: list[TrackedResource] = []
    entries: dict[str, Entry | None] = {}
    overrides: dict[str, SizeOverride | None] = {}
    cordoned: dict[str, ResourceRef | None] = {}
    watched: dict[str, Watched | None] = {}
    rates: dict[str, Rate] = {}
    """By address."""
    budget: Budget | None = None
    departures: dict[str, Departure] = Field(default={}, exclude_if=lambda each: not each)
    statuses: dict[str, ResourceStatus] = {}
    region: str = ""
    """If set, the statuses' operations replace only those in this region."""
    report: Report | None = None
    intent: Intent | None = None
    destroyed: list[Destroyed] = []

    @property
    def opens_run(self) -> bool:
        """Whether it follows from a run's plan, and so from a fresh observation of everything."""
        return self.report is not None and self.intent is not None


class Progress(Data):
    """What an activity waits for."""

    ref: ResourceRef
    operation: Operation
    stuck: ErrorInfo | None = None


class RunResult(Data):
    stack: str
    run: RunRef
    report: Report
    quiet: bool = False
    """The run changed nothing and is not worth replacing the last report with."""
    stopped: Literal["cancelled", "superseded"] | None = None
    """A cancel deletes what the run left half made. A superseded run hands that to the next."""
    drift: Plan | None = None
    desired_stack: DesiredStack | None = None
    """None leaves it as it was."""
    unfinished_document: Json | None = None
    """The stack file of an `up` that stopped part-way. With no other, `keep` works from it."""
    stops_watch: bool = False
    refusals: dict[str, str] = Field(default={}, exclude_if=lambda refusals: not refusals)
    """By key, why a move to another region got no further. Empty where it did."""
    sets_expiry: bool = False
    expires: float | None = None


class Standing(Data):
    """How the stack stood before a race that may be given up."""

    report: Report
    entries: dict[str, Entry]


class StackState(Data):
    """The whole state of a stack's `Record` workflow."""

    record: Record
    route: Route
    runs: list[RunRef] = []
    """The holder of the lease, then those waiting for it."""
    report: Report
    outputs: dict[str, Json] = {}
    """From earlier reports, by key: a run that is held, refused or cancelled gives none."""
    images: dict[str, list[str]] = {}
    """Likewise."""
    history: History = Field(default_factory=History)
    desired_stack: DesiredStack = Field(default_factory=DesiredStack)
    timers: dict[Timer, float] = {}
    """When each of the stack's timers is next due."""
    webhook: Webhook | None = None
    warn_at: float | None = None
    """When to tell the webhook that the stack is about to expire."""
    destroyed: list[Destroyed] = []
    drift: Plan | None = None
    keeping: dict[str, Keeping] = {}
    """What `keep` looks after, by key."""
    keep_steps: dict[str, KeepStep] = {}
    """Those of its latest run."""
    moves: list[Move] = []
    before_move: Standing | None = Field(default=None, exclude_if=lambda before: not before)
    unsent: list[Unsent] = []
    """Notices for the webhook."""
