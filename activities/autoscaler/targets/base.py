"""The interface of a target that an autoscaler can scale."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from moorage.model.base import Json
from moorage.model.resource import LABEL_PREFIX, Ownership


@dataclass(frozen=True)
class Claim:
    """A record on the target that says which autoscaler sets its count."""

    ownership: Ownership
    token: str

    def __str__(self) -> str:
        """Valid as an annotation and as an AWS tag."""
        fields = self.ownership.labels() | {"token": self.token}
        return " ".join(
            f"{name.removeprefix(LABEL_PREFIX)}={text}" for name, text in fields.items()
        )

    @classmethod
    def parse(cls, text: str) -> Self | None:
        pairs = (word.partition("=") for word in text.split())
        fields = {LABEL_PREFIX + name: value for name, _, value in pairs}
        ownership = Ownership.from_labels(fields)
        return cls(ownership, fields.get(f"{LABEL_PREFIX}token", "")) if ownership else None


@dataclass(frozen=True)
class FleetStatus:
    replicas: int
    """The requested number of replicas."""
    ready: int
    claim: Claim | None
    live: Json
    """The target as its API returned it."""


class Fleet(ABC):
    """Every call raises only `CloudError`."""

    @abstractmethod
    async def observe(self) -> FleetStatus | None:
        """The target's current status, or None if it does not exist."""

    @abstractmethod
    async def other_scaler(self, status: FleetStatus) -> str | None:
        """The name of anything other than moorage that also scales the target."""

    @abstractmethod
    async def claim(self, status: FleetStatus, claim: Claim | None) -> None:
        """Write the claim, or remove it."""

    @abstractmethod
    async def scale(self, status: FleetStatus, replicas: int) -> None: ...
