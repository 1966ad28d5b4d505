"""What an autoscaler needs of the thing that it scales."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from moorage.model.base import Json
from moorage.model.resource import MARK_PREFIX, Mark


@dataclass(frozen=True)
class Claim:
    """Written on a target, it says whose autoscaler sets the count."""

    mark: Mark
    token: str

    def __str__(self) -> str:
        """Valid as an annotation and as an AWS tag."""
        fields = self.mark.labels() | {"token": self.token}
        return " ".join(f"{name.removeprefix(MARK_PREFIX)}={text}" for name, text in fields.items())

    @classmethod
    def parse(cls, text: str) -> Self | None:
        pairs = (word.partition("=") for word in text.split())
        fields = {MARK_PREFIX + name: value for name, _, value in pairs}
        mark = Mark.from_labels(fields)
        return cls(mark, fields.get(f"{MARK_PREFIX}token", "")) if mark else None


@dataclass(frozen=True)
class Standing:
    replicas: int
    """Those asked for."""
    ready: int
    claim: Claim | None
    live: Json
    """As its API gave it."""


class Fleet(ABC):
    """Every call raises only `CloudError`."""

    @abstractmethod
    async def look(self) -> Standing | None:
        """None if it does not exist."""

    @abstractmethod
    async def rival(self, standing: Standing) -> str | None:
        """What else sets its count, other than an autoscaler of moorage's."""

    @abstractmethod
    async def claim(self, standing: Standing, claim: Claim | None) -> None:
        """Write the claim, or remove it."""

    @abstractmethod
    async def scale(self, standing: Standing, replicas: int) -> None: ...
