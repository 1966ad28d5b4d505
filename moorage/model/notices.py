"""What is sent to a stack's webhook."""

from typing import Literal

from moorage.model.base import Data

Event = Literal[
    "ready",
    "no_capacity",
    "failed",
    "needs_approval",
    "expiring",
    "stuck",
    "degraded",
    "healed",
    "moved",
]


class Webhook(Data):
    url: str
    """It may be a `${secret.NAME}`, which only the activity fills in."""
    events: list[Event]


class Unsent(Data):
    event: Event
    lines: list[str]


class Notice(Data):
    webhook: Webhook
    stack: str
    event: Event
    lines: list[str]
    """A headline, then the particulars."""
    id: str = ""
    """The same on every retry, for receivers that must not act twice."""
