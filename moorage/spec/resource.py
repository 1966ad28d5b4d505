"""What every kind of resource has, and what the engine asks of its model."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from pydantic import Field

from moorage.spec.fields import Api, Duration, Many, Spec
from moorage.spec.problems import Problem


class Placement(Spec):
    race: int = Field(default=1, ge=1)
    """How many candidates start at once."""
    patience: Duration | None = None
    """How long one may go without delivering before the next starts beside it."""
    wait: Duration = 0
    """How long to keep cycling once all have lacked capacity."""


class Resource(Spec):
    kind: str
    name: str | None = Field(default=None, min_length=1)
    """The exact name in the cloud. By default it is made from the stack's name and the key."""
    timeout: Duration | None = Field(default=None, gt=0)
    """The longest that one attempt or one wait may take."""
    adopt: bool = False
    """Take over an existing resource of this name."""
    protect: bool | None = None
    """Block deletion and replacement. On by default for what was adopted."""
    after: Many[str] = []
    """Keys of resources that must be ready first."""
    api: Api = {}

    outputs: ClassVar[tuple[str, ...]] = ("name",)
    """What others can refer to as `${key.output}`."""
    default_timeout: ClassVar[float] = 600
    parent_field: ClassVar[str | None] = None
    """The field that names the resource that this one lives in or is attached to."""
    parent_kinds: ClassVar[tuple[str, ...]] = ()
    redeploys: ClassVar[bool] = False
    """It can change candidate under one name, keeping the old until the new one runs."""

    def parent_key(self) -> str | None:
        """None also when the parent is not the stack's own."""
        parent = getattr(self, self.parent_field) if self.parent_field else None
        return parent if isinstance(parent, str) else None

    def strategy(self) -> Placement:
        return Placement()

    def gpus_by_candidate(self) -> list[int]:
        """The GPUs that each candidate would hold, in order of preference."""
        return []

    def regions(self) -> list[str] | None:
        """The regions that its candidates allow; None for any."""
        return None

    def problems(self, resources: Mapping[str, "Resource"]) -> Iterator[Problem]:
        """Errors and warnings that need no SDK, given the whole stack."""
        return iter(())
