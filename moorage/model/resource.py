"""One thing in the cloud: where it is, whose it is, and how it looks now."""

from typing import Any, Literal, Self

from pydantic import Field

from moorage.model.base import Data, Json, digest
from moorage.model.errors import ErrorInfo

LABEL_PREFIX = "moorage-"
_COUNTS = ("nodes", "instances", "replicas", "parallelism", "suspend")
"""The fields whose disruptive change stops machines or pods."""


class Ownership(Data):
    """Ownership, written on the thing itself so that the cloud can rebuild a lost record."""

    stack: str
    key: str
    generation: int = 1
    """Rises with each replacement."""
    uid: str = ""
    """Tells this making of a name from an earlier or a rival one."""
    expires: int | None = None
    protect: bool = False
    adopted: bool = False
    yields: str = Field(default="", exclude_if=lambda terms: not terms)
    """The terms on which it may be preempted, so that every install sees them change."""

    def labels(self) -> dict[str, str]:
        """The mark in a form that is valid as Google labels, Kubernetes labels and AWS tags."""
        fields = self.model_dump().items()
        return {LABEL_PREFIX + name: str(value).lower() for name, value in fields if value}

    @classmethod
    def from_labels(cls, labels: dict[str, str]) -> Self | None:
        fields = {name: labels.get(LABEL_PREFIX + name) for name in cls.model_fields}
        try:
            return cls.model_validate({name: value for name, value in fields.items() if value})
        except ValueError:
            return None

    @classmethod
    def label_keys(cls) -> list[str]:
        return [LABEL_PREFIX + name for name in cls.model_fields]


class ResourceRef(Data):
    """Enough to find, and to delete, one thing without the stack file."""

    kind: str
    name: str
    where: dict[str, str]
    """The rest of its address, such as project, location and cluster."""
    candidate: Json = {}
    """What was asked for, as shown to people: `{"gpu": ..., "zone": ..., "capacity": ...}`."""
    gpus: int = 0
    """The GPUs that it holds when full."""
    ownership: Ownership | None = None

    @property
    def address(self) -> str:
        """Equal for two handles exactly when both cannot exist at once."""
        return f"{self.name}-{digest([self.kind, self.where], 6)}"

    @property
    def key(self) -> str:
        return self.ownership.key if self.ownership else ""

    @property
    def generation(self) -> int:
        return self.ownership.generation if self.ownership else 1

    @property
    def uid(self) -> str:
        return self.ownership.uid if self.ownership else ""

    @property
    def id(self) -> str:
        return f"{self.address}-{self.uid}"

    def holds(self, other: "ResourceRef") -> bool:
        """Whether `other` lives in this, as a pool does in its cluster."""
        inside = self.where.items() <= other.where.items() and self.name in other.where.values()
        return inside and self.kind != other.kind

    def could_beat(self, other: "ResourceRef") -> bool:
        """Whether it is for the same key, from the same race or a later one."""
        same_key = (self.key, self.kind) == (other.key, other.kind)
        return same_key and self.address != other.address and self.generation >= other.generation

    def with_ownership(self, ownership: Ownership | None) -> Self:
        return self.model_copy(update={"ownership": ownership})


class Offering(Data):
    """One candidate, fully spelled out: a place where the resource could be made."""

    ref: ResourceRef
    region: str = ""
    capacity_pool: str = ""
    """What runs out together, such as `gcp/us-central1-a/nvidia-l4/spot`; empty if nothing can."""
    refusal: ErrorInfo | None = None
    """Why pre-flight says that a create would be pointless."""


class Change(Data):
    """One difference between the stack file and the cloud."""

    field: str
    """In the stack file's spelling: `nodes`, `labels.team`, `policies.load`."""
    before: Any = None
    after: Any = None
    effect: Literal["harmless", "disruptive", "replace"] = "harmless"
    """Disruptive changes are made in place but shrink, upgrade or recreate nodes."""
    suspends: bool = False
    """What is attached to the thing must come off first, and is put back afterwards."""
    deletes: bool = Field(default=False, exclude_if=lambda deletes: not deletes)
    """It deletes a part, such as one of a manifest's objects."""

    @property
    def destroys(self) -> bool:
        """Whether it deletes a part, or lowers a count of machines or pods."""
        counts = self.field.rpartition(".")[2] in _COUNTS
        return self.deletes or (counts and self.effect == "disruptive")


class Observation(Data):
    """One observation. It feeds plan, up and drift alike."""

    ref: ResourceRef
    """With the mark, candidate and GPUs that the thing really has."""
    phase: Literal["pending", "ready", "failed", "deleting"]
    status: str = ""
    """The cloud's own word, comparable with what `Kind.watch` returns."""
    waiting_for: str = ""
    """While pending: a phrase that follows "waiting for". It holds no counter or clock."""
    quiet: bool = False
    """While pending: there is nothing new to see until the status changes."""
    delivered: bool = False
    """It has worked at some time, so it is in use rather than an attempt."""
    size: int = 0
    """The machines that the cloud is to keep running for it."""
    running: int = 0
    """Those that run now. Machines that cannot be counted are taken to run."""
    delivered_at: float | None = None
    """When, by the cloud's clock. Separate installs use it to agree on a winner."""
    error: ErrorInfo | None = None
    """Failed: why. Pending: a shortage or error seen early. Ready: why an update rolled back."""
    changes: list[Change] = []
    changes_wait: bool = False
    """The changes are not to be made until it is ready."""
    inherits: bool = False
    """It has taken over parts that existed before it was made."""
    scaled_by: float = 1
    """How far autoscaling has taken it beyond the file's size, which a redeployment keeps."""
    outputs: Json = {}
    note: str = ""
    """What a person should know at a glance: "2 of 2 nodes running"."""
    commands: list[str] = []
    """What to run next, quoted for a POSIX shell."""
    revisit: float | None = None
    """When what is wanted changes by itself, as at the end of a hold."""

    @property
    def fits(self) -> bool:
        return all(change.effect != "replace" for change in self.changes)

    @property
    def in_use(self) -> bool:
        """Whether it runs machines or may hold data."""
        return self.phase != "deleting" and (self.delivered or self.running > 0)

    @property
    def is_short(self) -> bool:
        """Whether it lacks machines that it asked for, or has failed without ever working."""
        return self.running < self.size or (self.phase == "failed" and not self.delivered)

    @property
    def partly_running(self) -> bool:
        """It has failed, yet some of its machines run, and may be in use."""
        return self.phase == "failed" and self.running > 0

    @property
    def can_stay(self) -> bool:
        return self.fits and self.phase != "failed"
