"""What is remembered about a stack between runs, and the messages that change it."""

from collections import Counter
from typing import Literal

from moorage.contracts.base import Data, Json
from moorage.contracts.blueprint import Errand, Reach, Route, Scope, Want, Watch
from moorage.contracts.faults import Fault
from moorage.contracts.notices import Webhook
from moorage.contracts.plan import Plan
from moorage.contracts.priority import Override
from moorage.contracts.report import Activity, Report, Row
from moorage.contracts.things import Handle

Role = Literal["attempt", "provisional", "current", "retired", "doomed", "gone"]
"""An attempt is being made. A provisional thing is whole, but belongs to a move of region that is
not decided. Both are doomed if their run ends. A retired thing still works, and goes with consent.
"""


class Thing(Data):
    handle: Handle
    role: Role
    since: float = 0
    """When it was first recorded."""
    unsettled: bool = False
    """A create may have been sent whose result nobody has seen."""
    inherited: bool = False
    """Another install began it, and this one has found no winner of its own."""
    waiting_for: str = ""
    stuck: Fault | None = None
    told: bool = False
    """The webhook has been told that it is stuck."""


class Entry(Data):
    """A resource as of the last time that it was ready."""

    needs: list[str] = []
    digest: str = ""
    """Of its spec. Empty from when a run sets out to change it until that is done."""
    revisit: float | None = None
    want: Want | None = None
    """Kept if it yields or preempts, so that another stack's run can resize it."""

    @classmethod
    def of(cls, want: Want, digest: str, revisit: float | None) -> "Entry":
        kept = want if want.node.yields or want.node.preempt else None
        return cls(needs=want.node.needs, digest=digest, revisit=revisit, want=kept)


class Record(Data):
    version: int = 1
    stack: str
    scope: Scope = Scope()
    reach: Reach = Reach()
    things: dict[str, Thing] = {}
    """By address."""
    entries: dict[str, Entry] = {}
    overrides: dict[str, Override] = {}
    """By key."""
    expires: float | None = None

    def handles(self, *roles: Role, key: str | None = None) -> list[Handle]:
        return [
            thing.handle
            for thing in self.things.values()
            if thing.role in roles and key in (None, thing.handle.key)
        ]

    def is_overridden(self, handle: Handle) -> bool:
        override = self.overrides.get(handle.key)
        return bool(override and override.handle.id == handle.id and not override.is_only_notice)

    def crowding(self, kind: str) -> list[Thing]:
        """Losers and racers: they use quota now that will be free later."""
        things = [thing for thing in self.things.values() if thing.handle.kind == kind]
        racers = Counter(thing.handle.key for thing in things if thing.role == "attempt")
        return [
            thing
            for thing in things
            if thing.role == "doomed" or (thing.role == "attempt" and racers[thing.handle.key] > 1)
        ]


class RunRef(Data):
    workflow_id: str
    run_id: str


class Claim(Data):
    stack: str
    run: RunRef
    route: Route
    closed: RunRef | None = None
    """A run that the claimant has seen end."""


class Lease(Data):
    """The record if the lease was granted; otherwise the run to wait for."""

    record: Record | None = None
    ahead: RunRef | None = None


class Intent(Data):
    """Where a run is about to act, and an expiry that holds if it never ends."""

    scope: Scope
    reach: Reach
    expires: float | None = None
    webhook: Webhook | None = None
    deleting: bool = False


class Standing(Data):
    """What the stack's timers work from."""

    document: Json | None = None
    watch: Watch | None = None


class Post(Data):
    """News from a run, applied as one change."""

    things: list[Thing] = []
    entries: dict[str, Entry | None] = {}
    overrides: dict[str, Override | None] = {}
    rows: dict[str, Row] = {}
    report: Report | None = None
    intent: Intent | None = None


class Progress(Data):
    """What an activity waits for."""

    handle: Handle
    activity: Activity
    stuck: Fault | None = None


class Ending(Data):
    stack: str
    run: RunRef
    report: Report
    quiet: bool = False
    """The run changed nothing and is not worth replacing the last report with."""
    drift: Plan | None = None
    standing: Standing | None = None
    """None leaves it as it was."""
    sets_expiry: bool = False
    expires: float | None = None


class Keeping(Data):
    """The whole state of a stack's `Record` workflow."""

    record: Record
    route: Route
    runs: list[RunRef] = []
    """The holder of the lease, then those waiting for it."""
    report: Report
    outputs: dict[str, Json] = {}
    """From earlier reports, by key: a run that is held, refused or cancelled gives none."""
    standing: Standing = Standing()
    alarms: dict[Errand, float] = {}
    """When each of the stack's timers is next due."""
    webhook: Webhook | None = None
    warn_at: float | None = None
    """When to tell the webhook that the stack is about to expire."""
    drift: Plan | None = None
