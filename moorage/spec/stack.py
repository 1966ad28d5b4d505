"""The stack file."""

from typing import Any

from pydantic import Field

from moorage.spec.fields import Duration, Spec, Text
from moorage.spec.kinds import AnyResource


class Limits(Spec):
    gpus: int | None = Field(default=None, ge=0)
    """The most GPUs that moorage may ask for at once, racers and losers included."""


class Watch(Spec):
    every: Duration
    repair: bool = False
    """Also apply what needs no consent, rather than only report drift."""


class Stack(Spec):
    name: str
    project: str | None = None
    """The default project for Google kinds."""
    account: Text | None = None
    """The AWS account to insist on."""
    variables: dict[str, Any] = {}
    resources: dict[str, AnyResource]
    limits: Limits = Limits()
    ttl: Duration | None = None
    """Delete the stack this long after the end of the last `up`."""
    watch: Watch | None = None
    """Check for drift on an interval. A bare duration means `{every: that}`."""
