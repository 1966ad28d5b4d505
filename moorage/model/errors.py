"""Why the cloud said no. Adapters classify once; everything else branches on the class."""

from typing import Literal, get_args

from pydantic import Field

from moorage.model.base import Data

Shortage = Literal["stockout", "quota", "not_offered"]
Passing = Literal["conflict", "not_ready", "throttled", "transient"]
Incurable = Literal["denied", "invalid", "already_exists", "not_found"]
FaultClass = Shortage | Passing | Incurable | Literal["internal", "timeout"]

SHORTAGES: frozenset[str] = frozenset(get_args(Shortage))
"""This candidate has no capacity; another may."""
PASSING: frozenset[str] = frozenset(get_args(Passing))
"""The same request may work later."""
INCURABLE: frozenset[str] = frozenset(get_args(Incurable))
"""Neither waiting nor another candidate helps."""


class Fault(Data):
    class_: FaultClass = Field(alias="class")
    message: str
    """The cloud's own words, where the cloud spoke."""
    advice: str | None = Field(default=None, exclude_if=lambda advice: advice is None)
    """What a person can do: the quota to raise, the permission to grant."""

    @property
    def is_shortage(self) -> bool:
        return self.class_ in SHORTAGES


def fault(class_: FaultClass, message: str, advice: str | None = None) -> Fault:
    return Fault(class_=class_, message=message, advice=advice)


class CloudError(Exception):
    """The only exception that an adapter raises."""

    def __init__(self, class_: FaultClass, message: str, advice: str | None = None) -> None:
        super().__init__(message)
        self.fault = fault(class_, message, advice)
        self.queued = 0.0
        """Seconds that the failed call was held back by our own limiter."""


class Unanswered(CloudError):
    """No reply came, so the request may have been carried out, or may be yet."""

    def __init__(self, message: str) -> None:
        super().__init__("transient", message)
