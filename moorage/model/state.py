"""What is remembered about a stack between runs, and the messages that change it."""

from collections import Counter
from typing import Literal

from moorage.model.authority import Destroyed, Mandate
from moorage.model.base import Data, Json
from moorage.model.errors import Fault
from moorage.model.graph import Errand, Reach, Route, Scope, Want, Watch
from moorage.model.notices import Webhook
from moorage.model.plan import Plan
from moorage.model.preemption import Override
from moorage.model.report import Activity, Report, Row
from moorage.model.resource import Handle

Role = Literal[
    "attempt", "provisional", "abandoned", "current", "retired", "doomed", "kept", "gone"
]
"""What the stack means to do with a resource.

- `attempt`: it is being made.
- `provisional`: it is whole, but belongs to a move of region that is not decided.
- `abandoned`: its run was stopped. It is doomed, unless the next run takes it over.
- `current`: it is what the stack file asks for.
- `retired`: it still works, and goes with approval.
- `doomed`: clean-up is to delete it.
- `kept`: it was doomed, but it runs and clean-up has no authority to delete it.
"""


class Thing(Data):
    handle: Handle
    role: Role
    since: float = 0
    """When it was first recorded."""
    unsettled: bool = False
    """A create may have been sent whose result nobody has seen."""
    inherited: bool = False
    """Another run or install began it, and this run has found no winner of its own."""
    made_by: str = ""
    """The id of the run that began it."""
    mandate: Mandate | None = None
    """What allows clean-up to delete it even if it runs and has no winner beside it."""
    reprieves: int = 0
    """How often it has been doomed and then spared."""
    weighed: list[str] = []
    """While it is kept: the mandate and the winners' ids that clean-up found not to be enough."""
    waiting_for: str = ""
    stuck: Fault | None = None
    """Why it could not be deleted, or is kept."""
    told: bool = False
    """The webhook has been told that it is stuck."""


class Entry(Data):
    """A resource as of the last time that it was ready."""

    needs: list[str] = []
    digest: str = ""
    """Of its spec. Empty from when a run sets out to change it until that is done."""
    revisit: float | None = None
    timeout: float | None = None
    """It still bounds the drain and the delete once the file has dropped the resource."""
    want: Want | None = None
    """Kept if it yields or preempts, so that another stack's run can resize it."""

    @classmethod
    def of(cls, want: Want, digest: str, revisit: float | None) -> "Entry":
        kept = want if want.node.yields or want.node.preempt else None
        needs, timeout = want.node.needs, want.node.timeout
        return cls(needs=needs, digest=digest, revisit=revisit, timeout=timeout, want=kept)


class RunRef(Data):
    workflow_id: str
    run_id: str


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
    cordoned: dict[str, Handle] = {}
    """The pools whose nodes may carry a drain's cordons, by address."""
    expires: float | None = None
    expected: RunRef | None = None
    """A person's run that found the stack expired. Expiry waits until that run has ended."""

    def find(self, handle: Handle) -> Thing | None:
        thing = self.things.get(handle.address)
        return thing if thing and thing.handle.id == handle.id else None

    def winners(self, loser: Handle) -> list[Handle]:
        """What stands for the same key, and came from the same race or a later one."""
        return [h for h in self.handles("current", "provisional") if h.could_beat(loser)]

    def grounds(self, thing: Thing) -> list[str]:
        """All that the record can offer for deleting it."""
        return [*filter(None, [thing.mandate]), *(each.id for each in self.winners(thing.handle))]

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


class Claim(Data):
    stack: str
    run: RunRef
    route: Route
    closed: RunRef | None = None
    """A run that the claimant has seen end."""
    supersedes: bool = False
    """A person started the claimant, so a run that only waits for capacity gives way to it."""
    by_name: bool = False
    """The claimant has no stack file, so it needs the places of a record that has ended."""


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
    mandate: Mandate | None = None
    """For what is doomed already."""


class Standing(Data):
    """What the stack's timers work from."""

    document: Json | None = None
    watch: Watch | None = None


class Post(Data):
    """News from a run, applied as one change."""

    things: list[Thing] = []
    entries: dict[str, Entry | None] = {}
    overrides: dict[str, Override | None] = {}
    cordoned: dict[str, Handle | None] = {}
    rows: dict[str, Row] = {}
    report: Report | None = None
    intent: Intent | None = None
    destroyed: list[Destroyed] = []

    @property
    def opens_run(self) -> bool:
        """Whether it follows from a run's plan, and so from a fresh look at everything."""
        return self.report is not None and self.intent is not None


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
    stopped: Literal["cancelled", "superseded"] | None = None
    """A cancel deletes what the run left half made. A superseded run hands that to the next."""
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
    destroyed: list[Destroyed] = []
    drift: Plan | None = None
