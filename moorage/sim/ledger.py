"""What really happened in the simulated clouds: the evidence that tests assert on."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from moorage.sim.wire import Json

LossKind = Literal["delete", "shrink", "recreate"]

_STARTING = ("", "PROVISIONING", "RESERVING", "CREATING", "Creating")
_FAILED = ("ERROR", "FAILED")
_COUNTS = ("machines", "booting", "gpus")


@dataclass
class Call:
    time: float
    """Seconds since the simulator started."""
    name: str
    place: str
    target: str
    write: bool
    body: Json
    status: int | None = None
    """The status that was sent; None if the connection was dropped."""
    applied: bool = False
    """Whether the cloud carried the call out, whatever reply the caller got."""
    error: str | None = None
    throttled: bool = False
    stale: bool = False
    """The answer was out of date."""


@dataclass(eq=False)
class Resource:
    """A simulated resource. Its cloud keeps the fields up to date."""

    kind: str
    name: str
    place: str
    state: str
    body: Json = field(default_factory=dict)
    """The resource as its cloud describes it."""
    machines: int = 0
    """Nodes or instances that are running."""
    gpus: int = 0
    recreations: int = 0
    """How many updates have recreated its machines."""
    asked: int = 0
    """The number of machines last requested."""
    number: int = 0
    """Its position in the order of creation."""
    made_at: float = 0
    filled: list[tuple[float, int]] = field(default_factory=list)
    """The time and the machine count, for each time that it reached its requested size."""
    booting: int = 0
    """Those of `machines` that are launched and not yet in service."""
    history: list[tuple[float, int]] = field(default_factory=list)
    """The time and the number of machines in service, for each change of that number from 0 on."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name in _COUNTS:
            self.on_recount()

    def on_recount(self) -> None:
        """`Records` replaces it, so that a call need not look at every resource of a fleet."""

    @property
    def is_whole(self) -> bool:
        """Whether it is fully up. A failed pool can fill later, so machines count before status."""
        if self.state in _STARTING:
            return False
        return self.machines >= self.asked if self.asked else self.state not in _FAILED


@dataclass
class Loss:
    """A delete, a shrink or a recreation of machines, from the moment that the cloud began it."""

    time: float
    what: LossKind
    resource: Resource
    """A copy of the resource from just before the loss."""
    left: int = 0
    """The number of machines requested after the loss."""
    beside: list[int] = field(default_factory=list)
    """The `number` of each other resource of this kind that was fully up and not being deleted."""


@dataclass(frozen=True)
class Interruption:
    """The cloud took a spot machine back. No caller caused that, so it is not a `Loss`."""

    time: float
    pool: str
    number: int
    """The pool's."""
    machine: str


class Records:
    """The clouds' side of the ledger, used under the world's lock."""

    def __init__(self, elapsed: Callable[[], float]) -> None:
        self.calls: list[Call] = []
        self.created: list[Resource] = []
        self.live: dict[Resource, None] = {}
        self.losses: list[Loss] = []
        self.interruptions: list[Interruption] = []
        self.peak_gpus = 0
        self._elapsed = elapsed
        self._filling: set[Resource] = set()
        self._deleting: set[Resource] = set()
        self._recounted: set[Resource] = set()

    def add(self, resource: Resource) -> Resource:
        resource.number, resource.made_at = len(self.created), self._elapsed()
        self.created.append(resource)
        self.live[resource] = None
        self._filling.add(resource)
        vars(resource)["on_recount"] = lambda: self._recounted.add(resource)
        resource.on_recount()
        return resource

    def set_desired(self, resource: Resource, machines: int) -> None:
        """Record the requested size. Call it before the machines change, as with `record_loss`."""
        if machines < resource.asked:
            self.record_loss(resource, "shrink", machines)
        if machines != resource.asked:
            resource.asked = machines
            self._filling.add(resource)

    def record_loss(self, resource: Resource, what: LossKind = "delete", left: int = 0) -> None:
        """A delete that failed and is sent again is one loss."""
        if resource in self._deleting:
            return
        others = (each for each in self.live if each.kind == resource.kind and each is not resource)
        beside = [each.number for each in others if each.is_whole and each not in self._deleting]
        self.losses.append(Loss(self._elapsed(), what, deepcopy(resource), left, beside))
        if what == "delete":
            self._deleting.add(resource)
            self._filling.discard(resource)

    def record_interruption(self, pool: Resource, machine: str) -> None:
        self.interruptions.append(Interruption(self._elapsed(), pool.name, pool.number, machine))

    def remove(self, resource: Resource) -> None:
        self.record_loss(resource)
        del self.live[resource]
        resource.state = "deleted"
        resource.machines = resource.gpus = resource.booting = 0
        self._note_machines(resource)

    @property
    def gpus(self) -> int:
        return sum(resource.gpus for resource in self.live)

    def note_change(self) -> None:
        if self._recounted:
            self.peak_gpus = max(self.peak_gpus, self.gpus)
        while self._recounted:
            if (resource := self._recounted.pop()) in self.live:
                self._note_machines(resource)
        for resource in [each for each in self._filling if each.is_whole]:
            self._filling.remove(resource)
            resource.filled.append((self._elapsed(), resource.asked))

    def _note_machines(self, resource: Resource) -> None:
        in_service = resource.machines - resource.booting
        if in_service != (resource.history[-1][1] if resource.history else 0):
            resource.history.append((self._elapsed(), in_service))


class Ledger:
    """The readers' side: up-to-date copies. Kinds and call names may be globs."""

    def __init__(self, records: Records, locked: Callable[[], AbstractContextManager[None]]):
        self._records = records
        self._locked = locked

    @property
    def calls(self) -> list[Call]:
        with self._locked():
            return [Call(**vars(call)) for call in self._records.calls]

    def writes(self, name: str = "*") -> list[Call]:
        """Every write that was sent, applied or not."""
        return [call for call in self.calls if call.write and fnmatchcase(call.name, name)]

    def live(self, kind: str | None = None) -> list[Resource]:
        with self._locked():
            return _copies(list(self._records.live), kind)

    def created(self, kind: str | None = None, *, named: str = "") -> list[Resource]:
        """Everything ever made, in order. What has since gone is in the state `deleted`."""
        with self._locked():
            return _copies([each for each in self._records.created if named in each.name], kind)

    def losses(self, *, named: str = "") -> list[Loss]:
        """Every delete, shrink and recreation, in order."""
        with self._locked():
            return [deepcopy(each) for each in self._records.losses if named in each.resource.name]

    def interruptions(self, *, named: str = "") -> list[Interruption]:
        """Every spot machine that was taken back, in order."""
        with self._locked():
            return [each for each in self._records.interruptions if named in each.pool]

    @property
    def gpus(self) -> int:
        with self._locked():
            return self._records.gpus

    @property
    def peak_gpus(self) -> int:
        with self._locked():
            return self._records.peak_gpus

    def as_json(self) -> Json:
        with self._locked():
            return {
                "calls": [asdict(call) for call in self._records.calls],
                "live": [asdict(resource) for resource in self._records.live],
                "created": [asdict(resource) for resource in self._records.created],
                "losses": [asdict(loss) for loss in self._records.losses],
                "interruptions": [asdict(each) for each in self._records.interruptions],
                "gpus": self._records.gpus,
                "peak_gpus": self._records.peak_gpus,
            }


def _copies(resources: list[Resource], kind: str | None) -> list[Resource]:
    return [deepcopy(each) for each in resources if fnmatchcase(each.kind, kind or "*")]
