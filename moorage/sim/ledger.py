"""What really happened in the simulated clouds: the evidence that tests assert on."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase

from moorage.sim.wire import Json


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
    """Whether the cloud carried the call out, whatever the caller heard."""
    error: str | None = None
    throttled: bool = False
    stale: bool = False
    """The answer was out of date."""


@dataclass(eq=False)
class Resource:
    """Something that exists. Its cloud keeps the fields up to date."""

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


class Records:
    """The clouds' side of the ledger, used under the world's lock."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.created: list[Resource] = []
        self.live: dict[Resource, None] = {}
        self.peak_gpus = 0

    def add(self, resource: Resource) -> Resource:
        self.created.append(resource)
        self.live[resource] = None
        return resource

    def remove(self, resource: Resource) -> None:
        del self.live[resource]
        resource.state = "deleted"
        resource.machines = resource.gpus = 0

    @property
    def gpus(self) -> int:
        return sum(resource.gpus for resource in self.live)

    def note_peak(self) -> None:
        self.peak_gpus = max(self.peak_gpus, self.gpus)


class Ledger:
    """The readers' side: up-to-date copies. Kinds and call names may be globs."""

    def __init__(self, records: Records, present: Callable[[], AbstractContextManager[None]]):
        self._records = records
        self._present = present

    @property
    def calls(self) -> list[Call]:
        with self._present():
            return [Call(**vars(call)) for call in self._records.calls]

    def writes(self, name: str = "*") -> list[Call]:
        """Every write that was sent, applied or not."""
        return [call for call in self.calls if call.write and fnmatchcase(call.name, name)]

    def live(self, kind: str | None = None) -> list[Resource]:
        with self._present():
            return _copies(list(self._records.live), kind)

    def created(self, kind: str | None = None, *, named: str = "") -> list[Resource]:
        """Everything ever made, in order. What has since gone is in the state `deleted`."""
        with self._present():
            return _copies([each for each in self._records.created if named in each.name], kind)

    @property
    def gpus(self) -> int:
        with self._present():
            return self._records.gpus

    @property
    def peak_gpus(self) -> int:
        with self._present():
            return self._records.peak_gpus

    def as_json(self) -> Json:
        with self._present():
            return {
                "calls": [asdict(call) for call in self._records.calls],
                "live": [asdict(resource) for resource in self._records.live],
                "created": [asdict(resource) for resource in self._records.created],
                "gpus": self._records.gpus,
                "peak_gpus": self._records.peak_gpus,
            }


def _copies(resources: list[Resource], kind: str | None) -> list[Resource]:
    return [deepcopy(each) for each in resources if fnmatchcase(each.kind, kind or "*")]
