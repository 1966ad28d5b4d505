"""What the user did to one stack, and when by the simulator's clock."""

import math
from dataclasses import dataclass

from tests.chaos import weather

LANDING = 2 * weather.LAG
"""Seconds after a run's end within which its last write lands."""
WINDING_DOWN = 15
"""The same for a run that was cut off, whose activities go on until their next heartbeat."""


@dataclass
class Given:
    """A command as it happened."""

    verb: str
    document: dict
    began: float
    until: float = math.inf
    """When it could write no more."""
    approved_at: float = math.inf
    cancelled_at: float = math.inf


class History:
    def __init__(self):
        self.commands = []
        self.files = []
        """The last file that was ready in full, and those that were given since."""
        self.in_use = set()
        """What stood for a file that was ready. Anything else may be an attempt."""

    def add(self, verb, document, now):
        self.commands.append(given := Given(verb, document, now))
        self.files += [document] * (document not in self.files)
        return given

    def settle(self, document, standing):
        self.files = [document]
        self.in_use |= set(standing)

    def approved(self, thing, made_at, time):
        """The approved commands that could act on it then. An attempt's clean-up outlives them."""
        reach = time if thing in self.in_use else made_at
        return [e for e in self.commands if e.approved_at <= time and reach <= e.until]

    def cancelled(self, thing, made_at, time):
        """Whether the user had by then cancelled the run that made it."""
        return thing not in self.in_use and any(
            each.began <= made_at <= each.until and each.cancelled_at <= time
            for each in self.commands
        )
